"""The language that a heading, a key, an attribute, a cell or a file's name stands for, however it is spelt."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

# Most words of two or three letters are the code of some language, so only these codes make a heading on their own.
_COMMON = """
    ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id is it ja ko lt lv nl no pl pt ro ru sk sl sr sv sw
    ta th tr uk ur vi zh
"""
_SAME = {"nb": "no", "pes": "fa", "lvs": "lv"}
_SCRIPTS = {"simplified": "hans", "traditional": "hant", "latin": "latn", "cyrillic": "cyrl"}
# A code with at most a script and a region: en, pt-BR, zho_Hans, es-419.
_TAG = re.compile(r"[a-z]{2,3}([-_@][a-z]{4,8})?([-_]([a-z]{2}|\d{3}))?", re.IGNORECASE | re.ASCII)
_PAIR = re.compile("-(?=[a-z]{2,3}(?:_|$))")  # The middle of de-en or en-de_DE.
_MOST_CHARACTERS = 60
UNKNOWN = "und"


class _Language(NamedTuple):
    code: str
    script: str  # As written, or as the region implies.
    qualifiers: tuple[str, ...]


@functools.cache
def _names(category: str, language: str) -> Any:
    """`langcodes.find` reads the same table, but takes any text that begins with a name: Germany, English tea."""
    from language_data import names, util

    return names.load_trie(util.data_filename(f"trie/{language}/name_to_{category}.marisa"))


def _named(name: str, category: str = "language", languages: Sequence[str] = ("en", "und")) -> str | None:
    """The code of a language or a territory, by its name in English or in any language (`und`)."""
    key = name.encode(errors="replace").decode().replace("\0", "")
    return next((found[0].decode() for each in languages if (found := _names(category, each).get(key))), None)


@functools.lru_cache(maxsize=4096)
def _parse(label: str) -> _Language | None:
    """None if the label is no code or name with what qualifies it. A user's own code stands for itself."""
    import langcodes  # Slow to import, and most commands do not need it.

    name, _, note = label.strip().casefold().removesuffix(")").partition("(")
    first, *others = re.split(r"[-_.@]", name.strip())
    if not first or len(label) > _MOST_CHARACTERS or len(others) > 3 or " " in "".join(others):
        return None
    if not _TAG.fullmatch(first):
        if whole := _named(" ".join([first, *others])):
            first, *others = whole.lower().split("-")
        elif (tag := _named(first)) or " " not in first:
            first, *others = (tag or first).lower().split("-") + others
        else:
            return None
    others += [(_named(word, "territory") or word).lower() if len(word) > 4 else word for word in [note] if word]
    others = [_SCRIPTS.get(word, word) for word in others]
    script = next((word for word in others if _TAG.fullmatch(f"en-{word}") and _is_script(word)), "")
    others = ["gb" if word == "uk" else word for word in others if word != script]
    if _TAG.fullmatch(first):
        first = langcodes.Language.get(first).prefer_macrolanguage().language or first
        if not script and others and re.fullmatch("[a-z]{2}", others[0]):
            script = (langcodes.Language.make(first, territory=others[0].upper()).maximize().script or "").lower()
    return _Language(_SAME.get(first, first), script, tuple(others))


def _is_script(word: str) -> bool:
    import langcodes

    return len(word) == 4 and langcodes.tag_is_valid(f"en-{word}")


def base_language(code: str) -> str:
    """The shortest code of the language, without script or region: zh for zho_Hans, cmn, zh-TW or Chinese."""
    first = re.split("[-_]", code.lower())[0]
    return found.code if "." not in first and (found := _parse(first)) else first


def closeness(label: str, language: str) -> float:
    """2 if the label is the language, 0 if it is another, and between them if one is a variety of the other."""
    found, wanted = _parse(label), _parse(language)
    if not found or not wanted or found.code != wanted.code:
        return 0
    if len({found.script, wanted.script} - {""}) > 1 or any(map(str.__ne__, found.qualifiers, wanted.qualifiers)):
        return 0
    return 2 if found == wanted else 1.5 if found.script and wanted.script else 1


def is_code(label: str) -> bool:
    """Whether the label is the registered code of any language."""
    import langcodes

    return bool(_TAG.fullmatch(label := label.strip())) and langcodes.tag_is_valid(re.split("[-_@]", label)[0])


def is_language(label: str) -> bool:
    """Whether a label that could also be a word is a language: a common one, or the English name of a major one."""
    if not (found := _parse(label)) or label.strip().casefold() == "in":  # A withdrawn code of Indonesian.
        return False
    name = label.partition("(")[0].strip().casefold()
    return found.code in _COMMON.split() or (len(name) > 4 and bool(_named(name, languages=["en"])))


def could_be_language(cell: str) -> bool:
    """Whether a cell holds a language, or a pair of them such as de-en."""
    cell = cell.strip()
    return len(cell) < 30 and (is_language(cell) or all(map(is_code, _PAIR.split(cell))))


def direction_in(name: str, source: str, target: str) -> int:
    """1 if a name such as news.en-de.tsv, ende or eng_Latn-deu_Latn has the source first, -1 if the target, else 0."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"_[A-Z][a-z]{3}(?![a-z])|[-_]to[-_]", "-", name))
    pairs = [*itertools.pairwise(words), *((word[:2], word[2:]) for word in words if len(word) == 4)]
    source, target = base_language(source), base_language(target)
    for one, other in pairs if source != target else ():
        if (found := (base_language(one), base_language(other))) in [(source, target), (target, source)]:
            return 1 if found[0] == source else -1
    return 0


@functools.lru_cache(maxsize=1024)
def direction(said: tuple[str, ...], source: str, target: str) -> int:
    """1 if two texts are in the wanted order, -1 if they are swapped, and 0 if one is in another language.

    `said` has what the file says of each text, which may be nothing. A single entry counts if it names both: de-en.
    """
    if len(said) == 1:
        halves = set(_PAIR.split(said[0].strip()))  # pt-br and de-de are one language each.
        return direction_in(said[0], source, target) or int(len(halves) != 2 or not all(map(is_language, halves)))
    straight, swapped = (min(map(_agreement, said, order)) for order in ((source, target), (target, source)))
    return 1 if straight >= swapped and straight else -1 if swapped else 0


def _agreement(said: str, language: str) -> float:
    return 2 if {said.strip().casefold(), language} & {"", "any", "auto", UNKNOWN} else closeness(said, language)
