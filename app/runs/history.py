"""Scores, and their history in `metrics.jsonl`: one JSON object a line, each with `event` and `step`."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from app.config.bleu_tokenizer import substitute
from app.config.decoding import SearchOptions
from app.config.scoring import ScoringOptions
from app.config.stop_metric import METRIC_SIGNS
from data_gen.dataset import EvalSet
from data_gen.storage.stored import INVALID

Event = dict[str, Any]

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


def scoring_basis(
    search: SearchOptions, scoring: ScoringOptions, sets: Sequence[EvalSet], target_lang: str | None
) -> str:
    """A hash of everything but the weights that a score depends on. Only scores of one basis can be compared.

    Stored runs hold these hashes, so a new field of a section or a set must not change them. Without
    `target_lang`, this is the basis of earlier releases, whose BLEU tokenizer did not depend on the references.
    """
    parts: list[Any] = [search.identity() | {"decode_batch_size": 1}, dataclasses.asdict(scoring)]
    parts += map(dataclasses.asdict, sets)
    if target_lang and any(tokenizers := [substitute(scoring, target_lang, each.references) for each in sets]):
        parts.append(tokenizers)
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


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
