"""Decides which pairs of a batch are fit to train on. A pair is counted under the first rule it breaks."""

import dataclasses
import hashlib
import json
import operator
import re
from collections.abc import Iterable

import numpy as np

from data_gen.base.lines import CONTROL, normalise
from data_gen.build.tally import Tally, example
from data_gen.corpora.batch import Batch
from data_gen.corpora.corpus import NOT_UNICODE
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions

EMPTY, TOO_LONG, DUPLICATE = "empty", "too_long", "duplicate"
# What to do about a rule that drops too much.
REMEDIES = {
    TOO_LONG: "raise --max_length",
    "length_ratio": "raise --length_ratio",
    "untranslated": "pass --keep_copies if the two sides are meant to be the same text",
    DUPLICATE: "pass --keep_duplicates",
    "overlap": "pass --keep_overlap to train on dev and test sentences",
    "undecodable": "name the --encoding",
}

# No vocabulary has pieces this long, so a longer line is too long without being encoded.
_MOST_CHARACTERS_A_TOKEN = 32
# Keeps short pairs such as "OK" and "Einverstanden", whose ratio means little.
_RATIO_SLACK = 5
# Han, kana and Hangul say in one character what an alphabet says in about three.
_DENSE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]")
_SUSPECT = re.compile(f"{CONTROL.pattern[:-1]}{NOT_UNICODE.pattern[1:]}")


@dataclasses.dataclass
class Screened:
    """A batch after normalisation, with the indices of the pairs that are still kept."""

    batch: Batch
    sources: list[str]
    targets: list[str]
    digests: np.ndarray  # [pairs, 2]: 128 bits of each pair's hash.
    kept: np.ndarray
    dropped: Tally = dataclasses.field(default_factory=Tally)
    repaired: Tally = dataclasses.field(default_factory=Tally)

    def show(self, index: int) -> dict[str, str]:
        fault = self.batch.faults.get(index)
        source, target = (fault.text, "") if fault else (column[index] for column in self.batch.columns[:2])
        return example(self.batch.file, self.batch.lines[index], source, target)

    def drop(self, reason: str, among_kept: np.ndarray) -> None:
        self.dropped.add(reason, self.kept[among_kept], self.show)
        self.kept = self.kept[~among_kept]

    def kept_text(self) -> tuple[list[str], list[str]]:
        indices = self.kept.tolist()
        return [self.sources[index] for index in indices], [self.targets[index] for index in indices]

    def content(self) -> bytes:
        """Stands for the text alone: not its format, its encoding or its empty rows."""
        return self.digests[(self.digests != _digests([""], [""])).any(axis=1)].tobytes()


def _digests(sources: list[str], targets: list[str]) -> np.ndarray:
    pairs = map(str.encode, map("\n".join, zip(sources, targets, strict=True)))
    joined = b"".join([hashlib.blake2b(pair, digest_size=16).digest() for pair in pairs])
    return np.frombuffer(joined, "<u8").reshape(-1, 2)


def normalised(batch: Batch) -> Screened:
    """Normalises a batch, and drops only the rows that hold no readable pair."""
    raw_sources, raw_targets = batch.columns[:2]
    sources, targets = list(map(normalise, raw_sources)), list(map(normalise, raw_targets))
    reasons = {index: fault.reason for index, fault in batch.faults.items()}
    controlled = []
    if _SUSPECT.search("".join(raw_sources + raw_targets)):
        for index, pair in enumerate(map(operator.add, raw_sources, raw_targets)):
            if NOT_UNICODE.search(pair):
                reasons[index] = "undecodable"
                sources[index] = targets[index] = ""
            elif CONTROL.search(pair):
                controlled.append(index)
    screened = Screened(batch, sources, targets, _digests(sources, targets), np.arange(len(batch)))
    screened.repaired.add("control_characters", controlled, screened.show)
    for reason in sorted(set(reasons.values())):
        screened.drop(reason, np.isin(screened.kept, [index for index in reasons if reasons[index] == reason]))
    return screened


class Cleaner:
    """The rules that need only the text. Length in tokens and duplicates come after encoding."""

    def __init__(self, options: DataOptions, sets: Iterable[EvalSet]) -> None:
        self._options = options
        sets = [] if options.keep_overlap else list(sets)
        self._held_sources = {text for each in sets for text in each.sources}
        self._held_targets = {normalise(text) for each in sets for lines in each.references for text in lines}

    def digest(self) -> str:
        """Two cleaners with the same digest keep the same pairs."""
        rules = [self._options.max_length, float(self._options.length_ratio), self._options.keep_copies]
        held = [sorted(self._held_sources), sorted(self._held_targets)]
        return hashlib.sha256(json.dumps([rules, held]).encode()).hexdigest()

    def screen(self, batch: Batch) -> Screened:
        options, screened = self._options, normalised(batch)
        sources, targets = screened.sources, screened.targets
        lengths = np.array([list(map(len, sources)), list(map(len, targets))])

        def drop(reason: str, flags: Iterable[bool] | np.ndarray) -> None:
            screened.drop(reason, (flags if isinstance(flags, np.ndarray) else np.fromiter(flags, bool))[screened.kept])

        drop(EMPTY, (not s or not t or s.isspace() or t.isspace() for s, t in zip(sources, targets, strict=True)))
        drop(TOO_LONG, lengths.max(axis=0) > _MOST_CHARACTERS_A_TOKEN * options.max_length)
        if self._held_sources:
            held_sources, held_targets = self._held_sources, self._held_targets
            drop("overlap", (s in held_sources or t in held_targets for s, t in zip(sources, targets, strict=True)))
        if not options.keep_copies:
            drop("untranslated", map(operator.eq, sources, targets))
        if options.length_ratio:
            lopsided = self._lopsided(lengths)
            for index in np.flatnonzero(lopsided):
                dense = [len(_DENSE.findall(side[index])) for side in (sources, targets)]
                lopsided[index] = self._lopsided(lengths[:, index] + 2 * np.array(dense))
            drop("length_ratio", lopsided)
        return screened

    def _lopsided(self, lengths: np.ndarray) -> np.ndarray:
        return lengths.max(axis=0) > self._options.length_ratio * (lengths.min(axis=0) + _RATIO_SLACK)
