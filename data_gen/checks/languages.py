"""Finds a corpus whose sides are swapped or the same, by comparing corpora with each other."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

_BUCKETS = 100_003  # a prime
_MAX_LINE = 300  # characters used of a line
_MIN_TEXT = 200  # characters a side needs to show its language
_MARGIN = 1.15
# Each sample is compared with at most this many others, so that the time is linear in their number.
_MOST_VOTERS = 256
_MOST_NAMED = 5

_Pairs = Sequence[tuple[str, str]]
_Profile = tuple[np.ndarray, np.ndarray]  # The buckets that occur, in order, and their weights.


def language_warnings(samples: Mapping[str, _Pairs], judged: Collection[str] = ()) -> list[str]:
    """Takes some pairs of each corpus. Where corpora disagree the majority is right, or else the earliest.

    If `judged` names some samples, only those are warned of, and they have no vote on each other.
    """
    warnings, profiles = [], {}
    for name, sample in samples.items():
        pairs = [(source, target) for source, target in sample if source and target]
        copies = sum(source.casefold() == target.casefold() for source, target in pairs)
        if 2 * copies > len(pairs):
            if not judged or name in judged:
                warnings.append(
                    f"{name}: both sides are the same text in {copies / len(pairs):.0%} of the pairs looked at. "
                    "Check that it does not name one file or column twice."
                )
            continue
        texts = [" ".join(line[:_MAX_LINE] for line in side) for side in zip(*pairs, strict=True)]
        if texts and min(map(len, texts)) >= _MIN_TEXT:
            profiles[name] = [_profile(text) for text in texts]

    voters = [name for name in profiles if name not in judged][:_MOST_VOTERS]
    names = [name for name in profiles if not judged or name in judged]
    if not voters or not names:
        return warnings
    similarity = _similarities(*([side for name in group for side in profiles[name]] for group in (names, voters)))
    similarity = similarity.reshape(len(names), 2, len(voters), 2).transpose(0, 2, 1, 3)  # [names, voters, 2, 2]
    order = {name: index for index, name in enumerate(profiles)}
    for name, same, swapped in zip(names, _alike(similarity), _alike(similarity[:, :, ::-1]), strict=True):
        agreeing = {name, *(voters[index] for index in np.flatnonzero(same))}
        opposed = [voters[index] for index in np.flatnonzero(swapped)]
        if opposed and (len(opposed), -order[opposed[0]]) > (len(agreeing), -min(order[each] for each in agreeing)):
            more = f" and {len(opposed) - _MOST_NAMED} more" if len(opposed) > _MOST_NAMED else ""
            warnings.append(
                f"{name}: its languages look swapped against those of {', '.join(opposed[:_MOST_NAMED])}{more}. "
                "Check the order of the files or columns."
            )
    return warnings


def _profile(text: str) -> _Profile:
    """Square roots of the shares of hashed byte trigrams: a dot product is then a similarity up to 1."""
    codes = np.frombuffer(text.casefold().encode("utf-8", "surrogatepass"), np.uint8).astype(np.int32)
    trigrams = codes[:-2] << 16 | codes[1:-1] << 8 | codes[2:]
    buckets, counts = np.unique(trigrams % _BUCKETS, return_counts=True)
    return buckets, np.sqrt(counts / len(trigrams)).astype(np.float32)


def _similarities(first: Sequence[_Profile], second: Sequence[_Profile]) -> np.ndarray:
    """[first, second] dot products. Only one profile at a time is dense, so that little memory is needed."""
    buckets, weights = map(np.concatenate, zip(*second, strict=True))
    starts = np.cumsum([0, *(len(own) for own, _ in second[:-1])])
    products = np.empty((len(first), len(second)), np.float32)
    for row, profile in enumerate(first):
        products[row] = np.add.reduceat(np.bincount(*profile, _BUCKETS)[buckets] * weights, starts)
    return products


def _alike(similarity: np.ndarray) -> np.ndarray:
    """Whether each side of one sample is clearly nearest to the same side of another, from [..., sides, sides]."""
    same = np.minimum(similarity[..., 0, 0], similarity[..., 1, 1])
    return same > _MARGIN * np.maximum(similarity[..., 0, 1], similarity[..., 1, 0])
