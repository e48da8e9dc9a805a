"""Languages however they are spelt, and directions between them. All matching of languages is done here."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

# The usual codes that CLDR lacks, or replaces by those of Filipino and Akan.
_PREFERRED = {"pes": "fa", "lvs": "lv", "tl": "tl", "tgl": "tl", "tw": "tw", "twi": "tw"}
# Each is the variety that usually stands for a language of several.
_SAME = {"nb": "no", "pes": "fa", "lvs": "lv", "pbt": "ps", "quy": "qu", "fuv": "ff"}
_SIDES = ("src", "tgt", "trg")  # Registered too, but corpora mean their two sides by them.
_CHARSET = re.compile(r"\.(utf-?8|iso-?8859-\d+)", re.IGNORECASE)  # In the name of a locale.
_MODIFIERS = {"Latn": "latin", "Cyrl": "cyrillic", "Deva": "devanagari", "Arab": "arabic"}
_SCRIPTS = {"simplified": "hans", "traditional": "hant"} | {name: code.lower() for code, name in _MODIFIERS.items()}
# Scripts that are part of a language's usual one. NLLB calls Korean's Hang, and CLDR Kore.
_WITHIN = {"hang": "kore"}
# A code with at most a script and a region: en, pt-BR, zho_Hans, es-419.
_TAG = re.compile(r"[a-z]{2,3}([-_@][a-z]{4,8})?([-_]([a-z]{2}|\d{3}))?", re.IGNORECASE | re.ASCII)
_MOST_CHARACTERS = 60


class Language(str):
    """A language as a user or a file wrote it: de, deu_Latn, pt-BR, German, or a code of the user's own.

    It is stored and shown as it was written. Two spellings are compared with `closeness`.
    """

    @property
    def base(self) -> str:
        """The shortest code, without script or region: zh for zho_Hans, cmn, zh-TW or Chinese."""
        first = re.split("[-_@]", self.lower())[0]
        return found.code if "." not in first and (found := _parse(first)) else first

    @property
    def script(self) -> str:
        """The script that is stated, or else the usual one, as in Latn. It is empty if neither is known."""
        if (found := _parse(self)) and found.script:
            return found.script.title()
        return _usual_script(self.base) if Language(self.base).is_code else ""

    @property
    def tag(self) -> str:
        """In BCP 47, for HTML, XML and HTTP: en for eng_Latn, sr-Latn for sr@latin, x-formal for a user's own code."""
        subtags = _subtags(self)
        private = ["x", *subtags.private] if subtags.private else []
        return "-".join(filter(None, [subtags.code, subtags.script, subtags.region, *subtags.variants, *private]))

    @property
    def gettext(self) -> str:
        """As a PO file's header names it: pt_BR, zh_TW for zho_Hant, sr@latin. Empty for a user's own code."""
        code, script, region, variants, _ = _subtags(self)
        if code == "zh":  # gettext tells the two scripts apart by the country.
            script, region = "", region or {"Hans": "CN", "Hant": "TW"}.get(script, "")
        modifiers = [_MODIFIERS.get(script, script.lower())] if script and script != _usual_script(code) else variants
        return code + (f"_{region}" if region else "") + (f"@{modifiers[0]}" if modifiers else "")

    @property
    def iso639(self) -> str:
        """The language alone, as a model card of the Hub lists it: pt for pt-BR. Empty for a user's own code."""
        return _subtags(self).code

    @property
    def is_code(self) -> bool:
        """Whether it is a registered code."""
        import langcodes

        return bool(_TAG.fullmatch(self.strip())) and langcodes.tag_is_valid(re.split("[-_@]", self.strip())[0])

    @property
    def is_one_language(self) -> bool:
        """Whether it is a registered language, and not a group such as roa or mul."""
        return bool(self.iso639) and self.iso639 not in _groups()

    @property
    def macrolanguage(self) -> str | None:
        """The code of the wider language that it counts as part of: zh for yue."""
        from langcodes.data_dicts import MACROLANGUAGES

        return MACROLANGUAGES.get(self.iso639)

    @property
    def english_name(self) -> str:
        """Without script or region: Portuguese for pt-BR. A user's own code is its own name."""
        import langcodes

        return langcodes.get(self.iso639).language_name() if self.iso639 else str(self)

    @property
    def three_letters(self) -> str:
        """The ISO 639-3 code of a language that has an `iso639` one."""
        import langcodes

        return langcodes.get(self.iso639, normalize=False).to_alpha3()

    def closeness(self, label: str) -> float:
        """2 if the label is this language, 0 if it is another, and between them if one is a variety of the other."""
        if label == self:
            return 2
        found, own = _parse(label), _parse(self)
        if not found or not own or found.code != own.code:
            return 0
        if len({found.script, own.script} - {""}) > 1 or any(map(str.__ne__, found.qualifiers, own.qualifiers)):
            return 0
        return 2 if found == own else 1.5 if found.script and own.script else 1

    def closest(self, labels: Iterable[str]) -> str | None:
        """The label that stands best for this language, if any does. Its own spelling wins a tie, then its code."""

        def fit(label: str) -> tuple[float, bool, bool]:
            closeness = self.closeness(label)
            return closeness, label == self, bool(closeness) and Language(label).iso639 == self.iso639

        best = max(labels, key=fit, default=None)
        return best if best is not None and self.closeness(best) else None

    def closest_in_script(self, labels: Iterable[str]) -> str | None:
        """For a model's languages, where a label that states no script has only the usual one: zh is not zh-TW."""
        alike = [label for label in labels if self.closeness(label) and Language(label).script == self.script]
        same_region = [label for label in alike if _qualifiers(label) == _qualifiers(self)]
        return self.closest(same_region or alike)


class Direction(NamedTuple):
    """What a corpus, a set or a model translates from, and into."""

    source: Language
    target: Language

    @classmethod
    def of(cls, source: str, target: str) -> "Direction":
        return cls(Language(source), Language(target))

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"

    @property
    def reversed(self) -> "Direction":
        return Direction(self.target, self.source)

    def closeness(self, source: str | None, target: str | None) -> float:
        """That of the side which fits worse. A side that is not named fits."""
        sides = zip(self, (source, target), strict=True)
        return min(2 if label is None else own.closeness(label) for own, label in sides)


def closest_direction(directions: Iterable[Direction], source: str | None, target: str | None) -> Direction | None:
    """The direction that fits the named sides best, if any does. The very spelling wins a tie, and then the first."""

    def fit(each: Direction) -> tuple[float, int]:
        return each.closeness(source, target), (each.source == source) + (each.target == target)

    best = max(directions, key=fit, default=None)
    return best if best and best.closeness(source, target) else None


class _Parsed(NamedTuple):
    code: str
    script: str  # As written, or as the region implies.
    qualifiers: tuple[str, ...]


class _Subtags(NamedTuple):
    code: str
    script: str
    region: str
    variants: list[str]
    private: list[str]


@functools.cache
def _groups() -> frozenset[str]:
    from langcodes.registry_parser import parse_registry

    return frozenset(entry["Subtag"] for entry in parse_registry() if entry.get("Scope") in ("collection", "special"))


@functools.cache
def _names(category: str, language: str) -> Any:
    """`langcodes.find` reads the same table, but takes any text that begins with a name: Germany, English tea."""
    from language_data import names, util

    return names.load_trie(util.data_filename(f"trie/{language}/name_to_{category}.marisa"))


def code_of_name(name: str, category: str = "language", languages: Sequence[str] = ("en", "und")) -> str | None:
    """The code of a language or a territory, by its name in English or in any language (`und`)."""
    key = name.encode(errors="replace").decode().replace("\0", "")
    return next((found[0].decode() for each in languages if (found := _names(category, each).get(key))), None)


def _as_written(label: str) -> _Parsed | None:
    """None if the label is no code or name with what qualifies it. A user's own code stands for itself."""
    name, _, note = label.strip().casefold().removesuffix(")").partition("(")
    first, *others = re.split(r"[-_.@]", name.strip())
    if not first or len(label) > _MOST_CHARACTERS or len(others) > 3 or " " in "".join(others):
        return None
    if not _TAG.fullmatch(first):
        if whole := code_of_name(" ".join([first, *others])):
            first, *others = whole.lower().split("-")
        elif (tag := code_of_name(first)) or " " not in first:
            first, *others = (tag or first).lower().split("-") + others
        else:
            return None
    others += [(code_of_name(word, "territory") or word).lower() if len(word) > 4 else word for word in [note] if word]
    others = [_SCRIPTS.get(word, word) for word in others]
    script = next((word for word in others if _TAG.fullmatch(f"en-{word}") and _is_script(word)), "")
    others = ["gb" if word == "uk" else word for word in others if word != script]
    return _Parsed(first, _WITHIN.get(script, script), tuple(others))


@functools.lru_cache(maxsize=4096)
def _parse(label: str) -> _Parsed | None:
    """What a label says and implies, in the form in which labels are compared."""
    import langcodes  # Slow to import, and most commands do not need it.

    if not (written := _as_written(label)):
        return None
    first, script, others = written
    if _TAG.fullmatch(first):
        # A code may imply a script or a region: sh is sr-Latn, and prs is fa-AF.
        implied = langcodes.Language.get(first).prefer_macrolanguage()
        first, script = implied.language or first, script or (implied.script or "").lower()
        if implied.territory and not others:
            others = (implied.territory.lower(),)
        if not script and others and re.fullmatch("[a-z]{2}", others[0]):
            script = (langcodes.Language.make(first, territory=others[0].upper()).maximize().script or "").lower()
    return _Parsed(_SAME.get(first, first), script, others)


@functools.lru_cache(maxsize=4096)
def _subtags(label: str) -> _Subtags:
    """The parts of a label in BCP 47. What its registry lacks is for private use."""
    import langcodes

    first, script, others = _as_written(_CHARSET.sub("", label)) or ("", "", ())
    if first in _SIDES or not Language(first).is_code:
        words = re.findall("[a-z0-9]{1,8}", label.lower().removeprefix("x-"))
        return _Subtags("" if words else "und", "", "", [], words)
    own = langcodes.get(first).prefer_macrolanguage()
    code = _PREFERRED.get(first) or own.language or "und"
    script = langcodes.Language.make(code, script=script.title() or own.script).simplify_script().script or ""
    words = [word for word in re.findall("[a-z0-9]{1,8}", " ".join(others)) if word != "x"]
    known = [word for word in words if langcodes.tag_is_valid(f"en-{word}")]
    region = next((word for word in known if re.fullmatch(r"[a-z]{2}|\d{3}", word)), "")
    variants = [word for word in known if len(word) > 4 or (len(word) == 4 and word[0].isdigit())]
    private = [word for word in words if word not in (region, *variants)]
    return _Subtags(code, script, region.upper() or own.territory or "", variants, private)


def _usual_script(code: str) -> str:
    import langcodes

    return langcodes.get(code).maximize().script or ""


def _qualifiers(label: str) -> tuple[str, ...]:
    return found.qualifiers if (found := _parse(label)) else ()


def _is_script(word: str) -> bool:
    import langcodes

    return len(word) == 4 and langcodes.tag_is_valid(f"en-{word}")
