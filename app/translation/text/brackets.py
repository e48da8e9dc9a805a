"""Brackets and quotation marks. They are ordinary text to the model, which may lose one of a pair."""

import re
from collections.abc import Sequence

from data_gen.text.segment import Kind
from data_gen.text.spans import QUOTES, Unit

_OPENER_OF = {")": "(", "]": "[", "）": "(", "］": "["}
_OPENERS = {"(": "(", "[": "[", "（": "(", "［": "["}
MARKS = "".join([*_OPENER_OF, *_OPENERS, QUOTES])
ANY = re.compile(f"[{re.escape(MARKS)}]")


def paired(units: Sequence[Unit]) -> tuple[dict[int, int], list[int]]:
    """The index of each opening mark's partner, and the indices of the marks that have none.

    Languages differ in which quotation marks open, so those pair by their order.
    """
    pairs: dict[int, int] = {}
    opened: list[int] = []
    lone, quotes = [], []
    for index, text in ((index, unit.text) for index, unit in enumerate(units) if unit.kind is Kind.TEXT):
        if text in _OPENERS:
            opened.append(index)
        elif opened and _OPENERS[units[opened[-1]].text] == _OPENER_OF.get(text):
            pairs[opened.pop()] = index
        elif text in _OPENER_OF:
            lone.append(index)
        elif text in QUOTES:
            quotes.append(index)
    pairs.update(zip(quotes[::2], quotes[1::2], strict=False))
    return pairs, sorted(lone + opened + quotes[len(quotes) // 2 * 2 :])


def lost(source: Sequence[Unit], output: Sequence[Unit]) -> list[tuple[int, int]]:
    """The source's quotations, and its brackets around a span, if the output has fewer. file(s) may become Dateien."""
    (found, lone), missing = paired(output), []
    for is_quote in (False, True):
        own = [pair for pair in sorted(paired(source)[0].items()) if (source[pair[0]].text in QUOTES) == is_quote]
        needed = [(start, end) for start, end in own if is_quote or any(unit.is_opaque for unit in source[start:end])]
        is_broken = any((output[at].text in QUOTES) == is_quote for at in lone)
        if sum((output[start].text in QUOTES) == is_quote for start in found) < len(own if is_broken else needed):
            missing += own
    return missing
