"""Scores the model that a job is training, by the run's own options."""

from app.cluster.group import WorkerGroup
from app.config.decoding import SearchOptions
from app.engines.tensorflow_engine import TensorFlowEngine
from app.evaluation.set_scores import SetScorer, usual_text
from app.model.transformer import Transformer
from app.runs.directory import Run
from app.runs.history import Result
from app.translation.results import Translation
from app.translation.text.path import TextPath
from app.translation.translator import Advance, Translator
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions, direction_flags
from data_gen.text.directions import Task
from data_gen.text.segment import Segment


class Evaluation:
    """Uses whatever weights the model holds when it is called. All directions and searches share its engine."""

    def __init__(self, model: Transformer, run: Run, group: WorkerGroup) -> None:
        self.run, self.group = run, group
        self._engine = TensorFlowEngine([model], run.vocabulary, group.devices, run.options.search)

    def translator(self, task: Task, search: SearchOptions | None = None, *rivals: SearchOptions) -> Translator:
        """By default with the direction's tuned search."""
        search = search or self.run.record.final_search(task.direction)
        return Translator.of(self._engine.with_rivals(rivals), [self.run], task, search)

    def score(self, eval_set: EvalSet, step: int, final: bool = False) -> Result:
        """A `final` score takes its direction's tuned search. Every worker must call this."""
        run, direction = self.run, eval_set.direction
        search, text = (
            run.record.final_search(direction) if final else run.options.search,
            usual_text(run.options.scoring),
        )
        # Both are new each time, since they remember what the weights can copy.
        path = TextPath(text, DataOptions(**direction_flags([direction])))
        translator = self.translator(eval_set.task, search)

        def translate(lines: list[str], advance: Advance) -> list[list[Translation[Segment]]]:
            return path.translate(translator, list(map(Segment, lines)), advance=advance)

        scorer = SetScorer(translate, translator, run, search, text, run.options.scoring, self.group)
        return scorer.score(eval_set, step)
