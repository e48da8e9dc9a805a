"""gettext's PO and POT files. The header's `Language` says which side the translations are.

The parser is our own, because translate-toolkit's misreads C's escapes and refuses layouts that `msgfmt` takes.
"""

import codecs
import dataclasses
import gettext
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.formats import BILINGUAL, DocumentFormat, Format, State, Unit, catalogue
from data_gen.formats.file import File
from data_gen.formats.headings import could_be_language
from data_gen.text.languages import Language
from data_gen.text.passages import Outcome, Rewriter, weakest
from data_gen.text.segment import Declared, Segment

_START = re.compile(r'\s*+(?:#(?!~\s*msg).*+\s*+)*+(?:#~\s*)?(?:domain\s*"[^"]*"\s*[#m]|(?:msgctxt|msgid)\s*")')
_CHARSET = re.compile(r'(?im)^([ \t]*(?:msgstr\s*)?"(?:.*\\n)?Content-Type:[^"]*charset=\s*)([\w.:-]+)')
_TOKEN = re.compile(
    r"""(?P<line>\n) | (?P<obsolete>\#~(?!\|)) | (?P<comment>\#.*) | (?P<string>"(?:[^"\\\n]|\\(?s:.))*+")
    | (?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:[ \t]*\[[ \t]*[0-9]{1,3}[ \t]*\])?|domain) | (?P<other>\S)""",
    re.VERBOSE,
)
_ESCAPES = re.compile(r"((?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{1,2})+)|\\(?s:(.))")
_LETTERS = dict(zip('abfnrtv"\\\n', [*'\a\b\f\n\r\t\v"\\', ""], strict=True))
_SPELLINGS = {code: f"\\{code:03o}" for code in range(32)} | {ord(v): f"\\{k}" for k, v in _LETTERS.items() if v}
_ORDER = re.compile(r"(msgctxt )?msgid (msgstr |msgid_plural (msgstr\[\d+\] )+)")
_PRINTF = re.compile(r"%(?:(\d+)\$|(\([^)]*\)))?([-+#0']*[\d*]*(?:\.[\d*]+)?(?:hh|ll|[hlLqjzt])?(?:<\w+>|.?))")
_BRACES = re.compile(r"\{\w+,|\{[^{}]*\}|[{}]")
_INVALID = "this is not valid PO. Mend it; `msgfmt --check` says how."
_OWN_COMMENT = "# Lockstep: "
_MOST_FORMS = 20


class _Token(NamedTuple):
    kind: str
    text: str
    line: int
    start: int
    end: int


@dataclasses.dataclass
class _Entry:
    line: int
    comments: list[_Token] = dataclasses.field(default_factory=list)
    keywords: list[_Token] = dataclasses.field(default_factory=list)
    strings: list[list[str]] = dataclasses.field(default_factory=list)  # After each keyword.
    end: int = 0
    obsolete: bool = False

    def texts(self, keyword: str) -> list[str]:
        """Those of msgid include msgid_plural, and those of msgstr its forms."""
        return ["".join(s) for k, s in zip(self.keywords, self.strings, strict=True) if k.text.startswith(keyword)]

    @property
    def context(self) -> str:
        return "".join(self.texts("msgctxt"))

    @property
    def source(self) -> str:
        return self.texts("msgid")[0]

    @property
    def is_header(self) -> bool:
        return self.keywords[0].text == "msgid" and not self.source and not self.obsolete

    @property
    def flags(self) -> list[str]:
        lines = (each.text[2:] for each in self.comments if each.text.startswith(("#,", "#=")))
        return [flag.strip() for line in lines for flag in line.split(",")]

    @property
    def has_key(self) -> bool:
        return any("js-lingui-explicit-id" in each.text for each in self.comments)

    def with_msgstr(self, texts: list[str]) -> catalogue.Edit[str]:
        names = [f"msgstr[{n}]" for n in range(len(texts))] if len(self.texts("msgid")) > 1 else ["msgstr"]
        start = next(each.start for each in self.keywords if each.text.startswith("msgstr"))
        return start, self.end, "\n".join(f"{name} {_quoted(text)}" for name, text in zip(names, texts, strict=True))


class _Plurals(NamedTuple):
    header: str
    forms: int
    form_of: list[int]  # For each of the first numbers.


def _recognises(file: File) -> bool:
    """The suffix alone is not enough: some give it to plain text in Polish or Portuguese."""
    return bool(_START.match(file.start)) or (file.suffix in FORMAT.suffixes and "msgid" in file.start)


def _declared_encoding(head: bytes) -> str | None:
    found = _START.match(text := head.decode("latin-1")) and _CHARSET.search(text)
    return found[2] if found else None


def _tokens(texts: Iterable[str]) -> Iterator[_Token]:
    """Each of `texts` has whole lines, and positions count within it."""
    line = 1
    for text in texts:
        for found in _TOKEN.finditer(text):
            if found.lastgroup != "line":
                yield _Token(str(found.lastgroup), found[0], line, *found.span())
            line += found[0].count("\n")


def _entries(texts: Iterable[str], name: str) -> Iterator[_Entry]:
    entry, obsolete_line = _Entry(0), 0
    for token in _tokens(texts):
        last = entry.keywords[-1].text if entry.keywords else ""
        if token.kind == "obsolete":
            obsolete_line = token.line
            continue
        if token.kind == "other" or (token.kind == "string" and not last):
            raise UserError(f"{name}, line {token.line}: {_INVALID}")
        if token.kind == "string":
            entry.strings[-1].append(_unquoted(token, name))
            entry.end = token.end
            continue
        begins = token.kind == "comment" or token.text in ("msgctxt", "domain", "msgid")
        if last and begins and (last, token.text) != ("msgctxt", "msgid"):
            yield from _checked(entry, name)
            entry = _Entry(0)
        entry.line = entry.line or token.line
        if token.kind == "comment":
            entry.comments.append(token)
        else:
            entry.keywords.append(token)
            entry.strings.append([])
            entry.obsolete = token.line == obsolete_line
    if entry.keywords:
        yield from _checked(entry, name)


def _checked(entry: _Entry, name: str) -> list[_Entry]:
    """Nothing for a domain line."""
    order = "".join(re.sub(r"\s", "", each.text) + " " for each in entry.keywords)
    if bare := [keyword for keyword, strings in zip(entry.keywords, entry.strings, strict=True) if not strings]:
        raise UserError(f"{name}, line {bare[0].line}: {_INVALID}")
    if order != "domain " and not _ORDER.fullmatch(order):
        raise UserError(
            f"{name}, line {entry.line}: the entry has no msgstr of the right kind. Mend it, or copy it again."
        )
    return [] if order == "domain " else [entry]


def _unquoted(string: _Token, name: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        if escape[2]:
            return _LETTERS[escape[2]]
        spelt = codecs.decode(escape[1], "unicode_escape")
        try:
            return spelt.encode("latin-1").decode()
        except UnicodeDecodeError:
            return spelt

    try:
        return _ESCAPES.sub(meaning, string.text[1:-1])
    except (KeyError, UnicodeError):
        raise UserError(f"{name}, line {string.line}: {_INVALID}") from None


def _quoted(text: str) -> str:
    lines = re.findall(r".*\n|.+", text)
    return "\n".join(f'"{line.translate(_SPELLINGS)}"' for line in (lines if len(lines) == 1 else ["", *lines]))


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


def _pairs(entry: _Entry, plurals: _Plurals | None) -> list[tuple[str, str]]:
    """The form for 2 may be a dual, which has no number, so msgid_plural is paired with that for 3."""
    forms, targets = (plurals.form_of[1], plurals.form_of[3]) if plurals else (0, 1), entry.texts("msgstr")
    return [(s, targets[min(form, len(targets) - 1)]) for s, form in zip(entry.texts("msgid"), forms, strict=False)]


def _key(entry: _Entry, source: str) -> str:
    return f"{entry.context}: {source}" if entry.context else source


def _units(file: File) -> Iterator[Unit]:
    languages, plurals = ["", ""], None
    for entry in _entries(("\n".join([*lines, ""]) for lines in file.line_blocks), file.name):
        if entry.is_header:
            named = (_field(header := entry.texts("msgstr")[0], key) for key in ("X-Source-Language", "Language"))
            languages = [each if could_be_language(each) else "" for each in named]
            plurals = _plurals(_field(header, "Plural-Forms"))
        elif entry.source:
            marked = State.OBSOLETE if entry.obsolete else State.FUZZY if "fuzzy" in entry.flags else None
            for source, target in _pairs(entry, plurals):
                state = marked or (None if target.strip() else State.UNTRANSLATED)
                texts = [*languages, None if entry.has_key else source, target]
                yield Unit(entry.line, BILINGUAL, texts, state, _key(entry, source), entry.context)


def _rewrite(text: str, rewriter: Rewriter) -> str:
    text = _CHARSET.sub(lambda found: found[0] if found[2].lower() == "utf-8" else f"{found[1]}UTF-8", text, count=1)
    entries = [each for each in _entries([text], rewriter.name) if not each.obsolete]
    if not (messages := [entry for entry in entries if entry.source and entry.source not in catalogue.NO_TEXT]):
        return text
    headers = [entry for entry in entries if entry.is_header]
    old = headers[0].texts("msgstr")[0] if headers else ""
    has_keys = catalogue.are_keys(each.source for each in messages) or all(each.has_key for each in messages)
    language, empty = _field(old, "Language"), [each for each in messages if not any(each.texts("msgstr"))]
    # The catalogue of the source language has the text of each key, and becomes that of the target language.
    is_source = has_keys and rewriter.is_source(language) and not rewriter.is_target(language) and empty != messages
    if has_keys and empty and not is_source:
        raise catalogue.ask_for_sources(rewriter, empty[0].line, empty[0].source)
    rewriter.kept = 0 if is_source else len(messages) - len(empty)
    has_plurals = any(len(each.texts("msgid")) > 1 for each in messages)
    fields, plurals = _header_fields(old, headers[0].line if headers else 1, has_plurals, rewriter)
    edits = [] if headers else [(0, 0, f'msgid ""\nmsgstr {_quoted(fields)}\n\n')]
    for header in headers:  # Each domain has one.
        if (new := _header_fields(own := header.texts("msgstr")[0], header.line, has_plurals, rewriter)[0]) != own:
            edits.append(header.with_msgstr([new]))
    accelerator = _field(old, "X-Accelerator-Marker")[:1] or None
    for entry in messages:
        sources, targets = entry.texts("msgid"), entry.texts("msgstr")
        syntaxes = tuple(flag for flag in entry.flags if flag.endswith(("-format", "-interpolation", "-text")))
        declared = Declared(_key(entry, sources[0]) if is_source else entry.context, accelerator, syntaxes)
        if is_source or not any(targets):
            outcomes = _translated(
                [targets[0], targets[-1]][: len(sources)] if is_source else sources, entry, declared, plurals, rewriter
            )
            edits += _written(entry, outcomes, text, rewriter)
        elif not (has_keys or entry.has_key or "fuzzy" in entry.flags):
            for source, target in _pairs(entry, plurals):
                catalogue.remember(rewriter.finished, Segment(source, (), declared), Segment(target))
    return catalogue.spliced(text, edits)


def _header_fields(fields: str, line: int, has_plurals: bool, rewriter: Rewriter) -> tuple[str, _Plurals | None]:
    """The header with the target's language and plural forms and with the output's encoding."""
    language, target, plurals = _field(fields, "Language"), rewriter.direction.target, None
    is_other = not rewriter.is_target(language) and language not in ("", "LANGUAGE")
    # A catalogue in the source language with no translations is a template.
    if is_other and (rewriter.kept or not rewriter.is_source(language)):
        raise rewriter.error(
            line,
            f"the header says Language: {language}, but the model translates into {target}. "
            "Give the POT file, or correct the header.",
        )
    if (
        could_be_language(source := _field(fields, "X-Source-Language"))
        and source != "C"
        and not rewriter.is_source(source)
    ):
        raise rewriter.error(
            line,
            f"the header says X-Source-Language: {source}, but the model translates from {rewriter.direction}. "
            "Use another run, or correct the header.",
        )
    if rewriter.kept or rewriter.is_target(language):
        plurals = _plurals(_field(fields, "Plural-Forms"))
    if not rewriter.is_target(language):
        fields = _with_field(fields, "Language", language := target.gettext)
    if "utf-8" not in _field(fields, "Content-Type").lower():
        fields = _with_field(fields, "Content-Type", "text/plain; charset=UTF-8")
    if not plurals and (has_plurals or _field(fields, "Plural-Forms")):
        if plurals := _usual_plurals(Language(language)):
            fields = _with_field(fields, "Plural-Forms", plurals.header)
        elif has_plurals:
            remedy = f"Put Language: {target} and its Plural-Forms in the header."
            raise rewriter.error(line, f"the plural forms of {target} are not known. {remedy}")
    return fields, plurals


def _usual_plurals(language: Language) -> _Plurals | None:
    require("translate", "documents", "A PO file without Plural-Forms")
    from translate.lang.data import get_language

    known = get_language(language.gettext) or get_language(language.base) or get_language(language.iso639)
    return _plurals(f"nplurals={known[1]}; plural={known[2]};") if known else None


def _with_field(fields: str, name: str, value: str) -> str:
    changed, count = re.subn(f"(?im)^{name}:.*", lambda _: f"{name}: {value}", fields)
    return changed if count else "".join(f"{line}\n" for line in [*fields.splitlines(), f"{name}: {value}"])


def _translated(
    sources: list[str], entry: _Entry, declared: Declared, plurals: _Plurals | None, rewriter: Rewriter
) -> list[Outcome[str]]:
    """One for each plural form."""
    if not sources[0] or (sources[0] == entry.source and (entry.has_key or catalogue.is_surely_key(entry.source))):
        return [catalogue.WITHOUT_TEXT] * (plurals.forms if plurals and len(sources) > 1 else 1)
    if len(sources) > 1 and plurals:
        (singular, plural), one = sources, plurals.form_of[1]
        # Russian counts 21 as it does 1, so "One file" would be wrong there, and "%d file" right.
        has_number = plurals.forms > 1 and _directives(declared, singular) == _directives(declared, plural)
        fits = has_number or plurals.form_of.count(one) == 1
        sources = [singular if fits and n == one else plural for n in range(plurals.forms)]
    limit = next((flag.partition(":")[2] for flag in entry.flags if flag.startswith("max-length:")), "")
    outcomes = {}
    for source in dict.fromkeys(sources):
        outcome = catalogue.translate_string(rewriter, Segment(source, (), declared))
        if outcome.text is not None and _directives(declared, source) != _directives(declared, outcome.text):
            outcome = Outcome.refused("the translation did not keep the format's directives")
        outcomes[source] = catalogue.with_limit(outcome, len(outcome.text or ""), limit)
    return [outcomes[source] for source in sources]


def _written(entry: _Entry, forms: list[Outcome[str]], text: str, rewriter: Rewriter) -> list[catalogue.Edit[str]]:
    """The entry's forms, the flag that keeps them out of use until a review, and comments for that review."""
    outcome = weakest("", forms)
    rewriter.count(outcome)
    figures = [f"confidence {outcome.confidence:.2f}"] if outcome.confidence is not None else []
    figures += [f"match {outcome.match.percent}%"] if outcome.match else []
    notes = "".join(f"{_OWN_COMMENT}{note}\n" for note in [", ".join(figures), *outcome.remarks] if note)
    # gettext's order is the translator's comments, the program's, the flags, and the previous source.
    first = next((each for each in entry.comments if not re.match(r"#(\s|$)", each.text)), entry.keywords[0])
    after_flags = next((each for each in entry.comments if each.text.startswith("#|")), entry.keywords[0])
    edits = [(first.start, first.start, notes)]
    edits += [(c.start, min(c.end + 1, len(text)), "") for c in entry.comments if c.text.startswith(_OWN_COMMENT)]
    edits.append(entry.with_msgstr(["" if outcome.text is None else each.text or "" for each in forms]))
    if outcome.text is not None and "fuzzy" not in entry.flags:
        # gettext reads only the last line of flags.
        flags = [each.start + 2 for each in entry.comments if each.text.startswith("#,")]
        edits.append(
            (flags[-1], flags[-1], " fuzzy,") if flags else (after_flags.start, after_flags.start, "#, fuzzy\n")
        )
    return edits


def _directives(declared: Declared, text: str) -> set[tuple[object, ...]]:
    """What the program will fill in, with the argument that it takes. A stray % or brace counts too."""
    kinds = [each[:-7] for each in declared.syntaxes if each.endswith("-format") and not each.startswith("no-")]
    found: set[tuple[object, ...]] = set()
    for kind in kinds:
        if kind.endswith("brace") or kind in ("csharp", "java", "rust", "c++", "sh"):
            found |= {(each, text.count(each)) for each in set(_BRACES.findall(text))}
        elif kind.startswith(("qt", "kde")):
            found |= {(each,) for each in re.findall(r"%L?(?:\d+|n)", text)}
        elif kind not in ("icu-message", "lisp", "scheme"):
            directives = [each for each in _PRINTF.findall(text) if each[2] not in ("%", "m", "<", ">")]
            found |= {(name or int(number[:9] or n), rest) for n, (number, name, rest) in enumerate(directives, 1)}
    return found


FORMAT = Format(
    "PO",
    (".po", ".pot"),
    lambda file: catalogue.without_keys(_units(file)),
    recognises=_recognises,
    declared_encoding=_declared_encoding,
    noun="entry",
    is_unmistakable=True,
    document=DocumentFormat(
        "po", (".po", ".pot"), _rewrite, _declared_encoding, allows_bom=False, most_bytes=catalogue.MOST_BYTES
    ),
)
