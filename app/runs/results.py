"""The outcome of scoring one checkpoint on one set."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from app.config.decoding import SearchOptions
from app.config.scoring import ScoringOptions
from app.runs.history import Event
from data_gen.dataset import EvalSet


class Result(NamedTuple):
    event: Event  # As in metrics.jsonl.
    hypotheses: list[str]


def scoring_basis(search: SearchOptions, scoring: ScoringOptions, sets: Sequence[EvalSet]) -> str:
    """A hash of everything but the weights that a score depends on. Only scores of one basis can be compared.

    Stored runs hold these hashes, so a new field of a section or a set must not change them.
    """
    parts: list[Any] = [dataclasses.replace(search, decode_batch_size=1), scoring, *sets]
    return hashlib.sha256(json.dumps(list(map(dataclasses.asdict, parts))).encode()).hexdigest()[:16]
