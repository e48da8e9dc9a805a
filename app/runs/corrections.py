"""The few pairs that a run was fine-tuned on, as they were written. No export has their file."""

from collections.abc import Sequence
from typing import NamedTuple

from app.runs.directory import Run
from data_gen.storage.atomic import write_json
from data_gen.storage.stored import read_stored
from data_gen.text.directions import Task

_FILE = "corrections.json"


class Correction(NamedTuple):
    source: str
    target: str
    context: str
    source_lang: str
    target_lang: str
    tag: str | None


def write_corrections(run: Run, corrections: Sequence[Correction]) -> None:
    if corrections or (run.path / _FILE).exists():
        write_json(run.path / _FILE, {"pairs": corrections})


def read_corrections(run: Run, task: Task | None = None) -> list[Correction]:
    """Of one task or of all, the newest last."""
    if not (file := run.path / _FILE).exists():
        return []
    found = read_stored(file, dict[str, list[Correction]], "Restore it, or delete it to use the model alone.")
    return [each for each in found.get("pairs", ()) if not task or each[3:] == (*task.direction, task.tag)]
