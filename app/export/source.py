"""The model that is exported, and the sentences on which an export is compared with it."""

import itertools
from collections.abc import Sequence

import tensorflow as tf

from app.config.decoding import SearchOptions
from app.engines.tensorflow_engine import TensorFlowEngine, load_model
from app.runs.trained_model import TrainedModel
from app.translation.translator import Translator
from data_gen.base.errors import RunFailure
from data_gen.dataset import EvalSet
from data_gen.text.directions import Task
from data_gen.text.lines import normalise
from data_gen.vocabulary import add_tag

_MOST_PROBES = 200
_LONGEST_PROBE = 128  # In tokens. `Translator` never splits a line this short.
# Any text shows whether two implementations compute the same, whatever language the model expects.
_SPARE_PROBES = (
    ("A man rides a bicycle down the street.", "Ein Mann fährt mit dem Fahrrad die Straße hinunter."),
    ("Two children play in the garden.", "Zwei Kinder spielen im Garten."),
    ("It costs 12.50, or so she says!", "Es kostet 12,50, sagt sie jedenfalls!"),
)


class Source:
    def __init__(self, trained: TrainedModel, search: SearchOptions, task: Task, sets: Sequence[EvalSet]) -> None:
        self.trained, self.run, self.search, self.sets = trained, trained.run, search, sets
        self.direction, self.tag = task.direction, self.run.directions.source_tag(task)
        # Plain variables: mirrored ones would tie a SavedModel to this machine's devices.
        self.model = load_model(trained.run, trained.weights, tf.distribute.get_strategy())
        pairs = (pair for each in sets for pair in zip(each.sources, map(normalise, each.references[0]), strict=True))
        usable = (pair for pair in pairs if self._has_ordinary_length(*pair))
        self.probes = list(itertools.islice(usable, _MOST_PROBES)) or list(_SPARE_PROBES)

    def translator(self, search: SearchOptions) -> Translator:
        """On the CPU, where both sides of a check compute in full float32."""
        engine = TensorFlowEngine([self.model], self.run.vocabulary, ["CPU:0"], search)
        return Translator(engine, self.run.vocabulary, self.run.record.longest_source)

    def _has_ordinary_length(self, source: str, target: str) -> bool:
        vocabulary = self.run.vocabulary
        pair = vocabulary.source.encode([add_tag(self.tag, source)]) + vocabulary.target.encode([target])
        return all(0 < len(ids) <= _LONGEST_PROBE for ids in pair)


def failed_check(finding: str) -> RunFailure:
    return RunFailure(f"the export differs from its source: {finding}. Nothing was written.")
