"""Everything above the engine, with an engine that is not TensorFlow's, in a process that cannot import it."""

import asyncio
import subprocess
import sys
from pathlib import Path

import numpy as np

from app.config.serving import ServerOptions
from app.config.settings import Settings
from app.engines.engine import Hypothesis, TokenScores
from app.runs.trained_model import TrainedModel
from app.serving.server import warm_batcher
from app.translation import pipeline as pipelines
from app.translation.pipeline import Pipeline
from data_gen.vocabulary.sentence_piece import learn
from tests.corpora import ROOT
from tests.documents import document
from tests.untrained_runs import empty_run

WITHOUT_TENSORFLOW = """
import sys
sys.modules.update(tensorflow=None, tensorflow_text=None, keras=None)
from tests.app.translation.test_other_engine import translate_everything
translate_everything(sys.argv[1])
"""


class DogsToCats:
    """Copies its source, but for one word."""

    lanes = 1

    def __init__(self, vocabulary):
        self.vocabulary = vocabulary

    def search(self, sources, seeds, advance):
        advance(len(sources))
        texts = [text.replace("dog", "cat") for text in self.vocabulary.decode(sources)]
        return [[Hypothesis(ids, -1.0, -1.0, True)] for ids in self.vocabulary.encode(texts)]

    def score(self, sources, targets, advance):
        """A token is likely if the source has it."""
        rows = [np.array([*target, self.vocabulary.eos_id]) for target in targets]
        return [TokenScores(np.isin(row, source) * 5.0 - 6, row) for source, row in zip(sources, rows, strict=True)]


def translate_everything(folder):
    run = empty_run(Path(folder), learn(["the big dog sees a cat"] * 9, 300, [], threads=1))
    pipelines.load_engine = lambda *_: DogsToCats(run.vocabulary)
    pipeline = Pipeline([TrainedModel(run, None, {})], Settings({}))
    assert pipeline.translate(["%s sees a <b>big</b> dog. A dog!", ""]) == ["%s sees a <b>big</b> cat. A cat!", ""]
    assert pipeline.score(["a dog"], ["a dog"])[0].loss < pipeline.score(["a dog"], ["the big"])[0].loss

    page = document("<p>the <a href=dog>big</a> dog sees <code>dog</code></p>", "html")
    batcher = warm_batcher(pipeline, {}, ServerOptions())
    found = asyncio.run(batcher.translate(page.segments))
    assert page.translated([best for best, *_ in found]) == "<p>the <a href=dog>big</a> cat sees <code>dog</code></p>"


def test_lines_documents_and_the_server_need_no_more_than_an_engine(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
