"""Compares an imported model with transformers on Multi30k's `val`, English to German, with greedy search.

python -m tests.benchmarks.pretrained google-t5/t5-small MULTI30K_FOLDER
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import sacrebleu
import tensorflow as tf

from app.config.decoding import SearchOptions
from app.config.pretrained import PrefixOptions
from app.engines.tensorflow_engine import TensorFlowEngine, load_model
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.importing import read_model
from app.runs.directory import Run
from app.translation.translator import Translator
from data_gen.text.lines import normalise
from tests.huggingface_models import Judge

_BATCH = 32


def compare(model, folder, scratch):
    sides = (gzip.decompress((folder / f"val.{side}.gz").read_bytes()).decode().splitlines() for side in ("en", "de"))
    pairs = sorted(zip(*sides, strict=True), key=lambda pair: len(pair[0]))
    sources, targets = ([normalise(text) for text in side] for side in zip(*pairs, strict=True))
    files, run = ModelFiles(model), Run(scratch)
    imported = read_model(files, {}, PrefixOptions())
    run.write_record(imported.record, imported.vocabulary)
    network = load_model(run, imported.weights, tf.distribute.get_strategy())
    engine = TensorFlowEngine([network], run.vocabulary, ["CPU:0"], SearchOptions(beam_size=1))
    translator = Translator(engine, run.vocabulary, run.record.longest_source)
    ours = [best.text for best, *_ in translator.translate(sources)]
    our_scores = [each.log_probabilities for each in translator.score(sources, targets)]
    judge, theirs, their_scores = Judge(files.folder, f"{imported.vocabulary.definition.source_prefix} "), [], []
    for start in range(0, len(sources), _BATCH):
        theirs += judge.greedy(sources[start : start + _BATCH])
        their_scores += judge.log_probabilities(sources[start : start + _BATCH], targets[start : start + _BATCH])
    references = [[target for _, target in pairs]]
    return {
        "model": files.address,
        "lines": len(sources),
        "same_text": sum(a == b for a, b in zip(ours, theirs, strict=True)),
        "largest_gap": max(float(np.abs(a - b).max()) for a, b in zip(our_scores, their_scores, strict=True)),
        "bleu": sacrebleu.corpus_bleu(ours, references).score,
        "bleu_of_transformers": sacrebleu.corpus_bleu(theirs, references).score,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(json.dumps(compare(sys.argv[1], Path(sys.argv[2]), Path(temporary))))
