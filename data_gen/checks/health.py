"""The health of the text: damage that earlier tools left in it, and styles that differ between training and a set."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np

from data_gen.corpora.batch import Batch, Reading
from data_gen.corpora.corpus import NOT_UNICODE, ReadReport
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

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_ENTITY = re.compile(r"&(?:amp;)*#?[0-9A-Za-z]{1,24};")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_C1 = re.compile("[\x80-\x9f]")
_CP1252 = {code: bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(0x80, 0xA0)}
# Misread UTF-8 has two characters of a one-byte encoding in a row, unless the second, a no-break space, became a space.
_MAYBE_MOJIBAKE = re.compile("[\x80-\u25ff\ufb01\ufb02]{2}|[ÂÃ] ")
_BPE = re.compile(r"[^\s@]@@ ")
_PLACEHOLDER = re.compile(r"(?<![^\s(\"'])@@\w")  # As in @@name@@.
# A language tag may come first. The other blocks, U+2582 to U+2588, follow in a bar chart.
_SENTENCE_PIECES = re.compile(r"\s*(?:[<>_]\S+ )?▁ ?[^\s▁-█]")
_SPACED_PUNCTUATION = re.compile(r"\w [,.](?!\S)")  # French puts a space before the other marks.
_ATTACHED_PUNCTUATION = re.compile(r"[^\s.][,.](?!\S)")


def _without_colours(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text


def _joined(text: str) -> str:
    """Undoes the cuts of subword-nmt, SentencePiece, OpenNMT and WordPiece."""
    if "@@ " in text and _BPE.search(text) and not _PLACEHOLDER.search(text):
        return re.sub(r"(?<=\S)@@(?: |$)", "", text)
    if "▁" in text and _SENTENCE_PIECES.match(text):
        return text.replace(" ", "").replace("▁", " ").strip(" ")
    if "￭" in text:
        return re.sub(" ?￭ ?", "", text)
    return re.sub(r"(?<=\w) ##(?=\w)", "", text) if " ##" in text else text


def _unescaped(text: str) -> str:
    if "&" not in text or not _ENTITY.search(text):
        return text
    from ftfy.fixes import unescape_html

    # Between tags, these are the right way to write their characters.
    kept = ("&lt;", "&gt;", "&amp;", "&quot;") if _TAG.search(text) else ()

    def character(match: re.Match[str]) -> str:
        if match[0] in kept:
            return match[0]
        return unescape_html(unescape_html(re.sub("(?:amp;)+", "amp;", match[0])))

    return _ENTITY.sub(character, text)


def _recoded(text: str) -> str:
    if text.isascii() or not _MAYBE_MOJIBAKE.search(text):
        return text
    import ftfy

    # ftfy's other repairs would change sound text: they straighten quotes and narrow Chinese punctuation.
    fixed = ftfy.fix_encoding(text, ftfy.TextFixerConfig(replace_lossy_sequences=False, fix_c1_controls=False))
    return text if fixed == _as_cp1252(text) else fixed


def _as_cp1252(text: str) -> str:
    return text if text.isprintable() or not _C1.search(text) else text.translate(_CP1252)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


@dataclasses.dataclass(frozen=True)
class _Damage:
    mend: Callable[[str], str]
    what: str
    by_hand: str  # How to mend a set, which --repair leaves as it is.
    least_share: float = 0.001


_LOST = "lost_characters"
# In the order of repair: pieces can cut an entity, an entity can spell mojibake, and mojibake holds C1 controls.
_DAMAGE = {
    "colour_codes": _Damage(_without_colours, "terminal colour codes", "remove them"),
    "pieces": _Damage(_joined, "words already cut into pieces", "join the pieces"),
    # Sound corpora have a stray &amp; here and there.
    "entities": _Damage(_unescaped, "HTML entities", "unescape them, as Python's html.unescape does", 0.005),
    "mojibake": _Damage(_recoded, "mojibake (UTF-8 that was read in another encoding)", "use ftfy.fix_encoding"),
    "c1_controls": _Damage(
        _as_cp1252,
        "C1 control characters where cp1252 has quotes and dashes, which training and translation remove",
        "convert the original from cp1252, not from Latin-1",
    ),
    _LOST: _Damage(lambda text: text.replace("\ufffd", ""), "U+FFFD in place of lost characters", "", 0.005),
}
REPAIRS = {kind: damage.mend for kind, damage in _DAMAGE.items() if kind != _LOST} | {"unicode_form": _composed}


def repaired(texts: list[str], kinds: Collection[str]) -> tuple[list[str], dict[str, list[int]]]:
    """The texts after these kinds of repair, and the indices of those that each kind changed."""
    changed = {}
    for kind, mend in REPAIRS.items():
        if kind in kinds:
            before, texts = texts, list(map(mend, texts))
            changed[kind] = [index for index, text in enumerate(texts) if text != before[index]]
    return texts, changed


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
    in_corpus: str
    in_set: str


_STYLES = (
    _Style(
        _is_tokenised,
        lambda text: next(_SPACED_PUNCTUATION.finditer(text)).start(),
        "tokenisation",
        "a comma or full stop is split from its word",
        "Train on the untokenised text, or run it through a detokeniser such as `sacremoses detokenize`.",
        "Give the untokenised set, or run it through a detokeniser such as `sacremoses detokenize`.",
    ),
    _Style(
        _is_decomposed,
        lambda text: _first_change(text, _composed(text)),
        "Unicode form",
        "accented letters are not composed (NFC)",
        "Build the dataset with --repair=unicode_form.",
        "Convert the set's files to NFC, as `uconv -x nfc` does.",
    ),
)


class Sample:
    """Rows as they were read, from all over a text of any size. It does not depend on how they were batched."""

    def __init__(self, batch: Batch | None = None) -> None:
        self.rows: list[tuple[str, list[str]]] = []  # The place and the texts of each.
        self.seen = 0
        self._keys: list[int] = []
        self._largest_key = 2**64 - 1
        if batch:
            self.add(batch)

    def add(self, batch: Batch) -> None:
        keys = np.arange(self.seen, self.seen + len(batch), dtype=np.uint64) * _SPREAD
        self.seen += len(batch)
        for index in np.flatnonzero(keys <= np.uint64(self._largest_key)).tolist():
            texts = [column[index][:_SAMPLE_CHARACTERS] for column in batch.columns]
            if index not in batch.faults and not any(map(NOT_UNICODE.search, texts)):
                self._keys.append(int(keys[index]))
                self.rows.append((batch.place(batch.lines[index]), texts))
        while len(self.rows) > _SAMPLE_ROWS:
            self._largest_key //= 2
            self.rows = [row for key, row in zip(self._keys, self.rows, strict=True) if key <= self._largest_key]
            self._keys = [key for key in self._keys if key <= self._largest_key]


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


def examine(name: str, sample: Sample, *, is_set: bool, repairs: Collection[str] = ()) -> Health:
    """Looks at a corpus as it is after `repairs`, or at a set."""
    health, places = Health(sample.seen), [place for place, _ in sample.rows]
    columns = [repaired(list(texts), repairs)[0] for texts in zip(*(texts for _, texts in sample.rows), strict=True)]
    health.pairs = list(zip(*(map(normalise, texts[:_KEPT_PAIRS]) for texts in columns[:2]), strict=True))
    sides = ["source", *["reference" if is_set else "target"] * (len(columns) - 1)]
    for kind, damage in _DAMAGE.items():
        found: dict[int, str] = {}
        for number, texts in enumerate(columns):
            # Each kind sees the text as the earlier ones leave it, so that one fault is not named twice.
            columns[number] = list(map(damage.mend, texts))
            for row, (text, mended) in enumerate(zip(texts, columns[number], strict=True)):
                if text != mended and row not in found:
                    found[row] = f"{places[row]}, {sides[number]}: {_excerpt(text, _first_change(text, mended))}"
        if found and len(found) >= damage.least_share * len(places):
            whole = "its" if len(places) == sample.seen else "a sample of"
            health.warnings.append(
                f"{'Set' if is_set else 'Corpus'} {name} has {damage.what}, in {_percent(len(found) / len(places))} "
                f"of {whole} {len(places):,} pairs ({'; '.join(found[row] for row in sorted(found)[:_EXAMPLES])}). "
                + _remedy(kind, is_set, repairs)
            )
    for side, texts in zip(("source", "target"), columns, strict=False):
        for style in _STYLES:
            health.styles[style, side] = _usage(style, places, texts)
    return health


def _remedy(kind: str, is_set: bool, repairs: Collection[str]) -> str:
    if kind == _LOST:
        return "Nothing can restore them: convert the original file again, from its true encoding."
    if is_set:
        return f"A set is scored as it is, so mend its files: {_DAMAGE[kind].by_hand}."
    return f"Build the dataset with --repair={','.join(each for each in REPAIRS if each == kind or each in repairs)}."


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
                + (style.in_set if high is own else style.in_corpus)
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
