"""Scores the model that a job is training, by the run's own options."""

from app.cluster.group import WorkerGroup
from app.config.decoding import BARE_MODEL, SearchOptions
from app.engines.tensorflow_engine import TensorFlowEngine
from app.evaluation.set_scores import SetScorer
from app.model.transformer import Transformer
from app.runs.directory import Run
from app.translation.results import Translation
from app.translation.text.path import TextPath
from app.translation.translator import Advance, Translator
from data_gen.options import DataOptions
from data_gen.text.segment import Segment


class Evaluation(SetScorer):
    """Uses whatever weights the model holds when `score` is called."""

    def __init__(self, model: Transformer, run: Run, group: WorkerGroup, search: SearchOptions | None = None) -> None:
        search, path = search or run.options.search, TextPath(BARE_MODEL, DataOptions())
        engine = TensorFlowEngine([model], run.vocabulary, group.devices, search)
        translator = Translator(engine, run.vocabulary, run.record.longest_source)

        def translate(lines: list[str], tag: str | None, advance: Advance) -> list[list[Translation[Segment]]]:
            directed = path.towards(run.directions.task_of(tag).direction)
            return directed.translate(translator, list(map(Segment, lines)), tag, advance=advance)

        super().__init__(translate, translator, run, search, path.options, run.options.scoring, group)
