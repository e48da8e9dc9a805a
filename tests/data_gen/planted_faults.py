"""Real corpora for the alignment check, and the faults planted in them. Faults move targets only."""

import functools
import gzip

import numpy as np

from tests.corpora import shared_data

LANGUAGES = {"multi30k": ("en", "de", "fr"), "ntrex": ("en", "zh", "uk")}


@functools.cache
def real_lines(corpus, language, split="train"):
    if corpus == "ntrex":
        content = (shared_data(corpus) / f"news.{language}").read_bytes()
    else:
        content = gzip.decompress((shared_data(corpus) / f"{split}.{language}.gz").read_bytes())
    return [line.strip() for line in content.decode().removesuffix("\n").split("\n")]


def reorder_targets(features, order):
    return np.stack([features[:, 0], features[order, 1]], axis=1)


def slip(features, start, size, offset):
    """The translations of `size` lines from `start` on lie `offset` lines further on."""
    order = np.arange(len(features))
    span = slice(start + min(offset, 0), start + size + max(offset, 0))
    order[span] = np.roll(order[span], offset)
    return reorder_targets(features, order)


def shuffle(features, start, size, rng):
    order = np.arange(len(features))
    rng.shuffle(order[start : start + size])
    return reorder_targets(features, order)


def join_in_text_order(features, parts):
    """As `cat part*` joins them: 1, 10, 11, 2, ..."""
    chunks = np.array_split(np.arange(len(features)), parts)
    numbers = sorted(range(1, parts + 1), key=str)
    return reorder_targets(features, np.concatenate([chunks[number - 1] for number in numbers]))
