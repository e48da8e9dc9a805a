"""Round and square brackets. They are ordinary text to the model, which may lose one of a pair."""

import re
from collections.abc import Sequence

_OPENER_OF = {")": "(", "]": "[", "）": "(", "］": "["}
_OPENERS = {"(": "(", "[": "[", "（": "(", "［": "["}
ANY = re.compile(f"[{re.escape(''.join([*_OPENER_OF, *_OPENERS]))}]")


def paired(texts: Sequence[str]) -> tuple[dict[int, int], list[int]]:
    """The index of each opening bracket's partner, and the indices of the brackets that have none."""
    pairs: dict[int, int] = {}
    opened: list[int] = []
    lone = []
    for index, text in enumerate(texts):
        if text in _OPENERS:
            opened.append(index)
        elif opened and _OPENERS[texts[opened[-1]]] == _OPENER_OF.get(text):
            pairs[opened.pop()] = index
        elif text in _OPENER_OF:
            lone.append(index)
    return pairs, sorted(lone + opened)
