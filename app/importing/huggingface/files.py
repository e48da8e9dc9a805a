"""A model's files, in a folder or on the Hub. Nothing here runs code that comes with a model."""

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import yaml

from app.config.pretrained import HUB
from app.runs.directory import EXPORT_FILE
from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.base.paths import expand_home
from data_gen.storage.stored import read_stored

Tensors = dict[str, Callable[[], np.ndarray]]  # Each is read when it is called for.

_SAFETENSORS, _PICKLE = "model.safetensors", "pytorch_model.bin"
_SMALL_FILES = [
    *("README.md", "config.json", "generation_config.json", "*.index.json"),
    *("tokenizer_config.json", "special_tokens_map.json", "tokenizer.json", "vocab.json", "target_vocab.json"),
    *("spiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm"),
]
_AGAIN = "Download or save the model again."


class _Index(msgspec.Struct):
    """Which shard holds each tensor. A shard is a file of the model's own folder."""

    weight_map: dict[str, Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*\Z")]]


def is_model(value: str) -> bool:
    """Whether a flag that takes a run names a Hugging Face model instead."""
    if value.startswith(HUB):
        return True
    folder = expand_home(value)
    return (folder / "config.json").is_file() and not any((folder / own).exists() for own in ("run.json", EXPORT_FILE))


class ModelFiles:
    """The weights of a model on the Hub are downloaded only when `tensors` is called."""

    def __init__(self, value: str) -> None:
        """`value` is a folder, or [hf:]ORG/NAME[@REVISION]."""
        require("safetensors", "huggingface", "A Hugging Face model")
        self.repository: str | None = None
        self.revision: str | None = None
        if not value.startswith(HUB) and expand_home(value).is_dir():
            self.folder = expand_home(value).absolute()
        elif match := re.fullmatch(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(.+))?", value.removeprefix(HUB)):
            self.repository, self.revision = match.groups()
            self.folder = self._download(_SMALL_FILES)
            self.revision = self.folder.name  # The commit, so that the weights match these files.
        else:
            raise UserError(f"{value} is neither a model's folder nor a name on the Hub, such as google-t5/t5-small.")
        self.name = self.repository or str(self.folder)

    @property
    def address(self) -> str:
        """What names exactly these files as --warm_start_from."""
        return f"{HUB}{self.repository}@{self.revision}" if self.repository else self.name

    def has(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def path(self, file: str) -> Path:
        if not self.has(file):
            raise UserError(f"{self.name} has no {file}. Give a whole model, saved together with its tokenizer.")
        return self.folder / file

    def json(self, file: str, kind: Any = dict[str, Any]) -> Any:
        return read_stored(self.path(file), kind, _AGAIN)

    def optional_json(self, file: str) -> dict[str, Any]:
        return self.json(file) if self.has(file) else {}

    def card(self) -> dict[str, str]:
        """The plain values in the header of the model card."""
        first = {key: value[0] if value and isinstance(value, list) else value for key, value in self._header().items()}
        return {key: " ".join(value.split()) for key, value in first.items() if isinstance(value, str)}

    def card_languages(self) -> list[str]:
        listed = self._header().get("language")
        return [each for each in (listed if isinstance(listed, list) else [listed]) if isinstance(each, str)]

    def _header(self) -> dict[str, Any]:
        text = self.path("README.md").read_text("utf-8-sig", "replace") if self.has("README.md") else ""
        with contextlib.suppress(yaml.YAMLError):
            match = re.match(r"\s*---\n(.*?)\n---", text, re.DOTALL)
            if match and isinstance(header := yaml.load(match[1], yaml.BaseLoader), dict):
                return header
        return {}

    def tensors(self) -> Tensors:
        """From safetensors if the model has them, or else from PyTorch's files."""
        if paths := self._weight_files(_SAFETENSORS):
            return {name: tensor for path in paths for name, tensor in _read_safetensors(path).items()}
        if paths := self._weight_files(_PICKLE):
            return {name: tensor for path in paths for name, tensor in _read_pickle(path).items()}
        raise UserError(f"{self.name} has neither {_SAFETENSORS} nor {_PICKLE}. Save it with `save_pretrained`.")

    def _weight_files(self, whole: str) -> list[Path]:
        """That file, or else the shards that its index lists, or else none."""
        if self.repository:
            self._download([whole])
        if self.has(whole):
            return [self.path(whole)]
        if not self.has(index := f"{whole}.index.json"):
            return []
        shards = sorted(set(self.json(index, _Index).weight_map.values()))
        if self.repository:
            self._download(shards)
        return [self.path(shard) for shard in shards]

    def _download(self, patterns: Sequence[str]) -> Path:
        require("huggingface_hub", "huggingface", "A model on the Hub")
        import huggingface_hub
        from huggingface_hub import constants, errors, utils

        if not sys.stderr.isatty() and constants.HF_HUB_DISABLE_PROGRESS_BARS is None:
            utils.disable_progress_bars()
        try:
            return Path(
                huggingface_hub.snapshot_download(
                    str(self.repository), revision=self.revision, allow_patterns=list(patterns)
                )
            )
        except errors.RevisionNotFoundError:
            raise UserError(f"{self.repository} has no revision {self.revision}. Check what follows the @.") from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise UserError(
                f"{self.repository} is not a folder, nor a model on the Hub that you may read. Check the name. "
                "For a private or gated model, set HF_TOKEN or run `hf auth login`."
            ) from None
        except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise UserError(
                f"{self.repository} is not in the cache, and could not be downloaded: {cause}. "
                "Check the name, the network, HF_TOKEN and HF_HUB_OFFLINE, or give a folder with the model."
            ) from None


def _read_safetensors(path: Path) -> Tensors:
    import ml_dtypes  # noqa: F401  # Gives NumPy the type bfloat16.
    import safetensors

    def read(name: str) -> np.ndarray:
        # Opened anew, so that the pages of the file do not add up in this process's memory.
        with safetensors.safe_open(path, "numpy") as file:
            if (kind := file.get_slice(name).get_dtype()) not in ("F64", "F32", "F16", "BF16"):
                raise _quantised(path, name, kind)
            return file.get_tensor(name).astype(np.float32, copy=False)

    with _reading(path, safetensors.SafetensorError), safetensors.safe_open(path, "numpy") as file:
        return {name: functools.partial(read, name) for name in file.keys()}  # noqa: SIM118


def _read_pickle(path: Path) -> Tensors:
    from app.importing.huggingface.torch_file import read_tensors

    def read(name: str) -> np.ndarray:
        with _reading(path, Exception):
            array = stored[name]()
        if array.dtype.kind in "biu":
            raise _quantised(path, name, array.dtype)
        return array.astype(np.float32)

    with _reading(path, Exception):  # A pickle fails in many ways.
        stored = read_tensors(path)
    return {name: functools.partial(read, name) for name in stored}


@contextlib.contextmanager
def _reading(path: Path, failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (PermissionError, MemoryError):
        raise
    except failure as error:
        raise UserError(
            f"{path} is damaged, or holds something other than weights ({type(error).__name__}). {_AGAIN}"
        ) from None


def _quantised(path: Path, name: str, kind: object) -> UserError:
    return UserError(f"{path}: {name} has the type {kind}. Give the model as it was before it was quantised.")
