"""gettext's PO and POT files.

translate-toolkit reads the entries. It would drop the comments of obsolete ones when it wrote the file, so each
translation is put into the original lines instead.
"""

import gettext
import itertools
import re
from typing import Any, NamedTuple

from data_gen.base.extras import require
from data_gen.text.languages import Language
from data_gen.text.passages import Broken, Rewriter, with_breaks

_MSGSTR = re.compile(r'^msgstr\b.*(?:\n\s*(?:"|msgstr\[).*)*', re.MULTILINE)
_CHARSET = re.compile(r'^("Content-Type:[^"]*charset=\s*)(?!utf-8)[\w.:-]+', re.MULTILINE | re.IGNORECASE)
_PRINTF = re.compile(r"%(?:\d+\$|\([^)]*\))?[-+#0']*[\d*]*(?:\.[\d*]+)?(?:hh|ll|[hlLqjzt])?.?")
_BRACES = re.compile(r"\{[^{}]*\}|[{}]")
_STRING = re.compile(r'\s*(?:"(?:[^"\\]|\\.)*+"\s*)+')
_KEYWORD = re.compile(rf"\s*#.*|(msgctxt|msgid|msgid_plural|msgstr|msgstr\[\d{{1,3}}\]){_STRING.pattern}")
_MAY_FOLLOW = {
    "msgctxt": ("msgid",),
    "msgid": ("msgid_plural", "msgstr"),
    "msgid_plural": ("msgstr[N]",),
    "msgstr[N]": ("msgstr[N]", "#", "msgctxt", "msgid"),
}
_INVALID = "this is not valid PO. `msgfmt --check` says why."
_MOST_FORMS = 20


class _Plurals(NamedTuple):
    header: str
    forms: int
    of_one: int  # The form for n = 1.
    only_one: bool  # Whether no other n has that form.


def declared_encoding(head: str) -> str | None:
    found = re.search(r'^"Content-Type:[^"]*charset=\s*([\w.:-]+)', head, re.MULTILINE | re.IGNORECASE)
    return found[1] if found else None


def rewrite(text: str, rewriter: Rewriter) -> str:
    require("translate", "documents", "A PO file")
    text = _CHARSET.sub(r"\1UTF-8", text, count=1)
    lines, units = [f"{line}\n" for line in text.split("\n")], _parse(text)
    starts = [0, *(unit.line_number - 1 for unit in units[1:]), len(lines)]
    entries = [(unit, "".join(lines[a:b])) for unit, (a, b) in zip(units, itertools.pairwise(starts), strict=False)]
    messages = [unit for unit in units if not unit.isobsolete() and unit.source]
    if not messages:
        return text
    rewriter.kept = sum(map(_is_translated, messages))
    header: Any = next((unit for unit in units if unit.isheader() and not unit.isobsolete()), None)
    fields, plurals = _header_fields(header, messages, rewriter)
    written = [] if header else [f'msgid ""\n{_msgstr("msgstr", fields)}\n\n']
    for unit, raw in entries:
        if unit is header and fields != unit.target:
            raw = _with_msgstr(raw, _msgstr("msgstr", fields))
        elif not unit.isobsolete() and unit.source and not _is_translated(unit):
            raw = _translated(unit, raw, plurals, rewriter)
        written.append(raw)
    return "".join(written).removesuffix("\n")


def _parse(text: str) -> list[Any]:
    from translate.storage import poparser, pypo

    _check_order(text)
    try:
        return list(pypo.pofile.parsestring(text.encode()).units) if text.strip() else []
    except poparser.PoParseError as error:
        raise Broken(error.parse_state.lineno or 1, _INVALID) from None
    except (ValueError, AttributeError):  # In an obsolete entry, for which the parser has no line.
        raise Broken(text.count("\n", 0, text.find("#~")) + 1, f"from here on, {_INVALID}") from None


def _check_order(text: str) -> None:
    """The parser would pass over an entry that was cut short."""
    previous, started = "msgstr", 0
    for number, line in enumerate([*text.split("\n"), "#"], 1):
        if not line.strip() or _STRING.fullmatch(line):
            continue
        if not (found := _KEYWORD.fullmatch(line)):
            raise Broken(number, _INVALID)
        keyword = re.sub(r"\d+", "N", found[1] or "#")
        if keyword not in _MAY_FOLLOW.get(previous, ("#", "msgctxt", "msgid")):
            raise Broken(
                started or number, "the entry has no msgstr of the right kind. Mend it, or copy the file again."
            )
        previous, started = keyword, number if keyword in ("msgctxt", "msgid") else started


def _is_translated(unit: Any) -> bool:
    return any(getattr(unit.target, "strings", [unit.target]))


def _header_fields(header: Any, messages: list[Any], rewriter: Rewriter) -> tuple[str, _Plurals | None]:
    """The header with the target's language and plural forms and with the output's encoding."""
    fields, line = (header.target, header.line_number) if header else ("", 1)
    language, plurals = _field(fields, "Language"), None
    if not rewriter.is_target(language) and language not in ("", "LANGUAGE"):
        # A catalogue in the source language with no translations is a template.
        if rewriter.kept or not rewriter.is_source(language):
            raise Broken(
                line,
                f"the header says Language: {language}, but the model translates into {rewriter.direction.target}. "
                "Give the POT file, or correct the header.",
            )
    elif rewriter.kept or rewriter.is_target(language):
        plurals = _plurals(_field(fields, "Plural-Forms"))
    if not rewriter.is_target(language):
        fields = _with_field(fields, "Language", rewriter.direction.target.replace("-", "_"))
    if "utf-8" not in _field(fields, "Content-Type").lower():
        fields = _with_field(fields, "Content-Type", "text/plain; charset=UTF-8")
    needed = any(unit.hasplural() for unit in messages)
    if not plurals and (needed or _field(fields, "Plural-Forms")):
        if plurals := _known_plurals(_field(fields, "Language")):
            fields = _with_field(fields, "Plural-Forms", plurals.header)
        elif needed:
            raise Broken(
                line,
                f"the plural forms of {rewriter.direction.target} are not known. "
                f"Put Language: {rewriter.direction.target} and its Plural-Forms in the header.",
            )
    return fields, plurals


def _field(fields: str, name: str) -> str:
    found = re.search(f"^{name}:(.*)", fields, re.MULTILINE | re.IGNORECASE)
    return found[1].strip() if found else ""


def _with_field(fields: str, name: str, value: str) -> str:
    changed, count = re.subn(f"^{name}:.*", lambda _: f"{name}: {value}", fields, flags=re.MULTILINE | re.IGNORECASE)
    return changed if count else "".join(f"{line}\n" for line in [*fields.splitlines(), f"{name}: {value}"])


def _known_plurals(language: str) -> _Plurals | None:
    from translate.lang.data import get_language

    known = get_language(language) or get_language(Language(language).base)
    return _plurals(f"nplurals={known[1]}; plural={known[2]};") if known else None


def _plurals(header: str) -> _Plurals | None:
    """None for a template's `nplurals=INTEGER`, and for any other value that gettext could not use."""
    if not (found := re.search(r"nplurals\s*=\s*(\d{1,9})\s*;\s*plural\s*=([^;]+)", header)):
        return None
    try:
        forms = list(map(gettext.c2py(found[2].strip()), range(200)))
    except (ValueError, ZeroDivisionError):
        return None
    count = int(found[1])
    return _Plurals(header, count, forms[1], forms.count(forms[1]) == 1) if max(forms) < count <= _MOST_FORMS else None


def _translated(unit: Any, raw: str, plurals: _Plurals | None, rewriter: Rewriter) -> str:
    sources = {"msgstr": str(unit.source)}
    if unit.hasplural() and plurals:
        singular, plural = map(str, unit.source.strings)
        # Russian counts 21 as it does 1, so "One file" would be wrong there, and "%d file" right.
        fits = plurals.only_one or (plurals.forms > 1 and _directives(unit, singular) == _directives(unit, plural))
        sources = {f"msgstr[{n}]": singular if fits and n == plurals.of_one else plural for n in range(plurals.forms)}
    rejected = rewriter.rejected
    targets = {name: rewriter.translate(with_breaks(source)) for name, source in sources.items()}
    changed = any(_directives(unit, sources[name]) != _directives(unit, targets[name]) for name in sources)
    if changed or rewriter.rejected > rejected:
        rewriter.rejected = rejected + 1
        return _with_msgstr(raw, "\n".join(f'{name} ""' for name in sources))
    raw = _with_msgstr(raw, "\n".join(_msgstr(name, target) for name, target in targets.items()))
    if unit.isfuzzy():
        return raw
    # gettext reads only the last line of flags.
    if flags := list(re.finditer("^#,", raw, re.MULTILINE)):
        return f"{raw[: flags[-1].end()]} fuzzy,{raw[flags[-1].end() :]}"
    return re.sub(r"^(?=#\||msgctxt|msgid)", "#, fuzzy\n", raw, count=1, flags=re.MULTILINE)


def _directives(unit: Any, text: str) -> list[str]:
    """What the program will fill in, in order where that matters. A stray % or brace counts too."""
    kinds = re.findall(r"[, ](?!no-)([\w+-]+)-format", "".join(unit.typecomments))
    braced = [kind for kind in kinds if kind.endswith("brace") or kind in ("csharp", "java", "rust", "c++", "sh")]
    found = (_BRACES.findall(text) if braced else []) + (_PRINTF.findall(text) if kinds != braced else [])
    named = [each for each in found if re.match(r"%(\(|\d+\$|\d+\W?$|%)|\{\w", each)]
    return sorted(re.sub(r"^(%\d+)\W?$", r"\1", each) for each in named) + [each for each in found if each not in named]


def _msgstr(name: str, text: str) -> str:
    from translate.storage.pypo import quoteforpo

    return f"{name} " + "\n".join(quoteforpo(text) or ['""'])


def _with_msgstr(raw: str, msgstr: str) -> str:
    return _MSGSTR.sub(lambda _: msgstr, raw, count=1)
