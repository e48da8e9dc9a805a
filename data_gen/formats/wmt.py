"""The test sets of WMT, IWSLT and NIST: SGML with a file for each side, and XML with all sides in one.

The SGML files are not well formed (they have bare & and <), so both kinds are scanned for their few known tags.
"""

import collections
import dataclasses
import html
import re
from collections.abc import Iterator, Sequence

from data_gen.base.errors import UserError
from data_gen.formats import Format, State, Unit, xml_units
from data_gen.formats.file import File
from data_gen.text.lines import MAX_LINE_CHARACTERS

_MOST_CHARACTERS = 4 * MAX_LINE_CHARACTERS
_ROOTS = ("dataset", "mteval", "srcset", "refset", "tstset", "doc", "seg")
_ROLES = {
    **dict.fromkeys(("srcset", "src"), "source"),
    **dict.fromkeys(("refset", "ref"), "reference"),
    **dict.fromkeys(("tstset", "hyp"), "hypothesis"),
}
_TAG = re.compile(rf"<!--.*?(?:-->|\Z)|<(/?)(seg|doc|{'|'.join(_ROLES)})(?=[\s/>])([^<>]*)>", re.I | re.S)
_SEGMENT_END = re.compile(r"</seg\s*>|<seg[\s>]", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]++)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
_ESCAPE = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});", re.DOTALL)


@dataclasses.dataclass
class _Version:
    """The source, or one translation of it: each segment's line and text, by its document and id."""

    label: str  # Its role and language, as in reference_de.
    segments: dict[str, tuple[int, str]] = dataclasses.field(default_factory=dict)


def _read(file: File) -> Iterator[Unit]:
    versions = _versions(file)
    by_label: dict[str, list[_Version]] = {}
    for version in versions:
        by_label.setdefault(version.label, []).append(version)
    lines: dict[str, int] = {}
    for version in [each for each in versions if each.label.startswith("source")][:1] or versions:
        lines |= {key: line for key, (line, _) in version.segments.items() if key not in lines}
    for key, line in lines.items():
        texts = {label: _texts(alike, key) for label, alike in by_label.items()}
        further = {label: each[1:] for label, each in texts.items()}
        yield Unit(line, tuple(texts), [each[0] for each in texts.values()], key=key, further=further)


def _texts(versions: list[_Version], key: str) -> Sequence[str | None]:
    """Where one reference lacks a segment, another stands in for it, which changes neither BLEU nor chrF."""
    texts = [each.segments[key][1] if key in each.segments else None for each in versions]
    found = [text for text in texts if text is not None]
    return [text or next(filter(None, found), "") for text in texts] if found else texts


def _versions(file: File) -> list[_Version]:
    text = _whole(file)
    versions: dict[tuple[object, ...], _Version] = {}
    repeats = collections.Counter[tuple[object, ...]]()
    role, sets, outer, document = "reference", 0, dict[str, str](), dict[str, str]()
    at, counted, line = 0, 0, 1
    while tag := _TAG.search(text, at):
        at, name = tag.end(), (tag[2] or "").lower()
        if tag[1] or not name:
            continue
        attributes = {key.lower(): "".join(value) for key, *value in _ATTRIBUTE.findall(tag[3])}
        if name == "doc":
            document = attributes
        elif name in _ROLES:
            role, outer, sets = _ROLES[name], attributes, sets + name.endswith("set")
        else:
            line, counted = line + text.count("\n", counted, tag.start()), tag.start()
            content = ""
            if not tag[3].endswith("/"):
                if not (end := _SEGMENT_END.search(text, at)) or end[0][1] != "/":
                    raise UserError(
                        f"{file.name}, line {line}: this <seg> has no </seg>. Mend it, or copy the file again."
                    )
                content, at = text[at : end.start()], end.end()
            language = outer.get("lang") or outer.get("srclang" if role == "source" else "trglang", "")
            label = role if language.lower() in ("", "any") else f"{role}_{language}"
            author = role != "source" and (outer.get("translator") or outer.get("system") or document.get("sysid"))
            key = f"{document.get('docid', document.get('id', ''))} {attributes.get('id', '')}"
            repeats[sets, label, author, key] += 1  # Some files repeat an id, or have none.
            key += f" {repeats[sets, label, author, key]}"
            version = versions.setdefault((sets, label, author), _Version(label))
            version.segments[key] = line, _ESCAPE.sub(_unescaped, content).strip()
    if not versions:
        raise UserError(f"{file.name} has no <seg> element, so it holds no sentence.")
    return _merged(list(versions.values()))


def _merged(versions: list[_Version]) -> list[_Version]:
    """Translators who each had other documents make one reference together."""
    merged: list[_Version] = []
    for version in versions:
        alike = (each for each in merged if each.label == version.label)
        if other := next((each for each in alike if each.segments.keys().isdisjoint(version.segments)), None):
            other.segments = dict(sorted((other.segments | version.segments).items(), key=lambda item: item[1][0]))
        else:
            merged.append(version)
    return merged


def _unescaped(match: re.Match[str]) -> str:
    return html.unescape(match[0]) if match[1] is None else match[1]


def _whole(file: File) -> str:
    pieces, size = [], 0
    for piece in file.texts():
        pieces.append(piece)
        if (size := size + len(piece)) > _MOST_CHARACTERS:
            raise UserError(
                f"{file.name} is a test set of over {_MOST_CHARACTERS:,} characters. Give it as plain text."
            )
    text = "".join(pieces)
    if re.search(r"(?i)<dataset[\s>]", file.start) and not re.search(r"(?i)</dataset\s*>", text):
        raise UserError(f"{file.name} is cut short: it has no </dataset>. Copy or download it again.")
    return text


FORMAT = Format(
    "WMT test set",
    (".sgm", ".sgml", ".xml"),
    _read,
    recognises=lambda file: xml_units.root_of(file) in _ROOTS and re.search(r"(?i)<seg[\s>]", file.start),
    declared_encoding=xml_units.declared_encoding,
    noun="segment",
    incomplete=State.UNTRANSLATED,
)
