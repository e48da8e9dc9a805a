"""Counts by reason, each with its first few examples."""

import collections
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from data_gen.base.lines import normalise

_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 120


def example(file: int, line: int, source: str, target: str) -> dict[str, str]:
    """A pair as the manifest shows it. It names no path, so that the manifest is the same anywhere."""
    source, target = (
        normalise(text[:_EXAMPLE_CHARACTERS]).encode(errors="replace").decode() for text in (source, target)
    )
    return {
        "where": f"line {line} of file {file}" if file else f"line {line}",
        "source": source,
        "target": target,
    }


@dataclasses.dataclass
class Tally:
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    examples: dict[str, list[dict[str, str]]] = dataclasses.field(default_factory=dict)

    def add(self, reason: str, rows: Sequence[int] | np.ndarray, show: Callable[[int], dict[str, str]]) -> None:
        if len(rows):
            self.counts[reason] += len(rows)
            examples = self.examples.setdefault(reason, [])
            examples += map(show, rows[: _EXAMPLES - len(examples)])

    def merge(self, later: "Tally") -> None:
        self.counts.update(later.counts)
        for reason, examples in later.examples.items():
            self.examples[reason] = (self.examples.get(reason, []) + examples)[:_EXAMPLES]
