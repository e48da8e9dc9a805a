"""Decides which pairs are fit to train on, and reports the rest. A pair counts under the first rule it breaks."""

import collections
import dataclasses
import hashlib
import itertools
import json
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from data_gen.base.errors import UserError
from data_gen.checks.filter.judge import INCOMPLETE, MISALIGNED, SHIFTED, UNTRANSLATED, VERDICTS, WRONG_LANGUAGE
from data_gen.checks.health import Health
from data_gen.checks.repairs import repaired
from data_gen.corpora.batch import Batch, Places
from data_gen.corpora.corpus import NOT_UNICODE, ReadReport, printable
from data_gen.dataset import EvalSet
from data_gen.options import ACCELERATORS, CERTAIN, REPAIRS, DataOptions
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

    def part(self, start: int, stop: int) -> "Survey":
        """What a batch needs of it. A row that has no verdict is kept."""
        verdicts = self.verdicts[start:stop]
        return Survey(self.repairs, np.pad(verdicts, (0, stop - start - len(verdicts))))


@dataclasses.dataclass
class Pairs:
    """A batch after normalisation, with the indices of the pairs that are still kept."""

    batch: Batch
    sources: list[str]
    targets: list[str]
    digests: np.ndarray  # [pairs, 2]: 128 bits of each pair's hash.
    content: bytes  # The hashes of the pairs that have text, before repairs. They are the same for any file format.
    kept: np.ndarray
    verdicts: np.ndarray  # The filter's.
    reasons: dict[int, str] = dataclasses.field(default_factory=dict)  # Of the pairs that are not kept.
    dropped: Tally = dataclasses.field(default_factory=Tally)
    repaired: Tally = dataclasses.field(default_factory=Tally)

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
    batch: Batch, repairs: Sequence[Collection[str]] = ((), ()), languages: Sequence[str] = ("", "")
) -> Pairs:
    """Normalises a batch, repairs each side, and drops only the rows that hold no readable pair."""
    columns, reasons = batch.columns[:2], {index: fault.reason for index, fault in batch.faults.items()}
    sides, suspects = [list(map(normalise, texts)) for texts in columns], []
    if _SUSPECT.search("".join(columns[0] + columns[1])):
        for index, pair in enumerate(map(operator.add, *columns)):
            if NOT_UNICODE.search(pair):
                reasons[index] = "undecodable"
                sides[0][index] = sides[1][index] = ""
            elif CONTROL.search(pair):
                suspects.append(index)
    digests = _digests(*sides)
    content = digests[(digests != _digests([""], [""])).any(axis=1)].tobytes()

    changes, controlled = collections.defaultdict[str, set[int]](set), set()
    for side, texts, kinds, language in zip(sides, columns, repairs, languages, strict=True):
        texts, changed = repaired(texts, kinds, language and Language(language).base)
        controlled |= {index for index in suspects if CONTROL.search(texts[index])}
        for kind, indices in changed.items():
            for index in set(indices) - reasons.keys():
                side[index] = normalise(texts[index])
                changes[kind].add(index)
    for index, both in enumerate(zip(*sides, strict=True) if ACCELERATORS in repairs[0] else ()):
        if (bare := without_accelerators(*both)) != both:
            sides[0][index], sides[1][index] = bare
            changes[ACCELERATORS].add(index)
    if rows := sorted(set().union(*changes.values())):
        digests = digests.copy()
        digests[rows] = _digests(*([side[row] for row in rows] for side in sides))

    pairs = Pairs(batch, sides[0], sides[1], digests, content, np.arange(len(batch)), np.zeros(len(batch), np.uint8))
    for kind, found in (changes | {"control_characters": controlled}).items():
        pairs.repaired.add(kind, sorted(found), pairs.show)
    for reason in sorted(set(reasons.values())):
        pairs.drop(reason, np.isin(pairs.kept, [index for index in reasons if reasons[index] == reason]))
    return pairs


def stored_forms(eval_set: EvalSet, repairs: Collection[str]) -> tuple[list[list[str]], list[list[str]]]:
    """A set's sources and its references, in each form that any choice of these repairs would give them."""

    def forms(columns: list[list[str]], language: Language) -> list[list[str]]:
        for kind in (kind for kind in REPAIRS if kind in repairs):
            for kinds, lines in itertools.product(([kind], [kind, CERTAIN]), columns):
                if (mended := repaired(lines, kinds, language.base)[0]) not in columns:
                    columns = [*columns, mended]
        columns = [list(map(normalise, lines)) for lines in columns]
        if ACCELERATORS in repairs:
            columns += [[without_accelerators(text, "")[0] for text in lines] for lines in columns]
        return columns

    return forms([eval_set.sources], eval_set.direction.source), forms(eval_set.references, eval_set.direction.target)


def _sentences(sets: Sequence[EvalSet], repairs: Collection[str]) -> list[set[str]]:
    forms = [stored_forms(each, repairs) for each in sets]
    return [{text for each in forms for lines in each[side] for text in lines} for side in (0, 1)]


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
        # The sources and the targets that must not be trained on, by the reason.
        self._held = {"overlap": _sentences([] if options.keep_overlap else sets, repairs)}
        if held_out:
            self._held[HELD_OUT] = _sentences(held_out, repairs)

    def digest(self) -> str:
        """Two cleaners with the same digest keep the same pairs."""
        options = self._options
        rules = [options.max_length, float(options.length_ratio), options.keep_copies, *options.repairs]
        rules += ["filter", options.allow_misaligned] if options.filter else []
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
        if CERTAIN in options.repairs and "\ufffd" in "".join(sources + targets):
            drop("lost_characters", (bool(_LOST.search(f"{s} {t}")) for s, t in zip(sources, targets, strict=True)))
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
