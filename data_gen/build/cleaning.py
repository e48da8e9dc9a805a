"""Decides which pairs are fit to train on, and reports the rest. A pair counts under the first rule it breaks."""

import collections
import dataclasses
import functools
import hashlib
import itertools
import json
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from data_gen.base.errors import UserError
from data_gen.checks.filter.judge import INCOMPLETE, MISALIGNED, SHIFTED, UNTRANSLATED, VERDICTS, WRONG_LANGUAGE
from data_gen.checks.health import Health
from data_gen.checks.repairs import REPAIRS, repaired
from data_gen.corpora.batch import Batch, Places
from data_gen.corpora.corpus import NOT_UNICODE, ReadReport, printable
from data_gen.dataset import EvalSet
from data_gen.options import ACCELERATORS, CERTAIN, DataOptions
from data_gen.text.accelerators import without_accelerators
from data_gen.text.languages import Language
from data_gen.text.lines import CONTROL, normalise

EMPTY, TOO_LONG, DUPLICATE, HELD_OUT = "empty", "too_long", "duplicate", "held_out"
# What to do about a rule that drops too much.
_REMEDIES = {
    TOO_LONG: "raise --max_length",
    "length_ratio": "raise --length_ratio",
    UNTRANSLATED: "pass --keep_copies if the two sides are meant to be the same text",
    DUPLICATE: "pass --keep_duplicates",
    HELD_OUT: "lower --hold_out",
    "overlap": "pass --keep_overlap to train on dev and test sentences",
    "undecodable": "name the --encoding",
    "lost_characters": "convert the original file again, from its true encoding",
    "unknown_characters": "use a vocabulary that has them",
    **dict.fromkeys((WRONG_LANGUAGE, MISALIGNED, INCOMPLETE), "pass --nofilter to keep such pairs"),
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
_LOST = re.compile(r"\w\ufffd|\ufffd\w")  # Alone, the character may be what the text is about.
_SUSPECT = re.compile(f"{CONTROL.pattern[:-1]}{NOT_UNICODE.pattern[1:]}")


def example(place: str, source: str, target: str) -> dict[str, str]:
    """A pair as the manifest shows it. It names no path, so that the manifest is the same anywhere."""
    source, target = (
        normalise(text[:_EXAMPLE_CHARACTERS]).encode(errors="replace").decode() for text in (source, target)
    )
    return {"where": place, "source": source, "target": target}


def list_line(reason: str, place: str, source: str, target: str) -> str:
    """A pair as `inspect --dropped` shows it. A line of a single file is just its number."""
    place = place[5:] if place.startswith("line ") and place[5:].isdecimal() else normalise(place)
    return printable(f"{place}\t{reason}\t{normalise(source)}\t{normalise(target)}\n")


@dataclasses.dataclass
class Tally:
    """Counts pairs by reason, and keeps the first few examples of each."""

    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    examples: dict[str, list[dict[str, str]]] = dataclasses.field(default_factory=dict)

    def add(self, reason: str, rows: Sequence[Any] | np.ndarray, show: Callable[[Any], dict[str, str]]) -> None:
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
    warnings: list[str] = dataclasses.field(default_factory=list)  # Of the main pass alone.


@dataclasses.dataclass
class Survey:
    """What is known of a corpus as a whole before it is cleaned."""

    repairs: Sequence[Collection[str]] = ((), ())  # For each side.
    verdicts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint8))  # The filter's, by row.
    health: Health = dataclasses.field(default_factory=Health)
    warnings: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)  # Lines of the summary.
    # By row, whether it needs no more than `normalise`. Looking for damage takes longer than mending it.
    sound: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, bool))

    def part(self, start: int, stop: int) -> "Survey":
        """What a batch needs of it. A row that has no verdict is kept."""
        verdicts, sound = (each[start:stop] for each in (self.verdicts, self.sound))
        return Survey(self.repairs, np.pad(verdicts, (0, stop - start - len(verdicts))), sound=sound)


@dataclasses.dataclass
class Pairs:
    """A batch after normalisation, with the indices of the pairs that are still kept."""

    batch: Batch
    languages: Sequence[str]  # Of the two sides.
    sources: list[str]
    targets: list[str]
    unrepaired: Sequence[list[str]]  # The two sides.
    sound: np.ndarray  # Whether each needed no more than `normalise`.
    kept: np.ndarray
    verdicts: np.ndarray  # The filter's.
    reasons: dict[int, str] = dataclasses.field(default_factory=dict)  # Of the pairs that are not kept.
    dropped: Tally = dataclasses.field(default_factory=Tally)
    repaired: Tally = dataclasses.field(default_factory=Tally)

    @functools.cached_property
    def digests(self) -> np.ndarray:
        """[pairs, 2]: 128 bits of each pair's hash."""
        return _digests(self.sources, self.targets)

    def content(self) -> bytes:
        """The hashes of the pairs that have text, before repairs. They are the same for any file format."""
        digests, rows = self.digests.copy(), np.flatnonzero(~self.sound).tolist()
        digests[rows] = _digests(*([side[row] for row in rows] for side in self.unrepaired))
        return digests[(digests != _digests([""], [""])).any(axis=1)].tobytes()

    def show(self, index: int) -> dict[str, str]:
        return example(*self._as_read(index))

    def listed(self) -> dict[int, str]:
        """The dropped pairs, as lines of the stored list."""
        return {index: list_line(reason, *self._as_read(index)) for index, reason in self.reasons.items()}

    def _as_read(self, index: int) -> tuple[str, str, str]:
        fault = self.batch.faults.get(index)
        source, target = (fault.text, "") if fault else (column[index] for column in self.batch.columns[:2])
        return self.batch.place(self.batch.lines[index]), source, target

    def drop(self, reason: str, among_kept: np.ndarray) -> None:
        self.dropped.add(reason, self.kept[among_kept], self.show)
        self.reasons |= dict.fromkeys(self.kept[among_kept].tolist(), reason)
        self.kept = self.kept[~among_kept]

    def kept_text(self) -> tuple[list[str], list[str]]:
        indices = self.kept.tolist()
        return [self.sources[index] for index in indices], [self.targets[index] for index in indices]

    def keys(self, seed: int) -> np.ndarray:
        """A seeded random number for each kept pair, which depends on its text alone."""
        # The digest is two random words, so a + b * seed is random too, and unrelated between seeds.
        digests = self.digests[self.kept]
        return digests[:, 0] + digests[:, 1] * np.uint64(seed)


def _digests(sources: list[str], targets: list[str]) -> np.ndarray:
    lines = map(str.encode, map("\n".join, zip(sources, targets, strict=True)))
    joined = b"".join([hashlib.blake2b(pair, digest_size=16).digest() for pair in lines])
    return np.frombuffer(joined, "<u8").reshape(-1, 2)


def normalised(
    batch: Batch,
    repairs: Sequence[Collection[str]] = ((), ()),
    languages: Sequence[str] = ("", ""),
    known_sound: np.ndarray | None = None,
) -> Pairs:
    """Normalises a batch, repairs each side, and drops only the rows that hold no readable pair."""
    reasons = {index: fault.reason for index, fault in batch.faults.items()}
    unrepaired, suspects = [list(map(normalise, texts)) for texts in batch.columns[:2]], []
    rows = np.delete(np.arange(len(batch)), [] if known_sound is None else np.flatnonzero(known_sound)).tolist()
    columns = [list(map(texts.__getitem__, rows)) for texts in batch.columns[:2]]
    if _SUSPECT.search("".join(columns[0] + columns[1])):
        for place, pair in enumerate(map(operator.add, *columns)):
            if NOT_UNICODE.search(pair):
                reasons[rows[place]] = "undecodable"
                unrepaired[0][rows[place]] = unrepaired[1][rows[place]] = ""
            elif CONTROL.search(pair):
                suspects.append(place)

    sides, changes = [side.copy() for side in unrepaired], collections.defaultdict[str, set[int]](set)
    controlled = set()
    for side, texts, kinds, language in zip(sides, columns, repairs, languages, strict=True):
        texts, changed = repaired(texts, kinds, language and Language(language).base)
        controlled |= {rows[place] for place in suspects if CONTROL.search(texts[place])}
        for kind, places in changed.items():
            for place in places:
                if rows[place] not in reasons:
                    side[rows[place]] = normalise(texts[place])
                    changes[kind].add(rows[place])
    for index in rows if ACCELERATORS in repairs[0] else ():
        both = sides[0][index], sides[1][index]
        if (bare := without_accelerators(*both)) != both:
            sides[0][index], sides[1][index] = bare
            changes[ACCELERATORS].add(index)

    sound, verdicts = np.ones(len(batch), bool), np.zeros(len(batch), np.uint8)
    sound[list(controlled.union(reasons, *changes.values()))] = False
    pairs = Pairs(batch, languages, sides[0], sides[1], unrepaired, sound, np.arange(len(batch)), verdicts)
    for kind, found in (changes | {"control_characters": controlled}).items():
        pairs.repaired.add(kind, sorted(found), pairs.show)
    for reason in sorted(set(reasons.values())):
        pairs.drop(reason, np.isin(pairs.kept, [index for index in reasons if reasons[index] == reason]))
    return pairs


def stored_forms(eval_set: EvalSet, repairs: Collection[str]) -> tuple[list[list[str]], list[list[str]]]:
    """A set's sources and its references, in each form that any choice of these repairs would give them."""

    endings = set(repairs) - {*REPAIRS, CERTAIN}

    def forms(columns: list[list[str]], language: Language) -> list[list[str]]:
        for kind in (kind for kind in REPAIRS if kind in repairs):
            for kinds, lines in itertools.product(([kind], [kind, CERTAIN]), columns):
                if (mended := repaired(lines, [*kinds, *endings], language.base)[0]) not in columns:
                    columns = [*columns, mended]
        columns = [list(map(normalise, lines)) for lines in columns]
        if ACCELERATORS in repairs:
            columns += [[without_accelerators(text, "")[0] for text in lines] for lines in columns]
        return columns

    return forms([eval_set.sources], eval_set.direction.source), forms(eval_set.references, eval_set.direction.target)


def sentences_by_language(sets: Sequence[EvalSet], repairs: Collection[str] = ()) -> dict[str, set[str]]:
    found = collections.defaultdict[str, set[str]](set)
    for each in sets:
        for language, forms in zip(each.direction, stored_forms(each, repairs), strict=True):
            found[language].update(*forms)
    return found


class Cleaner:
    """The rules that need only the text. Length in tokens and duplicates come after encoding."""

    def __init__(
        self,
        options: DataOptions,
        sets: Sequence[EvalSet],
        repairs: Collection[str] = (),
        held_out: Sequence[EvalSet] = (),
    ) -> None:
        """`repairs` are those that any corpus gets."""
        self._options = options
        # The sentences that must not be trained on in any direction, by the reason and their language.
        self._held = {"overlap": sentences_by_language([] if options.keep_overlap else sets, repairs)}
        if held_out:
            self._held[HELD_OUT] = sentences_by_language(held_out, repairs)

    def digest(self) -> str:
        """Two cleaners with the same digest keep the same pairs."""
        options = self._options
        rules = [options.max_length, float(options.length_ratio), options.keep_copies, *options.repairs]
        rules += ["filter", options.allow_misaligned] if options.filter else []
        held = [
            sorted(side)
            for sides in self._held.values()
            for side in map(sides.__getitem__, options.directions.languages)
        ]
        return hashlib.sha256(json.dumps([rules, held]).encode()).hexdigest()

    def clean(self, pairs: Pairs) -> None:
        options, sources, targets = self._options, pairs.sources, pairs.targets
        lengths = np.stack([np.fromiter(map(len, side), int) for side in (sources, targets)])

        def drop(reason: str, flags: np.ndarray) -> None:
            pairs.drop(reason, flags[pairs.kept])

        def either(*tests: Callable[[str], object]) -> np.ndarray:
            return np.fromiter(map(tests[0], sources), bool) | np.fromiter(map(tests[-1], targets), bool)

        drop(EMPTY, (lengths.min(axis=0) == 0) | either(str.isspace))
        drop(TOO_LONG, lengths.max(axis=0) > _MOST_CHARACTERS_A_TOKEN * options.max_length)
        for reason, by_language in self._held.items():
            held_sources, held_targets = map(by_language.__getitem__, pairs.languages)
            if held_sources or held_targets:
                drop(reason, either(held_sources.__contains__, held_targets.__contains__))
        if CERTAIN in options.repairs and "\ufffd" in "".join(sources + targets):
            drop("lost_characters", either(_LOST.search))
        verdicts = pairs.verdicts.copy()
        for reason in (SHIFTED,) if options.keep_copies else (SHIFTED, UNTRANSLATED):
            drop(reason, verdicts == VERDICTS.index(reason))
        lopsided = self._lopsided(lengths) & bool(options.length_ratio)
        uneven = lengths.max(axis=0) > 3 * lengths.min(axis=0)
        for index in np.flatnonzero(lopsided | uneven & (verdicts >= VERDICTS.index(MISALIGNED))):
            pair = sources[index], targets[index]
            weighted = lengths[:, index] + [2 * len(_DENSE.findall(text)) for text in pair]
            is_entry = weighted.max() <= _DEFINITION_CHARACTERS and _is_entry(*pair)
            if is_entry and (lopsided[index] or min(pair, key=len)[0].islower()):
                verdicts[index] = 0  # To the filter, a headword looks like a sentence that was cut short.
            lopsided[index] &= self._lopsided(weighted) and not is_entry
        drop("length_ratio", lopsided)
        for reason in (WRONG_LANGUAGE, MISALIGNED, INCOMPLETE):
            drop(reason, verdicts == VERDICTS.index(reason))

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
    if lost - dropped.counts[HELD_OUT] - dropped.counts[SHIFTED] > _LARGE_SHARE * read:  # Those are no surprise.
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
