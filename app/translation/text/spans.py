"""Cuts text into words, punctuation marks and protected spans.

Every pattern is bounded, or stops where its next attempt would start, so the time is linear in the text.
"""

import dataclasses
import html
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

import regex

from app.translation.text.numerals import NUMBER, SPACED_NUMBER
from data_gen.text.segment import MARKS, SLOT, TAGS, Code, Kind, Segment


@dataclasses.dataclass(slots=True, eq=False)
class Unit:
    """A word or a span of a segment, with what the text path has decided about it."""

    text: str
    before: str = ""  # White space.
    kind: Kind = Kind.TEXT
    shown: str | None = None  # What the model reads, if that is not `text`.
    targets: tuple[str, ...] = ()  # The translations of a term, the preferred one first.
    codes: tuple[Code, ...] = ()  # One for each SLOT of `text`.

    @property
    def segment(self) -> Segment:
        return Segment(self.text, self.codes)

    @property
    def first_code(self) -> Kind | None:
        """The kind of the code that it starts with, if it does."""
        return self.codes[0].kind if self.text.startswith(SLOT) else None

    @property
    def tag_name(self) -> str:
        """What pairs a tag with its partner. A code's name is never that of an element in the text."""
        if self.kind not in TAGS:
            return ""
        if self.first_code:
            return f"code {self.codes[0].pair}"
        return match[2].lower() if (match := _TAG_NAME.match(self.text)) else ""

    @property
    def is_word(self) -> bool:
        return self.kind is Kind.TEXT and any(map(str.isalpha, self.text))

    @property
    def is_mark(self) -> bool:
        """The model never sees a mark."""
        return self.kind in MARKS

    @property
    def is_opaque(self) -> bool:
        """Whether it takes the place of a word that the model cannot read."""
        return self.kind in (Kind.PLACEHOLDER, Kind.VERBATIM)

    @property
    def is_ordered(self) -> bool:
        """Whether it holds a placeholder that gets its value by position."""
        return self.kind is not Kind.TEXT and bool(_UNNUMBERED.search(self.text.replace("%%", "")))


_SPACELESS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
_WIDE_PUNCTUATION = r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
SPACELESS = regex.compile(rf"[{_SPACELESS}{_WIDE_PUNCTUATION}]")
LETTER = rf"[[\p{{L}}\p{{M}}\u200c\u200d]--[{_SPACELESS}]]"  # Of a script that puts spaces between its words.
QUOTES = '"“”„«»「」『』'

_CONVERSION = r"[-+\#0]{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:(?:hh|ll|[hlLjz])[diouxXfeg]|[a-zA-Z@])"
_UNNUMBERED = re.compile(rf"%{_CONVERSION}|\{{(?:[:!][^{{}}]{{0,20}})?\}}")
_IN_URL = rf"[^\s<>{{}}`‘’{QUOTES}{_SPACELESS}{_WIDE_PUNCTUATION}\p{{Extended_Pictographic}}()\[\]]"
_URL_PARTS = rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}+\)|\[\w{{0,50}}\]|\{{\w{{0,50}}\}}|(?<=[/=\#])[{_SPACELESS}]++)"
_URL_END = r"(?<![.,;:!?'…*])"
_LABEL = r"[[\p{L}\d\-]--[" + _SPACELESS + r"]]{1,63}+"
_PICTURE = r"\p{Extended_Pictographic}[\ufe0e\ufe0f\p{Emoji_Modifier}\U000e0020-\U000e007f]*+"
# Written onto a value, "<b and c>" or "<b, c>" is no tag, unless it has an attribute that HTML writes without a value.
_FLAGS = "async|autoplay|checked|controls|defer|disabled|download|hidden|multiple|open|readonly|required|selected"
_COMPARISON = rf"(?<=[\w)\]])<[A-Za-z]\w*+(?:[,;)&|+*]|\s++(?!(?:{_FLAGS})\b)[^\s<>=/]++(?!\s*+[=/]))"
_ELEMENT = rf"""(?!{_COMPARISON})</?[A-Za-z](?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+> | </?\d{{1,3}}/?>"""
_PATTERNS = {
    Kind.VERBATIM: rf"""
        <(?P<element>code|kbd|samp|var|script|style)\b[^<>]*+>[^<]*+</(?P=element)> | (?<!\w)`[^`\n]{{1,200}}+`
        | (?<![\w%\\])[A-Za-z](?!{_ELEMENT})[<>]=?(?:[A-Za-z]|\d++)(?!\w|[.,]\d)
        | (?<![A-Za-z0-9@.\-])(?:
            (?:[A-Za-z][A-Za-z0-9+]{{1,15}}+://|mailto:|www\.|WWW\.|[A-Z]:\\){_URL_PARTS}+{_URL_END}
            | [[\w.+\-]--[{_SPACELESS}]]{{1,64}}+@{_LABEL}(?:\.{_LABEL}){{1,8}}
            | (?:[A-Za-z0-9\-]{{1,63}}+\.){{1,8}}(?:com|org|net|edu|gov|io|info|dev|eu|de|fr|uk|ru|cn|jp)(?![A-Za-z0-9])
              (?:/{_URL_PARTS}*{_URL_END})?
        )""",
    Kind.TAG: rf"{_ELEMENT} | <[!?][^<>]*+> | \{{\\[^{{}}]{{1,100}}+\}}",
    # After a digit, as in "20%off" or "5 %ig", % is more likely to mean per cent, and so it is in Turkish "%50".
    Kind.PLACEHOLDER: rf"""
        %% | %[A-Z_]{{2,40}}+% | %(?:\([^()\s]{{1,64}}+\)|\d{{1,3}}\$|<\w{{1,64}}+>){_CONVERSION}
        | (?<!\w)\$[A-Za-z_][A-Za-z0-9_]*+ | (?<!\d)(?!(?<=\d\s)%(?:ig|-\p{{L}}{{2}}))%{_CONVERSION}
        | %{_CONVERSION}(?!\p{{L}}) | (?<!\d)%L?[1-9](?![.,]?\d) | [$%]?{SLOT}""",
    Kind.SPACE: r"\\[nrt]",
    Kind.SYMBOL: r"&(?:[A-Za-z][\w.]{0,40}+|\#\d{1,7}|\#[xX][0-9a-fA-F]{1,6}); | [$%]?\{ | [<>}]",
    Kind.EMOJI: rf"{_PICTURE}(?:\u200d{_PICTURE})*+ | \p{{Regional_Indicator}}{{1,2}} | [0-9\#*]\ufe0f?\u20e3",
}
_TOKEN = regex.compile(rf"(\s*+)({LETTER}++|\S[\p{{M}}\u200b]*+|\Z)", regex.V1)
# A joiner changes the shape of Arabic and Indic letters, and a zero-width space separates words in Khmer or Thai.
_INVISIBLE = regex.compile(
    r"[\x00-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f]"
    r"|[\xad\u034f\u061c\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]"
    r"|(?<![\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])\u200b"
    r"|(?<![[\p{L}\p{M}\p{Extended_Pictographic}\p{Emoji_Modifier}]--[\p{Latin}\p{Cyrillic}\p{Greek}\p{Han}]])"
    r"[\u200c\u200d]",
    regex.V1,
)
_LETTER_ENTITY = re.compile(r"&#?\w{1,10};")
_CHOICE = re.compile(r"\{\s*+[\w.]++\s*+,\s*+(plural|selectordinal|select)\s*+,")
_PROSE = regex.compile(r"\{\p{L}++(?: \p{L}++){2,}+\}")  # Words in braces, as in LaTeX.
_LONGEST_PLACEHOLDER = 200
_LONGEST_NUMBER, _LONGEST_WORD = 40, 100  # A longer one is an identifier.
_TAG_NAME = re.compile(r"<(/?)([\w:.-]+)")
_VOID = frozenset(["area", "br", "col", "embed", "hr", "img", "input", "source", "track", "wbr"])


def without_invisibles(text: str) -> str:
    return text if text.isascii() and text.isprintable() else _INVISIBLE.sub("", text)


def words(text: str) -> list[Unit]:
    """Words and punctuation marks. In a script without spaces, each character is a word."""
    return [Unit(token, before) for before, token in _TOKEN.findall(text) if token]


def around(
    spans: Iterable[tuple[int, int, Kind]], text: str, first: int, last: int, tidy: Callable[[str], str] = str
) -> list[Unit]:
    """The units of text[first:last]: these spans, and the words between them."""
    units = []
    for start, end, kind in spans:
        between = text[first:start]
        units += [*words(tidy(between)), Unit(text[start:end], between[len(between.rstrip()) :], kind)]
        first = end
    return units + words(tidy(text[first:last]))


def joined(units: Sequence[Unit]) -> Segment:
    codes = tuple(code for unit in units for code in unit.codes)
    return Segment("".join(unit.before + unit.text for unit in units), codes)


def with_codes(units: list[Unit], segment: Segment) -> list[Unit]:
    """Hands each of a segment's units the codes that lie in it."""
    if segment.codes:
        codes = iter(segment.codes)
        for unit in units:
            unit.codes = tuple(itertools.islice(codes, unit.text.count(SLOT)))
    return units


class Scanner:
    """`spaced_numbers` reads 1 000 as one number. `in_plural` is for a branch of an ICU plural, where # counts."""

    def __init__(self, *, spaced_numbers: bool = False, in_plural: bool = False) -> None:
        patterns = _PATTERNS | {Kind.NUMBER: NUMBER}
        if spaced_numbers:
            patterns[Kind.NUMBER] = f"{SPACED_NUMBER.replace(' ', '[ ]')}|{NUMBER}"
        if in_plural:
            patterns[Kind.PLACEHOLDER] += r"|\#"
        either = "|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in patterns.items())
        self._pattern = regex.compile(either, regex.V1 | regex.VERBOSE)
        # Most sentences have none of the characters that a span needs, and this is far quicker to find out.
        self._possible = regex.compile(r"[\d<>{}%$&@#`\\\p{So}\p{Extended_Pictographic}\u20e3\ud800]|[.:][^\s]")

    def spans(self, segment: Segment) -> Iterator[tuple[int, int, Kind]]:
        """A code is the kind of span that its format says, unless it lies within a longer one, such as an address."""
        if not self._possible.search(text := segment.text):
            return
        codes = dict(zip((match.start() for match in re.finditer(SLOT, text)), segment.codes, strict=True))
        closers, position = _closing_braces(text), 0
        for limit in [*(at for at, code in codes.items() if code.kind in MARKS), len(text)]:
            while position < limit and (match := self._pattern.search(text, position, limit)):
                start, position, kind = _classified(match, text, closers, codes)
                if kind is not Kind.TEXT:
                    yield start, position, kind
            if position <= limit < len(text):  # Only a pair of braces reaches across a tag.
                yield limit, (position := limit + 1), codes[limit].kind

    def units(self, segment: Segment) -> list[Unit]:
        """Everything but trailing white space. The text between spans is composed (NFC), and the spans are not."""
        units = around(self.spans(segment), segment.text, 0, len(segment), _composed)
        for unit in units:
            if unit.kind is Kind.TEXT and len(unit.text) > _LONGEST_WORD:
                unit.kind = Kind.VERBATIM
        return with_codes(units, segment)

    def branches(self, segment: Segment) -> Iterator[tuple[int, int, str]]:
        """Where the branches of the outermost ICU plurals and selects are, and the key of each that is in a plural."""
        if "," not in (text := segment.text) or "{" not in text:
            return
        closers = _closing_braces(text)
        for start, end, kind in self.spans(segment):
            if kind is Kind.PLACEHOLDER and (choice := _CHOICE.match(text, start)):
                position = choice.end()
                while (opening := text.find("{", position, end)) >= 0:
                    key, position = ["other", *text[position:opening].split()][-1], closers[opening]
                    yield opening + 1, position - 1, "" if choice[1] == "select" else key


def _classified(
    match: regex.Match[str], text: str, closers: dict[int, int], codes: dict[int, Code]
) -> tuple[int, int, Kind]:
    """The span that a match begins, where its pattern alone cannot tell."""
    (start, end), kind = match.span(), Kind[match.lastgroup or ""]
    if kind is Kind.PLACEHOLDER and end - 1 in codes and codes[end - 1].kind is not kind:
        return end - 1, end, codes[end - 1].kind
    if kind is Kind.TAG and (tag := _TAG_NAME.match(match[0])):
        is_alone = tag[2].lower() in _VOID or match[0].endswith("/>")
        kind = Kind.CLOSE if tag[1] else Kind.TAG if is_alone else Kind.OPEN
    elif kind is Kind.SYMBOL and (closer := closers.get(end - 1)):
        is_name = closer - start <= _LONGEST_PLACEHOLDER and not _PROSE.fullmatch(text, start, closer)
        if is_name or _CHOICE.match(text, end - 1):
            end, kind = closer, Kind.PLACEHOLDER
    elif kind is Kind.SYMBOL and match[0][0] == "&":
        if _spells_a_word(text, start, end):
            kind = Kind.TEXT
        elif html.unescape(match[0]).isspace():
            kind = Kind.SPACE
    elif kind is Kind.NUMBER and end - start > _LONGEST_NUMBER:
        kind = Kind.VERBATIM
    return start, end, kind


def _closing_braces(text: str) -> dict[int, int]:
    """For each { that is closed, the position after its }."""
    closers, opened = {}, []
    for match in re.finditer("[{}]", text):
        if match[0] == "{":
            opened.append(match.start())
        elif opened:
            closers[opened.pop()] = match.end()
    return closers


def _spells_a_word(text: str, start: int, end: int) -> bool:
    """Whether an entity is part of a word, as in caf&eacute; or don&#39;t. It then has no place in a translation."""
    character = html.unescape(text[start:end])
    return character.isalpha() or (
        character in "'’\xad" and text[start - 1 : start].isalpha() and text[end : end + 1].isalpha()
    )


def _composed(text: str) -> str:
    if "&" in text:
        text = _LETTER_ENTITY.sub(lambda match: html.unescape(match[0]).replace("\xad", ""), text)
    return unicodedata.normalize("NFC", text)


def tag_pairs(units: Sequence[Unit]) -> dict[int, int]:
    """For each opening tag that is properly closed, the index of its closing tag. No two pairs cross."""
    pairs: dict[int, int] = {}
    opened: list[int] = []
    by_name: dict[str, list[int]] = {}
    for index, unit in enumerate(units):
        if unit.kind is Kind.OPEN:
            opened.append(index)
            by_name.setdefault(unit.tag_name, []).append(index)
        elif unit.kind is Kind.CLOSE and (waiting := by_name.get(unit.tag_name)):
            pairs[partner := waiting[-1]] = index
            while opened and opened[-1] >= partner:
                by_name[units[opened.pop()].tag_name].pop()
    return pairs
