"""Bad pairs of known kinds, made from a corpus's own, to show the filter what they look like in its languages."""

from collections.abc import Iterator, Sequence

import numpy as np

MISALIGNED, INCOMPLETE = "misaligned", "incomplete"
# What `spoilt` makes: a partner from anywhere, of the same length and from nearby, and each side cut short.
KINDS = (MISALIGNED, MISALIGNED, MISALIGNED, INCOMPLETE, INCOMPLETE)
RANDOM, AS_LONG = 0, 1

_LONGEST_WORD = 24

Pair = tuple[str, str]


def spoilt(
    pairs: Sequence[Pair], folds: np.ndarray, chosen: np.ndarray, rng: np.random.Generator
) -> Iterator[list[Pair | None]]:
    """For each kind, what becomes of the chosen pairs. None stands for one that cannot be spoilt in that way.

    A partner is of the same fold. Otherwise the lexicon would know its words too well, and miss them too surely.
    """
    chance, lengths = rng.random(len(pairs)), np.array([len(pair[1]) for pair in pairs])
    for keys in ((chance, folds), (chance, lengths, folds), (folds,)):
        order, partners = np.lexsort(keys), np.arange(len(pairs))
        partners[order] = np.roll(order, 1)
        yield [_crossed(pairs[one], pairs[int(partners[one])]) for one in chosen]
    for side in (1, 0):
        draws = rng.random((len(chosen), 2)).tolist()
        yield [_cut(pairs[one], side, *draw) for one, draw in zip(chosen, draws, strict=True)]


def _crossed(one: Pair, other: Pair) -> Pair | None:
    return (one[0], other[1]) if one[0] != other[0] and one[1] != other[1] else None


def _cut(pair: Pair, side: int, extent: float, way: float) -> Pair | None:
    """Keeps a quarter to two thirds of a side: its start, its start and its last mark, or its end."""
    text, share = pair[side], 0.25 + 0.4 * extent
    space = " " if len(text.encode()) < _LONGEST_WORD * (text.count(" ") + 1) else ""
    words = text.split(" ") if space else list(text)
    if len(words) < 2:
        return None
    count = max(1, round(share * len(words)))
    part = space.join(words[:count] if way < 0.85 else words[-count:]).strip()
    if way < 0.4 and not text[-1].isalnum():
        part = part.rstrip(",") + text[-1]
    return (pair[0], part) if side else (part, pair[1])
