"""Real corpora for the filter, and the faults planted in them. Faults change targets only."""

import functools
import random

import numpy as np

from data_gen.build.survey import survey
from data_gen.corpora.specs import locate
from data_gen.text.lines import read_lines
from tests.corpora import shared_data
from tests.data_gen.samples import options, write_corpus

LANGUAGES = {"multi30k": ("en", "de", "fr"), "ntrex": ("en", "zh", "uk")}
NOISE = ("random", "same length", "neighbour", "cut", "cut and closed")


@functools.cache
def real_lines(corpus, language, split="train"):
    name = f"news.{language}" if corpus == "ntrex" else f"{split}.{language}.gz"
    return list(read_lines(shared_data(corpus.partition("/")[0]) / corpus.partition("/")[2] / name))


def real_pairs(corpus="multi30k", source="en", target="de", split="train"):
    return list(zip(real_lines(corpus, source, split), real_lines(corpus, target, split), strict=True))


def with_noise(pairs, share, kinds=NOISE, seed=0):
    """The pairs with about this share of them spoilt, and the kind of each. The others are "clean"."""
    rng, sound = random.Random(seed), set(pairs)
    by_length = sorted(range(len(pairs)), key=lambda row: (len(pairs[row][1]), rng.random()))
    as_long = dict(zip(by_length, by_length[1:] + by_length[:1], strict=True))

    def spoilt(row, kind):
        partners = {"random": rng.randrange(len(pairs)), "same length": as_long[row], "neighbour": row - 1}
        if kind in partners:
            return pairs[partners[kind]][1]
        target = pairs[row][1]
        words = target.split(" ")
        half = " ".join(words[: len(words) // 2]) or target
        return (
            half.rstrip(",") + target[-1]
            if kind == "cut and closed" and half != target and target[-1] in ".?!"
            else half
        )

    noisy, labels = [], []
    for row, (source, target) in enumerate(pairs):
        kind = rng.choice(kinds)
        noisy.append((source, spoilt(row, kind) if rng.random() < share else target))
        labels.append("clean" if noisy[-1] in sound else kind)
    return noisy, np.array(labels)


def reorder_targets(pairs, order):
    return [(source, pairs[row][1]) for (source, _), row in zip(pairs, order, strict=True)]


def slip(pairs, start, size, offset):
    """The translations of `size` lines from `start` on lie `offset` lines further on."""
    order = np.arange(len(pairs))
    span = slice(start + min(offset, 0), start + size + max(offset, 0))
    order[span] = np.roll(order[span], offset)
    return reorder_targets(pairs, order)


def shuffle(pairs, start, size, rng):
    order = np.arange(len(pairs))
    rng.shuffle(order[start : start + size])
    return reorder_targets(pairs, order)


def join_in_text_order(pairs, parts):
    """As `cat part*` joins them: 1, 10, 11, 2, ..."""
    chunks = np.array_split(np.arange(len(pairs)), parts)
    numbers = sorted(range(1, parts + 1), key=str)
    return reorder_targets(pairs, np.concatenate([chunks[number - 1] for number in numbers]))


def surveyed(folder, pairs, **flags):
    """What is learnt of a corpus named `news`, in languages that no identifier knows unless the flags give others."""
    flags = {"source_lang": "xx", "target_lang": "yy"} | flags
    prefix = write_corpus(folder / "news", pairs, (flags["source_lang"], flags["target_lang"]))
    chosen = options(train=f"news={prefix}", **flags)
    return survey(locate(chosen.train, "train", chosen), [], chosen, fine_tunes=False)["news"]
