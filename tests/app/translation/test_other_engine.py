"""Everything above the engine, with an engine that is not TensorFlow's, in a process that cannot import it."""

import asyncio
import subprocess
import sys
from pathlib import Path

from app.config.settings import Settings
from app.runs.trained_model import TrainedModel
from app.serving.batching import Batcher
from app.translation import pipeline as pipelines
from app.translation.pipeline import Pipelines
from data_gen.vocabulary.sentence_piece import learn
from tests.corpora import ROOT
from tests.documents import document
from tests.fake_engines import DogsToCats
from tests.untrained_runs import empty_run

WITHOUT_TENSORFLOW = """
import sys
sys.modules.update(tensorflow=None, tensorflow_text=None, keras=None)
from tests.app.translation.test_other_engine import translate_everything
translate_everything(sys.argv[1])
"""


def translate_everything(folder):
    run = empty_run(Path(folder), learn(["the big dog sees a cat"] * 9, 300, [], threads=1))
    pipelines.load_engine = lambda *_: DogsToCats(run.vocabulary)
    pipeline = Pipelines([TrainedModel(run, None, {})], Settings({})).chosen()
    assert pipeline.translate(["%s sees a <b>big</b> dog. A dog!", ""]) == ["%s sees a <b>big</b> cat. A cat!", ""]
    assert pipeline.score(["a dog"], ["a dog"])[0].loss < pipeline.score(["a dog"], ["the big"])[0].loss

    page = document("<p>the <a href=dog>big</a> dog sees <code>dog</code></p>", "html")
    batcher = Batcher(lambda segments, *_: pipeline.n_best_segments(segments), 1, 64, 1000)
    found = asyncio.run(batcher.translate(page.segments, pipeline.direction))
    assert page.translated([best for best, *_ in found]) == "<p>the <a href=dog>big</a> cat sees <code>dog</code></p>"


def test_lines_documents_and_the_server_need_no_more_than_an_engine(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
