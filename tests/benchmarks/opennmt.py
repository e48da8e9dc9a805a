"""Runs OpenNMT-tf, from an environment of its own, on the very ids of one of our datasets."""

import json
import re
import subprocess
import sys

from data_gen.dataset import Dataset
from tests.corpora import ROOT

ENVIRONMENT = ROOT / ".venv-peers"
PACKAGES = ("OpenNMT-tf==2.32.0", "tensorflow-cpu==2.13.1")  # These need Python 3.11.

# The model of configs/benchmark.flags.
MODEL = """
import opennmt

def model():
    return opennmt.models.Transformer(
        opennmt.inputters.WordEmbedder(256), opennmt.inputters.WordEmbedder(256),
        num_layers=3, num_units=256, num_heads=4, ffn_inner_dim=1024, mha_bias=False, output_layer_bias=False,
        share_embeddings=opennmt.models.EmbeddingsSharingLevel.ALL,
    )
"""


def install():
    if not (ENVIRONMENT / "bin" / "onmt-main").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "--quiet", *PACKAGES], check=True)


def training_command(data_dir, folder, steps, log_every):
    """Writes its input into `folder`. Ids stand for the pieces, so both systems see the same tokens."""
    dataset = Dataset.open(data_dir)
    (corpus,) = dataset.corpora
    for name, side in (("source", corpus.source), ("target", corpus.target)):
        (folder / name).write_text("".join(" ".join(map(str, side[n][:-1])) + "\n" for n in range(len(corpus))))
    pieces = ["<blank>", "<s>", "</s>", *map(str, range(3, dataset.vocabulary.size))]
    (folder / "vocabulary").write_text("\n".join(pieces) + "\n")
    (folder / "model.py").write_text(MODEL)
    files = {"train_features_file": "source", "train_labels_file": "target"}
    files |= {"source_vocabulary": "vocabulary", "target_vocabulary": "vocabulary"}
    config = {
        "model_dir": str(folder / "run"),
        "data": {key: str(folder / name) for key, name in files.items()},
        "params": {"optimizer": "Adam", "learning_rate": 0.0005, "label_smoothing": 0.1, "average_loss_in_time": True},
        "train": {
            "batch_type": "tokens",
            "batch_size": 2060,
            "length_bucket_width": 1,
            "sample_buffer_size": -1,
            "max_step": steps,
            "save_summary_steps": log_every,
        },
    }
    (folder / "config.yml").write_text(json.dumps(config))
    arguments = ["--model", folder / "model.py", "--config", folder / "config.yml", "--seed", "1", "train"]
    return [ENVIRONMENT / "bin" / "onmt-main", *arguments]


def target_rate(line):
    """The target tokens a second in a line of its log. Its headline rate adds the source."""
    match = re.search(r"Step = .* (\d+) target\)", line)
    return float(match[1]) if match else None
