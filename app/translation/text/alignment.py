"""Which source words each word of a translation comes from.

The model scores its translation again with each source word left out. The words that become unlikely depend on
that one. This needs only scores, so it works for any architecture and vocabulary, and for an ensemble.
"""

from collections.abc import Sequence

import numpy as np

from app.translation.text.drafts import Draft
from app.translation.translator import Advance, Translator

_NEAR, _LARGEST_GROUP = 3, 8  # Units.
_DRAFTS_AT_ONCE = 128
_BALANCING_ROUNDS = 3
_NOISE = 0.1  # Keeps a word that depends on nothing from being given to any source word.


def align(drafts: Sequence[Draft], model: Translator, advance: Advance) -> list[np.ndarray]:
    """For each draft, [its pieces, source units]: the share of the piece that the unit explains, from 0 to 1."""
    links = []
    for first in range(0, len(drafts), _DRAFTS_AT_ONCE):
        some = drafts[first : first + _DRAFTS_AT_ONCE]
        groups = list(map(_groups, some))
        sources = [list(map(draft.reading.text, [(), *own])) for draft, own in zip(some, groups, strict=True)]
        scored = model.token_scores(sources, [draft.text for draft in some], lambda _: advance(0))
        links += [_links(draft, own, *found) for draft, own, found in zip(some, groups, scored, strict=True)]
        advance(len(some))
    return links


def _groups(draft: Draft) -> list[list[int]]:
    """The units that are left out together: single ones near what must be placed, and several elsewhere."""
    units, read = draft.reading.units, [index for index, text in enumerate(draft.reading.shown) if text]
    wanted = [*draft.missing, *draft.unplaced, *(index for pair in draft.lost_brackets for index in pair)]
    groups: list[list[int]] = []
    is_open = False
    for index in read:
        is_far = not draft.has_new_numbers and all(abs(index - other) > _NEAR for other in wanted)
        if is_far and is_open and len(groups[-1]) < _LARGEST_GROUP:
            groups[-1].append(index)
        elif not units[index].is_mark:
            groups.append([index])
        is_open = is_far and bool(groups)
    return groups


def _links(draft: Draft, groups: list[list[int]], ends: Sequence[int], scores: np.ndarray) -> np.ndarray:
    """`ends` is where each token ends in the text, and `scores` is [1 + groups, tokens]."""
    token_ends = np.asarray(ends, int)
    token_starts = np.concatenate([[0], token_ends[:-1]])[: len(ends)]
    # A token that adds no character, such as a lone space or the first byte of a letter, belongs to the next word.
    token_ends = np.where(token_ends > token_starts, token_ends, token_starts + 2)
    starts, stops = np.array([(piece.start, piece.start + len(piece.text)) for piece in draft.pieces]).reshape(-1, 2).T
    overlap = (token_starts < stops[:, None]) & (token_ends > starts[:, None])  # [pieces, tokens]
    shares = np.maximum(overlap @ (scores[0] - scores[1:]).T, 0.0) ** 2  # [pieces, groups]
    # Leaving out a noun also upsets its article. Balancing both axes gives each word mainly one partner.
    for axis in (0, 1) * _BALANCING_ROUNDS:
        shares /= shares.sum(axis=axis, keepdims=True) + _NOISE
    links = np.zeros((len(draft.pieces), len(draft.reading.units)))
    for group, share in zip(groups, shares.T, strict=True):
        links[:, group] = share[:, None] / len(group)
    # Batches differ in their rounding errors, which must not decide between equal choices.
    return links.round(2)
