"""The health of the text: damage that earlier tools left in it, and styles that differ between training and a set."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from data_gen.checks.repairs import composed, is_escaped, repaired, split_endings
from data_gen.corpora.batch import Batch, Reading
from data_gen.corpora.corpus import NOT_UNICODE, ReadReport
from data_gen.options import CERTAIN, REPAIRS
from data_gen.text.lines import normalise

_SAMPLE_ROWS = 4000
_SAMPLE_CHARACTERS = 1000
_KEPT_PAIRS = 2000
# 2^64 divided by the golden ratio. Its multiples spread evenly, and do not fall in step with a pattern in the rows.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_EXAMPLES = 3
_EXCERPT_CHARACTERS = 50
# Two texts differ in a style if their shares of it are this far apart, and this many lines of each show it.
_STYLE_GAP = 1 / 3
_STYLE_LINES = 3

_SPACED_PUNCTUATION = re.compile(r"\w [,.](?!\S)")  # French puts a space before the other marks.
_ATTACHED_PUNCTUATION = re.compile(r"[^\s.][,.](?!\S)")


class _Damage(NamedTuple):
    what: str
    by_hand: str  # How to mend a set, which --repair leaves as it is.
    least_share: float = 0.001


_DAMAGE = {
    "colour_codes": _Damage("terminal colour codes", "remove them"),
    "pieces": _Damage("words already cut into pieces", "join the pieces", 0.05),
    # Sound corpora have a stray &amp; here and there.
    "entities": _Damage("HTML entities", "unescape them, as Python's html.unescape does", 0.005),
    "mojibake": _Damage("mojibake (UTF-8 that was read in another encoding)", "use ftfy.fix_encoding"),
    "c1_controls": _Damage(
        "C1 control characters where cp1252 has quotes and dashes, which training and translation remove",
        "convert the original from cp1252, not from Latin-1",
    ),
}


def _is_tokenised(text: str) -> bool | None:
    spaced, attached = len(_SPACED_PUNCTUATION.findall(text)), len(_ATTACHED_PUNCTUATION.findall(text))
    return spaced >= attached if spaced or attached else None


def _is_decomposed(text: str) -> bool | None:
    if not unicodedata.is_normalized("NFC", text):
        return True
    return None if unicodedata.is_normalized("NFD", text) else False


@dataclasses.dataclass(frozen=True)
class _Style:
    shows: Callable[[str], bool | None]  # None for a line that would be the same either way.
    position: Callable[[str], int]  # Where, in a line that shows it.
    name: str
    what: str
    repair: str
    least_share: float  # Of a corpus's lines, for its repair to be certain.
    in_set: str


_STYLES = (
    _Style(
        _is_tokenised,
        lambda text: next(_SPACED_PUNCTUATION.finditer(text)).start(),
        "tokenisation",
        "a comma or full stop is split from its word",
        "tokenised",
        0.25,
        "Give the untokenised set, or run it through a detokeniser such as `sacremoses detokenize`.",
    ),
    _Style(
        _is_decomposed,
        lambda text: _first_change(text, composed(text)),
        "Unicode form",
        "accented letters are not composed (NFC)",
        "unicode_form",
        0.0,
        "Convert the set's files to NFC, as `uconv -x nfc` does.",
    ),
)


class Sample:
    """Rows as they were read, in runs from all over a text of any size. It does not depend on how they were batched."""

    def __init__(
        self, batch: Batch | None = None, most_rows: int = _SAMPLE_ROWS, most_characters: int = 10**8, run: int = 1
    ) -> None:
        self.places: list[str] = []
        self.columns: list[list[str]] = [[], []]
        self.seen = 0
        self._most_rows, self._most_characters, self._run = most_rows, most_characters, np.uint64(run)
        self._keys, self._sizes = np.zeros(0, np.uint64), np.zeros(0, int)
        self._largest_key = np.uint64(2**64 - 1)
        if batch:
            self.add(batch)

    def add(self, batch: Batch) -> None:
        keys = np.arange(self.seen, self.seen + len(batch), dtype=np.uint64) // self._run * _SPREAD
        self.seen += len(batch)
        rows = [row for row in np.flatnonzero(keys <= self._largest_key).tolist() if row not in batch.faults]
        columns = [[column[row][:_SAMPLE_CHARACTERS] for row in rows] for column in batch.columns]
        if NOT_UNICODE.search("".join(itertools.filterfalse(str.isascii, itertools.chain(*columns)))):
            valid = [not any(map(NOT_UNICODE.search, texts)) for texts in zip(*columns, strict=True)]
            rows = list(itertools.compress(rows, valid))
            columns = [list(itertools.compress(texts, valid)) for texts in columns]
        self.columns += [[] for _ in columns[len(self.columns) :]]  # A set may have more references.
        for own, texts in zip(self.columns, columns, strict=True):
            own += texts
        self.places += [batch.place(batch.lines[row]) for row in rows]
        self._keys = np.append(self._keys, keys[rows])
        self._sizes = np.append(self._sizes, sum(np.fromiter(map(len, texts), int) for texts in columns))
        while len(self.places) > self._most_rows or self._sizes.sum() > self._most_characters:
            self._largest_key //= np.uint64(2)
            kept = (self._keys <= self._largest_key).tolist()
            self._keys, self._sizes = self._keys[kept], self._sizes[kept]
            self.places, *self.columns = (list(itertools.compress(each, kept)) for each in [self.places, *self.columns])


@dataclasses.dataclass
class SampledReading(ReadReport):
    sample: Sample = dataclasses.field(default_factory=Sample)

    def add(self, reading: Reading, within: str = "") -> Iterator[Batch]:
        for batch in super().add(reading, within):
            self.sample.add(batch)
            yield batch


@dataclasses.dataclass
class _Usage:
    """How one side uses a style."""

    lines: int  # Those that show whether it does.
    share: float
    examples: str


@dataclasses.dataclass
class Health:
    """What a sample showed."""

    rows: int = 0
    pairs: list[tuple[str, str]] = dataclasses.field(default_factory=list)  # Some of it, for the other checks.
    warnings: list[str] = dataclasses.field(default_factory=list)
    styles: dict[tuple[_Style, str], _Usage] = dataclasses.field(default_factory=dict)  # By style and side.
    damage: set[str] = dataclasses.field(default_factory=set)  # The kinds that it warns of.


def examine(name: str, sample: Sample, *, is_set: bool, repairs: Sequence[Collection[str]] = ((), ())) -> Health:
    """Looks at a corpus as it is after the repairs of each side, or at a set."""
    health, places, columns = Health(sample.seen), sample.places, list(sample.columns)
    columns[:2] = (repaired(texts, kinds)[0] for texts, kinds in zip(columns[:2], repairs, strict=True))
    health.pairs = list(zip(*(map(normalise, texts[:_KEPT_PAIRS]) for texts in columns[:2]), strict=True))
    sides = ["source", *["reference" if is_set else "target"] * (len(columns) - 1)]
    for kind, damage in _DAMAGE.items():
        found: dict[int, str] = {}
        for number, texts in enumerate(columns):
            # Each kind sees the text as the earlier ones leave it, so that one fault is not named twice.
            may_be_markup = kind == "entities" and not is_escaped(texts)
            columns[number], changed = repaired(texts, [kind, CERTAIN] if may_be_markup else [kind])
            for row in changed[kind]:
                excerpt = _excerpt(texts[row], _first_change(texts[row], columns[number][row]))
                found.setdefault(row, f"{places[row]}, {sides[number]}: {excerpt}")
        if found and len(found) >= damage.least_share * len(places):
            health.damage.add(kind)
            whole = "its" if len(places) == sample.seen else "a sample of"
            wanted = ",".join(each for each in REPAIRS if each == kind or each in repairs[0])
            remedy = f"Build the dataset with --repair={wanted}."
            health.warnings.append(
                f"{'Set' if is_set else 'Corpus'} {name} has {damage.what}, in {_percent(len(found) / len(places))} "
                f"of {whole} {len(places):,} pairs ({'; '.join(found[row] for row in sorted(found)[:_EXAMPLES])}). "
                + (f"A set is scored as it is, so mend its files: {damage.by_hand}." if is_set else remedy)
            )
    for side, texts in zip(("source", "target"), columns, strict=False):
        for style in _STYLES:
            health.styles[style, side] = _usage(style, places, texts)
    return health


def of_set(name: str, sources: list[str], references: Sequence[list[str]]) -> Health:
    """Looks at a set as it is stored."""
    sample = Sample(Batch(range(1, len(sources) + 1), [sources, *references], unit="sentence"))
    return examine(name, sample, is_set=True)


def repairs_for(sample: Sample, sets: Sequence[Health], asked: Collection[str], is_cut: bool) -> list[set[str]]:
    """The repairs of each side of a corpus.

    What all the sets have too is no damage, but the style that the model is meant to write. Nor are the cuts
    of a text that `is_cut` into its vocabulary's tokens.
    """
    found, repairs = examine("", sample, is_set=False), []
    for number, (side, texts) in enumerate(zip(("source", "target"), sample.columns, strict=True)):
        kinds = set(asked) - {"apostrophes", "tokenised"}
        if CERTAIN in asked and is_escaped(texts):
            kinds.remove(CERTAIN)
        if CERTAIN in asked and "pieces" in found.damage and not (sets and all("pieces" in x.damage for x in sets)):
            kinds.add("pieces")
        for style in _STYLES:
            own, others = found.styles[style, side], [each.styles[style, side] for each in sets]
            is_wanted = any(other.lines for other in others) and all(x.share > 0.5 for x in others if x.lines)
            is_present = own.share > style.least_share and round(own.share * own.lines) >= _STYLE_LINES
            if is_present and (style.repair in asked or (CERTAIN in asked and not is_wanted)):
                kinds.add(style.repair)
        if not is_cut and (endings := split_endings(texts)):
            is_wanted = bool(sets) and all(split_endings([pair[number] for pair in each.pairs]) for each in sets)
            if "apostrophes" in asked or (CERTAIN in asked and not is_wanted):
                kinds |= {"apostrophes", *endings}
        repairs.append(kinds - ({"pieces", "tokenised"} - set(asked)) if is_cut else kinds)
    return repairs


def _usage(style: _Style, places: Sequence[str], texts: Sequence[str]) -> _Usage:
    shown = list(map(style.shows, texts))
    rows = [row for row, shows in enumerate(shown) if shows]
    examples = [f"{places[row]}: {_excerpt(texts[row], style.position(texts[row]))}" for row in rows[:_EXAMPLES]]
    lines = len(rows) + shown.count(False)
    return _Usage(lines, len(rows) / max(lines, 1), "; ".join(examples))


def style_warnings(name: str, health: Health, corpora: Mapping[str, Health]) -> list[str]:
    """Where a set is written otherwise than the corpora. Each warning names the largest corpus that differs."""
    warnings = []
    for (style, side), own in health.styles.items():
        others = {corpus: found.styles[style, side] for corpus, found in corpora.items() if found.styles}
        if differing := [corpus for corpus, other in others.items() if _differ(own, other)]:
            corpus = max(differing, key=lambda each: corpora[each].rows)
            other = others[corpus]
            (high, has), (low, lacks) = sorted([(own, "the set"), (other, "the corpus")], key=lambda x: -x[0].share)
            warnings.append(
                f"Set {name} differs from corpus {corpus} in the {style.name} of the {side}, which lowers its "
                f"scores: {style.what} in {_percent(high.share)} of the lines of {has} that have any "
                f"({high.examples}), and in {_percent(low.share)} of those of {lacks}. "
                + (style.in_set if high is own else f"Build the dataset with --repair={CERTAIN},{style.repair}.")
            )
    return warnings


def _differ(one: _Usage, other: _Usage) -> bool:
    low, high = sorted((one, other), key=lambda usage: usage.share)
    return high.share - low.share > _STYLE_GAP and min(low.lines, round(high.share * high.lines)) >= _STYLE_LINES


def blank_warnings(name: str, references: Sequence[Sequence[str]]) -> list[str]:
    """`references` has one list of lines for each reference."""
    blank = [number for number, row in enumerate(zip(*references, strict=True), 1) if not all(map(str.strip, row))]
    if not blank:
        return []
    first = ", ".join(map(str, blank[:_EXAMPLES])) + (", ..." if len(blank) > _EXAMPLES else "")
    return [
        f"Set {name} has a blank reference in {len(blank):,} of its {len(references[0]):,} sentences (number {first}). "
        "A translation cannot match a blank, so fill these in or remove their rows."
    ]


def _first_change(text: str, mended: str) -> int:
    return next((at for at, (old, new) in enumerate(zip(text, mended, strict=False)) if old != new), len(mended))


def _excerpt(text: str, at: int) -> str:
    """The text around a position, quoted, with escapes for what a terminal would obey or hide."""
    start = max(0, at - _EXCERPT_CHARACTERS // 2)
    stop, text = start + _EXCERPT_CHARACTERS, text.rstrip("\r")
    return repr(("..." if start else "") + text[start:stop] + ("..." if stop < len(text) else ""))


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"
