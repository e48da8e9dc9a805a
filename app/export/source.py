"""The model that is exported, and the sentences on which an export is compared with it."""

import dataclasses
import itertools
from collections.abc import Sequence

import tensorflow as tf

from app.config.decoding import SearchOptions
from app.model.transformer import Transformer
from app.runs.checkpoints import Arrays
from app.runs.directory import Run
from app.runs.errors import RunFailure
from app.runs.trained_model import TrainedModel
from app.translation.loading import load_model
from data_gen.base.lines import normalise
from data_gen.dataset import EvalSet
from data_gen.vocabulary import Vocabulary

_MOST_PROBES = 200
_LONGEST_PROBE = 128  # In tokens.
# Any text shows whether two implementations compute the same, whatever language the model expects.
_SPARE_PROBES = (
    ("A man rides a bicycle down the street.", "Ein Mann fährt mit dem Fahrrad die Straße hinunter."),
    ("Two children play in the garden.", "Zwei Kinder spielen im Garten."),
    ("It costs 12.50, or so she says!", "Es kostet 12,50, sagt sie jedenfalls!"),
)


@dataclasses.dataclass(frozen=True)
class Source:
    run: Run
    weights: Arrays
    network: Transformer  # Holds `weights`.
    devices: Sequence[str]
    search: SearchOptions
    tag: str | None
    probes: Sequence[tuple[str, str]]

    @classmethod
    def of(
        cls,
        snapshot: TrainedModel,
        devices: Sequence[str],
        search: SearchOptions,
        tag: str | None,
        sets: Sequence[EvalSet],
    ) -> "Source":
        # Plain variables: mirrored ones would tie a SavedModel to this machine's devices.
        network = load_model(snapshot.run, snapshot.weights, tf.distribute.get_strategy())
        return cls(
            snapshot.run, snapshot.weights, network, devices, search, tag, _probes(sets, snapshot.run.vocabulary)
        )


def _probes(sets: Sequence[EvalSet], vocabulary: Vocabulary) -> list[tuple[str, str]]:
    """Pairs of ordinary length. A run without sets still gets a few."""
    pairs = (pair for each in sets for pair in zip(each.sources, map(normalise, each.references[0]), strict=True))
    usable = (pair for pair in pairs if all(0 < len(ids) <= _LONGEST_PROBE for ids in vocabulary.encode(pair)))
    return list(itertools.islice(usable, _MOST_PROBES)) or list(_SPARE_PROBES)


def failed_check(finding: str) -> RunFailure:
    return RunFailure(f"the export differs from its source: {finding}. Nothing was written.")
