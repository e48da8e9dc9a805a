"""The share of the batches that each corpus gets: by --corpus_weight, its size and --sampling_temperature."""

import collections
import math
from collections.abc import Iterable

from app.config.training import BatchOptions
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset
from data_gen.text.directions import tempered
from data_gen.text.languages import Direction


def corpus_shares(dataset: Dataset, options: BatchOptions) -> list[float]:
    """A weight is divided among a corpus's directions, apart from those that have a weight of their own."""
    weights, sizes = options.weights(), direction_sizes(dataset)
    factors = tempered(sizes, options.sampling_temperature)
    drawn, groups = list[float](), list[str]()
    for corpus in dataset.corpora:
        direction = dataset.task_of(corpus.name).direction
        drawn.append(len(corpus.target.ids) * factors[direction])
        groups.append(corpus.name if corpus.name in weights else dataset.directions.given_name(corpus.name, direction))
    if unknown := weights.keys() - set(groups):
        names = ", ".join(corpus.name for corpus in dataset.corpora)
        raise UserError(f"--corpus_weight: there is no corpus {min(unknown)!r}. The dataset has {names}.")
    if weights:
        totals = collections.defaultdict[str, float](float)
        for group, size in zip(groups, drawn, strict=True):
            totals[group] += size
        drawn = [size / totals[group] * weights.get(group, 1.0) for group, size in zip(groups, drawn, strict=True)]
    total = math.fsum(drawn)
    return [size / total for size in drawn]


def direction_sizes(dataset: Dataset) -> dict[Direction, int]:
    """In target tokens."""
    sizes = collections.Counter[Direction]()
    for corpus in dataset.corpora:
        sizes[dataset.task_of(corpus.name).direction] += len(corpus.target.ids)
    return sizes


def effective_tokens(dataset: Dataset, options: BatchOptions) -> tuple[int, int]:
    """The size of one corpus whose tokens would be seen as often as these are, and that of a typical direction."""
    sizes, shares = direction_sizes(dataset), collections.defaultdict[Direction, float](float)
    for corpus, share in zip(dataset.corpora, corpus_shares(dataset, options), strict=True):
        shares[dataset.task_of(corpus.name).direction] += share

    def typical(values: Iterable[float]) -> int:
        """A geometric mean by the shares, which one tiny language hardly moves."""
        return round(math.prod(value ** shares[each] for each, value in zip(sizes, values, strict=True)))

    return typical(size / shares[each] for each, size in sizes.items()), typical(sizes.values())
