"""Checks that the two sides of a corpus are translations line by line, in any pair of languages."""

import dataclasses
import functools
import itertools
from pathlib import Path

import numpy as np

from data_gen.base.errors import UserError
from data_gen.checks.alignment.evidence import FEATURES, Evidence, measure
from data_gen.checks.alignment.search import Fault, find_faults
from data_gen.corpora.batch import Places
from data_gen.options import DataOptions

__all__ = ["Verdict", "check", "check_corpus", "measure"]

# The check takes some 50 bytes of memory a row, so a larger corpus is checked in parts.
_PART_ROWS = 10_000_000
_MIN_LINES_TO_REFUSE = 100
_MAX_NAMED = 12
_FAR = 100


@dataclasses.dataclass(frozen=True)
class Verdict:
    """`parallel` is False only on firm evidence that most lines are paired wrongly."""

    warnings: list[str]
    parallel: bool


def check_corpus(name: str, rows: int, features: Path, places: Places, options: DataOptions) -> list[str]:
    """Returns warnings, or refuses the corpus. The file `features` holds what `measure` gave for its rows."""
    count = -(-rows // _PART_ROWS)
    mapped = functools.partial(np.memmap, features, FEATURES, "r")  # Anew for each part, which frees the last.
    verdicts = [
        check(name, mapped()[start:stop], places, start)
        for start, stop in itertools.pairwise(rows * index // count for index in range(count + 1))
    ]
    warnings = [warning for verdict in verdicts for warning in verdict.warnings]
    if 2 * sum(not verdict.parallel for verdict in verdicts) >= count and not options.allow_misaligned:
        raise UserError(
            " ".join([f"Corpus {name} is refused, because most of it is not parallel.", *warnings[:5]])
            + " Mend the files, or pass --allow_misaligned to train on them as they are."
        )
    return warnings


def check(name: str, features: np.ndarray, places: Places | None = None, skipped: int = 0) -> Verdict:
    """Judges a corpus by what `measure` gave for its rows after the first `skipped`, in file order."""
    if not len(features):
        return Verdict([], parallel=True)
    evidence = Evidence(features)
    faults = sorted(find_faults(evidence), key=lambda fault: -fault.size)
    named = sorted(faults[:_MAX_NAMED], key=lambda fault: fault.start)
    warnings = [f"{name}: {_describe(fault, places or Places(), skipped)}" for fault in named]
    if rest := faults[_MAX_NAMED:]:
        lines = sum(fault.size for fault in rest)
        warnings.append(f"{name}: shorter ranges do not match either ({len(rest)} more, with {lines} lines).")
    filled = evidence.filled[0] & evidence.filled[1]
    wrong = sum(int(filled[fault.start : fault.stop].sum()) for fault in faults)
    return Verdict(warnings, parallel=wrong < _MIN_LINES_TO_REFUSE or 2 * wrong <= int(filled.sum()))


def _describe(fault: Fault, places: Places, skipped: int) -> str:
    first, last = skipped + fault.start + 1, skipped + fault.stop
    lines = places.between(first, last)
    if fault.offset is None:
        return (
            f"{lines} (roughly) do not look like translations, and match at no nearby offset. "
            "Check that both sides come from the same corpus, in the same order."
        )
    middle = (first + last + 1) // 2
    if abs(fault.offset) > _FAR:
        remedy = "Check that the parts of both sides were joined in the same order."
    else:
        remedy = f"Look for lost or extra lines near {places.at(first)}."
    return (
        f"{lines} (roughly) are shifted by {fault.offset:+d}: source {places.at(middle)} belongs with target "
        f"{places.at(middle + fault.offset)}. {remedy}"
    )
