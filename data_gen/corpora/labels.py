"""Whether a heading, a key, a cell or a file's name stands for a language, or for a direction."""

import functools
import itertools
import re

from data_gen.text.languages import Language, code_of_name

# Most words of two or three letters are the code of some language, so only these codes make a heading on their own.
_COMMON = """
    ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id is it ja ko lt lv nl no pl pt ro ru sk sl sr sv sw
    ta th tr uk ur vi zh
"""
_PAIR = re.compile("-(?=[a-z]{2,3}(?:_|$))")  # The middle of de-en or en-de_DE.
UNKNOWN = "und"


def is_language(label: str) -> bool:
    """Whether a label that could also be a word is a language: a common one, or the English name of a major one."""
    if label.strip().casefold() == "in":  # A withdrawn code of Indonesian.
        return False
    name = label.partition("(")[0].strip().casefold()
    is_common = any(map(Language(label).closeness, _COMMON.split()))
    return is_common or (len(name) > 4 and bool(code_of_name(name, languages=["en"])))


def could_be_language(cell: str) -> bool:
    """Whether a cell holds a language, or a pair of them such as de-en."""
    cell = cell.strip()
    return len(cell) < 30 and (is_language(cell) or all(Language(each).is_code for each in _PAIR.split(cell)))


def direction_in(name: str, source: str, target: str) -> int:
    """1 if a name such as news.en-de.tsv, ende or eng_Latn-deu_Latn has the source first, -1 if the target, else 0."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"_[A-Z][a-z]{3}(?![a-z])|[-_]to[-_]", "-", name))
    pairs = [*itertools.pairwise(words), *((word[:2], word[2:]) for word in words if len(word) == 4)]
    source, target = Language(source).base, Language(target).base
    for one, other in pairs if source != target else ():
        if (found := (Language(one).base, Language(other).base)) in [(source, target), (target, source)]:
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
    return (
        2 if {said.strip().casefold(), language} & {"", "any", "auto", UNKNOWN} else Language(language).closeness(said)
    )
