"""A model's files, in a folder or on the Hub. Nothing here runs code that comes with a model."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from app.config.pretrained import HUB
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


def is_model(value: str) -> bool:
    """Whether a flag that takes a run names a Hugging Face model instead."""
    if value.startswith(HUB):
        return True
    return (expand_home(value) / "config.json").is_file() and not (expand_home(value) / "run.json").exists()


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
        text = self.path("README.md").read_text("utf-8-sig", "replace") if self.has("README.md") else ""
        with contextlib.suppress(yaml.YAMLError):
            match = re.match(r"\s*---\n(.*?)\n---", text, re.DOTALL)
            if match and isinstance(header := yaml.load(match[1], yaml.BaseLoader), dict):
                first = {key: value[0] if value and isinstance(value, list) else value for key, value in header.items()}
                return {key: " ".join(value.split()) for key, value in first.items() if isinstance(value, str)}
        return {}

    def tensors(self) -> Tensors:
        """From safetensors if the model has them, or else from PyTorch's files."""
        for whole, read in ((_SAFETENSORS, _read_safetensors), (_PICKLE, _read_pickle)):
            shards = [whole] if self.has(whole) else self._shards(whole)
            if whole == _PICKLE and (self.repository or self.has(shards[0])):
                require("torch", "torch", f"{self.name} has no safetensors, and reading its {whole}")
            if self.repository:
                self._download(shards)
            if shards != [whole] or self.has(whole):
                return {name: tensor for shard in shards for name, tensor in read(self.path(shard)).items()}
        raise UserError(f"{self.name} has neither {_SAFETENSORS} nor {_PICKLE}. Save it with `save_pretrained`.")

    def _shards(self, whole: str) -> list[str]:
        if not self.has(index := f"{whole}.index.json"):
            return [whole]
        places = self.json(index).get("weight_map")
        names = list(places.values()) if isinstance(places, dict) else []
        if not names or not all(isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name) for name in names):
            raise UserError(f"{self.path(index)} does not list files of its own folder. {_AGAIN}")
        return sorted(set(names))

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
            raise UserError(
                f"{self.repository} is not in the cache, and could not be downloaded: {_first_line(error)} "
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
        return {name: lambda name=name: read(name) for name in file.keys()}  # type: ignore[misc]  # noqa: SIM118


def _read_pickle(path: Path) -> Tensors:
    import torch

    def read(name: str) -> np.ndarray:
        if not stored[name].is_floating_point():
            raise _quantised(path, name, stored[name].dtype)
        return stored[name].detach().float().numpy()

    with _reading(path, Exception):  # The loader fails in many ways.
        stored = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(stored, dict) or not all(isinstance(value, torch.Tensor) for value in stored.values()):
            raise ValueError("it holds more than tensors")
    return {name: lambda name=name: read(name) for name in stored}  # type: ignore[misc]


@contextlib.contextmanager
def _reading(path: Path, failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (PermissionError, MemoryError):
        raise
    except failure as error:
        # The loader's own message is not shown, since it advises running the file's code.
        raise UserError(
            f"{path} is damaged, or holds something other than weights ({type(error).__name__}). {_AGAIN}"
        ) from None


def _quantised(path: Path, name: str, kind: object) -> UserError:
    return UserError(f"{path}: {name} has the type {kind}. Give the model as it was before it was quantised.")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") + "."
