"""gettext's PO and POT files. The header's `Language` says which side the translations are.

translate-toolkit parses the entries. It would drop the comments of obsolete ones when it wrote a document, so each
translation is put into the original lines instead.
"""

import gettext
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.formats import BILINGUAL, DocumentFormat, Format, State, Unit
from data_gen.formats.file import File
from data_gen.formats.headings import could_be_language
from data_gen.text.languages import Language
from data_gen.text.passages import Rewriter, with_breaks

_START = re.compile(r'\s*+(?:#.*+\s*+)*+(?:msgctxt|msgid)\s+"')
_CHARSET = re.compile(r'(?im)^([ \t]*"Content-Type:[^"]*charset=\s*)([\w.:-]+)')
_LINE = re.compile(r'\s*(?:#.*|(?:\w+(?:\[\d{1,3}\])?\s*)?(?:"(?:[^"\\]|\\.)*+"\s*)*)')
_MSGSTR = re.compile(r'(?m)^[ \t]*msgstr\b.*(?:\n\s*(?:"|msgstr\[).*)*')
_PRINTF = re.compile(r"%(?:\d+\$|\([^)]*\))?[-+#0']*[\d*]*(?:\.[\d*]+)?(?:hh|ll|[hlLqjzt])?(?:<\w+>|.?)")
_BRACES = re.compile(r"\{[^{}]*\}|[{}]")
_INVALID = "this is not valid PO. Mend it; `msgfmt --check` says how."
_PART_LINES = 5000
_MOST_FORMS = 20


class _Plurals(NamedTuple):
    header: str
    forms: int
    form_of: list[int]  # For each of the first numbers.


def _recognises(file: File) -> bool:
    """The suffix alone is not enough: some give it to plain text in Polish or Portuguese."""
    return bool(_START.match(file.start)) or (file.suffix in FORMAT.suffixes and "msgid" in file.start)


def _declared_encoding(head: bytes) -> str | None:
    """The library tells the charset only once it has parsed a whole catalogue, which may not fit in memory."""
    found = _START.match(text := head.decode("latin-1")) and _CHARSET.search(text)
    return found[2] if found else None


def _entries(file: File) -> Iterator[tuple[int, Any]]:
    """Each entry and its first line. The library needs a list, so it is given parts that end at a blank line."""
    part: list[str] = []
    before = 0
    for number, line in file.lines():
        part.append(line)
        if len(part) > _PART_LINES and not line.strip():
            yield from _parsed(part, before, file.name)
            part, before = [], number
    yield from _parsed(part, before, file.name)


def _parsed(lines: list[str], before: int, name: str) -> Iterator[tuple[int, Any]]:
    from translate.storage import poparser, pypo

    state = poparser.PoParseState([f"{line.strip()}\n" for line in lines], pypo.pounit, "utf-8")
    while not state.eof:
        line, begins_entry = before + state.lineno, state.next_line.startswith(("#", "msgid ", "msgctxt "))
        try:
            entry = poparser.parse_unit(state)
        except (ValueError, IndexError) as error:
            line = before + state.lineno if getattr(error, "parse_state", None) is state else line
            raise UserError(f"{name}, line {line}: {_INVALID}") from None
        if entry is None and not begins_entry:
            raise UserError(f"{name}, line {line}: {_INVALID}")
        if entry is None or ((entry.msgctxt or entry.msgid) and not entry.msgstr):
            raise UserError(
                f"{name}, line {line}: the entry has no msgstr of the right kind. Mend it, or copy it again."
            )
        yield line, entry


def _strings(text: Any) -> list[str]:
    """The one text of a msgid or msgstr, or its plural forms."""
    return list(map(str, getattr(text, "strings", [text or ""])))


def _field(header: str, name: str) -> str:
    found = re.search(f"(?im)^{name}:(.*)", header)
    return found[1].strip() if found else ""


def _plurals(header: str) -> _Plurals | None:
    """None for a template's `nplurals=INTEGER`, and for any other value that gettext could not use."""
    if not (found := re.search(r"nplurals\s*=\s*(\d{1,9})\s*;\s*plural\s*=([^;]+)", header)):
        return None
    try:
        forms = list(map(gettext.c2py(found[2].strip()), range(200)))
    except (ValueError, ArithmeticError):
        return None
    return (
        _Plurals(header, int(found[1]), forms) if 0 <= min(forms) <= max(forms) < int(found[1]) <= _MOST_FORMS else None
    )


def _read(file: File) -> Iterator[Unit]:
    require("translate", "formats", f"Reading {file.name}")
    languages, plurals = ["", ""], None
    for line, entry in _entries(file):
        if entry.isheader():
            named = (_field(entry.target, key) for key in ("X-Source-Language", "Language"))
            languages = [each if could_be_language(each) else "" for each in named]
            plurals = _plurals(_field(entry.target, "Plural-Forms"))
        elif entry.source:
            context, targets = entry.getcontext(), _strings(entry.target)
            marked = State.OBSOLETE if entry.isobsolete() else State.FUZZY if entry.isfuzzy() else None
            # The form for 2 may be a dual, which has no number, so msgid_plural is paired with that for 3.
            forms = (plurals.form_of[1], plurals.form_of[3]) if plurals else (0, 1)
            for source, form in zip(_strings(entry.source), forms, strict=False):
                target = targets[min(form, len(targets) - 1)]
                state = marked or (None if target.strip() else State.UNTRANSLATED)
                key = f"{context}: {source}" if context else source
                yield Unit(line, BILINGUAL, [*languages, source, target], state, key, context)


def _rewrite(text: str, rewriter: Rewriter) -> str:
    require("translate", "documents", "A PO file")
    text = _CHARSET.sub(lambda found: found[0] if found[2].lower() == "utf-8" else f"{found[1]}UTF-8", text, count=1)
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if not _LINE.fullmatch(line):  # The library lets a stray quotation mark pass, and msgfmt does not.
            raise rewriter.error(number, _INVALID)
    entries = [each for each in _parsed(lines, 0, rewriter.name) if not each[1].isobsolete()]
    if not (messages := [entry for _, entry in entries if entry.source]):
        return text
    rewriter.kept = sum(any(_strings(entry.target)) for entry in messages)
    header_line, header = next(((line, entry.target) for line, entry in entries if entry.isheader()), (0, ""))
    fields, plurals = _header_fields(header, header_line or 1, any(each.hasplural() for each in messages), rewriter)
    written = [] if header_line else [_with_msgstr('msgid ""\nmsgstr ""\n', {"msgstr": fields})]
    written += lines[: entries[0][0] - 1]
    for (start, entry), (end, _) in zip(entries, [*entries[1:], (len(lines) + 1, None)], strict=True):
        raw = "\n".join(lines[start - 1 : end - 1])
        if start == header_line and fields != header:
            raw = _with_msgstr(raw, {"msgstr": fields})
        elif entry.source and not any(_strings(entry.target)):
            raw = _translated(entry, raw, plurals, rewriter)
        written.append(raw)
    return "\n".join(written)


def _header_fields(fields: str, line: int, has_plurals: bool, rewriter: Rewriter) -> tuple[str, _Plurals | None]:
    """The header with the target's language and plural forms and with the output's encoding."""
    from translate.lang.data import get_language

    language, target, plurals = _field(fields, "Language"), rewriter.direction.target, None
    is_other = not rewriter.is_target(language) and language not in ("", "LANGUAGE")
    # A catalogue in the source language with no translations is a template.
    if is_other and (rewriter.kept or not rewriter.is_source(language)):
        raise rewriter.error(
            line,
            f"the header says Language: {language}, but the model translates into {target}. "
            "Give the POT file, or correct the header.",
        )
    if rewriter.kept or rewriter.is_target(language):
        plurals = _plurals(_field(fields, "Plural-Forms"))
    if not rewriter.is_target(language):
        fields = _with_field(fields, "Language", language := target.replace("-", "_"))
    if "utf-8" not in _field(fields, "Content-Type").lower():
        fields = _with_field(fields, "Content-Type", "text/plain; charset=UTF-8")
    if not plurals and (has_plurals or _field(fields, "Plural-Forms")):
        known = get_language(language) or get_language(Language(language).base)
        if plurals := known and _plurals(f"nplurals={known[1]}; plural={known[2]};"):
            fields = _with_field(fields, "Plural-Forms", plurals.header)
        elif has_plurals:
            remedy = f"Put Language: {target} and its Plural-Forms in the header."
            raise rewriter.error(line, f"the plural forms of {target} are not known. {remedy}")
    return fields, plurals


def _with_field(fields: str, name: str, value: str) -> str:
    changed, count = re.subn(f"(?im)^{name}:.*", lambda _: f"{name}: {value}", fields)
    return changed if count else "".join(f"{line}\n" for line in [*fields.splitlines(), f"{name}: {value}"])


def _translated(entry: Any, raw: str, plurals: _Plurals | None, rewriter: Rewriter) -> str:
    sources = {"msgstr": str(entry.source)}
    if entry.hasplural() and plurals:
        (singular, plural), one = _strings(entry.source), plurals.form_of[1]
        # Russian counts 21 as it does 1, so "One file" would be wrong there, and "%d file" right.
        has_number = plurals.forms > 1 and _directives(entry, singular) == _directives(entry, plural)
        fits = has_number or plurals.form_of.count(one) == 1
        sources = {f"msgstr[{n}]": singular if fits and n == one else plural for n in range(plurals.forms)}
    outcomes = {name: rewriter.attempt(with_breaks(source)) for name, source in sources.items()}
    targets = {name: outcome.text or "" for name, outcome in outcomes.items()}
    changed = any(_directives(entry, sources[name]) != _directives(entry, targets[name]) for name in sources)
    if changed or not all(targets.values()):
        rewriter.untranslated += 1
        return _with_msgstr(raw, dict.fromkeys(sources, ""))
    raw = _with_msgstr(raw, targets)
    if entry.isfuzzy():
        return raw
    # gettext reads only the last line of flags.
    if flags := list(re.finditer(r"(?m)^[ \t]*#,", raw)):
        return f"{raw[: flags[-1].end()]} fuzzy,{raw[flags[-1].end() :]}"
    return re.sub(r"(?m)^(?=[ \t]*(#\||msgctxt|msgid))", "#, fuzzy\n", raw, count=1)


def _directives(entry: Any, text: str) -> list[str]:
    """What the program will fill in, in order where that matters. A stray % or brace counts too."""
    kinds = re.findall(r"[, ](?!no-)([\w+-]+)-format", "".join(entry.typecomments))
    braced = [kind for kind in kinds if kind.endswith("brace") or kind in ("csharp", "java", "rust", "c++", "sh")]
    found = (_BRACES.findall(text) if braced else []) + (_PRINTF.findall(text) if kinds != braced else [])
    named = [each for each in found if re.match(r"%(\(|\d+\$|\d+\W?$|%)|\{\w", each)]
    return sorted(re.sub(r"^(%\d+)\W?$", r"\1", each) for each in named) + [each for each in found if each not in named]


def _with_msgstr(raw: str, texts: dict[str, str]) -> str:
    from translate.storage.pypo import quoteforpo

    written = (f"{name} " + "\n".join(quoteforpo(text) or ['""']) for name, text in texts.items())
    return _MSGSTR.sub(lambda _: "\n".join(written), raw, count=1)


FORMAT = Format(
    "PO",
    (".po", ".pot"),
    _read,
    recognises=_recognises,
    declared_encoding=_declared_encoding,
    noun="entry",
    document=DocumentFormat("po", (".po", ".pot"), _rewrite, _declared_encoding, allows_bom=False),
)
