"""Step 1: says what must survive. That is what a program reads, and whatever else is not a word of the language.

Every pattern is bounded, or stops where its next attempt would start, so the time is linear in the text.
"""

import dataclasses
import functools
import html
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

import regex

from data_gen.text import messages
from data_gen.text.numerals import Numerals
from data_gen.text.segment import MARKS, SLOT, Code, Kind, Segment

Span = tuple[int, int, Kind]
Tokens = Callable[[str], int]  # How many pieces a model spells a word in. One that it knows well is one piece.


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
    def tag_name(self) -> str:
        """What pairs a tag with its partner. Markdown's marks nest as they are found, and need no name."""
        if self.kind in (Kind.OPEN, Kind.CLOSE, Kind.TAG) and self.text == SLOT:
            return f"code {self.codes[0].pair}"
        return match[2].lower() if (match := _TAG_NAME.match(self.text)) else ""

    @property
    def is_word(self) -> bool:
        return self.kind is Kind.TEXT and any(map(str.isalpha, self.text))

    @property
    def is_mark(self) -> bool:
        return self.kind in MARKS or self.kind is Kind.BORDER

    @property
    def is_opaque(self) -> bool:
        """Whether it takes the place of a word."""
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
# While a text is scanned, these stand for each character of what has been found. Cleaned text has none of them.
_VALUE, _MARK, _OWN = "\x01", "\x02", "\x03"

_FLAG = r"[-+\#0']{0,3}(?:,(?=[\d.]{0,5}[df]))?"
_CONVERSION = _FLAG + r"(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:(?:hh|ll|[hlLjzq])[diouxXfegs]|[a-zA-Z@])"
_UNNUMBERED = re.compile(rf"%(?![A-Z_]{{3}}|\w{{3,}}%(?!\w)){_CONVERSION}|\{{(?:[:!][^{{}}]{{0,20}})?\}}|^~[A-Za-z]$")
_IN_URL = rf"[^\s<>{{}}`‘’{QUOTES}{_SPACELESS}{_WIDE_PUNCTUATION}\p{{Extended_Pictographic}}()\[\]]"
_URL_PARTS = rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}+\)|\[\w{{0,50}}\]|\{{\w{{0,50}}\}}|(?<=[/=\#])[{_SPACELESS}]++)"
_URL_END = r"(?<![.,;:!?'…*])"
_LABEL = r"[[\p{L}\d\-]--[" + _SPACELESS + r"]]{1,63}+"
_PICTURE = r"\p{Extended_Pictographic}[\ufe0e\ufe0f\p{Emoji_Modifier}\U000e0020-\U000e007f]*+"
# Written onto a value, "<b and c>" or "<b, c>" is no tag, unless it has an attribute that HTML writes without a value.
_FLAGS = "async|autoplay|checked|controls|defer|disabled|download|hidden|multiple|open|readonly|required|selected"
_COMPARISON = rf"(?<=[\w)\]])<[A-Za-z]\w*+(?:[,;)&|+*]|\s++(?!(?:{_FLAGS})\b)[^\s<>=/]++(?!\s*+[=/]))"
_ELEMENT = rf"""(?!{_COMPARISON})</?[A-Za-z](?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+> | </?\d{{1,3}}/?>"""
# What a program reads. A translation has exactly these, and no others.
_SYNTAX = {
    Kind.VERBATIM: rf"""
        <(?P<element>code|kbd|samp|var|script|style)\b[^<>]*+>[^<]*+</(?P=element)> | ``[^`\n]{{1,200}}+``
        | (?<![\w`])(?::[a-z:]{{1,30}}+(?<=:))?`[^`\n]{{1,200}}+`(?!(?<=>`)_)_{{0,2}}(?!\w)
        | (?<![\w%\\])[A-Za-z](?!{_ELEMENT})[<>]=?(?:[A-Za-z]|\d++)(?!\w|[.,]\d)
        | (?<![A-Za-z0-9@.\-])(?:
            (?:[A-Za-z][A-Za-z0-9+]{{1,15}}+://|mailto:|www\.|WWW\.|[A-Z]:\\){_URL_PARTS}+{_URL_END}
            | [[\w.+\-]--[{_SPACELESS}]]{{1,64}}+@{_LABEL}(?:\.{_LABEL}){{1,8}}
        )""",
    Kind.TAG: rf"""{_ELEMENT} | <[!?][^<>]*+> | \{{\\[^{{}}]{{1,100}}+\}}
        | \[[a-z][\w-]{{0,30}}+(?:[ ][\w-]{{1,30}}+)?="[^\[\]]{{1,500}}+\] | \[/[a-z][\w-]{{0,30}}+\]
        | \[(?P<name>[a-z]\w{{0,30}}+)(?:=[^\[\]]{{1,200}}+)?\](?=.{{0,500}}?\[/(?P=name)\])
        | (?:\x1b|\\(?:033|x1b|e))\[[\d;]{{0,30}}m""",
    # After a digit, as in "20%off" or "5 %ig", % is more likely to mean per cent, and so it is in Turkish "%50".
    Kind.PLACEHOLDER: rf"""
        {_OWN}++ | \[X\d{{1,5}}X\] | \[\[[^\[\]\n]{{1,200}}+\]\] | \[[\w-]{{1,40}}+[ ]?\.\.\.\]
        | <%[=\-\#@\s][^\n]{{0,300}}?%> | '[{{}}]'
        | %% | %\#@\w{{1,64}}+@ | %<\w{{1,64}}+>(?:{_CONVERSION})? | %<[^<>\n]{{0,80}}?%>
        | %[A-Za-z_]\w{{2,40}}+%(?![\w%]) | %[A-Z][A-Z_][A-Z_\d]{{1,40}}+
        | %(?:\([^()\s]{{1,64}}+\)|\d{{1,3}}\$){_CONVERSION}
        | (?<!\w)\$(?:t?\([^()\s]{{1,64}}+\)|[A-Za-z_][A-Za-z0-9_]*+(?:\$(?![\w{{(]))?)
        | (?<!\d)(?!(?<=\d\s)%(?:ig|-\p{{L}}{{2}}))%{_CONVERSION} | %{_CONVERSION}(?!\p{{L}})
        | (?<!\d)%L?[1-9](?![.,]?\d) | (?<![\w~])~[ADS](?!\w) | [$%]?{SLOT}""",
    Kind.SPACE: r"\\[nrt]",
    Kind.SYMBOL: r"&(?:[A-Za-z][\w.]{0,40}+|\#\d{1,7}|\#[xX][0-9a-fA-F]{1,6}); | [$%]?\{ | [<>}]",
    Kind.EMOJI: rf"{_PICTURE}(?:\u200d{_PICTURE})*+ | \p{{Regional_Indicator}}{{1,2}} | [0-9\#*]\ufe0f?\u20e3",
}
# Placeholders that could be ordinary text, were it not for the syntax that a catalogue declares.
_DECLARED = {
    "plural": r"\#",
    "c-format": r"%[ ]\d*[di]\b",
    "qt-format": r"%L?\d\d?",
    "kde-format": r"%\d\d?",
    "sh-format": r"\$\d",
    "lisp-format": r"~[\d,:@#v]{0,12}[^\s\d,:@]",
    "scheme-format": r"~[\d,:@#v]{0,12}[^\s\d,:@]",
}
_POSSIBLE = regex.compile(r"[<>{}%$&@#`~\[\\\p{So}\p{Extended_Pictographic}\u20e3\ud800\x03]|[.:]\S")
# Markdown, reStructuredText and Weblate's masks: the two marks, around words to translate.
_PAIRS = regex.compile(
    r"""(?|(!?\[)[^\[\]]{1,300}+(\]\((?:[^()\s]|\([^()\s]{0,80}+\)){0,500}+(?:[ ]"[^"]{0,200}+")?\))
    | (?<![\w`])(`)[^`<]{1,200}?([ ](?:<[^<>`]{1,500}+>|\x02++)`__?)
    | (?<![\w*~/.\\])(\*{1,3}+|~~|__?+(?![^\s_]++__))(?=[^\s*_.,)])[^\n]{1,300}?(?<=[^\s*_(/.\\]|\w\.)(\1)(?![\w*]|\.\w)
    | (?<![\w\]])(\[X\d{1,5}X\])(?=\w)[^\[\]]{1,300}+(?<=[\w.!?])(\[X\d{1,5}X\])
    )""",
    regex.VERBOSE,
)
# Between plural forms or file filters, before a heading or an item of a list, and before a literal block.
_BORDERS = regex.compile(
    r"(?:\||^(?=[^|]{1,500}+\|))(?:[ ]?(?:[\[\]][\d*,-]{1,20}+[\[\]]|\x01{3,4}+(?= \p{Lu})))"
    r"|(?<!\|)\|(?![\w|.,=-]*+[\])}>])"
    r"|;;|^(?:\#{1,6}|[-*+] \[[ xX]\]|\d{1,2}[.)](?= \p{Lu}\p{Ll}+ \p{Ll}))(?= )|(?<=\w)::$"
)
_IN_CHUNK = rf"[^\s()\[\]{QUOTES}{_SPACELESS}{_WIDE_PUNCTUATION}{_MARK}—…¿¡]"
_CHUNK = regex.compile(rf"(?:{_IN_CHUNK}++|\({_IN_CHUNK}{{0,80}}+\)|\[(?:{_IN_CHUNK}|[\[\]]){{0,80}}\])++")
# What no word of a language has, between spaces.
_CODE = regex.compile(
    r"""[_\\=@^~|\u2069] | [#$*&<>][\p{L}\x01] | [\p{L}\x01][#$*&<>]  # Signs of code, beside a letter.
    | ^(?:--|[.:!/+]|\.\./)[\p{L}\x01] | ^-\p{L}(?:/|$) | ^(?:\$\d\$?|\#\d+)$ | \$\d:\$  # Options, :name, $1
    | ^[*.]*\*[.*] | \p{L}(?:/|\+\+)$ | \x01[/.]\w | \w/\x01  # Paths and patterns.
    | \p{L}\p{L}\.[\p{Ll}\d\x01] | [\p{L}\d]\.\p{Ll}\p{Ll} | \d\.x | \p{Lu}\p{Lu}\.\p{Lu} | \p{L}::?\p{L}{3}  # Not e.g.
    | \p{L}(?:\[|\((?!\p{Ll}{1,3}\)$)) | ^\[(?!\p{Lu}\p{Ll}|\d)  # Calls and [names], but not file(s) or [Enter].
    | (?<!\p{Lu}\p{Ll}{3,}|-\p{Ll}{4,})(?<=\p{L})\d | \p{Lu}\p{Lu}-\d | ^0x  # sha256 and UTF-8, but not Sheet1.
    | ^.{101}""",
    regex.VERBOSE,
)
_SIGN = regex.compile(r"[[\p{S}*\\@#_]--[\p{Sc}°]]++|&&", regex.V1)
_TOKEN = regex.compile(rf"(\s*+)({LETTER}++|\S[\p{{M}}\u200b]*+|\Z)", regex.V1)
# A joiner changes the shape of Arabic and Indic letters, and a zero-width space separates words in Khmer or Thai.
_INVISIBLE = regex.compile(
    r"(?:[\u2066-\u2068][!-~]{1,64}+\u2069|\x1b\[[\d;]{0,30}m)(*SKIP)(*FAIL)|[\x00-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f]"
    r"|[\xad\u034f\u061c\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]"
    r"|(?<![\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])\u200b"
    r"|(?<![[\p{L}\p{M}\p{Extended_Pictographic}\p{Emoji_Modifier}]--[\p{Latin}\p{Cyrillic}\p{Greek}\p{Han}]])"
    r"[\u200c\u200d]",
    regex.V1,
)
_PROSE = regex.compile(r"\{\p{L}++(?: \p{L}++){2,}+\}")  # Words in braces, as in LaTeX.
_LONGEST_PLACEHOLDER, _LONGEST_NUMBER = 200, 40
_TAG_NAME = re.compile(r"[<\[](/?)((?!X\d+X)[\w:.-]+)")
_VOID = frozenset(["area", "br", "col", "embed", "hr", "img", "input", "source", "track", "wbr"])


def without_invisibles(text: str) -> str:
    return text if text.isascii() and text.isprintable() else _INVISIBLE.sub("", text)


def words(text: str) -> list[Unit]:
    """Words and punctuation marks. In a script without spaces, each character is a word."""
    return [Unit(token, before) for before, token in _TOKEN.findall(text) if token]


def joined(units: Sequence[Unit]) -> Segment:
    codes = tuple(code for unit in units for code in unit.codes)
    return Segment("".join(unit.before + unit.text for unit in units), codes)


def blanked(text: str, spans: Iterable[Span]) -> str:
    """With a control character for each character of the spans."""
    letters = list(text)
    for start, end, kind in spans:
        letters[start:end] = (_VALUE if kind in (Kind.PLACEHOLDER, Kind.VERBATIM) else _MARK) * (end - start)
    return "".join(letters)


@functools.cache
def _syntax_pattern() -> regex.Pattern[str]:
    return regex.compile("|".join(f"(?P<{kind.name}>{each})" for kind, each in _SYNTAX.items()), regex.V1 | regex.X)


@dataclasses.dataclass(frozen=True)
class Scanner:
    numerals: Numerals
    patterns: tuple[str, ...] = ()  # Of further placeholders.

    def declaring(self, syntaxes: Iterable[str]) -> "Scanner":
        further = [_DECLARED[name] for name in syntaxes if name in _DECLARED]
        return Scanner(self.numerals, (*self.patterns, *further)) if further else self

    def syntax(self, segment: Segment) -> list[Span]:
        """What a program reads. A code is of the kind that its format says, unless it lies within a longer span."""
        text = segment.text
        for pattern in self.patterns:
            text = re.sub(pattern, lambda own: re.sub(f"[^{SLOT}]", _OWN, own[0]), text)
        found = list(_syntax(text, segment.codes)) if _POSSIBLE.search(text) else []
        if re.search(r"[*_`\[]|~~", text):
            values = blanked(text, (span for span in found if text[span[0]] != "[" and span[2] is not Kind.SYMBOL))
            taken: set[int] = set()
            for pair in _PAIRS.finditer(values, overlapped=True):
                if taken.isdisjoint(places := [*range(*pair.span(1)), *range(*pair.span(2))]):
                    taken.update(places)
                    found += [(pair.start(1), pair.end(1), Kind.OPEN), (pair.start(2), pair.end(2), Kind.CLOSE)]
        return _outermost(found)

    def spans(self, segment: Segment, tokens: Tokens = lambda _: 1) -> list[Span]:
        """Also identifiers, options, paths, symbols and numbers."""
        found = self.syntax(segment)
        borders = _BORDERS.finditer(blanked(segment.text, found))
        found += [(match.start(), match.end(), Kind.BORDER) for match in borders]
        shape = blanked(segment.text, found)
        for chunk in _CHUNK.finditer(shape):
            if chunk[0].isalpha() and chunk[0].isascii() and shape.startswith("(", chunk.end()):  # A call.
                found.append((chunk.start(), chunk.end(), Kind.VERBATIM))
            elif not (chunk[0].isalpha() and len(chunk[0]) <= 100):
                found += self._code(shape, chunk.start(), chunk.end(), segment.text, tokens)
        shape = blanked(segment.text, found)
        found += [(match.start(), match.end(), Kind.SYMBOL) for match in _SIGN.finditer(shape)]
        for start, end in self.numerals.in_source(shape) if any(map(str.isdecimal, shape)) else ():
            is_name = self.numerals.is_version(shape[start:end], segment.text[max(0, start - 80) : start])
            found.append((start, end, Kind.VERBATIM if is_name or end - start > _LONGEST_NUMBER else Kind.NUMBER))
        return _outermost(found)

    def _code(self, shape: str, start: int, end: int, text: str, tokens: Tokens) -> list[Span]:
        """The part of what lies between two spaces that is no word, without the sentence's punctuation."""
        if not re.fullmatch(r":\w+:", shape[start:end]):
            end = start + len(shape[start:end].rstrip(".,;:!?"))
        chunk = shape[start:end]
        if chunk[:1] == "(" and chunk[-1] == ")" and chunk != "(*)":
            return self._code(shape, start + 1, end - 1, text, tokens)
        quoted = re.fullmatch(r"(''|['`‘])(.+?)(''|['’])", chunk)
        core = quoted[2] if quoted else re.sub(r"^['`‘]|['’]s?$", "", chunk)
        letters = re.findall(r"[^\W\d]+", core)
        if _VALUE in core:  # What is written onto a placeholder belongs to it, unless it is a word: %dpx, %s-based.
            is_code = bool(quoted or all(len(word) < 3 for word in letters) or re.search("%[a-z]{4}", text[start:end]))
        elif re.search(r"[^\W\d][/+][^\W\d]", core):  # and/or and Ctrl+S, if the model knows their words.
            is_code = any(tokens(word) > (1 if len(letters) > 2 else 2) for word in letters)
        elif self.numerals.source.base == "en" and re.fullmatch(r"[a-z]*(?:--?[a-z]+)+", core):
            # Other languages start a speech with a hyphen. A program's message may name a command such as apt-get.
            is_message = text[0].islower() or _VALUE in shape
            is_odd = "--" in core or any(tokens(word) > 0.6 * len(word) > 1.5 for word in letters)
            is_code = core[0] == "-" or (is_message and is_odd)
        else:
            is_code = chunk == "(*)" or (bool(quoted) and chunk[0] != "‘" and core.islower())
        if not (is_code or _CODE.search(re.sub(f"{_VALUE}+", _VALUE, core))):
            return []
        start, end = (start, end) if quoted else (at := start + chunk.index(core), at + len(core))
        return [(start, end, Kind.PLACEHOLDER if _VALUE in core else Kind.VERBATIM)]

    def units(self, segment: Segment, tokens: Tokens = lambda _: 1) -> list[Unit]:
        """Everything but trailing white space. The text between spans is composed (NFC), and the spans are not."""
        units, position, text = [], 0, segment.text
        for start, end, kind in self.spans(segment, tokens):
            between = text[position:start]
            units += [*words(_composed(between)), Unit(text[start:end], between[len(between.rstrip()) :], kind)]
            position = end
        return with_codes(units + words(_composed(text[position:])), segment)


def with_codes(units: list[Unit], segment: Segment) -> list[Unit]:
    """Hands each of a segment's units the codes that lie in it."""
    codes = iter(segment.codes)
    for unit in units if segment.codes else ():
        unit.codes = tuple(itertools.islice(codes, unit.text.count(SLOT)))
    return units


def _outermost(spans: list[Span]) -> list[Span]:
    """Of two that cover the same text, the later one counts."""
    kept: list[Span] = []
    for _, span in sorted(enumerate(spans), key=lambda each: (each[1][0], -each[1][1], -each[0])):
        if not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


def _syntax(text: str, all_codes: Sequence[Code]) -> Iterator[Span]:
    codes = dict(zip((match.start() for match in re.finditer(SLOT, text)), all_codes, strict=True))
    closers, position = messages.closing_braces(text), 0
    for limit in [*(at for at, code in codes.items() if code.kind in MARKS), len(text)]:
        while position < limit and (match := _syntax_pattern().search(text, position, limit)):
            (start, position), kind = match.span(), Kind[match.lastgroup or ""]
            if kind is Kind.PLACEHOLDER and position - 1 in codes and codes[position - 1].kind is not kind:
                start, kind = position - 1, codes[position - 1].kind
            elif kind is Kind.TAG and (tag := _TAG_NAME.match(match[0])):
                is_alone = tag[2].lower() in _VOID or match[0].endswith("/>")
                kind = Kind.CLOSE if tag[1] else Kind.TAG if is_alone else Kind.OPEN
            elif kind is Kind.TAG and match[0].endswith("m"):  # A terminal's colour, or its end.
                kind = Kind.CLOSE if match[0].endswith(("[0m", "[m")) else Kind.OPEN
            elif kind is Kind.SYMBOL and (closer := closers.get(position - 1)):
                is_name = closer - start <= _LONGEST_PLACEHOLDER and not _PROSE.fullmatch(text, start, closer)
                if is_name or messages.CHOICE.match(text, position - 1):
                    position, kind = closer, Kind.PLACEHOLDER
            elif kind is Kind.SYMBOL and html.unescape(match[0]).isspace():
                kind = Kind.SPACE
            yield start, position, kind
        if position <= limit < len(text):  # Only a pair of braces reaches across a tag.
            yield limit, (position := limit + 1), codes[limit].kind


def with_letters(text: str) -> str:
    """An entity that is part of a word, as in caf&eacute; or don&#39;t, has no place in a translation."""

    def letter(match: re.Match[str]) -> str:
        character, around = html.unescape(match[0]), text[match.start() - 1 : match.start()] + text[match.end() :][:1]
        is_inside = character in "'’\xad" and len(around) == 2 and around.isalpha()
        return character.replace("\xad", "") if character.isalpha() or is_inside else match[0]

    return re.sub(r"<[^<>]*>|&#?\w{1,10};", letter, text) if "&" in text else text


def _composed(text: str) -> str:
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
