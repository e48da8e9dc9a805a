"""Compares CTranslate2 exports with their source on the whole of a run's first test set.

    python -m tests.benchmarks.ctranslate2_export agreement RUN ...
    python -m tests.benchmarks.ctranslate2_export speed RUN

`speed` gives BLEU and the best of three timings from text to text, without start-up, on every core.
"""

import sys
import tempfile
import time
from pathlib import Path

from app.runtime.process import prepare_process
from app.runtime.startup import load_tensorflow
from data_gen.text.directions import Task
from tests.corpora import EN_DE

prepare_process(verbose=False)
load_tensorflow()

from sacrebleu.metrics import BLEU  # noqa: E402

from app.api import load  # noqa: E402
from app.config.decoding import SearchOptions  # noqa: E402
from app.export.ctranslate2_model import CTranslate2Export  # noqa: E402
from app.export.source import Source  # noqa: E402
from app.runs.trained_model import TrainedModel  # noqa: E402
from data_gen.text.lines import normalise  # noqa: E402


def exports(path, quantizations):
    trained = TrainedModel.open(Path(path), "best")
    test = trained.run.sets("test")[0]
    pairs = list(zip(test.sources, map(normalise, test.references[0]), strict=True))
    source = Source(trained, SearchOptions(), Task(EN_DE), [])
    source.probes = pairs
    for quantization in quantizations:
        with tempfile.TemporaryDirectory() as folder:
            export = CTranslate2Export(source, Path(folder), quantization)
            yield quantization, export, Path(folder, "model.bin").stat().st_size


def agreement(*paths):
    for path in paths:
        for _, export, _ in exports(path, ["float32"]):
            print(path, export.agreement(), flush=True)


def speed(path):
    model = load(path, beam_size=SearchOptions.beam_size)
    test = model.snapshots[0].run.sets("test")[0]

    def measure(name, translate):
        seconds = []
        for _ in range(3):
            started = time.perf_counter()
            texts = translate(test.sources, None)
            seconds.append(time.perf_counter() - started)
        bleu = BLEU().corpus_score(texts, test.references).score
        print(f"{name}: BLEU {bleu:.2f}, {len(texts) / min(seconds):.0f} sentences a second", flush=True)

    measure("Lockstep", model.translate)
    for quantization, export, size in exports(path, ["float32", "int8"]):
        measure(f"CTranslate2 {quantization}, {size / 1e6:.1f} MB", export.translate)


if __name__ == "__main__":
    {"agreement": agreement, "speed": speed}[sys.argv[1]](*sys.argv[2:])
