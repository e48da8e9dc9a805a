"""The pairs that a run's weights were trained on: its dataset, its replay, and those of the runs before it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from app.runs.directory import Run
from app.runs.record import Origin
from data_gen.base.errors import UserError
from data_gen.build.lookup import trained_sentences
from data_gen.dataset import Dataset, EvalSet
from data_gen.storage.store import Store


def replay_store(run: Run) -> Store:
    return run.store / "replay"


def with_replay(dataset: Dataset, run: Run, parent: Origin | None) -> Dataset:
    """The dataset, followed by the corpora that a fine-tuned run took from its parent. It keeps its fingerprint."""
    if not (parent and parent.replay):
        return dataset
    store = replay_store(run)
    if not Dataset.exists(store) or (replay := Dataset.open(store)).fingerprint != parent.replay:
        raise UserError(f"{store} no longer holds the pairs that this run replays. Restore it, or start a new run.")
    entries = dataset.manifest["corpora"]
    added = {
        name: entry | {"index": entry["index"] + len(entries)} for name, entry in replay.manifest["corpora"].items()
    }
    manifest = dataset.manifest | {"corpora": entries | added}
    return dataclasses.replace(dataset, manifest=manifest, corpora=dataset.corpora + replay.corpora)


def training_data(run: Run) -> Dataset | None:
    """None if the run was not trained here, or its dataset is gone or has been replaced."""
    store, record = run.data_store(run.record.data_dir), run.record
    with contextlib.suppress(UserError, OSError):
        if record.data_fingerprint and (dataset := Dataset.open(store)).fingerprint == record.data_fingerprint:
            return with_replay(dataset, run, record.parent)
    return None


def marked(sets: Sequence[EvalSet], dataset: Dataset | None, parent: Origin | None) -> list[EvalSet]:
    """The sets with their `trained_on`, for weights that went on from `parent` to `dataset`."""
    if not (sets and dataset):
        return list(sets)
    found = zip(*(trained_sentences(each, sets) for each in (dataset, *_earlier_data(parent))), strict=True)
    return [
        dataclasses.replace(each, trained_on=tuple(sorted(set(each.trained_on or ()).union(*numbers))))
        for each, numbers in zip(sets, found, strict=True)
    ]


def _earlier_data(parent: Origin | None) -> Iterator[Dataset]:
    """Of the runs that are still where they were."""
    seen = set()
    while parent and parent.location not in seen:
        seen.add(parent.location)
        try:
            run = Run.open(Store.at(parent.location))
            parent = run.record.parent
        except (UserError, OSError):
            return
        if dataset := training_data(run):
            yield dataset
