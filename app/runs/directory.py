"""The run directory: its record (`run.json`), its copy of the vocabulary, and its checkpoints."""

import contextlib
import dataclasses
import functools
import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from app.config.decoding import SearchOptions
from app.config.model import ModelOptions
from app.config.run_options import RUN_SECTIONS
from app.config.scoring import ScoringOptions
from app.config.settings import section_of
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.history import Event, History, scoring_basis
from app.runs.mirror import mirror_of
from data_gen.base.errors import DamagedCheckpoint, UserError
from data_gen.base.schema import Section
from data_gen.dataset import EvalSet, check_set_name
from data_gen.options import DataOptions
from data_gen.storage import locks
from data_gen.storage.atomic import remove_directory, remove_leftovers, write_bytes, write_json
from data_gen.storage.stored import INVALID, read_stored
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary, load_vocabulary, tag_token

log = logging.getLogger(__name__)

S = TypeVar("S", bound=Section)
T = TypeVar("T")

FORMAT = 2
# The model options that format 1 has. A reader of that format would pass over any other, and compute something else.
_FIRST_MODEL_OPTIONS = (
    *("encoder_layers", "decoder_layers", "hidden_size", "filter_size"),
    *("num_heads", "activation", "positions", "source_bias"),
)


@dataclasses.dataclass(frozen=True)
class Record:
    """What a run is, apart from its weights."""

    options: dict[str, Any]  # By flag name. An option that is absent has its default.
    vocabulary_file: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]{0,99}\Z")]
    vocabulary_sha256: str
    data_fingerprint: str = ""
    data_summary: list[str] = dataclasses.field(default_factory=list)
    data_warnings: list[str] = dataclasses.field(default_factory=list)
    tags: list[str] = dataclasses.field(default_factory=list)
    longest_source: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] = 256  # In tokens.
    format: int = 1  # The oldest that can hold the run.

    @property
    def decoding_options(self) -> dict[str, Any]:
        """For testing and translating, with what --tune_search chose. Dev scores in training keep one search."""
        return self.options | (self.options.get("tuned", {}) if self.options.get("tune_search") else {})

    def basis(self, sets: Sequence[EvalSet], role: str = "dev") -> str:
        """The basis of a score on these sets under the run's own options."""
        options = self.decoding_options if role == "test" else self.options
        search, scoring = section_of(SearchOptions, options), section_of(ScoringOptions, options)
        return scoring_basis(search, scoring, sets, section_of(DataOptions, options).target_lang)


class BaseModel(msgspec.Struct, frozen=True, rename=lambda name: f"base_model_{name}"):
    """The published model that a run descends from. A record holds it among its options, as `base_model_*`."""

    name: str
    type: str  # Transformers' `model_type`.
    revision: str | None = None
    license: str | None = None
    largest_weight: float = 0.0

    def options(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)


class _Origin(msgspec.Struct):
    """The options of a record that belong to no stored section."""

    source_lang: str
    target_lang: str
    data_dir: str | None = None
    warm_start_from: str | None = None
    checkpoint: str = ""
    tuned: SearchOptions | None = None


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


def _base_model(record: Record) -> BaseModel | None:
    return msgspec.convert(record.options, BaseModel) if "base_model_name" in record.options else None


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints_dir = path / "checkpoints"
        self.mirror = mirror_of(path)  # Of a run in a bucket, whose local copy `path` is.
        self.refresh()

    @classmethod
    def open(cls, path: Path) -> "Run":
        run = cls(path)
        run.require()
        return run

    def require(self) -> None:
        if not self.exists():
            raise UserError(f"{self.path} is not a run: it has no run.json. Give the --output_dir that you trained in.")

    def refresh(self) -> None:
        """For a run in a bucket, downloads what its writer has changed."""
        if self.mirror:
            self.mirror.pull()

    def upload(self, wait: bool = False) -> None:
        """For a run in a bucket, uploads what this process has changed."""
        if self.mirror:
            self.mirror.push(wait)

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    @functools.cached_property
    def record(self) -> Record:
        file = self.path / "run.json"
        remedy = "Restore it, or use another --output_dir."
        stored = read_stored(file, dict[str, Any], remedy)
        if isinstance(version := stored.get("format"), int) and version > FORMAT:
            raise UserError(f"{file} has format {version}, and this Lockstep reads up to {FORMAT}. Upgrade it.")
        try:
            record = msgspec.convert({**stored, "format": version}, Record)
            for kind in (*RUN_SECTIONS, DataOptions, _Origin):
                msgspec.convert(record.options, kind)
            _base_model(record)
        except (*INVALID, UserError) as error:
            raise UserError(f"{file} is damaged ({error}). {remedy}") from None
        return record

    def stored_options(self) -> dict[str, Any]:
        return dict(self.record.options) if self.exists() else {}

    def section(self, kind: type[S]) -> S:
        """The options that the run was trained with, whatever the command line says."""
        return section_of(kind, self.record.options)

    @property
    def languages(self) -> tuple[str, str]:
        data = self.section(DataOptions)
        return data.source_lang, data.target_lang

    @property
    def reverse_tag(self) -> str | None:
        """With --both_directions, the tag after which the run translates from its target language."""
        return self.section(DataOptions).reverse_tag

    @property
    def directions(self) -> list[tuple[str, str]]:
        return [self.languages, self.direction(self.reverse_tag)] if self.reverse_tag else [self.languages]

    def direction(self, tag: str | None) -> tuple[str, str]:
        """The source and the target language of text with this tag."""
        source, target = self.languages
        return (target, source) if tag and tag == self.reverse_tag else (source, target)

    @property
    def base_model(self) -> BaseModel | None:
        return _base_model(self.record)

    def write_record(self, record: Record, vocabulary: Vocabulary) -> None:
        later = (field for field in dataclasses.fields(ModelOptions) if field.name not in _FIRST_MODEL_OPTIONS)
        is_plain = all(record.options.get(field.name, field.default) == field.default for field in later)
        record = dataclasses.replace(record, format=1 if is_plain and vocabulary.kind != "pretrained" else FORMAT)
        # The record goes first: a folder that has a vocabulary but no record is taken for somebody else's.
        write_json(self.path / "run.json", dataclasses.asdict(record))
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

    def sets(self, role: str) -> list[EvalSet]:
        """The run's `dev` or `test` sets."""
        file = self.path / "sets.json"
        remedy = "Delete it, and give --dev and --test again."
        return getattr(read_stored(file, _Sets, remedy), role) if file.exists() else []

    def basis(self, sets: Sequence[EvalSet], role: str = "dev") -> str:
        return self.record.basis(sets, role)

    def scores(self, role: str) -> list[Event]:
        """The history's scores on the `dev` or `test` sets as they are now, by today's search and scoring options."""
        events, found = [event for event in History(self.path).read() if event["event"] == "eval"], []
        for each in self.sets(role):
            own = [event for event in events if event["set"] == each.name]
            expected: dict[str, Any] = {"basis": self.basis([each], role)}
            if all(event.get("basis") != expected["basis"] for event in own):
                # An earlier release's scores, with another tokenizer, stand until the set is scored anew.
                expected["basis"] = scoring_basis(
                    self.section(SearchOptions), self.section(ScoringOptions), [each], None
                )
            if any("tokens" in event and "basis" not in event for event in own):
                # Earlier releases stored no basis. Such a score must match the set in what it did store.
                references = self.vocabulary.encode([normalise(line) for line in each.references[0]])
                expected |= {"tokens": sum(len(ids) + 1 for ids in references), "signature": own[-1].get("signature")}
            for event in own:
                if all(event.get(key, expected[key]) == expected[key] for key in ({"basis"} & {*event} or expected)):
                    found.append(event)
        return sorted(found, key=lambda event: event["step"])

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
        checkpoint = Checkpoint.open(path)
        if checkpoint.vocabulary_sha256 != self.record.vocabulary_sha256:
            raise UserError(f"{path} was trained with another vocabulary than its run. Move it back to its own.")
        return checkpoint

    def prune(self, keep_latest: int, spare: Collection[int | None]) -> None:
        for step in self.steps()[:-keep_latest]:
            if step not in spare:
                remove_directory(self.checkpoint_path(step))

    def knows_tag(self, tag: str | None) -> bool:
        return tag is not None and tag.strip("<>") in self.record.tags

    def check_tag(self, tag: str | None) -> str | None:
        """Returns a source tag as the model knows it."""
        if tag and not self.knows_tag(tag):
            known = f"It knows {', '.join(self.record.tags)}" if self.record.tags else "It was trained without tags"
            raise UserError(f"the run in {self.path} does not know the tag {tag!r}. {known}.")
        return tag and tag.strip("<>")

    def check_untagged(self) -> None:
        """Refuses text without a tag, if the model has never seen any."""
        if self._always_tagged:
            raise UserError(
                f"the run in {self.path} was trained only on tagged text. "
                f"Give --source_tag with one of its tags: {', '.join(self.record.tags)}."
            )

    @functools.cached_property
    def _always_tagged(self) -> bool:
        """Every run holds the summary of its data, even when the dataset is gone. A parent's data counts too."""
        run, seen = self, set()
        while run.exists() and run.record.tags and run.path not in seen:
            seen.add(run.path)
            corpora = [line for line in run.record.data_summary if re.match(r"Corpus .* read, [1-9]", line)]
            if not corpora or not all(any(tag_token(tag) in line for tag in run.record.tags) for line in corpora):
                return False
            if not (parent := run.record.options.get("warm_start_from")):
                return True
            run = Run(Path(parent))
        return False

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
            "options": self.record.options,
        }
