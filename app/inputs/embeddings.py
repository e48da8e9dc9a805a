"""First embeddings from the corpus, so that a short run need not find out which pieces belong together.

Pieces start close if they are spelt alike, have the same neighbours, or translate each other.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from data_gen.checks.filter.lexicon import link_counts
from data_gen.dataset import Dataset
from data_gen.dataset.arrays import EncodedText

_SAMPLED_TOKENS = 1_500_000  # Of the target, from all corpora.
_RUN = 4  # Letters that make two pieces alike.
_SPELLING, _NEIGHBOURS, _TRANSLATIONS = 2, 2, 3  # The weight of each against all that comes before it.
_TABLE, _SOURCE_TABLE, _OUTPUT_TABLE = (f"embedding/{name}" for name in ("table", "source_table", "output_table"))


def lexical_tables(weights: Mapping[str, np.ndarray], dataset: Dataset) -> dict[str, np.ndarray]:
    """The embedding tables to take the place of the random ones in `weights`."""
    vocabulary, (source, target) = dataset.vocabulary, _sample(dataset)
    pieces, vectors, size = vocabulary.target.pieces(), weights[_TABLE], vocabulary.target.size
    if _SOURCE_TABLE in weights:
        pieces, vectors = pieces + vocabulary.source.pieces(), np.concatenate([vectors, weights[_SOURCE_TABLE]])
        source = source._replace(ids=source.ids + size)
    runs, neighbours = _letter_runs(pieces), _neighbours((source, target), len(pieces))
    own = _unit(_unit(vectors) + _SPELLING * _unit(runs @ _unit(runs.T @ vectors)))
    own = _unit(own + _NEIGHBOURS * _unit(_main_directions(neighbours, vectors[::-1])))
    links = link_counts(source, target, len(pieces))
    links += links.T
    partners, vectors = (sparse.diags_array(1 / (links.sum(axis=1) + 1)) @ links).astype(np.float32), own
    for _ in range(3):  # The forms of a word then meet through their translation.
        vectors = _unit(own + _TRANSLATIONS * (partners @ vectors))
    tables = {_TABLE: vectors[:size], _OUTPUT_TABLE: vectors[:size], _SOURCE_TABLE: vectors[size:]}
    return {name: table for name, table in tables.items() if name in weights}


def _sample(dataset: Dataset) -> list[EncodedText]:
    """The sources and the targets of evenly spaced pairs. Each corpus may have an equal share of them."""
    sides: list[list[EncodedText]] = [[], []]
    for corpus in dataset.corpora:
        share = min(1, _SAMPLED_TOKENS / len(dataset.corpora) / len(corpus.target.ids))
        pairs = np.linspace(0, len(corpus) - 1, max(1, int(share * len(corpus)))).astype(int)
        sides[0].append(corpus.source.take(pairs))
        sides[1].append(corpus.target.take(pairs))
    return [
        EncodedText(*(np.concatenate(parts, dtype=np.int32) for parts in zip(*side, strict=True))) for side in sides
    ]


def _letter_runs(pieces: Sequence[str]) -> sparse.csr_array:
    """[pieces, runs of letters]: which has which. Case does not count, nor whether a piece starts a word."""
    numbers, cells = dict[str, int](), []
    for row, piece in enumerate(pieces):
        word = " " + piece.lower().lstrip("▁")
        runs = dict.fromkeys([word + " ", *(word[n : n + _RUN] for n in range(len(word) - _RUN + 1))])
        cells += [(row, numbers.setdefault(run, len(numbers))) for run in runs]
    return sparse.csr_array((np.ones(len(cells), np.float32), np.transpose(cells)))


def _neighbours(sides: Sequence[EncodedText], size: int) -> sparse.csr_array:
    """[pieces, 2 * pieces]: the log of how much more often than by chance a piece has another after it, and before."""
    ids = np.concatenate([side.ids for side in sides])
    following = sparse.csr_array((np.ones(len(ids) - 1), (ids[:-1], ids[1:])), (size, size))
    found = sparse.hstack([following, following.T], format="coo")
    chances = found.sum(axis=0) ** 0.75  # A rare neighbour would say too much (Levy, Goldberg and Dagan, 2015).
    found.data = np.log(found.data / found.sum(axis=1)[found.row] * chances.sum() / chances[found.col]).clip(0)
    return (sparse.diags_array(1 / (np.sqrt((found * found).sum(axis=1)) + 1e-9)) @ found).astype(np.float32)


def _main_directions(features: sparse.csr_array, vectors: np.ndarray) -> np.ndarray:
    """Turns random vectors towards the features' first singular vectors, by two rounds of subspace iteration."""
    for _ in range(2):
        vectors = features @ (features.T @ vectors)
        squares, axes = np.linalg.eigh(vectors.T.astype(float) @ vectors)
        # A tiny corpus has fewer directions than the model is wide. The rest would be rounding errors.
        vectors = vectors @ ((axes * (squares + 1e-6 * squares[-1] + 1e-12) ** -0.4) @ axes.T).astype(np.float32)
    return vectors - vectors.mean(axis=0) * vectors.any(axis=1, keepdims=True)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
