"""The mark before the letter that chooses a menu's item, as in _Open, E&xit or ~Print.

It is no part of a word, so no model reads or writes it. It is taken out, and put on a letter of the translation.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

MARKS = "_&~"
_LONGEST_LABEL = 100
_NO_LABEL = re.compile(r"[\n;=`]|\w\(\w\w|</")
_ENTITY = re.compile(r"&#?\w+;")
# Where nothing declares the mark, it must be the only thing that is odd about its word.
_MARKED_WORD = re.compile(
    rf"(?<![^\s(\[/'’“„-])(?<!\s-)(?<!--)(?P<head>[^\W_]*)[{MARKS}](?P<tail>[^\W_]+)(?![\w=(\\@]|\.\w|/\S*[/.])"
)
_APPENDED = re.compile(rf" ?\([{MARKS}][A-Za-z0-9]\)")  # As Chinese, Japanese and Korean write it: 打开(_O).
_ENDING = re.compile(r"[\s.:…：]*\Z")


class Accelerator(NamedTuple):
    mark: str
    key: str


def split(
    text: str, mark: str | None = None, is_word: Callable[[str, str], bool] = lambda _head, _tail: False
) -> tuple[str, Accelerator | None]:
    """The text without its accelerator, and that.

    `mark` is the declared one, and "" says that there is none. Without a declaration, only a label can have one.
    `is_word` then tells h_eight from user_id, by the letters on each side of the mark.
    """
    marks = MARKS if mark is None else mark
    if not any(each in text for each in marks):
        return text, None
    if (appended := _APPENDED.search(text)) and appended[0][-3] in marks and appended.start():
        return text[: appended.start()] + text[appended.end() :], Accelerator(*appended[0][-3:-1])
    at = _undeclared(text, is_word) if mark is None else _declared(text, mark)
    return (text, None) if at is None else (text[:at] + text[at + 1 :], Accelerator(text[at], text[at + 1]))


def _declared(text: str, mark: str) -> int | None:
    """A doubled mark stands for the character itself. A word with several, or in a placeholder, is an identifier."""
    own = re.escape(mark)
    for word in re.finditer(r"<[^<>]*>|\{[^{}]*\}|[^\s<>{}]+", text):
        bare = _ENTITY.sub(lambda entity: " " * len(entity[0]), word[0]).replace(2 * mark, "  ")
        if bare.count(mark) == 1 and not re.match(rf"[<{{]|.*(?:[%$@]\(?\w*{own}|://)", bare):
            at = bare.index(mark)
            if bare[at + 1 : at + 2].isalnum():
                return word.start() + at
    return None


def _undeclared(text: str, is_word: Callable[[str, str], bool]) -> int | None:
    if len(text) > _LONGEST_LABEL or _NO_LABEL.search(text.strip()) or not (found := _MARKED_WORD.search(text)):
        return None
    head, tail, at = found["head"], found["tail"], found.end("head")
    mark, is_long = text[at], text.count(" ") > 2
    if text.count(mark) - text.count(f" {mark} ") - 2 * text.count(2 * mark) > 1 or _ENTITY.match(text, at):
        return None
    if not head and mark == "~" and (len(tail) == 1 or tail[0].isdecimal()):  # Lisp's ~A, or ~5 minutes.
        return None
    if not head and tail.istitle():
        return at
    if is_long and (text[0].islower() or (text.endswith(".") and not text.endswith(".."))):  # A message.
        return None
    if not head:
        return at
    if not (tail.islower() and (head + tail).isalpha() and (head.istitle() or head.islower())):  # R&D, MAX_SIZE
        return None
    return at if (head.istitle() and min(len(head), len(tail)) < 5) or is_word(head, tail) else None


def put(text: str, accelerator: Accelerator, spans: Iterable[tuple[int, int]] = ()) -> str:
    """Marks a letter outside the spans: the same key where a word starts with it, or else the first letter.

    A script whose letters are not keys gets the key in brackets, as is its custom.
    """
    taken = {at for start, end in spans for at in range(start, end)}
    mark, key = accelerator
    letters = [at for at, letter in enumerate(text) if at not in taken and letter.isalnum() and letter < "\u2e80"]
    starts = [at for at in letters if not text[at - 1 : at].isalnum()]
    same = [at for at in starts if text[at].lower() == key.lower()]
    if places := same or [at for at in starts if text[at].isalpha()] or letters:
        return text[: places[0]] + mark + text[places[0] :]
    end = len(text) - len(_ENDING.search(text[-8:])[0])  # type: ignore[index]
    return f"{text[:end]}({mark}{key.upper()}){text[end:]}"


def without_accelerators(source: str, target: str) -> tuple[str, str]:
    """A pair to learn from. An identifier such as user_id is the same on both sides, and a marked word is not."""

    def bare(text: str, other: str) -> str:
        return split(text, None, lambda head, tail: not any(head + mark + tail in other for mark in MARKS))[0]

    return bare(source, target), bare(target, source)
