"""Decides which pairs are fit to train on, and reports the rest. A pair counts under the first rule it breaks."""

import collections
import dataclasses
import hashlib
import json
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from data_gen.base.errors import UserError
from data_gen.checks.health import Health, repaired
from data_gen.corpora.batch import Batch, Places
from data_gen.corpora.corpus import NOT_UNICODE, ReadReport
from data_gen.dataset import EvalSet
from data_gen.options import ACCELERATORS, DataOptions
from data_gen.text.accelerators import without_accelerators
from data_gen.text.lines import CONTROL, normalise

EMPTY, TOO_LONG, DUPLICATE, HELD_OUT = "empty", "too_long", "duplicate", "held_out"
# What to do about a rule that drops too much.
_REMEDIES = {
    TOO_LONG: "raise --max_length",
    "length_ratio": "raise --length_ratio",
    "untranslated": "pass --keep_copies if the two sides are meant to be the same text",
    DUPLICATE: "pass --keep_duplicates",
    HELD_OUT: "lower --hold_out",
    "overlap": "pass --keep_overlap to train on dev and test sentences",
    "undecodable": "name the --encoding",
}
_LARGE_SHARE = 0.2
_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 120

# No vocabulary has pieces this long, so a longer line is too long without being encoded.
_MOST_CHARACTERS_A_TOKEN = 32
# Keeps short pairs such as "OK" and "Einverstanden", whose ratio means little.
_RATIO_SLACK = 5
# A dictionary entry is short on one side by nature: a word or two against a definition.
_HEADWORD = re.compile(r"(?=.*[^\W\d_])[^ ]+(?: [^ ]+)?(?<![.!?:;,…。！？])")
_DEFINITION_WORDS, _DEFINITION_CHARACTERS = 12, 120
# Han, kana and Hangul say in one character what an alphabet says in about three.
_DENSE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]")
_SUSPECT = re.compile(f"{CONTROL.pattern[:-1]}{NOT_UNICODE.pattern[1:]}")


def example(place: str, source: str, target: str) -> dict[str, str]:
    """A pair as the manifest shows it. It names no path, so that the manifest is the same anywhere."""
    source, target = (
        normalise(text[:_EXAMPLE_CHARACTERS]).encode(errors="replace").decode() for text in (source, target)
    )
    return {"where": place, "source": source, "target": target}


@dataclasses.dataclass
class Tally:
    """Counts pairs by reason, and keeps the first few examples of each."""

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


@dataclasses.dataclass
class CorpusReport:
    """What a pass learnt about one corpus."""

    read: int = 0
    dropped: Tally = dataclasses.field(default_factory=Tally)
    repaired: Tally = dataclasses.field(default_factory=Tally)
    text_digest: str = ""
    reading: ReadReport = dataclasses.field(default_factory=ReadReport)
    places: Places = dataclasses.field(default_factory=Places)
    # Of the main pass alone.
    warnings: list[str] = dataclasses.field(default_factory=list)
    health: Health = dataclasses.field(default_factory=Health)


@dataclasses.dataclass
class Pairs:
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
        return example(self.batch.place(self.batch.lines[index]), source, target)

    def drop(self, reason: str, among_kept: np.ndarray) -> None:
        self.dropped.add(reason, self.kept[among_kept], self.show)
        self.kept = self.kept[~among_kept]

    def kept_text(self) -> tuple[list[str], list[str]]:
        indices = self.kept.tolist()
        return [self.sources[index] for index in indices], [self.targets[index] for index in indices]

    def keys(self, seed: int) -> np.ndarray:
        """A seeded random number for each kept pair, which depends on its text alone."""
        # The digest is two random words, so a + b * seed is random too, and unrelated between seeds.
        digests = self.digests[self.kept]
        return digests[:, 0] + digests[:, 1] * np.uint64(seed)

    def content(self) -> bytes:
        """The hashes of the pairs that have text. They do not depend on the file's format or encoding."""
        return self.digests[(self.digests != _digests([""], [""])).any(axis=1)].tobytes()


def _digests(sources: list[str], targets: list[str]) -> np.ndarray:
    lines = map(str.encode, map("\n".join, zip(sources, targets, strict=True)))
    joined = b"".join([hashlib.blake2b(pair, digest_size=16).digest() for pair in lines])
    return np.frombuffer(joined, "<u8").reshape(-1, 2)


def normalised(batch: Batch, repairs: Collection[str] = ()) -> Pairs:
    """Repairs and normalises a batch, and drops only the rows that hold no readable pair."""
    (raw_sources, in_sources), (raw_targets, in_targets) = (repaired(side, repairs) for side in batch.columns[:2])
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
    unmarked = []
    for index, pair in enumerate(zip(sources, targets, strict=True) if ACCELERATORS in repairs else ()):
        sources[index], targets[index] = bare = without_accelerators(*pair)
        if bare != pair:
            unmarked.append(index)
    pairs = Pairs(batch, sources, targets, _digests(sources, targets), np.arange(len(batch)))
    pairs.repaired.add(ACCELERATORS, unmarked, pairs.show)
    for kind in in_sources:
        pairs.repaired.add(kind, sorted({*in_sources[kind], *in_targets[kind]} - reasons.keys()), pairs.show)
    pairs.repaired.add("control_characters", controlled, pairs.show)
    for reason in sorted(set(reasons.values())):
        pairs.drop(reason, np.isin(pairs.kept, [index for index in reasons if reasons[index] == reason]))
    return pairs


def as_trained(texts: list[str], repairs: Collection[str]) -> list[str]:
    """What a set's sentences would have become in a training corpus."""
    texts = list(map(normalise, repaired(texts, repairs)[0]))
    return [without_accelerators(text, "")[0] for text in texts] if ACCELERATORS in repairs else texts


def _sentences(sets: Sequence[EvalSet], repairs: Collection[str]) -> tuple[set[str], set[str]]:
    sources = {text for each in sets for text in as_trained(each.sources, repairs)}
    return sources, {text for each in sets for lines in each.references for text in as_trained(lines, repairs)}


class Cleaner:
    """The rules that need only the text. Length in tokens and duplicates come after encoding."""

    def __init__(self, options: DataOptions, sets: Sequence[EvalSet], held_out: Sequence[EvalSet] = ()) -> None:
        self._options = options
        # The sources and the targets that must not be trained on, by the reason.
        self._held = {"overlap": _sentences([] if options.keep_overlap else sets, options.repairs)}
        if held_out:
            self._held[HELD_OUT] = _sentences(held_out, options.repairs)

    def digest(self) -> str:
        """Two cleaners with the same digest keep the same pairs."""
        options = self._options
        rules = [options.max_length, float(options.length_ratio), options.keep_copies, *options.repairs]
        held = [sorted(side) for sides in self._held.values() for side in sides]
        return hashlib.sha256(json.dumps([rules, held]).encode()).hexdigest()

    def clean(self, pairs: Pairs) -> None:
        options, sources, targets = self._options, pairs.sources, pairs.targets
        lengths = np.array([list(map(len, sources)), list(map(len, targets))])

        def drop(reason: str, flags: Iterable[bool] | np.ndarray) -> None:
            pairs.drop(reason, (flags if isinstance(flags, np.ndarray) else np.fromiter(flags, bool))[pairs.kept])

        drop(EMPTY, (not s or not t or s.isspace() or t.isspace() for s, t in zip(sources, targets, strict=True)))
        drop(TOO_LONG, lengths.max(axis=0) > _MOST_CHARACTERS_A_TOKEN * options.max_length)
        for reason, (held_sources, held_targets) in self._held.items():
            if held_sources:
                drop(reason, (s in held_sources or t in held_targets for s, t in zip(sources, targets, strict=True)))
        if not options.keep_copies:
            drop("untranslated", map(operator.eq, sources, targets))
        if options.length_ratio:
            lopsided = self._lopsided(lengths)
            for index in np.flatnonzero(lopsided):
                dense = [len(_DENSE.findall(side[index])) for side in (sources, targets)]
                weighted = lengths[:, index] + 2 * np.array(dense)
                is_entry = weighted.max() <= _DEFINITION_CHARACTERS and _is_entry(sources[index], targets[index])
                lopsided[index] = self._lopsided(weighted) and not is_entry
            drop("length_ratio", lopsided)

    def _lopsided(self, lengths: np.ndarray) -> np.ndarray:
        return lengths.max(axis=0) > self._options.length_ratio * (lengths.min(axis=0) + _RATIO_SLACK)


def _is_entry(source: str, target: str) -> bool:
    headword, definition = sorted((source, target), key=len)
    if headword[:1].islower():  # It is no short sentence such as "Yes.", even with a full stop.
        return bool(_HEADWORD.fullmatch(headword.removesuffix(".")))
    return bool(_HEADWORD.fullmatch(headword)) and definition.count(" ") < _DEFINITION_WORDS


def _losses(dropped: Tally) -> str:
    ranked = sorted(dropped.counts.items(), key=lambda item: (-item[1], item[0]))
    counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in ranked)
    reason = ranked[0][0]
    remedy = f", or {_REMEDIES[reason]}" if reason in _REMEDIES else ""
    return f"({counts}). Look at {dropped.examples[reason][0]['where']}{remedy}."


def loss_warnings(name: str, read: int, dropped: Tally) -> list[str]:
    lost = dropped.counts.total()
    if not read:
        return [f"Corpus {name} is empty, and is left out."]
    if lost > _LARGE_SHARE * read:
        return [f"Corpus {name} lost {lost / read:.0%} of its pairs {_losses(dropped)}"]
    return []


def nothing_left(reports: Mapping[str, CorpusReport]) -> UserError:
    causes = [
        f"Every pair of corpus {name} was dropped {_losses(report.dropped)}"
        if report.dropped.counts
        else f"Corpus {name} is empty. Check --train."
        for name, report in reports.items()
    ]
    return UserError(" ".join(["No training pair is left.", *causes]))
