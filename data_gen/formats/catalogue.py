"""What all catalogues share: a string's layout, whether a source is a key, and what a reviewer is told of a unit."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import AnyStr

from data_gen.base.errors import UserError
from data_gen.formats import Unit
from data_gen.text.passages import Outcome, Rewriter, between_messages, is_border, segments_of, with_breaks
from data_gen.text.segment import SLOT, Code, Kind, Part, Segment

_BLOCK = r"""(?: address|article|aside|blockquote|body|caption|d[dlt]|details|div|fieldset|figcaption|figure|footer
    |form|h[1-6r]|head|header|html|legend|li|main|nav|[ou]l|option|p|section|summary
    |t[dhr]|table|tbody|tfoot|thead|title )"""
BLOCK = re.compile(_BLOCK, re.VERBOSE | re.IGNORECASE)
# Usage messages write <address> and <option> for values, so an opening tag alone does not show that a string is HTML.
_IS_HTML = re.compile(rf"</(?:{_BLOCK}|style|script|pre)>|<!--|<\w+\s[^<>=\n]*=[^<>\n]*\n[^<>]*>", re.X | re.I)
_HTML = re.compile(
    r"(<!--.*?(?:-->|\Z)|<(style|script|pre|code)\b[^<>]*>.*?(?:</\2>|\Z)|<(/?)([a-z][\w:-]*)(?:\s[^<>]*)?/?>)",
    re.DOTALL | re.IGNORECASE,
)
_CONTROLS = re.compile(r"((?:\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\x7f])+|[\r\v\f]+)")

# The program asks for something else than a translation of these: gettext's, GTK's and KDE's conventions.
NO_TEXT = ("translator-credits", "translator_credits", "default:LTR", "default:mm", "Your names", "Your emails")
_DOTTED = re.compile(r"[a-z][\w-]+(\.[a-z][\w-]+)+", re.ASCII | re.IGNORECASE)
_KEY = re.compile(
    r"""[a-z][a-z\d]*(?:[-_.:/]+\w+|[A-Z][a-z\d]*)++  # menu_open, menuOpen
    | [A-Z][A-Z\d]+(_[A-Z\d]+)+ | ([A-Z][a-z\d]++_?){2,}  # MENU_OPEN, MenuOpen
    | [\da-fA-F-]{16,} | (?=.*[a-z].*[A-Z]|.*\d.*[a-z])[\w+/]{6}  # Hashes.""",
    re.ASCII | re.VERBOSE,
)
_WORD = re.compile(r"[\w.-]+", re.ASCII)
# What no single word is translated into: many words, several with a sentence's end, or a placeholder.
_MESSAGE = re.compile(
    r"^\s*(?:\S+\s+){5}\S|\w\s+\w{4,}\.$|\s\w+ ?[!?]$|[。！？]$|%(?:\d\$|\(\w+\))?[sd]|%\w+%|\{\w+[},]"
)
_SAMPLE = 500
MOST_BYTES = 16 << 20  # Of a file that is held in memory whole.

WITHOUT_TEXT: Outcome[str] = Outcome.refused("this is a key. Its text is in the catalogue of the source language")

Edit = tuple[int, int, AnyStr]  # What takes the place of a range of a file.


def spliced(whole: AnyStr, edits: Iterable[Edit[AnyStr]]) -> AnyStr:
    """Translations are put into the original file, because a library's writer would lay it out anew."""
    pieces: list[AnyStr] = []
    position = 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [whole[position:start], new]
        position = end
    return whole[:0].join(pieces) + whole[position:]


def _is_key(source: str) -> bool:
    return len(source) < 200 and bool(_DOTTED.fullmatch(source) or _KEY.fullmatch(source))


def is_surely_key(source: str) -> bool:
    """Even among sources that are text. A file's name has fewer dots."""
    return source.count(".") > 1 and bool(_DOTTED.fullmatch(source)) and not source.startswith("www.")


def are_keys(sources: Iterable[str]) -> bool:
    """Whether a catalogue's sources are keys. One word in lower case may be either, and does not count."""
    sample = [each for each in itertools.islice(sources, _SAMPLE) if each and each not in NO_TEXT]
    keys, words = sum(map(_is_key, sample)), sum(each.isalpha() and each.islower() for each in sample)
    return 2 * keys > len(sample) - words and 4 * keys >= len(sample)


def _are_plain_keys(pairs: Sequence[Sequence[str]]) -> bool:
    """Keys such as `welcome` or `1001` look like a glossary's terms, but some of their texts are whole messages."""
    targets = [target for source, target in pairs if _WORD.fullmatch(source)]
    messages = sum(bool(_MESSAGE.search(target)) for target in targets)
    return len(targets) >= 0.9 * len(pairs) and messages >= max(2, 0.1 * len(pairs))


def without_keys(units: Iterator[Unit]) -> Iterator[Unit]:
    """Takes the source out of each bilingual unit in which it is a key, so that it is never read as text."""
    head = list(itertools.islice(units, _SAMPLE))
    # A file name or a command that is translated stays in its translation.
    pairs = [unit.texts[2:] for unit in head if unit.texts[2] != unit.texts[3]]
    filled = [(source, target) for source, target in pairs if source and target and source not in NO_TEXT]
    all_keys = are_keys(source for source, _ in pairs) or _are_plain_keys(filled)
    for unit in itertools.chain(head, units):
        *languages, source, target = unit.texts
        if all_keys or source in NO_TEXT or source is None or (_DOTTED.fullmatch(source) and source not in target):
            unit = dataclasses.replace(unit, texts=[*languages, None, None if source in NO_TEXT else target])
            unit.context, unit.marked = unit.key, None
        yield unit


def ask_for_sources(rewriter: Rewriter, line: int, example: str) -> UserError:
    return rewriter.error(
        line,
        f"the sources are keys, such as {example[:60]!r}, and not text. Give the catalogue that has the "
        f"{rewriter.direction.source} text of each key, and that names {rewriter.direction.source} as its language.",
    )


def translate_string(
    rewriter: Rewriter, source: Segment, escape: Callable[[str], str] = str, *, indented: bool = False
) -> Outcome[str]:
    """A unit's text, as `escape` writes it. The line breaks of an `indented` one are only the file's layout."""
    parts = list(_laid_out(source, escape, indented))
    is_cut = sum(isinstance(part, Code) for part in parts) > len(source.codes)
    whole = source.strip()
    # A memory has a string of several lines as one entry.
    if is_cut and (outcome := rewriter.recall(whole)) and outcome.text:
        outcome = outcome.with_text(_in_place_of(source, outcome.text))
    else:
        outcome = rewriter.attempt(parts, declared=source.declared)
    # Unlike a line of text, a string has room for the line breaks and the gaps that its translator chose.
    if outcome.text and (match := outcome.match) and match.percent == 100 and match.source.strip() == whole.text:
        outcome = outcome.with_text(_in_place_of(source, Segment(match.target)))
    return outcome.with_text(None if outcome.text is None else str(outcome.text.edited(escape)))


def remember(known: list[tuple[Segment, Segment]], source: Segment, target: Segment) -> None:
    """Adds a translation for the memory: by passage where the two sides have equally many, and whole."""
    sources, targets = (segments_of(_laid_out(each, str, False)) for each in (source, target))
    if len(sources) == len(targets):
        known += [(dataclasses.replace(s, declared=source.declared), t) for s, t in zip(sources, targets, strict=True)]
    if "\n" in source.text.strip():
        known.append((source.strip(), target.strip()))


def with_limit(outcome: Outcome[str], size: int, limit: str, unit: str = "characters") -> Outcome[str]:
    """A translation is not shortened, so one that passes a limit is flagged."""
    if outcome.text is None or not re.fullmatch(r"\d{1,9}", limit, re.ASCII) or size <= int(limit):
        return outcome
    return dataclasses.replace(outcome, remarks=(*outcome.remarks, f"too long: {size} {unit} for a limit of {limit}"))


def _in_place_of(source: Segment, translation: Segment) -> Segment:
    """With the source's white space around it."""
    before, _, after = source.text.partition(source.text.strip())
    return Segment.of([before, translation.strip(), after])


def _laid_out(source: Segment, escape: Callable[[str], str], indented: bool) -> Iterator[Part]:
    """The parts of a string, with codes for the structure that its text spells out."""
    codes, is_html = iter(source.codes), bool(_IS_HTML.search(source.text))
    for place, text in enumerate(between_messages(source.text)):
        in_message = place % 2 == 1
        for part in [text] if in_message else _structure(text, is_html, indented):
            spelt = part if isinstance(part, str) else escape(part.markup)
            within = list(itertools.islice(codes, spelt.count(SLOT)))
            if in_message:
                within = [Code(code.markup, Kind.TAG) if is_border(code) else code for code in within]
            whole = Segment(spelt, tuple(within))
            yield from whole.parts() if isinstance(part, str) else [dataclasses.replace(part, markup=str(whole))]


def _structure(text: str, is_html: bool, indented: bool) -> Iterator[Part]:
    position = 0
    for tag in _HTML.finditer(text) if is_html else ():
        yield from _lines(text[position : tag.start()], indented)
        name, position = (tag[4] or "").lower(), tag.end()
        if (tag[2] or "").lower() == "code":
            yield Code(tag[0], Kind.PLACEHOLDER)
        elif not name or name == "br" or BLOCK.fullmatch(name):
            yield Code(tag[0], Kind.BORDER)
        else:
            yield Code(tag[0], Kind.CLOSE if tag[3] else Kind.OPEN, name)
    yield from _lines(text[position:], indented)


def _lines(text: str, indented: bool) -> Iterator[Part]:
    for place, piece in enumerate(_CONTROLS.split(text)):
        if place % 2:
            yield Code(piece, Kind.BORDER if piece[0] in "\r\v\f" else Kind.TAG)
        else:
            yield from [piece] if indented else with_breaks(piece)
