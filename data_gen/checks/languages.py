"""Finds a corpus or a set whose sides are swapped: by a language identifier, and by comparing it with the others."""

import collections
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from data_gen.base.errors import UserError
from data_gen.text.languages import Direction, Language

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_BUCKETS = 100_003  # a prime
_MAX_LINE = 300  # characters used of a line
_MIN_TEXT = 200  # characters a side needs to show its language
_MARGIN = 1.15
# Each sample is compared with at most this many others, so that the time is linear in their number.
_MOST_VOTERS = 256
_MOST_NAMED = 5
# The identifier reads so many groups of three lines, and must be sure of one language in most of them.
_LEAST_GROUPS, _MOST_GROUPS = 3, 30
_SURE, _MOST = 0.8, 0.6
_REMEDY = (
    "Turn its files or --columns round. If it is meant to go the other way, give it a --corpus_tag of its own. "
    "--allow_misaligned takes it as it is."
)

_Pairs = Sequence[tuple[str, str]]
_Profile = tuple[np.ndarray, np.ndarray]  # The buckets that occur, in order, and their weights.


@functools.cache
def identifier() -> "LanguageIdentifier":
    """Its scores are probabilities. Loading it takes most of a second."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def identified(lines: Sequence[str]) -> str | None:
    """The code of the language that these lines are in, if the identifier is sure of it."""
    count = min(len(lines) // 3, _MOST_GROUPS)
    if count < _LEAST_GROUPS:
        return None
    spread = [lines[number * len(lines) // (3 * count)][:_MAX_LINE] for number in range(3 * count)]
    guesses = (identifier().classify(" ".join(spread[start::count])) for start in range(count))
    votes = collections.Counter(code for code, chance in guesses if chance > _SURE)
    return next((code for code, found in votes.items() if found > _MOST * count), None)


def is_language(code: str | None, language: Language | None) -> bool:
    return bool(code and language and Language(code).base == language.base)


def check_order(what: str, pairs: _Pairs, direction: Direction) -> None:
    """Refuses text if a side is in the other's language, and neither is in its own."""
    found = [identified([pair[side] for pair in pairs if all(pair)]) for side in (0, 1)]
    if found[0] == found[1] or any(map(is_language, found, direction)):
        return
    for side, code, language in zip(("source", "target"), found, direction.reversed, strict=True):
        if is_language(code, language):
            raise UserError(
                f"{what} is refused, because its languages look swapped: it is read as {direction}, but its {side} "
                f"is in {language}. Check --source_lang and --target_lang. {_REMEDY}"
            )


def check_agreement(samples: Mapping[str, _Pairs], judged: Collection[str] = ()) -> None:
    """Takes some pairs of each corpus and set of one tag. Where they disagree the majority is right, or the earliest.

    If `judged` names some samples, only those can be refused, and they have no vote on each other.
    """
    profiles = {}
    for name, sample in samples.items():
        pairs = [(source, target) for source, target in sample if source and target and source != target]
        texts = [" ".join(line[:_MAX_LINE] for line in side) for side in zip(*pairs, strict=True)]
        if texts and min(map(len, texts)) >= _MIN_TEXT:
            profiles[name] = [_profile(text) for text in texts]

    voters = [name for name in profiles if name not in judged][:_MOST_VOTERS]
    names = [name for name in profiles if not judged or name in judged]
    if not voters or not names:
        return
    similarity = _similarities(*([side for name in group for side in profiles[name]] for group in (names, voters)))
    similarity = similarity.reshape(len(names), 2, len(voters), 2).transpose(0, 2, 1, 3)  # [names, voters, 2, 2]
    order = {name: index for index, name in enumerate(profiles)}
    for name, same, swapped in zip(names, _alike(similarity), _alike(similarity[:, :, ::-1]), strict=True):
        agreeing = {name, *(voters[index] for index in np.flatnonzero(same))}
        opposed = [voters[index] for index in np.flatnonzero(swapped)]
        if opposed and (len(opposed), -order[opposed[0]]) > (len(agreeing), -min(order[each] for each in agreeing)):
            more = f" and {len(opposed) - _MOST_NAMED} more" if len(opposed) > _MOST_NAMED else ""
            others = ", ".join(each[0].lower() + each[1:] for each in opposed[:_MOST_NAMED])
            raise UserError(
                f"{name} is refused, because its languages look swapped against those of {others}{more}. {_REMEDY}"
            )


def copy_warnings(what: str, pairs: _Pairs) -> list[str]:
    pairs = [pair for pair in pairs if all(pair)]
    copies = sum(source.casefold() == target.casefold() for source, target in pairs)
    if copies <= 0.9 * len(pairs):
        return []
    return [
        f"{what}: both sides are the same text in {copies / len(pairs):.0%} of the pairs looked at. "
        "Check that it does not name one file or column twice."
    ]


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
