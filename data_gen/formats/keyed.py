"""Catalogues that give the text of each key in one language: JSON, ARB, Android's XML, .strings and .properties.

A library checks each file and decodes its values. What is done here is to find where each value is written.
"""

import dataclasses
import functools
import html
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.formats import BILINGUAL, DocumentFormat, Format, State, Unit, catalogue, xml_units
from data_gen.formats.file import File
from data_gen.formats.headings import could_be_language
from data_gen.formats.tags import name_of
from data_gen.text.languages import Language
from data_gen.text.passages import Outcome, Rewriter
from data_gen.text.segment import Code, Declared, Kind, Part, Segment

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_COMMENT, _WORD = r"/\*.*?\*/|//[^\n]*", rf"{_QUOTED}|'(?:[^'\\]|\\.)*+'|(?!/\*)[\w$/:.-]+"
_STRINGS_TOKEN = re.compile(f"{_COMMENT}|({_WORD}|;)", re.DOTALL)
_PROPERTY_KEY = re.compile(r"\s*(?:[^\s:=\\]|\\.)*+[ \t\f]*[:=]?[ \t\f]*", re.DOTALL)
_PRINTF = re.compile(r"%(\d+\$)?[\d.]*l*[sdf@iu]")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_LOCALE = "@@locale"
_PLURAL_FORMS = ("zero", "one", "two", "few", "many", "other")
_MOST_LINES = 500


@dataclasses.dataclass
class _Message:
    key: str
    line: int
    text: str  # As a corpus has it.
    start: int  # Of what a translation replaces.
    end: int
    write: Callable[[str], str]  # Gives what takes that place.
    declared: Declared = dataclasses.field(default_factory=Declared)
    source: Segment | None = None  # For a text with elements in it.
    escape: Callable[[str], str] = str
    # A plural's `other` has this. It gives the place and the text of a further form, from its name and translation.
    add_form: Callable[[str, str], tuple[int, str]] | None = None
    form_key: str = ""  # The key of such a form, with {} for its name.


Parse = Callable[[str, str], Iterable[_Message]]  # Takes a file's text and its name.


def _json_strings(document: dict[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """The key of each string value in the order of the file, the string, and whether it is a message."""
    # Browser extensions and FormatJS wrap every message in an object with its description.
    objects = [each if isinstance(each, dict) else {} for each in document.values()]
    inner = next((key for key in ("message", "defaultMessage") if all(key in each for each in objects)), None)
    pending: list[tuple[tuple[str, ...], Any]] = [((), document)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += reversed([((*path, str(key)), each) for key, each in items])
        elif isinstance(value, str):
            # In ARB, a key with an @ describes the file or a message.
            is_message = path[1:] == (inner,) if inner else not path[0].startswith(("@", "$schema"))
            yield ".".join(path[:-1] if inner and is_message else path), value, is_message


def json_units(document: dict[str, Any]) -> list[Unit]:
    """For a corpus, which has been parsed as JSON already."""
    language = stated if isinstance(stated := document.get(_LOCALE), str) and could_be_language(stated) else ""
    messages = ((key, text) for key, text, is_message in _json_strings(document) if is_message)
    return [_unit(number, key, text, language) for number, (key, text) in enumerate(messages, 1)]


def _json(text: str, name: str, is_arb: bool = False) -> Iterator[_Message]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            twice = next(key for (key, _), kept in itertools.zip_longest(pairs, found) if key != kept)
            raise UserError(f"{name} has the key {twice[:60]!r} twice in one object. Remove one.")
        return found

    try:
        document = json.loads(text, object_pairs_hook=unique, parse_int=float)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(
            f"{name}, line {getattr(error, 'lineno', 1)}: this is not valid JSON. Mend that line."
        ) from None
    if not isinstance(document, dict):
        raise UserError(f"{name}, line 1: a catalogue is one object with a text for each key. Give plain text or that.")
    is_arb, lines = is_arb or _LOCALE in document, _Lines(text)
    values = re.finditer(rf"(?:(\s*+)({_QUOTED})(\s*:\s*))?(?:({_QUOTED})|[^\"\s]|\s+)", text)
    for (key, value, is_message), found in zip(_json_strings(document), (v for v in values if v[4]), strict=True):
        syntaxes = ("icu-message-format",) if is_arb else ("i18next-interpolation",) if "{{" in value else ()
        write = functools.partial(json.dumps, ensure_ascii=False)
        message = _Message(key, lines.at(found.start(4)), value, *found.span(4), write)
        message.declared = Declared(key, "" if is_arb else None, syntaxes)
        if not is_arb and key.endswith("_other") and found[2]:
            message.form_key, message.add_form = key.removesuffix("other") + "{}", functools.partial(_json_form, found)
        if is_message or key == _LOCALE:
            yield message


def _json_form(other: re.Match[str], form: str, written: str) -> tuple[int, str]:
    key = other[2].removesuffix('other"')
    return other.start(), f'{other[1]}{key}{form}"{other[3]}{written},'


def _properties(text: str, name: str) -> Iterator[_Message]:
    require("javaproperties", "documents", "A .properties file")
    import javaproperties

    def write(value: str) -> str:
        # Java 8 reads these files as Latin-1, and every version reads escapes.
        escaped = javaproperties.join_key_value("", value, "", ensure_ascii=is_ascii)
        return re.sub(r"(?!^)\\([:=#!])|(\\.)", r"\1\2", escaped)

    # The library takes a time that grows with the square of a value's lines.
    runs = itertools.groupby(enumerate(text.split("\n"), 1), lambda each: each[1].endswith("\\"))
    if far := [n for goes_on, run in runs if goes_on for n, _ in itertools.islice(run, _MOST_LINES, _MOST_LINES + 1)]:
        raise UserError(f"{name}, line {far[0]}: a value has more than {_MOST_LINES} lines. Divide it.")
    position, line, is_ascii = 0, 1, text.isascii()
    try:
        for entry in javaproperties.parse(text):
            if isinstance(entry, javaproperties.KeyValue) and (key := _PROPERTY_KEY.match(entry.source)):
                span = position + key.end(), position + len(entry.source.removesuffix("\n"))
                syntaxes = ("java-format",) if re.search(r"\{\d+[,}]", entry.value) else ()
                yield _Message(entry.key, line, entry.value, *span, write, Declared(entry.key, None, syntaxes))
            position, line = position + len(entry.source), line + entry.source.count("\n")
    except javaproperties.InvalidUEscapeError:
        raise UserError(f"{name}, line {line}: \\u needs four hexadecimal digits. Write a backslash as \\\\.") from None


def _strings(text: str, name: str) -> Iterator[_Message]:
    require("openstep_plist", "documents", "A .strings file")
    import openstep_plist

    def write(before: str, value: str) -> str:
        return before + re.sub(
            r"\\u(....)|\\.", lambda e: f"\\U{e[1]}" if e[1] else e[0], json.dumps(value, ensure_ascii=False)
        )

    # The library also parses nested lists, with no limit to their depth, so it is given nothing but strings.
    flat = re.match(rf"(?s)(?:{_COMMENT}|{_WORD}|[\s=;])*+", text)
    line = text.count("\n", 0, flat.end() if flat else 0) + 1
    try:
        is_valid = flat and flat.end() == len(text) and isinstance(openstep_plist.loads(text), dict)
    except (openstep_plist.ParseError, ValueError) as error:
        is_valid, line = False, int((re.findall(r"line (\d+)", str(error)) or [line])[-1])
    if not is_valid:
        raise UserError(f'{name}, line {line}: this is not a valid .strings file. Write "key" = "text";')
    lines, tokens = _Lines(text), (each for each in _STRINGS_TOKEN.finditer(text) if each[1])
    for is_end, group in itertools.groupby(tokens, lambda each: each[1] == ";"):
        if not is_end:
            first, *others = group  # A key alone is its own text.
            key, value = (openstep_plist.loads(each[1]) for each in (first, *(others[:1] or [first])))
            span = others[0].span() if others else (first.end(), first.end())
            declared = Declared(key, "", ("objc-format",) if _PRINTF.search(value) else ())
            yield _Message(
                key, lines.at(first.start()), value, *span, functools.partial(write, "" if others else " = "), declared
            )


def _android(text: str, name: str) -> Iterator[_Message]:
    require("translate", "documents", "Android's XML")
    root, data = xml_units.document(text, name)
    if root.tag != "resources":
        raise UserError(
            f"{name}, line {root.line}: the document is <{root.tag:.30}>, and of XML only Android's <resources> "
            "and XLIFF are translated. Export it as XLIFF."
        )
    place = xml_units.Characters(text, data)
    resource: Any
    for resource in root:
        if resource.tag not in ("string", "string-array", "plurals") or resource.get("translatable") == "false":
            continue
        for index, node in enumerate([resource] if resource.tag == "string" else resource.findall("item")):
            if (node.text or "").lstrip().startswith(("@", "?")) or node.start_tag.endswith("/>"):
                continue  # It refers to another resource, or is empty.
            key = resource.get("name", "") + ("" if node is resource else f"[{node.get('quantity', index)}]")
            start, end = node.inside(data)
            in_cdata = bool(re.fullmatch(rb"(?s)\s*<!\[CDATA\[((?!\]\]>).)*\]\]>\s*", data[start:end]))
            source = _android_text(node, data, in_cdata)
            plain = re.sub(r"</?(\w+:)?g\b[^<>]*>", "", str(source))
            syntaxes = ("java-printf-format",) if _PRINTF.search(plain) and node.get("formatted") != "false" else ()
            escape, write = (functools.partial(each, in_cdata) for each in (_android_escape, _android_value))
            opening = place.of(node.start)
            span, declared = (place.of(start), place.of(end)), Declared(key, "", syntaxes)
            message = _Message(key, node.line, plain, *span, write, declared, source, escape)
            if node.get("quantity") == "other":
                indent = re.findall(r"\s*\Z", text[max(0, opening - 200) : opening])[0]
                message.form_key = key.removesuffix("other]") + "{}]"
                message.add_form = functools.partial(_android_form, opening, indent)
            yield message


def _android_form(opening: int, indent: str, form: str, written: str) -> tuple[int, str]:
    return opening, f'<item quantity="{form}">{written}</item>{indent}'


def _android_text(string: xml_units.Node, data: bytes, in_cdata: bool) -> Segment:
    from translate.storage.aresource import DecodingXMLParser

    decoder = DecodingXMLParser("")

    def parts(parent: Any) -> Iterator[Part]:
        yield decoded(parent.text, is_first=parent is string, is_last=parent is string and not len(parent))
        for child in parent:
            if child.tag == "g" or child.start_tag.endswith("/>"):  # xliff:g holds what must not be translated.
                yield Code(data[child.start : child.end].decode(), Kind.PLACEHOLDER if child.tag == "g" else Kind.TAG)
            else:
                is_block = catalogue.BLOCK.fullmatch(child.tag)
                yield Code(child.start_tag, Kind.BORDER if is_block else Kind.OPEN, child.tag)
                yield from parts(child)
                yield Code(f"</{name_of(child.start_tag)}>", Kind.BORDER if is_block else Kind.CLOSE, child.tag)
            yield decoded(child.tail, is_first=False, is_last=parent is string and child is parent[-1])

    def decoded(text: str | None, is_first: bool, is_last: bool) -> str:
        text = re.sub(r"<[^<>]*>", lambda tag: re.sub(r'\\?"', r'\\"', tag[0]), text or "") if in_cdata else text or ""
        text = text.lstrip(" \t\n") if is_first else text
        # The library takes a no-break space for white space.
        text = re.sub(r"[^\S \t\n]", lambda space: f"\\u{ord(space[0]):04x}", text.rstrip(" \t\n") if is_last else text)
        return decoder.process_string(text)[0].encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    return Segment.of(parts(string))


def _android_escape(in_cdata: bool, text: str) -> str:
    from translate.storage.aresource import AndroidResourceUnit

    text = re.sub(r"(?<= ) ", r"\\u0020", AndroidResourceUnit.escape(text, quote_wrapping_whitespaces=False))
    return text.replace("]]>", "]]]]><![CDATA[>") if in_cdata else html.escape(text, quote=False)


def _android_value(in_cdata: bool, escaped: str) -> str:
    escaped = re.sub(r"\A | \Z", r"\\u0020", escaped)
    return f"<![CDATA[{escaped}]]>" if in_cdata else escaped


class _Lines:
    """The lines of positions that are asked for in order."""

    def __init__(self, text: str) -> None:
        self._text, self._position, self._line = text, 0, 1

    def at(self, position: int) -> int:
        self._line += self._text.count("\n", self._position, position)
        self._position = position
        return self._line


def _unit(line: int, key: str, text: str, language: str = "") -> Unit:
    return Unit(line, BILINGUAL, ["", language, None, text], None if text.strip() else State.UNTRANSLATED, key, key)


def _read(parse: Parse, file: File) -> Iterator[Unit]:
    """Where a key occurs twice, a program takes the later text."""
    messages = list(parse(re.sub(r"\r\n?", "\n", "".join(_limited(file.texts(), file.name))), file.name))
    last = {message.key: message for message in messages}
    language = found.text if (found := last.pop(_LOCALE, None)) and could_be_language(found.text) else ""
    for message in messages:
        if message is last.get(message.key):
            yield _unit(message.line, message.key, message.text, language)
        elif message.key != _LOCALE:
            yield dataclasses.replace(_unit(message.line, message.key, message.text, language), state=State.OBSOLETE)


def _limited(texts: Iterable[str], name: str) -> Iterator[str]:
    size = 0
    for text in texts:
        if (size := size + len(text)) > catalogue.MOST_BYTES:
            raise UserError(
                f"{name} has more than {catalogue.MOST_BYTES >> 20} MiB, the limit for a catalogue. Split it."
            )
        yield text


def _rewrite(parse: Parse, text: str, rewriter: Rewriter) -> str:
    messages, edits = list(parse(text := xml_units.declaring_utf8(text), rewriter.name)), []
    keys = {message.key for message in messages}
    for message in messages:
        if _HALF_CHARACTER.search(message.text):
            raise rewriter.error(message.line, "an escape gives half of a character. Mend it.")
        if message.key == _LOCALE:
            edits.append((message.start, message.end, message.write(_locale(message, rewriter))))
            continue
        source = dataclasses.replace(message.source or Segment(message.text), declared=message.declared)
        outcome: Outcome[str] = catalogue.translate_string(rewriter, source, message.escape)
        for remark in outcome.remarks:
            rewriter.warn(message.line, f"{message.key[:60]}: {remark}")
        if outcome.text is None or outcome.text == str(source.edited(message.escape)):
            continue
        edits.append((message.start, message.end, written := message.write(outcome.text)))
        if message.add_form and message.form_key.replace("{}", "one") in keys:
            for form in _plural_forms(rewriter.direction.target):
                if message.form_key.replace("{}", form) not in keys:
                    place, added = message.add_form(form, written)
                    edits.append((place, place, added))
    return catalogue.spliced(text, edits)


def _locale(message: _Message, rewriter: Rewriter) -> str:
    if could_be_language(message.text) and not rewriter.is_source(message.text):
        raise rewriter.error(
            message.line,
            f"the catalogue is in {message.text}, but the model translates from {rewriter.direction}. "
            f"Give the catalogue in {rewriter.direction.source}.",
        )
    return rewriter.direction.target.tag.replace("-", "_")


@functools.cache
def _plural_forms(language: Language) -> list[str]:
    import babel

    if not babel.localedata.exists(language.iso639 or "root"):
        return []
    return [form for form in _PLURAL_FORMS if form in babel.Locale(language.iso639 or "root").plural_form.tags]


def _format(name: str, kind: str, suffix: str, parse: Parse, **more: Any) -> Format:
    encoding = more.get("declared_encoding", lambda _head: None)
    rewrite = functools.partial(_rewrite, parse)
    document = DocumentFormat(kind, (suffix,), rewrite, encoding, kind != "properties", catalogue.MOST_BYTES)
    return Format(name, (suffix,), functools.partial(_read, parse), noun="message", document=document, **more)


JSON_DOCUMENT = DocumentFormat("json", (".json",), functools.partial(_rewrite, _json), most_bytes=catalogue.MOST_BYTES)
ARB = _format("ARB", "arb", ".arb", functools.partial(_json, is_arb=True))
PROPERTIES = _format("Java's properties", "properties", ".properties", _properties)
STRINGS = _format("Apple's strings", "strings", ".strings", _strings)
ANDROID = _format(
    "Android's XML",
    "android",
    ".xml",
    _android,
    recognises=lambda file: xml_units.root_of(file) == "resources",
    declared_encoding=xml_units.declared_encoding,
)
