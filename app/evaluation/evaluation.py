"""Scores the model that a job is training, by the run's own options."""

from app.cluster.group import WorkerGroup
from app.config.decoding import SearchOptions
from app.engines.tensorflow_engine import TensorFlowEngine
from app.evaluation.set_scores import SetScorer, usual_text
from app.model.transformer import Transformer
from app.runs.directory import Run
from app.translation.results import Translation
from app.translation.text.path import TextPath
from app.translation.translator import Advance, Translator
from data_gen.options import DataOptions, direction_flags
from data_gen.text.segment import Segment


class Evaluation(SetScorer):
    """Uses whatever weights the model holds when `score` is called."""

    def __init__(self, model: Transformer, run: Run, group: WorkerGroup, search: SearchOptions | None = None) -> None:
        search, text = search or run.options.search, usual_text(run.options.scoring)
        engine = TensorFlowEngine([model], run.vocabulary, group.devices, search)

        def translator() -> Translator:
            return Translator(engine, run.vocabulary, run.record.longest_source)

        def translate(lines: list[str], tag: str | None, advance: Advance) -> list[list[Translation[Segment]]]:
            # Both are new each time, since they remember what the weights can copy.
            path = TextPath(text, DataOptions(**direction_flags([run.directions.task_of(tag).direction])))
            return path.translate(translator(), list(map(Segment, lines)), tag, advance=advance)

        super().__init__(translate, translator(), run, search, text, run.options.scoring, group)
