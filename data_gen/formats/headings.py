"""What a heading, a key or a cell stands for: a role such as the source, a language, or both."""

import enum
import functools
import itertools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from data_gen.text.languages import Language, code_of_name
from data_gen.text.lines import normalise

# Most words of two or three letters are the code of some language, so only these codes make a heading on their own.
_COMMON = """
    ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id is it ja ko lt lv nl no pl pt ro ru sk sl sr sv sw
    ta th tr uk ur vi zh
"""
PAIR = re.compile("-(?=[a-z]{2,3}(?:_|$))")  # The middle of de-en or en-de_DE.


class Role(enum.IntEnum):
    SOURCE = 0
    TARGET = 1
    REFERENCE = 2
    HYPOTHESIS = 3
    ANY = 4


_WORDS = re.compile(
    r"""(?<![^\W_]) (?:
        (source|src|input|original) | (target|tgt|trg|output|translation)
        | (reference|ref) | (hypothesis|hyp|prediction)
        | text | sentences? | segment | string | term | lang | language | locale
    ) (?![^\W_])""",
    re.VERBOSE,
)


class Heading(NamedTuple):
    """(SOURCE, "de") for `source_de`, (TARGET, "") for `targetString`, and (ANY, "german") for `German`."""

    role: Role | None  # None for a blank or a sentence.
    rest: str
    is_inner: bool = False  # Whether only the last part of `outer.inner` counts.


@functools.lru_cache(maxsize=4096)
def heading_of(label: str) -> Heading:
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", normalise(label[:80])).casefold()
    roles = {Role(word.lastindex - 1) for word in _WORDS.finditer(text) if word.lastindex}
    rest = re.sub(r"^[-_. (]+|[-_. ]*(\(\))?$", "", _WORDS.sub("", text))
    if not text or text[-1] in ".!?":
        return Heading(None, "")
    if (rest or len(roles) > 1) and "." in label and " " not in label:
        return heading_of(label.rpartition(".")[2])._replace(is_inner=True)
    return Heading(min(roles, default=Role.ANY), rest) if len(roles - {Role.REFERENCE}) < 2 else Heading(None, "")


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
    return len(cell) < 30 and (is_language(cell) or all(Language(each).is_code for each in PAIR.split(cell)))


def share_of_headings(keys: Iterable[str], names_language: Callable[[str], bool] = is_language) -> float:
    """The share of the first keys that name a role or a language."""
    first = [heading_of(key) for key in itertools.islice(keys, 100)]
    headings = [each for each in first if each.role is not None and (not each.rest or names_language(each.rest))]
    return len(headings) / max(1, len(first))
