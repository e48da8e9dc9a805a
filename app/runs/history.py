"""Scores, and their history in `metrics.jsonl`: one JSON object a line, each with `event` and `step`."""

import contextlib
import hashlib
import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from app.config.bleu_tokenizer import substitute
from app.config.decoding import SearchOptions
from app.config.metrics import METRIC_SIGNS
from app.config.scoring import ScoringOptions
from app.config.stop_metric import PARENT_PREFIX
from data_gen.dataset import EvalSet
from data_gen.storage.stored import INVALID
from data_gen.text.directions import Directions

Event = dict[str, Any]
MEAN = "mean"  # In place of the name of a set.

_ALWAYS_HASHED = ("alpha", "min_length", "max_length_ratio")  # The options of the first searches that may be 0.
_TRAIN_FIELDS = ("loss", "learning_rate", "epoch", "tokens", "tokens_per_second", "minutes")
# By attribute, which chrf++ cannot be.
_EVAL_KEYS = {key.replace("+", "_"): key for key in (*METRIC_SIGNS, "sentences", "tokens", "cut_off")}
_EVAL_FIELDS = [("set", str), *((name, float, 0.0) for name in _EVAL_KEYS)]
_SHAPES = {
    kind: msgspec.defstruct(kind, [("step", int), *fields], rename=_EVAL_KEYS)
    for kind, fields in (("train", [(name, float) for name in _TRAIN_FIELDS]), ("eval", _EVAL_FIELDS))
}


class Result(NamedTuple):
    event: Event  # As in metrics.jsonl.
    hypotheses: list[str]


def scoring_id(search: SearchOptions, scoring: ScoringOptions, sets: Sequence[EvalSet], directions: Directions) -> str:
    """A hash of everything but the weights that a score depends on. Only scores with the same one can be compared.

    An `eval` event has it as `basis`. Stored runs hold these hashes, so a new option counts only where it is set.
    """
    searched = {name: value for name, value in vars(search).items() if value or name in _ALWAYS_HASHED}
    scored = {name: value for name, value in vars(scoring).items() if value or name != "text_path"}
    parts: list[Any] = [searched | {"decode_batch_size": 1}, scored]
    for each in sets:
        text = {"name": each.name, "sources": each.sources, "references": each.references}
        parts.append(text | {"tag": directions.source_tag(each.task)})
    if any(tokenizers := [substitute(scoring, each.direction.target, each.references) for each in sets]):
        parts.append(tokenizers)
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def first_of_each(sets: Sequence[EvalSet]) -> list[EvalSet]:
    """The first set of each direction."""
    firsts = {each.direction: each for each in reversed(sets)}
    return [each for each in sets if each is firsts[each.direction]]


def mean_score(events: Sequence[Event], sets: Sequence[EvalSet]) -> Event | None:
    """The mean over the directions, by the first set of each. None unless several have a score among the events."""
    names = {each.name for each in first_of_each([each for each in sets if not each.name.startswith(PARENT_PREFIX)])}
    if len(own := [event for event in events if event["set"] in names]) < 2:
        return None
    keys = [key for key in own[0] if key != "trained_on" and all(isinstance(each.get(key), float) for each in own)]
    means = {key: statistics.fmean(event[key] for event in own) for key in keys}
    return {"event": "mean", "step": own[0]["step"], "set": MEAN, "of": [event["set"] for event in own], **means}


def prints_mean(sets: Sequence[EvalSet]) -> bool:
    """Whether JSON Lines get a line for the mean. That of two opposite directions is in the log alone."""
    return not Directions(dict.fromkeys(each.direction for each in sets)).is_two_way


class History:
    def __init__(self, run_dir: Path) -> None:
        self.path = run_dir / "metrics.jsonl"

    def append(self, event: Event) -> None:
        with self.path.open("ab") as file:
            file.write(json.dumps(event, ensure_ascii=False).encode() + b"\n")

    def commit(self) -> int:
        """Flushes the history to disk and returns its length, for a checkpoint to keep."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def rewind(self, length: int) -> None:
        """Forgets what was written after a checkpoint, since those steps are about to be taken again."""
        if self.path.exists() and self.path.stat().st_size > length:
            os.truncate(self.path, length)

    def read(self) -> list[Event]:
        """Every valid event. A live run may be in the middle of its last line."""
        events = []
        for line in self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []:
            with contextlib.suppress(*INVALID, KeyError, TypeError):
                event = json.loads(line)
                msgspec.convert(event, _SHAPES[event["event"]])
                events.append(event)
        return events
