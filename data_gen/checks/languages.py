"""Finds a corpus whose sides are swapped or the same, by comparing corpora with each other."""

from collections.abc import Mapping, Sequence

import numpy as np

_BUCKETS = 100_003  # a prime
_MAX_LINE = 300  # characters used of a line
_MIN_TEXT = 200  # characters a side needs to show its language
_MARGIN = 1.15

_Pairs = Sequence[tuple[str, str]]


def language_warnings(samples: Mapping[str, _Pairs]) -> list[str]:
    """Takes some pairs of each corpus. Where corpora disagree the majority is right, or else the earliest."""
    warnings, profiles = [], {}
    for name, sample in samples.items():
        pairs = [(source, target) for source, target in sample if source and target]
        copies = sum(source.casefold() == target.casefold() for source, target in pairs)
        if 2 * copies > len(pairs):
            warnings.append(
                f"{name}: both sides are the same text in {copies / len(pairs):.0%} of the pairs looked at. "
                "Check that it does not name one file or column twice."
            )
            continue
        texts = [" ".join(line[:_MAX_LINE] for line in side) for side in zip(*pairs, strict=True)]
        if texts and min(map(len, texts)) >= _MIN_TEXT:
            profiles[name] = np.array([_profile(text) for text in texts])

    order = list(profiles)
    for name, profile in profiles.items():
        agreeing = [other for other in order if other == name or _alike(profile, profiles[other])]
        opposed = [other for other in order if _alike(profile[::-1], profiles[other])]
        if opposed and (len(opposed), -order.index(opposed[0])) > (len(agreeing), -order.index(agreeing[0])):
            warnings.append(
                f"{name}: its languages look swapped against those of {', '.join(opposed)}. "
                "Check the order of the files or columns."
            )
    return warnings


def _profile(text: str) -> np.ndarray:
    """Square roots of the shares of hashed byte trigrams: a dot product is then a similarity up to 1."""
    codes = np.frombuffer(text.casefold().encode("utf-8", "surrogatepass"), np.uint8).astype(np.intp)
    trigrams = codes[:-2] << 16 | codes[1:-1] << 8 | codes[2:]
    return np.sqrt(np.bincount(trigrams % _BUCKETS, minlength=_BUCKETS) / len(trigrams))


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether each side of `second` is clearly nearest to the same side of `first`, and the reverse."""
    similarity = first @ second.T  # [sides of first, sides of second]
    return bool(similarity.diagonal().min() > _MARGIN * max(similarity[0, 1], similarity[1, 0]))
