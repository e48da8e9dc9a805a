"""Builds a dataset, or opens the one that is there."""

import itertools
from collections.abc import Collection
from pathlib import Path

from data_gen.corpus import read_pairs
from data_gen.dataset import ROLES, Dataset
from data_gen.eval_sets import read_eval_sets
from data_gen.options import DataOptions
from data_gen.specs import locate
from data_gen.vocabulary.sentence_piece import learn
from data_gen.writer import write_dataset


def ensure_dataset(
    options: DataOptions, given: Collection[str], data_dir: Path, *, replace: bool = False
) -> Dataset:
    if Dataset.exists(data_dir) or not options.train:
        return Dataset.open(data_dir)
    dev, test = (read_eval_sets(getattr(options, role), role, options) for role in ROLES)
    texts = {
        files.name: list(filter(all, itertools.islice(read_pairs(spec, options), options.limit)))
        for spec, files in zip(options.train, locate(options.train, "train", options), strict=True)
    }
    vocabulary = learn(
        (s for pairs in texts.values() for pair in pairs for s in pair), options.vocab_size, [], 1
    )
    corpora = {}
    for name, pairs in texts.items():
        rows = ([[*ids, vocabulary.eos_id] for ids in vocabulary.encode(pair)] for pair in pairs)
        corpora[name] = [(s, t) for s, t in rows if max(len(s), len(t)) <= options.max_length]
    return write_dataset(data_dir, vocabulary, corpora, dev, test, options.source_lang, options.target_lang)
