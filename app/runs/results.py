"""The outcome of scoring one checkpoint on one set."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from app.config.decoding import SearchOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings
from app.runs.history import Event
from data_gen.dataset import EvalSet


class Result(NamedTuple):
    event: Event  # As in metrics.jsonl.
    hypotheses: list[str]


def scoring_basis(options: Mapping[str, Any], sets: Sequence[EvalSet]) -> str:
    """A hash of everything but the weights that a result depends on. Only results of one basis compare."""
    search = dataclasses.replace(Settings(options).section(SearchOptions), decode_batch_size=1)
    parts: list[Any] = [search, Settings(options).section(ScoringOptions), *sets]
    return hashlib.sha256(json.dumps(list(map(dataclasses.asdict, parts))).encode()).hexdigest()[:16]
