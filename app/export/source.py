"""The model that is exported, and the sentences on which an export is compared with it."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from app.config.decoding import SearchOptions
from app.engines.tensorflow_engine import TensorFlowEngine, load_model
from app.runs.trained_model import TrainedModel
from app.translation.translator import Translator
from data_gen.base.errors import RunFailure
from data_gen.dataset import EvalSet
from data_gen.text.directions import Task
from data_gen.text.languages import Direction
from data_gen.text.lines import normalise
from data_gen.vocabulary import add_tag

_MOST_PROBES = 200
_LONGEST_PROBE = 128  # In tokens. `Translator` never splits a line this short.
_FLOAT_TOLERANCE = 1e-3  # Of any one token's log-probability.
_INT8_TOLERANCE = 0.25  # Of the mean over tokens. Rounding costs a tenth of this, and a wrong layout far more.
# The engines keep a weak model from writing only blanks in different ways, so the check has no least length.
GREEDY: dict[str, Any] = {"beam_size": 1, "min_length": 0}
# Any text shows whether two implementations compute the same, whatever language the model expects.
_SPARE_PROBES = (
    ("A man rides a bicycle down the street.", "Ein Mann fährt mit dem Fahrrad die Straße hinunter."),
    ("Two children play in the garden.", "Zwei Kinder spielen im Garten."),
    ("It costs 12.50, or so she says!", "Es kostet 12,50, sagt sie jedenfalls!"),
)


class Agreement(NamedTuple):
    """How a CTranslate2 model compares with its source."""

    pairs: int
    largest_gap: float  # In a token's teacher-forced log-probability.
    mean_gap: float
    same_text: int | None

    def checked(self, exact: bool) -> str:
        """Says what was found, and fails if that is too little."""
        finding = (
            f"on {self.pairs} pairs, a token's log-probability differs by {self.mean_gap:.1e} on average and "
            f"{self.largest_gap:.1e} at most"
        )
        is_same = self.largest_gap <= _FLOAT_TOLERANCE
        if self.same_text is not None:
            finding += f", and greedy search gives the same text for {self.same_text}"
            # One near tie may fall either way, however few the probes.
            is_same &= self.pairs - self.same_text <= max(1, self.pairs / 100)
        if not (is_same if exact else self.mean_gap <= _INT8_TOLERANCE):
            raise failed_check(finding)
        return f"Compared with its source {finding}."


class Source:
    def __init__(
        self,
        trained: TrainedModel,
        searches: dict[Direction, SearchOptions],
        task: Task,
        sets: Sequence[EvalSet],
        text_path: bool = False,
    ) -> None:
        """`searches` has each direction of the export. `task` is that of its example and its check.

        With `text_path`, an export that Lockstep can run is scored through it.
        """
        self.text_path, run = text_path, trained.run
        self.trained, self.run, self.searches, self.sets = trained, run, searches, sets
        self.task, self.direction, self.tag = task, task.direction, run.directions.source_tag(task)
        self.vocabulary = run.vocabulary.towards(task.direction)
        # Plain variables: mirrored ones would tie a SavedModel to this machine's devices.
        self.model = load_model(run, trained.weights, tf.distribute.get_strategy())
        # On the CPU, where both sides of a check compute in full float32.
        self.engine = TensorFlowEngine([self.model], self.vocabulary, ["CPU:0"], self.search)
        self.probes = self.pairs(task.direction) or list(_SPARE_PROBES)

    @property
    def search(self) -> SearchOptions:
        return self.searches[self.direction]

    def pairs(self, direction: Direction) -> list[tuple[str, ...]]:
        """Some of the sets' pairs."""
        sets = (each for each in self.sets if each.direction == direction)
        pairs = (pair for each in sets for pair in zip(each.sources, each.references[0], strict=True))
        usable = (pair for pair in (tuple(map(normalise, each)) for each in pairs) if self._has_ordinary_length(*pair))
        return list(itertools.islice(usable, _MOST_PROBES))

    def translator(self, task: Task | None = None, search: SearchOptions | None = None) -> Translator:
        task = task or self.task
        return Translator.of(self.engine, [self.run], task, search or self.searches[task.direction])

    def agreement(self, scores: Sequence[np.ndarray], texts: Sequence[str] | None = None) -> Agreement:
        """With an export's log-probabilities of the probes, and its texts by greedy search."""
        lines, targets = zip(*self.probes, strict=True)
        translator = self.translator(search=dataclasses.replace(self.search, **GREEDY))
        own = np.concatenate([each.log_probabilities for each in translator.score(lines, targets)])
        gaps, same = np.abs(own - np.concatenate(scores)), None
        if texts is not None:
            found = translator.translate(lines)
            same = sum(best.text == text for (best, *_), text in zip(found, texts, strict=True))
        return Agreement(len(lines), float(gaps.max()), float(gaps.mean()), same)

    def _has_ordinary_length(self, source: str, target: str) -> bool:
        vocabulary = self.run.vocabulary
        pair = vocabulary.source.encode([add_tag(self.tag, source)]) + vocabulary.target.encode([target])
        return all(0 < len(ids) <= _LONGEST_PROBE for ids in pair)


def failed_check(finding: str) -> RunFailure:
    return RunFailure(f"the export differs from its source: {finding}. Nothing was written.")
