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
# A mark must be the only thing that is odd about its word.
_MARKED_WORD = r"(?<![^\s(\[/'’“„>\ud800-])(?<!\s-)(?<!--)([^\W_]*)[MARKS]([^\W_]+)(?![\w=(\\@]|\.\w|/\S*[/.])"
_APPENDED = re.compile(rf" ?\([{MARKS}][A-Za-z0-9]\)")  # As Chinese, Japanese and Korean write it: 打开(_O).
_ENDING = re.compile(r"[\s.:…：]*\Z")


class Accelerator(NamedTuple):
    mark: str
    key: str


def split(
    text: str, mark: str | None = None, is_word: Callable[[str, str], bool] = lambda _head, _tail: False
) -> tuple[str, Accelerator | None]:
    """The text without its accelerator, and that.

    `mark` is the declared one, and "" says that there is none. A declaration says which mark it is, and not that every
    such mark is one. Without it, only a label with a single mark has one. `is_word` tells h_eight from user_id.
    """
    marks = MARKS if mark is None else mark
    if not any(each in text for each in marks):
        return text, None
    if (appended := _APPENDED.search(text)) and appended[0][-3] in marks and appended.start():
        return text[: appended.start()] + text[appended.end() :], Accelerator(*appended[0][-3:-1])
    if mark is None and (len(text) > _LONGEST_LABEL or _NO_LABEL.search(text.strip())):
        return text, None
    is_message = text.count(" ") > 2 and (text[0].islower() or (text.endswith(".") and not text.endswith("..")))
    for word in re.finditer(_MARKED_WORD.replace("MARKS", re.escape(marks)), text):
        (head, tail), at = word.groups(), word.end(1)
        own = text[at]
        if mark is None and text.count(own) - text.count(f" {own} ") - 2 * text.count(2 * own) > 1:
            break
        is_plain = bool(mark) and own != "_"  # No identifier has this one.
        if not head:
            is_lisp = own == "~" and (tail[0].isdecimal() or (mark is None and len(tail) == 1))  # ~5 MB, or ~A.
            found = not is_lisp and (tail.istitle() or is_plain or not is_message)
        elif tail.islower() and (head + tail).isalpha() and (head.istitle() or head.islower()):  # Not R&D or LC_ALL.
            is_short = head.istitle() and min(len(head), len(tail)) < 5
            found = is_plain or (not is_message and (is_short or is_word(head, tail)))
        else:
            found = False
        if found and not _ENTITY.match(text, at):
            return text[:at] + text[at + 1 :], Accelerator(own, tail[0])
    return text, None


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
