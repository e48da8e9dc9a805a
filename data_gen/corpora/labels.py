"""Whether a file's name, or the languages that a row states, go in a direction or against it."""

import functools
import itertools
import re

from data_gen.formats.headings import PAIR, is_language
from data_gen.text.languages import Language

UNKNOWN = "und"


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
def direction(stated: tuple[str, ...], source: str, target: str) -> int:
    """1 if two texts are in the wanted order, -1 if they are swapped, and 0 if one is in another language.

    `stated` has each text's language, or nothing. A single entry counts if it names both, as de-en does.
    """
    if len(stated) == 1:
        halves = set(PAIR.split(stated[0].strip()))  # pt-br and de-de are one language each.
        return direction_in(stated[0], source, target) or int(len(halves) != 2 or not all(map(is_language, halves)))
    straight, swapped = (min(map(_agreement, stated, order)) for order in ((source, target), (target, source)))
    return 1 if straight >= swapped and straight else -1 if swapped else 0


def _agreement(stated: str, language: str) -> float:
    is_open = {stated.strip().casefold(), language} & {"", "any", "auto", UNKNOWN}
    return 2 if is_open else Language(language).closeness(stated)
