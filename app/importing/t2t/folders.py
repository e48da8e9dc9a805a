"""tensor2tensor's `--data_dir` and `--output_dir`: the options that describe them, and what files they hold."""

import dataclasses
import functools
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from app.config.general import local_path
from data_gen.base.errors import UserError
from data_gen.base.paths import expand_home
from data_gen.base.schema import Section, option
from data_gen.text.lines import read_lines, read_verbatim
from data_gen.vocabulary import Vocabulary, load_vocabulary

log = logging.getLogger(__name__)

LANGUAGE_FLAGS = ("source_lang", "target_lang")
# The data options that an import reads.
DATA_FLAGS = (*LANGUAGE_FLAGS, "vocab_file", "max_length")
_SHARD = re.compile(r"(?P<problem>.+)-(?P<split>train|dev|test)-(?P<index>[0-9]{5})-of-(?P<total>[0-9]{5})")
_LOCKSTEP_FILES = ("vocab.model", "vocab.recipe.json")
# tensor2tensor's corpus has a later News Commentary, and is otherwise the same.
_WMT_VOCAB_SIZES = {"translate_ende_wmt32k": 32768, "translate_ende_wmt8k": 8192}
_TRANSLATION = re.compile(r"translate_(?=en|..en)(?P<source>[a-z]{2})(?P<target>[a-z]{2})(?![a-z])_?(?P<corpus>.*)")
_CHECKPOINT_FILE = re.compile(r"\.(index|meta|data-[0-9]{5}-of-[0-9]{5})$")


@dataclasses.dataclass(frozen=True)
class ImportOptions(Section):
    """What tensor2tensor left."""

    t2t_data_dir: str | None = option(None, "Its --data_dir: the shards and the vocabulary.")
    t2t_train_dir: str | None = option(None, "Its --output_dir, or one checkpoint there, such as DIR/model.ckpt-1000.")
    t2t_problem: str | None = option(
        None, "Its --problem; _rev swaps the direction. By default the model's, or the only one with shards."
    )
    t2t_checkpoints: int | None = option(None, "Import only this many of the latest checkpoints.", minimum=1)
    t2t_hparams_set: str | None = option(None, "Its --hparams_set, where the model has no hparams.json.")
    t2t_hparams: str | None = option(None, "NAME=VALUE,... in place of the model's stored hparams.")
    t2t_unused_hparams: str | None = option(None, "NAME,... of your own hparams that the Transformer never read.")
    t2t_target_space: int | None = option(
        None, "The problem's target_space_id. By default the one that Adam's state shows, or 0.", minimum=0, maximum=31
    )


@dataclasses.dataclass(frozen=True)
class Problem:
    name: str

    def __post_init__(self) -> None:
        if self.base.endswith(("_copy", "_characters")):
            raise UserError(
                f"the problem {self.name} is not supported: Lockstep imports translation on subwords or tokens. "
                "Build a dataset from its text with `lockstep datagen --train=CORPUS`."
            )

    @property
    def base(self) -> str:
        """The name in its files' names, which has no `_rev`."""
        return self.name.removesuffix("_rev")

    @property
    def is_reversed(self) -> bool:
        return self.name != self.base

    @property
    def names_languages(self) -> bool:
        return bool(_TRANSLATION.fullmatch(self.base))

    def languages(self) -> dict[str, str]:
        """`source_lang` and `target_lang`. A name without codes has those that a download has by default."""
        match = _TRANSLATION.fullmatch(self.base)
        codes = [match["source"], match["target"]] if match else ["en", "de"]
        return dict(zip(LANGUAGE_FLAGS, codes[::-1] if self.is_reversed else codes, strict=True))

    def download_options(self) -> dict[str, Any] | None:
        """The options that fetch its corpus, if `download` knows it."""
        from data_gen.download.catalogue import knows  # Its libraries are slow to import.

        if self.base in _WMT_VOCAB_SIZES:
            return {"download": "wmt14", "vocab_size": _WMT_VOCAB_SIZES[self.base], **self.languages()}
        match = _TRANSLATION.fullmatch(self.base)
        corpus = match["corpus"] if match else self.base.removeprefix("translate_")
        return {"download": corpus, **self.languages()} if knows(corpus) else None


@dataclasses.dataclass(frozen=True)
class DataFolder:
    path: Path

    @functools.cached_property
    def _shards(self) -> list[re.Match[str]]:
        matches = (_SHARD.fullmatch(file.name) for file in sorted(self.path.glob("*-of-*")))
        return [match for match in matches if match and not match["problem"].endswith("-unshuffled")]

    def problems(self) -> list[str]:
        """The problems that have shards here."""
        return sorted({match["problem"] for match in self._shards})

    def shards(self, problem: Problem, split: str) -> list[Path]:
        found = [match for match in self._shards if (match["problem"], match["split"]) == (problem.base, split)]
        names = [match[0] for match in found]
        for total in sorted({match["total"] for match in found}):
            expected = (f"{problem.base}-{split}-{index:05d}-of-{total}" for index in range(int(total)))
            if missing := sorted(set(expected).difference(names)):
                more = f", and so are {len(missing) - 1} more" if missing[1:] else ""
                raise UserError(f"the shard {self.path / missing[0]} is missing{more}. Copy every shard.")
        return [self.path / name for name in names]

    def vocabulary_file(self, problem: Problem | None) -> Path | None:
        """The problem's own, or else the only one: some problems use another's, and older versions other names."""
        files = [file for file in sorted(self.path.glob("vocab.*")) if file.name not in _LOCKSTEP_FILES]
        own = [file for file in files if problem and file.name.startswith(f"vocab.{problem.base}.")]
        candidates = own or files
        names = ", ".join(file.name for file in candidates)
        if (
            len(candidates) == 2
            and candidates[0].stem == candidates[1].stem
            and re.fullmatch(r"\.[a-z]{2}", candidates[0].suffix)
        ):
            raise UserError(
                f"{self.path} has a vocabulary for each language ({names}), and Lockstep has one for both. "
                "Build a dataset from the text with `lockstep datagen --train=CORPUS`, and train a new model."
            )
        if len(candidates) > 1:
            raise UserError(f"{self.path} has several vocabularies: {names}. Choose one with --vocab_file.")
        if candidates and not own:
            log.info("Taking %s as the vocabulary. --vocab_file names another.", candidates[0])
        return candidates[0] if candidates else None


def read_vocabulary(
    named: str | None, folders: Sequence[DataFolder], problem: Problem | None
) -> tuple[Path, Vocabulary]:
    """The file of `--vocab_file`, or else that of the first folder that has one, and its content."""
    found = (folder.vocabulary_file(problem) for folder in folders)
    if not (file := local_path("vocab_file", named) if named else next(filter(None, found), None)):
        raise UserError(f"{folders[0].path} has no vocabulary (vocab.*). Give the problem's as --vocab_file.")
    return file, load_vocabulary(file)


@dataclasses.dataclass(frozen=True)
class TrainFolder:
    path: Path
    checkpoints: dict[int, Path]  # The prefix of each one's files, by step, oldest first.

    @classmethod
    def find(cls, path: Path) -> "TrainFolder | None":
        """`path` is a folder, or one checkpoint in it. The `checkpoint` file is not read: its paths go stale."""
        if path.is_dir():
            indexes = sorted(path.glob("model.ckpt-*.index")) or sorted(path.glob("*.ckpt*.index"))
        else:
            index = Path(_CHECKPOINT_FILE.sub("", str(path)) + ".index")
            path, indexes = path.parent, [index] if index.is_file() else []
        prefixes = {step_of(index.stem) or 0: index.with_suffix("") for index in indexes}
        return cls(path, dict(sorted(prefixes.items()))) if prefixes else None

    @functools.cached_property
    def flags(self) -> dict[str, str]:
        """The flags that it was trained with. Those that were not set are absent."""
        files = [file for name in ("flags.txt", "flags_t2t.txt") if (file := self.path / name).is_file()]
        lines = (line for file in files for line in read_lines(file))
        pairs = (line.removeprefix("--").partition("=") for line in lines if line.startswith("--"))
        found = {name.strip(): value.strip().strip("\"'") for name, _, value in pairs}
        found["problem"] = found.get("problem") or found.get("problems", "")  # Its name before version 1.6.
        return {name: value for name, value in found.items() if value not in ("", "None")}

    @property
    def hparams_file(self) -> Path:
        return self.path / "hparams.json"

    def stored_hparams(self) -> dict[str, Any] | None:
        file = self.hparams_file
        if not file.is_file():
            return None
        try:
            # tensor2tensor may write Infinity, which msgspec refuses.
            stored = json.loads("\n".join(read_verbatim(file)))
        except json.JSONDecodeError as error:
            raise UserError(f"{file}, line {error.lineno}: not valid JSON ({error.msg}). Restore the file.") from None
        except (ValueError, RecursionError):
            stored = None
        if not isinstance(stored, dict) or "num_heads" not in stored:
            raise UserError(f"{file} does not hold a Transformer's hparams. Restore the file, or check the folder.")
        return stored

    def data_folders(self) -> list[DataFolder]:
        """Where its vocabulary may be. The flag was relative to wherever the trainer was started."""
        named = expand_home(self.flags.get("data_dir", "."))
        return [DataFolder(self.path), DataFolder(self.path.absolute().parent / named)]


def step_of(checkpoint_name: str) -> int | None:
    match = re.search(r"-([0-9]+)$", checkpoint_name)
    return int(match[1]) if match else None
