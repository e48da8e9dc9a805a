"""Reads what tensor2tensor's `--output_dir` says of its model, without opening a checkpoint."""

import dataclasses
import functools
import json
import re
from pathlib import Path
from typing import Any

from data_gen.base.lines import read_lines, read_verbatim
from data_gen.base.paths import expand_home
from data_gen.errors import UserError

_CHECKPOINT_FILE = re.compile(r"\.(index|meta|data-[0-9]{5}-of-[0-9]{5})$")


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

    def data_folders(self) -> list[Path]:
        """Where its vocabulary may be. The flag was relative to wherever the trainer was started."""
        named = expand_home(self.flags.get("data_dir", "."))
        return [self.path, self.path.absolute().parent / named]


def step_of(checkpoint_name: str) -> int | None:
    match = re.search(r"-([0-9]+)$", checkpoint_name)
    return int(match[1]) if match else None
