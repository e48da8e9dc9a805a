"""The run directory: its record, its vocabulary and sets, and its checkpoints."""

import contextlib
import dataclasses
import functools
import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from app.config.run_options import RunOptions
from app.config.stop_metric import PARENT_PREFIX
from app.runs import migration
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.history import Event, History, first_of_each
from app.runs.mirror import RunMirror
from app.runs.record import Record
from data_gen.base.errors import DamagedCheckpoint, UserError
from data_gen.dataset import EvalSet, check_set_name
from data_gen.storage import locks
from data_gen.storage.atomic import remove_directory, remove_leftovers, write_bytes, write_json
from data_gen.storage.store import BucketStore, Store
from data_gen.storage.stored import INVALID, read_stored
from data_gen.text.directions import Directions, Task, convert
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary, load_vocabulary

log = logging.getLogger(__name__)

T = TypeVar("T")

EXPORT_FILE = "lockstep.json"  # An export has it in place of run.json.


def not_for_exports(path: Path) -> UserError:
    return UserError(f"{path} is an export, which can only translate and be scored. Give the run that it came from.")


class _Sets(msgspec.Struct):
    dev: list[EvalSet]
    test: list[EvalSet]

    def __post_init__(self) -> None:
        for each in self.dev + self.test:
            try:
                check_set_name(each.name)
            except UserError:
                raise ValueError(f"{each.name!r} cannot be the name of a set") from None
            if not each.sources or {len(lines) for lines in each.references} != {len(each.sources)}:
                raise ValueError(f"the set {each.name} lacks sources or references")


class Run:
    def __init__(self, location: Store | Path) -> None:
        self.store = Store.at(location, "output_dir")
        self.path, self.checkpoints_dir = self.store.path, self.store.path / "checkpoints"
        self.mirror = RunMirror(self.store) if isinstance(self.store, BucketStore) else None
        self.refresh()

    @classmethod
    def open(cls, location: Store | Path) -> "Run":
        run = cls(location)
        run.require()
        return run

    def require(self) -> None:
        if not self.exists() and (self.path / EXPORT_FILE).is_file():
            raise not_for_exports(self.path)
        if not self.exists():
            raise UserError(f"{self.path} is not a run: it has no run.json. Give the --output_dir that you trained in.")

    def refresh(self) -> None:
        """Takes in what the run's writer has changed."""
        if self.mirror:
            self.mirror.pull()
        for cached in ("record", "vocabulary"):
            vars(self).pop(cached, None)

    def fetch(self, path: Path) -> Path:
        """Returns the path of a file of the run, or of a checkpoint's folder, once the disk has it."""
        if self.mirror:
            self.mirror.fetch(path)
        return path

    def upload(self, wait: bool = False) -> None:
        """For a run in a bucket, uploads what this process has changed."""
        if self.mirror:
            self.mirror.push(wait)

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    @functools.cached_property
    def record(self) -> Record:
        return Record.read(self.path / "run.json")

    @property
    def options(self) -> RunOptions:
        """Those that the run was trained with, whatever the command line says."""
        return self.record.options

    @property
    def directions(self) -> Directions:
        return self.record.directions

    def data_store(self, data_dir: str | None) -> Store:
        """The dataset that --data_dir names. By default it is inside the run."""
        return Store.at(data_dir) if data_dir else self.store / "data"

    def data_dir_for(self, dataset: Store) -> str | None:
        """The opposite of `data_store`."""
        return None if dataset == self.data_store(None) else dataset.location

    def write_record(self, record: Record, vocabulary: Vocabulary) -> None:
        # The record goes first: a folder that has a vocabulary but no record is taken for somebody else's.
        write_json(self.path / "run.json", record.to_json())
        write_bytes(self.path / record.vocabulary_file, vocabulary.content)
        self.record = record

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        file = self.path / self.record.vocabulary_file
        vocabulary = load_vocabulary(file)
        if vocabulary.sha256 != self.record.vocabulary_sha256:
            raise UserError(
                f"{file} is not the vocabulary that this run was trained with: its content hash differs. "
                "Copy the original back from the dataset."
            )
        return vocabulary

    def write_sets(self, dev: Sequence[EvalSet], test: Sequence[EvalSet]) -> None:
        """The run keeps its own copy, since runs that share a dataset may be scored on different sets."""
        roles = {"dev": dev, "test": test}
        write_json(self.path / "sets.json", {role: list(map(dataclasses.asdict, roles[role])) for role in roles})

    def has_sets(self) -> bool:
        return (self.path / "sets.json").exists()

    def sets(self, role: str) -> list[EvalSet]:
        """The run's `dev` or `test` sets."""
        if not self.has_sets():
            return []
        file, remedy = self.path / "sets.json", "Delete it, and give --dev and --test again."
        stored = read_stored(file, dict[str, list[dict[str, Any]]], remedy)
        try:
            return getattr(convert(migration.migrate_sets(stored, self.directions), _Sets), role)
        except INVALID as error:
            raise UserError(f"{file} is damaged ({error}). {remedy}") from None

    def main_sets(self) -> list[EvalSet]:
        """The first dev set of each direction, without the sentences that were trained on. They choose for the run.

        The sets that a fine-tuned run takes from its parent only show what it forgets.
        """
        dev = [each for each in self.sets("dev") if not each.name.startswith(PARENT_PREFIX)]
        return [each.part(each.unseen) for each in first_of_each(dev) if each.unseen]

    def scores(self, role: str) -> list[Event]:
        """The history's scores on the `dev` or `test` sets as they are now, by today's search and scoring options."""
        events, found = [event for event in History(self.path).read() if event["event"] == "eval"], []
        for each in self.sets(role):
            own, current = (
                [event for event in events if event["set"] == each.name],
                self.record.scoring_id([each], role),
            )
            migration.migrate_scores(own, current, functools.partial(self._count_tokens, each))
            found += [event for event in own if event.get("basis") == current]
        return sorted(found, key=lambda event: event["step"])

    def _count_tokens(self, eval_set: EvalSet) -> int:
        return sum(len(ids) + 1 for ids in self.vocabulary.encode([normalise(line) for line in eval_set.references[0]]))

    def dev_scores(self) -> dict[int, dict[str, Event]]:
        """`scores("dev")` by step and by the name of the set."""
        by_step: dict[int, dict[str, Event]] = {}
        for event in self.scores("dev"):
            by_step.setdefault(event["step"], {})[event["set"]] = event
        return by_step

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Makes this process the only trainer of the run. The kernel ends the lock however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        refusal = f"another process is training in {self.path}. Wait for it to end, or give another --output_dir."
        with locks.alone(self.path / ".lock", refusal, sign_of_life=self.path / "evaluator" / "chief.alive"):
            remove_leftovers(self.checkpoints_dir)
            with self.mirror.leased() if self.mirror else contextlib.nullcontext():
                yield

    def is_locked(self) -> bool:
        """Whether a process is training in the run. Asking changes nothing."""
        return self.mirror.is_leased() if self.mirror else locks.is_held(self.path / ".lock")

    def checkpoint_path(self, step: int) -> Path:
        return self.checkpoints_dir / f"step-{step}"

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, oldest first."""
        found = (re.fullmatch(r"step-([0-9]+)", path.name) for path in self.checkpoints_dir.glob("step-*"))
        return sorted(int(match[1]) for match in found if match)

    def latest_progress(self) -> dict[str, Any]:
        """The training loop's state at the newest checkpoint whose `state.json` is whole."""
        for step in reversed(self.steps()):
            try:
                return Checkpoint.open(self.checkpoint_path(step)).progress
            except DamagedCheckpoint:
                if step not in self.steps():  # A newer one has replaced it since it was listed.
                    return self.latest_progress()
                log.warning("%s is damaged, and is passed over.", self.checkpoint_path(step))
        return {}

    def load(self, choice: str, read: Callable[[Checkpoint], T]) -> tuple[Checkpoint, T]:
        """Opens a checkpoint and reads from it. If training prunes it meanwhile, the choice is made again."""
        while True:
            steps = self.steps()
            try:
                checkpoint = self.checkpoint(choice)
                return checkpoint, read(checkpoint)
            except UserError:
                if self.steps() == steps:
                    raise

    def checkpoint(self, choice: str) -> Checkpoint:
        """Opens `best`, `last`, `average` or a step."""
        steps = self.steps()
        if not steps:
            raise UserError(f"{self.path} has no checkpoint yet. Train it first, or wait for the first save.")
        if choice == "average":
            path = self.checkpoints_dir / "average"
            if not path.is_dir():
                raise UserError(f"--checkpoint=average: {self.path} has none. Run the `average` command first.")
        else:
            best = self.latest_progress().get("best_step") if choice == "best" else None
            step = int(choice) if choice.isdecimal() else steps[-1] if best is None else best
            if step not in steps:
                kept = ", ".join(map(str, steps))
                raise UserError(f"--checkpoint={choice}: {self.path} has no step {step}. It keeps {kept}.")
            path = self.checkpoint_path(step)
        checkpoint = Checkpoint.open(path, self.fetch)
        if checkpoint.vocabulary_sha256 != self.record.vocabulary_sha256:
            raise UserError(f"{path} was trained with another vocabulary than its run. Move it back to its own.")
        return checkpoint

    def prune(self, keep_latest: int, spare: Collection[int | None]) -> None:
        for step in self.steps()[:-keep_latest]:
            if step not in spare:
                remove_directory(self.checkpoint_path(step))

    def knows_tag(self, tag: str | None) -> bool:
        return {*(tag or "").split()} <= {*self.record.source_tags}

    def require_tag(self, tag: str | None) -> None:
        """Refuses a source tag that the model has never read."""
        if not self.knows_tag(tag):
            tags = self.record.source_tags
            known = f"It knows {', '.join(tags)}" if tags else "It was trained without tags"
            raise UserError(f"the run in {self.path} does not know the tag {tag!r}. {known}.")

    def require_task(self, task: Task) -> None:
        """As `require_tag`, and refuses text without a tag if the model has never read any."""
        self.require_tag(self.directions.source_tag(task))
        if (
            not task.tag
            and task not in self.record.tasks
            and any(each.direction == task.direction for each in self.record.tasks)
        ):
            raise UserError(
                f"the run in {self.path} was trained only on tagged text. "
                f"Give --source_tag with one of its tags: {', '.join(self.record.source_tags)}."
            )

    def hypotheses_path(self, set_name: str, step: int) -> Path:
        return self.path / "eval" / set_name / f"step-{step}.txt"

    def describe(self, choice: str) -> dict[str, Any]:
        checkpoint, weights = self.load(choice, lambda found: found.read(WEIGHTS))
        return {
            "step": checkpoint.step,
            "weights_sha256": checkpoint.weights_sha256,
            "parameters": sum(array.size for array in weights.values()),
            "best_step": self.latest_progress().get("best_step"),
            "checkpoints": self.steps(),
            "data_fingerprint": self.record.data_fingerprint,
            "directions": self.directions,
            "options": self.record.flags(),
            **{key: self.record.to_json()[key] for key in ("base_model", "tuning")},
        }
