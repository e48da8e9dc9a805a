"""The grammar of a program's message: its branches, its escapes and the order of its arguments."""

import re
from collections.abc import Callable, Iterator

from data_gen.text.segment import Declared, Segment

# ICU's plural and select, Java's choice, and Fluent's selector.
CHOICE = re.compile(r"\{\s*+(?:[\w.]++\s*+,\s*+(plural|selectordinal|select|choice)\s*+,|[^{}\n]{1,200}?->(?=\s))")
_PRINTF = re.compile(r"%%|%(\d+\$)?([-+#0', ]*\d*(?:\.\d+)?[hlLjzt]*[diouxXeEfFgGcsp@])?")
_NUMBERABLE = frozenset(f"{name}-format" for name in ("c", "objc", "php", "awk", "perl", "tcl", "java-printf"))


def closing_braces(text: str) -> dict[int, int]:
    """For each { that is closed, the position after its }."""
    closers, opened = {}, []
    for match in re.finditer("[{}]", text):
        if match[0] == "{":
            opened.append(match.start())
        elif opened:
            closers[opened.pop()] = match.end()
    return closers


def branches(text: str) -> Iterator[tuple[int, int, str | None]]:
    """Where the branches of the outermost choices are. One of an ICU plural has its key: one, other, =0."""
    closers, done = closing_braces(text) if "{" in text else {}, 0
    for choice in CHOICE.finditer(text):
        if choice.start() < done or choice.start() not in closers:
            continue
        position, done = choice.end(), closers[choice.start()]
        level = ""  # The choice without what is nested in it.
        while (opening := text.find("{", position, done)) >= 0:
            if choice[1] not in ("choice", None):
                key = ["other", *text[position:opening].split()][-1]
                yield opening + 1, closers[opening] - 1, None if choice[1] == "select" else key
            level += text[position:opening] + "x" * (closers[opening] - opening)
            position = closers[opening]
        if choice[1] in ("choice", None):
            variant = r"[#<≤]([^|]*)" if choice[1] else r"\[[\w.-]+\]((?:(?!\s\*?\[[\w.-]+\]).)*)"
            for found in re.finditer(variant, level + text[position : done - 1], re.DOTALL):
                yield choice.end() + found.start(1), choice.end() + found.end(1), None


def opened(segment: Segment) -> tuple[Segment, Callable[[Segment], Segment] | None]:
    """The message as it is best translated, and what turns that translation back into the message's own form.

    Escaped quotes become plain ones. %s and %d are numbered where the format allows it, so that they may change places.
    """
    text = segment.text
    if not segment.declared.syntaxes and "\\" not in text and "{" not in text:
        return segment, None
    escaped = [mark for mark in "'\"" if 0 < text.count("\\" + mark) == text.count(mark)]
    plain = [each for each in _PRINTF.finditer(text) if each[0] != "%%"] if _may_number(segment.declared) else []
    if (
        any(each[1] or not each[2] for each in plain)
        or len(plain) < 2
        or "%" in "".join(c.markup for c in segment.codes)
    ):
        plain = []
    for number, each in reversed(list(enumerate(plain, 1))):
        text = f"{text[: each.start() + 1]}{number}${text[each.start() + 1 :]}"
    for mark in escaped:
        text = text.replace("\\" + mark, mark)
    # In ICU's and Java's messages, ' starts a quotation, within which a placeholder is plain text.
    is_quoting = CHOICE.search(text) or {"java-format", "icu-message-format"} & {*segment.declared.syntaxes}
    has_quotation = re.search(r"(?<!')'(?!')", text)

    def closed(written: str) -> str:
        if plain and [each[1] for each in _PRINTF.finditer(written) if each[1]] == [
            f"{n + 1}$" for n in range(len(plain))
        ]:
            written = _PRINTF.sub(lambda each: f"%{each[2]}" if each[1] else each[0], written)
        if is_quoting and not has_quotation:
            written = re.sub(r"(?<!')'(?!')", "’", written)
        return re.sub(f"[{''.join(escaped)}]", r"\\\g<0>", written) if escaped else written

    return segment.edited(lambda _: text), lambda translation: translation.edited(closed)


def _may_number(declared: Declared) -> bool:
    return declared.has_all_placeholders and not _NUMBERABLE.isdisjoint(declared.syntaxes)
