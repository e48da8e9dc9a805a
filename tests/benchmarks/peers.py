"""OpenNMT-tf and CTranslate2, in an environment of their own. OpenNMT-tf gets the very ids of one of our datasets."""

import json
import re
import subprocess
import sys

from data_gen.dataset import Dataset
from tests.corpora import ROOT

_BIN = ROOT / ".venv-peers" / "bin"
_OPENNMT = ("OpenNMT-tf==2.32.0", "tensorflow-cpu==2.13.1", "sentencepiece")  # These need Python 3.11.
_CTRANSLATE2 = "ctranslate2==4.9.4"  # OpenNMT-tf asks for an older one, but only its exporter uses it.

_MODEL = """
import opennmt

def model():
    return opennmt.models.Transformer(
        opennmt.inputters.WordEmbedder({width}), opennmt.inputters.WordEmbedder({width}),
        num_layers={layers}, num_units={width}, num_heads=4, ffn_inner_dim={inner}, dropout=0.1,
        attention_dropout={inner_dropout}, ffn_dropout={inner_dropout}, mha_bias=False, output_layer_bias=False,
        share_embeddings=opennmt.models.EmbeddingsSharingLevel.ALL,
    )
"""
BENCHMARK_MODEL = _MODEL.format(layers=(3, 3), width=256, inner=1024, inner_dropout=0.1)
SMALL_MODEL = _MODEL.format(layers=(3, 2), width=128, inner=512, inner_dropout=0)

# One single-threaded translator for each core is its quickest setting for a file.
_CTRANSLATE2_PROGRAM = """
import os, sys
import ctranslate2, sentencepiece

folder, vocabulary, source, target = sys.argv[1:]
pieces = sentencepiece.SentencePieceProcessor(vocabulary)
engine = ctranslate2.Translator(folder, inter_threads=len(os.sched_getaffinity(0)), intra_threads=1)
lines = pieces.encode(open(source).read().splitlines(), out_type=str)
results = engine.translate_batch(lines, beam_size=4, max_batch_size=64, max_decoding_length=100)
open(target, "w").writelines(pieces.decode(result.hypotheses[0]) + "\\n" for result in results)
"""


def install():
    if not (done := _BIN.parent / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", _BIN.parent], check=True)
        for packages in (_OPENNMT, ("--no-deps", _CTRANSLATE2)):
            subprocess.run([_BIN / "pip", "install", "--quiet", *packages], check=True)
        done.touch()


def ctranslate2_command(export_dir, source, target):
    (vocabulary,) = export_dir.glob("*.model")
    return [_BIN / "python", "-c", _CTRANSLATE2_PROGRAM, export_dir, vocabulary, source, target]


class OpenNMT:
    """Keeps its files in `folder`. Ids stand for the pieces, so both systems see the same tokens."""

    def __init__(self, model, data_dir, folder):
        dataset = Dataset.open(data_dir)
        self._vocabulary, self._folder = dataset.vocabulary, folder
        folder.mkdir()
        (corpus,) = dataset.corpora
        for name, side in (("source", corpus.source), ("target", corpus.target)):
            self._write_ids(name, (side[n][:-1] for n in range(len(corpus))))
        pieces = ["<blank>", "<s>", "</s>", *map(str, range(3, dataset.vocabulary.size))]
        (folder / "vocabulary").write_text("\n".join(pieces) + "\n")
        (folder / "model.py").write_text(model)

    def training_command(self, steps, log_every, bucket_width):
        """Buckets of width 1 are its quickest. It learns far better from wider ones."""
        params = {"optimizer": "Adam", "optimizer_params": {"beta_2": 0.98}, "label_smoothing": 0.1}
        params |= {"average_loss_in_time": True, "learning_rate": 0.003, "decay_type": "CosineAnnealing"}
        params |= {"decay_params": {"max_step": steps, "warmup_steps": 200}}
        train = {"batch_type": "tokens", "batch_size": 2060, "length_bucket_width": bucket_width}
        train |= {"sample_buffer_size": -1, "max_step": steps, "save_summary_steps": log_every}
        return self._command({"params": params, "train": train}, "train")

    def translation_command(self, lines):
        self._write_ids("input", self._vocabulary.encode(lines))
        params = {"beam_width": 4, "length_penalty": 0.6, "maximum_decoding_length": 100}
        files = ["--features_file", self._folder / "input", "--predictions_file", self._folder / "output"]
        return self._command({"params": params, "infer": {"batch_size": 64, "length_bucket_width": 5}}, "infer", *files)

    def translations(self):
        lines = (self._folder / "output").read_text().splitlines()
        return self._vocabulary.decode([[int(word) for word in line.split() if word.isdecimal()] for line in lines])

    def _write_ids(self, name, sentences):
        (self._folder / name).write_text("".join(" ".join(map(str, ids)) + "\n" for ids in sentences))

    def _command(self, config, *action):
        files = {"train_features_file": "source", "train_labels_file": "target"}
        files |= {"source_vocabulary": "vocabulary", "target_vocabulary": "vocabulary"}
        data = {key: str(self._folder / name) for key, name in files.items()}
        path = self._folder / "config.yml"
        path.write_text(json.dumps({"model_dir": str(self._folder / "run"), "data": data, **config}))
        return [_BIN / "onmt-main", "--model", self._folder / "model.py", "--config", path, "--seed", "1", *action]


def logged_rates(measured):
    """(steps, target tokens) a second, from each line of OpenNMT-tf's log. Its headline rate adds the source."""
    matches = (re.search(r"Step = .* steps/s = ([\d.]+).* (\d+) target\)", line) for _, line in measured.lines)
    return [(float(match[1]), float(match[2])) for match in matches if match]
