"""Language codes, and the language that a column heading, a JSON key or a TMX attribute names."""

import contextlib
import functools
import re

# Headings are looked up for these languages only: "dog", "yes" and "src" are also the codes of rarer ones.
_COMMON = """
    ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id is it ja ko lt lv nl no pl pt ro ru sk sl sr sv sw
    ta th tr uk ur vi zh
"""
_OTHER_NAMES = {"englisch": "en", "anglais": "en", "inglés": "en", "bengali": "bn"}
_FILLERS = {"text", "sentence", "sentences", "segment", "lang"}
# A language with at most a script and a region: en, pt-BR, zho_Hans, English (US). Not "en el sur".
_SHAPE = re.compile(r"\w+([-_.]\w+){0,3}( text| sentences?)?( ?\([\w -]+\))?")


def base_language(code: str) -> str:
    """The shortest code of the language, without script or region: zh for zho_Hans, cmn or zh-TW."""
    import langcodes  # Slow to import, and most commands do not need it.

    first = re.split("[-_]", code.lower())[0]
    with contextlib.suppress(ValueError):
        return langcodes.Language.get(first).prefer_macrolanguage().language or first
    return first


@functools.cache
def _codes() -> dict[str, str]:
    """Each common language's code, by its two- and three-letter codes, its English name and its own name."""
    import langcodes

    return _OTHER_NAMES | {
        spelling.casefold(): str(each)
        for each in map(langcodes.Language.get, _COMMON.split())
        for spelling in (str(each), each.to_alpha3(), each.to_alpha3("B"), each.display_name(), each.autonym())
    }


def subtags(label: str) -> list[str]:
    """The language's code and what qualifies it, in lower case; nothing if the label has another shape."""
    label = label.strip().casefold()
    if len(label) > 40 or not _SHAPE.fullmatch(label):
        return []
    words = [word for word in re.split(r"[-_. ()]+", label) if word and word not in _FILLERS]
    return [_codes().get(words[0], words[0]), *words[1:]] if words else []


def is_language(label: str) -> bool:
    return any(code in _codes() for code in subtags(label)[:1])


def closeness(label: str, language: str) -> int:
    """2 if the label is the language, 1 if one is a variety of the other (en-GB and en), else 0."""
    found, wanted = subtags(label), subtags(language)
    shared = min(len(found), len(wanted))
    if not shared or found[:shared] != wanted[:shared]:
        return 0
    return 2 if found == wanted else 1
