"""Finds where a model repeats itself."""

import re

import regex

# A phrase three times over, or some letters four times. Digits may repeat.
_LOOP = regex.compile(
    r"(?<!\w)(?P<part>\p{L}.{0,119}?)(?:[ ,\-]{1,2}(?P=part)(?!\w)){2,}+"
    r"|(?P<part>\p{L}[\p{L}\p{M}，、]{1,19}?)(?P=part){3,}+"
)
_SPACELESS_RUN = regex.compile(r"(\p{Lo})\1{4,}+")
_STUTTER = re.compile(r"(.{1,20}?)\1{3}")
_WORD = re.compile(r"\w+")


def without_loops(source: str, translation: str) -> tuple[str, list[str]]:
    """The translation with one copy of what it repeats, and those parts. A source that repeats itself permits it."""
    if not _may_loop(translation):
        return translation, []
    parts = []

    def once(match: regex.Match[str]) -> str:
        if len(set(match[1])) == 1 and match[0].lower() != match[0].upper() and re.search(r"(\w)\1\1", source):
            return match[0]  # One letter, held for emphasis.
        if len(match[1]) <= 3 and len(_WORD.findall(match[0])) == 3:
            return match[0]  # As in German: "die, die die Hüte tragen".
        parts.append(match[1])
        return match[1]

    shortened = _LOOP.sub(once, _SPACELESS_RUN.sub(once, translation))
    return (translation, []) if not parts or _repeats(source) else (shortened, parts)


def _may_loop(text: str) -> bool:
    """A quick test: a loop has three copies of a word, or lies within one long word."""
    words = _WORD.findall(text)
    has_copies = len(words) - len(set(words)) > 1 and max(map(words.count, words)) > 2
    return has_copies or any(
        len(word) >= len(set(word)) + 4 and _STUTTER.search(word) for word in words if len(word) > 4
    )


def _repeats(source: str) -> bool:
    plain = " ".join(_WORD.findall(source.casefold()))
    return bool(_LOOP.search(plain) or regex.search(r"(\p{Lo})\1\1", plain.replace(" ", "")))
