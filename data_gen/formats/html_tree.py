"""Cuts HTML into its tags and texts, and tells by the standard's tree which of them are not to be translated."""

import dataclasses
import enum
import html
import io
import re
from collections.abc import Iterable, Iterator

from data_gen.formats import templates
from data_gen.formats.tags import name_of
from data_gen.text.languages import Language
from data_gen.text.passages import Rewriter
from data_gen.text.segment import Code, Kind, Part


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


VOID = names("area base br col embed hr img input link meta param source track wbr")
RAW_TEXT = names("script style title textarea xmp iframe noembed noframes plaintext")
_NOT_PROSE = RAW_TEXT - {"title"} | names("pre listing code kbd samp var tt svg math rt rp")
_OBJECTS = names("svg input textarea")
_REFERENCE = re.compile(rf"({templates.TAG.pattern})|&(?:#\d{{1,99}}|#[xX][0-9a-fA-F]+|\w+);", re.DOTALL)
_IN_WORDS = "<>\"'‘’“”„«»\xad"
# What follows <noscript>, or XHTML's <script/> and the like, would be raw text, so the tokenizer is shown a <link>.
_NOT_RAW = re.compile(r"(?<=<)(?:noscript|(?:script|style|title|textarea|iframe)(?=(?:\s[^<>]*)?/>))", re.IGNORECASE)
_LAST_TAG = "<x \"'>"  # Put after the page. It ends the last text, and whatever never ends swallows it.
_ICON_FONT = re.compile(r"(?i)icon|symbol|glyph|material")
_NAME_OF_ICON = re.compile(r"\s*[a-z0-9_-]+\s*")
_UNKNOWN = 255


class Scope(enum.IntEnum):
    """Each is a bit, and a reason to leave the content of an element as it is."""

    KEPT = 1
    FOREIGN = 2
    CODE = 4
    OBJECT = 8  # An icon or a field, which is a word only in the middle of a sentence.


@dataclasses.dataclass(slots=True)
class Tag:
    """Also a comment or a declaration, which has no name."""

    markup: str
    name: str = ""
    attributes: dict[str, str] | None = None  # Only a start tag has them.
    is_empty: bool = False
    text: str = ""  # What follows a start tag, up to the next tag.
    is_cut: bool = False  # It never ends, and so its markup is the rest of the page.


Piece = Tag | Part


def pieces(text: str, shown: str) -> Iterator[Piece]:
    """Together they are the text. `shown` is as long, and is what the tokenizer sees."""
    import turbohtml  # Slow to import.

    page = _NOT_RAW.sub(lambda name: "link".ljust(len(name[0])), shown) + _LAST_TAG
    line, line_start, position, held = 1, 0, 0, None
    for token in turbohtml.tokenize(page, capture_source=True):
        if not token.source:
            continue
        for _ in range(token.line - line):
            line_start = page.index("\n", line_start) + 1
        line, start = token.line, line_start + token.col
        if held:  # Only the next token shows that it is not the last.
            held.text = text[position:start]
            yield held
        yield from text_parts(text[position:start])
        if start >= len(text):
            return
        position = start + len(token.source)
        held = Tag(text[start:position], name_of(shown[start:position]).lower() if token.tag else "")
        if token.type is turbohtml.TokenType.START_TAG:
            held.attributes = {key.strip(templates.FILLER): value for key, value in token.attrs or ()}
            held.is_empty = token.self_closing or held.name in VOID
    if held:
        yield Tag(held.markup + text[position:], held.name, is_cut=True)


def text_parts(markup: str) -> Iterator[Part]:
    """A reference to a letter or a quotation mark is text. One such as &copy; or &nbsp; stays as it is."""
    position = 0
    for found in _REFERENCE.finditer(markup):
        meant = html.unescape(found[0])
        if found[1] or not (meant.isalpha() or meant in _IN_WORDS):
            yield markup[position : found.start()]
            yield (
                templates.code_of(found[0])
                if found[1]
                else Code(found[0], Kind.SPACE if meant.isspace() else Kind.SYMBOL)
            )
            position = found.end()
    if position < len(markup):
        yield markup[position:]


def refuse_long_numbers(text: str, line: int, rewriter: Rewriter) -> None:
    if found := re.search(r"&#\d{100}", text):  # Python cannot convert a far longer one.
        raise rewriter.error(
            line + text.count("\n", 0, found.start()), "this number is no character. Write & as &amp;."
        )


def check_language(stated: str, line: int, rewriter: Rewriter) -> None:
    if not rewriter.is_source(stated):
        raise rewriter.error(
            line,
            f"the file says that it is in {stated:.30}, but the model translates {rewriter.direction}. "
            "Use a model for its language, or correct this line.",
        )


def language_of(tag: Tag) -> str:
    """Empty if it is not stated, or if a template fills it in."""
    stated = (tag.attributes or {}).get("lang") or (tag.attributes or {}).get("xml:lang", "")
    return stated.strip() if re.fullmatch(r"\s*(?!und|mul)[A-Za-z][\w-]*\s*", stated) else ""


def scopes(page: Iterable[Piece], source: Language, is_fragment: bool) -> bytearray:
    """The bits of `Scope` within each start tag, and at each other piece.

    End tags may be missing or crossed, so the parser is asked. It is shown the bare tags and a number for each piece:
    that is small, and it reopens at most three unclosed tags that are alike.
    """
    from turbohtml import saxparse

    # A template may hold any fragment, even cells without their table.
    skeleton, found = io.StringIO(), bytearray()
    skeleton.write("<!doctype html><template>" if is_fragment else "<!doctype html>")
    for number, piece in enumerate(page):
        skeleton.write(_bare(piece, number, source))
        found.append(_UNKNOWN)
    within = [0]
    for event in saxparse.iter_events(skeleton.getvalue()):
        if isinstance(event, saxparse.StartElement):
            within.append(_changed(within[-1], event.attrs[0][1] if event.attrs else None))
        elif isinstance(event, saxparse.EndElement):
            within.pop()
        elif isinstance(event, saxparse.Comment | saxparse.Characters):
            for place, _, own in (each.partition(":") for each in event.data.split()):
                found[int(place)] = _changed(within[-1], own)  # An empty element does not hold its number.
    for number, scope in enumerate(found):
        if scope == _UNKNOWN:
            found[number] = found[number - 1] if number else 0
    return found


def _changed(scope: int, change: str | None) -> int:
    clears, sets = divmod(int(change or 0), 16)
    return scope & ~clears | sets


def _bare(piece: Piece, number: int, source: Language) -> str:
    if not isinstance(piece, Tag) or not piece.name or piece.is_cut:
        return f" {number} " if isinstance(piece, str) and piece.strip() else f"<!--{number}-->"
    # In these the numbers would not be seen. A template may stand anywhere, as they may.
    name = "template" if piece.name in RAW_TEXT else piece.name
    if piece.attributes is None:
        return f"</{name}><!--{number}-->"
    change = _change(piece, piece.attributes, source)
    start = f"<{name} c={change}>" if change else f"<{name}>"
    return f"{start}<!--{number}:{change}-->" + (f"</{name}>" if piece.is_empty and name not in VOID else "")


def _change(tag: Tag, attributes: dict[str, str], source: Language) -> int:
    """The bits that an element sets, and above them those that it clears."""
    sets = (Scope.CODE if tag.name in _NOT_PROSE else 0) | (Scope.OBJECT if tag.name in _OBJECTS else 0)
    clears, translate, classes = 0, attributes.get("translate", "inherit").lower(), attributes.get("class", "")
    if translate == "no" or "notranslate" in classes.split():
        sets |= Scope.KEPT
    elif translate in ("yes", ""):
        clears |= Scope.KEPT | Scope.FOREIGN
    if attributes and (language := language_of(tag)):
        sets |= 0 if Language(language).base == source.base else Scope.FOREIGN
        clears |= Scope.FOREIGN
    # An icon font draws a name such as `delete` as a picture.
    if (tag.name in ("i", "span") or "-" in tag.name) and _NAME_OF_ICON.fullmatch(tag.text):
        looks = f"{tag.name} {classes} {attributes.get('style', '')}"
        if _ICON_FONT.search(looks) or attributes.get("aria-hidden") == "true":
            sets |= Scope.CODE | Scope.OBJECT
    elif tag.name == "a" and re.fullmatch("[¶#§🔗\ue000-\uf8ff]", tag.text):  # A heading's link to itself.
        sets |= Scope.CODE | Scope.OBJECT
    return clears << 4 | sets
