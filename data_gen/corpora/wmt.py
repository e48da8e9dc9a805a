"""The test sets of WMT, IWSLT and NIST: SGML with a file for each side, and XML with all sides in one.

The SGML files are not well formed (they have bare & and <), so both kinds are scanned for their few known tags.
"""

import collections
import dataclasses
import html
import re

from data_gen.base.errors import UserError
from data_gen.corpora import labels as languages
from data_gen.corpora.batch import NOT_TRANSLATED, Fault, Reading, Row, gather
from data_gen.corpora.columns import HYPOTHESIS, SOURCE, TARGET, Selection
from data_gen.corpora.files import InputFile
from data_gen.text.languages import Language
from data_gen.text.lines import MAX_LINE_CHARACTERS

_MOST_CHARACTERS = 4 * MAX_LINE_CHARACTERS
_ROLES = {"srcset": SOURCE, "src": SOURCE, "refset": TARGET, "ref": TARGET, "tstset": HYPOTHESIS, "hyp": HYPOTHESIS}
_TAG = re.compile(rf"<!--.*?(?:-->|\Z)|<(/?)(seg|doc|{'|'.join(_ROLES)})(?=[\s/>])([^<>]*)>", re.I | re.S)
_SEGMENT_END = re.compile(r"</seg\s*>|<seg[\s>]", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]++)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
_ESCAPE = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});", re.DOTALL)


@dataclasses.dataclass
class _Version:
    """The source, or one translation of it: each segment's line and text, by its document and id."""

    role: int
    language: str
    segments: dict[str, tuple[int, str]] = dataclasses.field(default_factory=dict)


def read(file: InputFile, wanted: Selection) -> Reading:
    versions = _versions(file)
    sources, references, systems = ([each for each in versions if each.role == role] for role in range(3))
    if wanted.side is None:
        return _pairs(file.name, sources, references, wanted)
    if wanted.side == HYPOTHESIS:
        chosen = systems or versions
        if len(chosen) > 1:
            raise UserError(f"{file.name} holds {len(chosen)} versions of the text. Give one system's translations.")
    elif wanted.side == SOURCE:
        chosen = (sources or references or systems)[:1]
    else:
        chosen = _in_language(references or systems or sources, wanted, file.name)
    rows = _rows(sources[0] if sources else None, chosen, keyed=True)
    how = f"{len(chosen)} references" if len(chosen) > 1 else "the text of each <seg>"
    return Reading(how, gather(rows, len(chosen) + 1), keyed=True)


def _pairs(name: str, sources: list[_Version], references: list[_Version], wanted: Selection) -> Reading:
    if not sources or not references:
        raise UserError(
            f"{name} holds only {'the source' if sources else 'translations'}. "
            "Give the source's file and the references' file together, as SOURCE,REFERENCE."
        )
    source = sources[0]
    steps = [wanted.explicit or languages.direction((source.language, r.language), *wanted.labels) for r in references]
    if not any(steps):
        raise UserError(
            f"{name} is {source.language[:30]} to {references[0].language[:30]}, not {' to '.join(wanted.labels)}. "
            f"Check --source_lang and --target_lang, or read it as it is with {wanted.flag('source', 'target')}."
        )
    best = 1 if 1 in steps else -1
    rows = _rows(source, chosen := [each for each, step in zip(references, steps, strict=True) if step == best])
    texts = [text for _, text in source.segments.values()]
    joined = [
        (line, row if isinstance(row, Fault) else [text, *row]) for (line, row), text in zip(rows, texts, strict=True)
    ]
    if best == 1:
        return Reading(
            f"the source, with {len(chosen)} reference{'s' * (len(chosen) > 1)}", gather(joined, len(chosen) + 1)
        )
    swapped = [(line, row if isinstance(row, Fault) else [row[1], row[0]]) for line, row in joined]
    return Reading("its first reference is the source, and its source the reference", gather(swapped, 2))


def _in_language(versions: list[_Version], wanted: Selection, name: str) -> list[_Version]:
    if len(stated := dict.fromkeys(each.language[:30] for each in versions)) == 1:
        return versions
    if chosen := [each for each in versions if Language(wanted.labels[1]).closeness(each.language)]:
        return chosen
    raise UserError(f"{name} has references in {', '.join(list(stated)[:12])}. Choose one with --target_lang.")


def _rows(source: _Version | None, versions: list[_Version], keyed: bool = False) -> list[Row]:
    """Where one reference lacks a segment, another stands in for it, which changes neither BLEU nor chrF."""
    lines: dict[str, int] = {}
    for version in [source] if source else versions:
        lines |= {key: line for key, (line, _) in version.segments.items() if key not in lines}
    rows: list[Row] = []
    for key, line in lines.items():
        found = [each.segments[key][1] for each in versions if key in each.segments]
        texts = [each.segments.get(key, (0, ""))[1] or next(filter(None, found), "") for each in versions]
        rows.append((line, texts + [key] * keyed if found else Fault(NOT_TRANSLATED, key)))
    return rows


def _versions(file: InputFile) -> list[_Version]:
    text = _whole(file)
    versions: dict[tuple[object, ...], _Version] = {}
    repeats = collections.Counter[tuple[object, ...]]()
    role, sets, outer, document = TARGET, 0, dict[str, str](), dict[str, str]()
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
            language = outer.get("lang") or outer.get("srclang" if role == SOURCE else "trglang", "")
            author = (outer.get("translator") or outer.get("system") or document.get("sysid")) if role else None
            key = f"{document.get('docid', document.get('id', ''))} {attributes.get('id', '')}"
            repeats[sets, role, language, author, key] += 1  # Some files repeat an id, or have none.
            key += f" {repeats[sets, role, language, author, key]}"
            version = versions.setdefault((sets, role, language, author), _Version(role, language))
            version.segments[key] = line, _ESCAPE.sub(_unescaped, content).strip()
    if not versions:
        raise UserError(f"{file.name} has no <seg> element, so it holds no sentence.")
    return _merged(list(versions.values()))


def _merged(versions: list[_Version]) -> list[_Version]:
    """Translators who each had other documents make one reference together."""
    merged: list[_Version] = []
    for version in versions:
        alike = (each for each in merged if (each.role, each.language) == (version.role, version.language))
        if other := next((each for each in alike if each.segments.keys().isdisjoint(version.segments)), None):
            other.segments = dict(sorted((other.segments | version.segments).items(), key=lambda item: item[1][0]))
        else:
            merged.append(version)
    return merged


def _unescaped(match: re.Match[str]) -> str:
    return html.unescape(match[0]) if match[1] is None else match[1]


def _whole(file: InputFile) -> str:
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
