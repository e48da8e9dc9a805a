"""HTML pages, fragments and templates, which are only documents. Tags are written as they were read."""

import functools
import html
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from data_gen.formats import DocumentFormat, Format, html_tree, templates, xml_units
from data_gen.formats.html_tree import Piece, Scope, Tag, names
from data_gen.formats.tags import with_value
from data_gen.text.languages import Language
from data_gen.text.passages import Rewriter, is_border
from data_gen.text.segment import Code, Kind, Part

_BLOCKS = html_tree.RAW_TEXT - {"textarea"} | names(
    """address area article aside audio base blockquote body canvas caption center col colgroup datalist dd details
    dialog dir div dl dt embed fieldset figcaption figure footer form frame frameset h1 h2 h3 h4 h5 h6 head header
    hgroup hr html legend li link listing main map menu meta nav noscript object ol optgroup option p param pre search
    section summary table tbody td template tfoot th thead tr track ul video"""
)
_CONTROLS = names("a button label")
_OBJECT = "object"  # The `pair` of a placeholder for an icon or a field.
# The standard's translatable attributes, with the elements that have them, and those of ARIA.
_TEXT_ATTRIBUTES = {
    "abbr": ("th",),
    "download": ("a", "area"),
    "label": ("optgroup", "option", "track"),
} | dict.fromkeys(
    names("alt title placeholder aria-label aria-description aria-placeholder aria-roledescription aria-valuetext"), ()
)
_DESCRIBING = re.compile(r"(?i)keywords|description|(og|twitter):(title|description|image:alt)")
_RIGHT_TO_LEFT = names("Adlm Arab Aran Hebr Mand Nkoo Rohg Samr Syrc Thaa Yezi")
_CHARSET = re.compile(r"""(<meta\b[^<>]*?\bcharset\s*=\s*["']?)([\w.:-]+)""", re.IGNORECASE)
_NOT_MARKUP = re.compile(r"(?is)<!--.*?(-->|\Z)|<script\b.*?(</script|\Z)")
# Browsers read these names as the larger encodings of Windows, and pages rely on that.
_AS_BROWSERS_READ = {
    "cp1252": "iso-8859-1 iso8859-1 latin1 ascii us-ascii",
    "cp1254": "iso-8859-9 latin5",
    "cp874": "tis-620 iso-8859-11 windows-874",
    "cp932": "shift_jis shift-jis sjis x-sjis windows-31j",
    "cp949": "euc-kr ks_c_5601-1987",
    "gb18030": "gb2312 gbk x-gbk",
}
_MOST_TAGS = 1_000_000


def _declared_encoding(head: bytes) -> str | None:
    if not (found := _CHARSET.search(_NOT_MARKUP.sub("", head.decode("latin-1")))):
        return xml_units.declared_encoding(head)
    return next((codec for codec, labels in _AS_BROWSERS_READ.items() if found[2].lower() in labels.split()), found[2])


def _rewrite(text: str, rewriter: Rewriter) -> str:
    if text.count("<") > _MOST_TAGS:
        raise rewriter.error(1, f"the page has over {_MOST_TAGS:,} tags, which is the limit. Split it.")
    settings = templates.front_matter(text, rewriter)
    page = _translated(xml_units.declaring_utf8(text[len(settings) :]), settings.count("\n") + 1, rewriter)
    # A browser may take a page that names no encoding for any, so one that was plain ASCII stays so.
    if text.isascii() and re.search(r"(?i)<head[\s>]", text) and not _declared_encoding(text.encode()):
        page = page.encode("ascii", "xmlcharrefreplace").decode()
    return settings + page


def _translated(text: str, line: int, rewriter: Rewriter) -> str:
    html_tree.refuse_long_numbers(text, line, rewriter)
    page, output = functools.partial(html_tree.pieces, text, templates.masked(text)), io.StringIO()
    for start, parts in passages(page, line, rewriter, is_fragment=not re.search(r"(?i)<(html|head|body)\b", text)):
        has_words = any(map(_has_words, parts))  # Most have none, and this is quicker.
        output.write(rewriter.translate(parts, start, escaped=True) if has_words else "".join(map(_markup, parts)))
    return output.getvalue()


def passages(
    page: Callable[[], Iterable[Piece]], line: int, rewriter: Rewriter, is_fragment: bool
) -> Iterator[tuple[int, list[Part]]]:
    """The borders and what lies between them, each with its line. Attributes are translated already."""
    scopes = html_tree.scopes(page(), rewriter.direction.source, is_fragment)
    parts = _with_whole_selects(_parts(zip(page(), scopes, strict=True), line, rewriter), rewriter)
    for border, group in itertools.groupby(parts, lambda each: is_border(each[1])):
        (start, first), *others = group
        some = [first, *(part for _, part in others)]
        for passage in [some] if border or len(some) == 1 else _apart(some):
            yield start, passage if border else _with_objects(passage)
            start += sum(_markup(part).count("\n") for part in passage)


def _markup(part: Piece) -> str:
    return part if isinstance(part, str) else part.markup


def _parts(pieces: Iterable[tuple[Piece, int]], line: int, rewriter: Rewriter) -> Iterator[tuple[int, Part]]:
    before, is_submitted = 0, False
    for piece, scope in pieces:
        own, markup = scope, _markup(piece)
        if not isinstance(piece, Tag):
            part = piece
        else:
            _check(piece, line, rewriter)
            if piece.attributes is None:
                own = before
            else:
                is_submitted = "name" in piece.attributes if piece.name == "select" else is_submitted
                markup = _CHARSET.sub(_as_utf8, markup) if piece.name == "meta" else markup
                if not (before & scope & Scope.CODE or scope & (Scope.KEPT | Scope.FOREIGN)):
                    markup = _start_tag(piece, piece.attributes, markup, is_submitted, line, rewriter)
            part = _code(piece, markup)
        if own and not is_border(part):
            part = Code(markup, Kind.PLACEHOLDER, _OBJECT if own & Scope.OBJECT else "")
        yield line, part
        line += _markup(piece).count("\n")
        before = before & scope if isinstance(piece, Tag) and piece.is_empty else scope


def _as_utf8(declared: re.Match[str]) -> str:
    return declared[0] if declared[2].lower() == "utf-8" else f"{declared[1]}utf-8"


def _check(tag: Tag, line: int, rewriter: Rewriter) -> None:
    if tag.is_cut and (not tag.name or tag.name in html_tree.RAW_TEXT or re.search("=\\s*[\"']", tag.markup)):
        what = f"<{tag.name:.30}>" if tag.name else "a comment"
        raise rewriter.error(line, f"{what} starts here and never ends. Close it, or write < as &lt;.")
    if tag.is_cut or "<" in "".join([tag.name, *(tag.attributes or ())]):
        rewriter.warn(line, f"not translated: a browser takes {tag.markup[:30]!r} for a tag. Write < as &lt;")
    if tag.name == "html" and (language := html_tree.language_of(tag)):
        html_tree.check_language(language, line, rewriter)


def _code(tag: Tag, markup: str) -> Code:
    following = tag.text[:200]
    if tag.is_cut or tag.name in _BLOCKS or (tag.name == "br" and not following.lstrip()[:1].islower()):
        return Code(markup, Kind.BORDER)
    if tag.name == "br" and following[0].islower():  # Nothing else keeps the two words apart.
        return Code(markup, Kind.SPACE)
    if tag.is_empty or not tag.name:
        return Code(markup, Kind.TAG)
    return Code(markup, Kind.CLOSE if tag.attributes is None else Kind.OPEN, tag.name)


def _start_tag(
    tag: Tag, attributes: dict[str, str], markup: str, is_submitted: bool, line: int, rewriter: Rewriter
) -> str:
    """With its texts translated and its language set. What a form sends to its server stays the same."""

    def change(key: str, rewrite: Callable[[str, str], str]) -> None:
        nonlocal markup
        markup = with_value(markup, templates.masked(markup), key, rewrite)

    def translate(value: str, quote: str) -> str:
        def escape(text: str) -> str:
            return html.escape(text, quote=False).replace(quote, html.escape(quote))

        parts = [html.unescape(part) if isinstance(part, str) else part for part in html_tree.text_parts(value)]
        written = rewriter.translate(parts, line, escape=escape)
        return value if written == "".join(map(_markup, parts)) else written

    name, (source, target) = tag.name, rewriter.direction
    if name in ("link", "style", "script") or not (attributes or name in ("html", "option")):
        return markup
    if html_tree.language_of(tag) or (name == "html" and "lang" not in attributes):
        for key in ("lang", "xml:lang"):
            if key in attributes or (key, name) == ("lang", "html"):
                change(key, lambda *_: target.tag)
    if _writing(source) != _writing(target) and (
        name == "html" or html_tree.language_of(tag) or (name == "body" and "dir" in attributes)
    ):
        change("dir", lambda old, _: _writing(target) if old.lower() in ("", _writing(source)) else old)
    for key in attributes:
        if attributes[key] and _is_text(key, name, attributes):
            change(key, translate)
    if name == "input" and attributes.get("type", "").lower() == "submit" and {"name", "value"} <= set(attributes):
        rewriter.warn(line, "not translated: the form sends this button's value. Use <button name value>Text</button>")
    if (
        name == "option"
        and is_submitted
        and "value" not in attributes
        and any(map(str.isalpha, templates.masked(tag.text)))
    ):
        parts = html_tree.text_parts(" ".join(tag.text.split()))
        change("value", lambda *_: "".join(p.replace('"', "&quot;") if isinstance(p, str) else p.markup for p in parts))
    inner = attributes.get("srcdoc", "") if name == "iframe" else ""
    if inner and not re.search(f"(?i)srcdoc|{templates.FILLER}", inner):  # One page deep, and without a template.
        page = _translated(inner, line, rewriter).replace("&", "&amp;")
        change(
            "srcdoc",
            lambda old, quote: old if html.unescape(page) == inner else page.replace(quote, html.escape(quote)),
        )
    return markup


@functools.lru_cache(maxsize=64)
def _writing(language: Language) -> str:
    return "rtl" if language.script in _RIGHT_TO_LEFT else "ltr"


def _is_text(key: str, element: str, attributes: dict[str, str]) -> bool:
    if (element, key) == ("meta", "content"):
        return bool(_DESCRIBING.fullmatch(attributes.get("name") or attributes.get("property", "")))
    if (element, key) == ("input", "value"):
        kind = attributes.get("type", "").lower()
        return kind in ("button", "reset") or (kind == "submit" and "name" not in attributes)
    return key in _TEXT_ATTRIBUTES and element in (_TEXT_ATTRIBUTES[key] or [element])


def _with_whole_selects(parts: Iterator[tuple[int, Part]], rewriter: Rewriter) -> Iterator[tuple[int, Part]]:
    """A list of options is one word of its sentence, and each option is translated by itself."""
    for line, part in parts:
        if isinstance(part, Code) and (part.kind, part.pair) == (Kind.OPEN, "select"):
            inner: list[Part] = [part]
            for _, each in parts:
                inner.append(each)
                if isinstance(each, Code) and each.pair == "select":
                    break
            part = Code(rewriter.translate(inner, line, escaped=True), Kind.PLACEHOLDER, _OBJECT)
        yield line, part


def _has_words(part: Part) -> bool:
    return isinstance(part, str) and any(map(str.isalpha, part))


def _with_objects(parts: list[Part]) -> list[Part]:
    """An icon or a field before or after the text keeps its place, as a tag there does."""
    filled = [at for at, part in enumerate(parts) if isinstance(part, str) and part.strip()] or [0]
    merged: list[Part] = []
    for is_edge, group in itertools.groupby(
        enumerate(parts), lambda each: getattr(each[1], "pair", "") == _OBJECT and not filled[0] < each[0] < filled[-1]
    ):
        some = [part for _, part in group]
        merged += [Code("".join(map(_markup, some)), Kind.TAG)] if is_edge else some
    return merged


def _apart(parts: list[Part]) -> Iterator[list[Part]]:
    """Links, buttons or spans with no words between them, as in a menu, are not one sentence."""
    items = _items(parts, lambda name: name in _CONTROLS or name == "span" or "-" in name)
    texts = ["".join(p for p in item if isinstance(p, str)) for item in items if any(map(_has_words, item))]
    runs_on = any(text.lstrip()[:1].islower() for text in texts[1:]) or re.search(
        r"(?<!\.)[.!?。！？]\s*$", "".join(texts[-1:])
    )
    is_glued = any(one[-1].islower() and other[0].isupper() for one, other in itertools.pairwise(texts))
    for item in [parts] if runs_on and not is_glued else items:
        yield from [item] if is_border(item[0]) else _items(item, _CONTROLS.__contains__)


def _items(parts: list[Part], is_item: Callable[[str], bool]) -> list[list[Part]]:
    """The parts, cut at the tags of the innermost items that together hold all their words."""
    depth, depths = 0, {}
    for at, part in enumerate(parts):
        if isinstance(part, Code) and part.kind in (Kind.OPEN, Kind.CLOSE) and is_item(part.pair):
            depths[at] = depth + 1 if part.kind is Kind.OPEN else depth
            depth = depth + 1 if part.kind is Kind.OPEN else max(0, depth - 1)
        elif _has_words(part):
            depths[at] = depth
    least = min((depth for at, depth in depths.items() if isinstance(parts[at], str)), default=0)
    if not least:
        return [parts]
    cut = [
        Code(part.markup, Kind.BORDER) if isinstance(part, Code) and depths.get(at, least + 1) <= least else part
        for at, part in enumerate(parts)
    ]
    return [list(group) for _, group in itertools.groupby(cut, is_border)]


FORMAT = Format(
    "HTML",
    document=DocumentFormat("html", (".html", ".htm", ".xhtml"), _rewrite, _declared_encoding, most_bytes=16 << 20),
)
