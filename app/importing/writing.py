"""Writes the runs that were not trained here. They have weights to use or to start from, and no training to resume."""

import dataclasses
from collections.abc import Iterable, Sequence

from app.runs.averaging import AVERAGED_STEPS, mean_weights
from app.runs.checkpoints import WEIGHTS, Arrays, Checkpoint, weights_sha256
from app.runs.directory import Run
from app.runs.record import Record
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset
from data_gen.storage.atomic import atomic_directory, remove_directory, remove_leftovers
from data_gen.vocabulary import Vocabulary

Checkpoints = Iterable[tuple[int, Arrays]]  # Steps with their weights, which may be read one at a time.


def check_free(run: Run, vocabulary: Vocabulary, checkpoints: Checkpoints) -> None:
    """Refuses a folder that holds any run but this same import. Reads at least one checkpoint, to fail early."""
    _refuse_foreign_files(run, vocabulary)
    if run.exists() and run.record.vocabulary_sha256 != vocabulary.sha256:
        raise UserError(f"{run.path} already holds another run, with another vocabulary. Give another --output_dir.")
    for step, weights in checkpoints:
        if not run.exists() and not any(run.checkpoints_dir.glob("*")):
            return
        has_step = run.exists() and not run.record.data_fingerprint and step in run.steps()
        if not has_step or run.checkpoint(str(step)).weights_sha256 != weights_sha256(weights):
            raise UserError(f"{run.path} already holds another run. Give another --output_dir.")


def write_import(
    run: Run, record: Record, vocabulary: Vocabulary, checkpoints: Checkpoints, dataset: Dataset | None = None
) -> None:
    """After `check_free`, a run that exists is this same import, and only its record and sets are written again."""
    with run.locked():
        if not run.exists():
            remove_leftovers(run.path)
            with atomic_directory(run.checkpoints_dir) as scratch:
                for step, weights in checkpoints:
                    path = scratch / run.checkpoint_path(step).name
                    Checkpoint.write(path, step, vocabulary.sha256, {WEIGHTS: weights}, {})
        run.write_record(record, vocabulary)
        if dataset:
            run.write_sets(dataset.sets["dev"], dataset.sets["test"])


def write_average(run: Run, source: Run, steps: Sequence[int]) -> None:
    """Adds the mean of some of `source`'s checkpoints to a run of such means."""
    record = dataclasses.replace(source.record, data_fingerprint="")
    weights, path = mean_weights(source, steps), run.checkpoint_path(max(steps))
    _refuse_foreign_files(run, source.vocabulary)
    if run.steps():
        earlier = run.checkpoint("last").read(WEIGHTS)
        shapes = [{name: array.shape for name, array in each.items()} for each in (earlier, weights)]
        if shapes[0] != shapes[1] or run.record.vocabulary_sha256 != record.vocabulary_sha256:
            raise UserError(f"--output_dir={run.path} holds the averages of another model. Give a new folder.")
    with run.locked():
        run.write_record(record, source.vocabulary)
        run.write_sets(source.sets("dev"), source.sets("test"))
        if path.exists():
            remove_directory(path)
        Checkpoint.write(path, max(steps), record.vocabulary_sha256, {WEIGHTS: weights}, {AVERAGED_STEPS: list(steps)})


def _refuse_foreign_files(run: Run, vocabulary: Vocabulary) -> None:
    """Refuses a folder whose files a new run would overwrite. A copy of the same vocabulary is harmless."""
    for name, own in ((vocabulary.filename, vocabulary.content), ("sets.json", None)):
        if not run.exists() and (file := run.path / name).exists() and file.read_bytes() != own:
            raise UserError(f"{run.path} has {name} but no run.json, so it is not a run. Give another --output_dir.")
