"""What a run is, apart from its weights: its `run.json`. docs/run-format.md describes the keys."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

import msgspec

from app.config.decoding import SearchOptions
from app.config.run_options import RunOptions
from app.config.settings import section_of
from app.runs import migration
from app.runs.history import scoring_id
from data_gen.base.errors import UserError
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions, direction_flags
from data_gen.storage.stored import INVALID, MISSHAPEN, read_stored
from data_gen.text.directions import Directions, Task, convert
from data_gen.text.languages import Direction, closest_direction
from data_gen.vocabulary import Vocabulary

FORMAT = 3


@dataclasses.dataclass(frozen=True)
class BaseModel:
    """The published model that a run descends from."""

    name: str
    type: str  # Transformers' `model_type`.
    revision: str | None = None
    license: str | None = None
    largest_weight: float = 0.0


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a fine-tuned run took its first weights from."""

    location: str
    checkpoint: str
    # The fingerprint of the parent's pairs that the run keeps in `replay`, and trains on too.
    replay: str | None = None
    # Where the run has several directions: what --tune_search chose for each in the parent.
    searches: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What --tune_search chose."""

    search: dict[str, Any]  # By flag name. It holds for each direction that has none of its own.
    made_for: str  # `TrainState.best` at the time.
    by_direction: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)


class BandScore(TypedDict):
    band: str
    sentences: int
    bleu: float
    chrf: float


@dataclasses.dataclass(frozen=True)
class Confidence:
    """What --fit_confidence found."""

    made_for: str  # The best step, the dev sets and the search at the time.
    weights_sha256: str  # Of the only weights that it holds for.
    weights: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)  # By direction, then by feature.
    # By dev set, with the training text as the memory.
    bands: dict[str, list[BandScore]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Record:
    options: RunOptions
    directions: Directions
    tasks: list[Task]  # What the weights were trained on, also in the parent.
    vocabulary_file: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]{0,99}\Z")]
    vocabulary_sha256: str
    longest_source: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] = 256  # In tokens.
    data_dir: str | None = None  # None for `data` inside the run, so that the two can be moved together.
    data_fingerprint: str = ""  # Empty for imported or averaged weights.
    matches_sha256: str = ""  # Of the matches that it trains with.
    data_summary: list[str] = dataclasses.field(default_factory=list)
    data_warnings: list[str] = dataclasses.field(default_factory=list)
    # The data flags that a time budget chose.
    planned_data: dict[str, int | bool] = dataclasses.field(default_factory=dict)
    parent: Origin | None = None
    base_model: BaseModel | None = None
    tuning: Tuning | None = None
    confidence: Confidence | None = None

    @classmethod
    def of_import(cls, flags: Mapping[str, Any], direction: Direction, vocabulary: Vocabulary) -> "Record":
        directions, tasks = Directions([direction]), [Task(direction)]
        return cls(RunOptions.of(flags), directions, tasks, vocabulary.filename, vocabulary.sha256)

    @classmethod
    def read(cls, file: Path) -> "Record":
        remedy = "Restore it, or use another --output_dir."
        stored = read_stored(file, dict[str, Any], remedy)
        if isinstance(version := stored.get("format"), int) and version > FORMAT:
            raise UserError(f"{file} has format {version}, and this Lockstep reads up to {FORMAT}. Upgrade it.")
        try:
            is_old = msgspec.convert(version, int) < FORMAT
            return cls.from_json(migration.migrate_record(stored, file.parent) if is_old else stored)
        except (*INVALID, *MISSHAPEN, UserError) as error:
            raise UserError(f"{file} is damaged ({error}). {remedy}") from None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        flags = migration.UNSTORED_OPTIONS | stored["options"]
        sections = {field.name: flags for field in dataclasses.fields(RunOptions)}  # Each takes its own.
        record = convert(stored | {"options": sections | {"seed": flags["seed"]}}, cls)
        section_of(DataOptions, record.flags())  # Checks the languages and the seed.
        if record.tuning:
            convert([record.tuning.search, *record.tuning.by_direction.values()], list[SearchOptions])
        if record.parent:
            convert(list(record.parent.searches.values()), list[SearchOptions])
        tagged = convert(stored.get("tagged"), list[str] | None)  # type: ignore[arg-type]
        return dataclasses.replace(record, directions=Directions(record.directions, tagged))

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {
            "format": FORMAT,
            "options": self.options.flags(),
            "tagged": self.directions.tagged,
        }

    def flags(self) -> dict[str, Any]:
        """The flags that describe the run, by name."""
        flags = self.options.flags() | direction_flags(self.directions) | {"data_dir": self.data_dir}
        if self.parent:
            flags |= {"warm_start_from": self.parent.location, "checkpoint": self.parent.checkpoint}
        return flags

    def shared_with(self, others: Directions) -> dict[Direction, Direction]:
        """For each of its directions that `others` has too, in any spelling or variety, that of `others`."""
        found = {each: each if each in others else closest_direction(others, *each) for each in self.directions}
        return {
            each: other
            for each, other in found.items()
            if other and (other == each or closest_direction(self.directions, *other) == each)
        }

    @property
    def source_tags(self) -> list[str]:
        """Each tag that the model has read before a source."""
        return sorted({tag for task in self.tasks for tag in (self.directions.source_tag(task) or "").split()})

    def final_search(self, direction: Direction | None = None) -> SearchOptions:
        """For testing and translating. Dev scores in training keep `options.search`, so that they can be compared."""
        way = str(direction or self.directions[0])
        tuned = self.parent.searches.get(way, {}) if self.parent else {}
        if self.tuning and self.options.selection.tune_search:
            tuned = tuned | self.tuning.by_direction.get(way, self.tuning.search)
        return section_of(SearchOptions, vars(self.options.search) | tuned)

    def as_scored(self, dev: Sequence[EvalSet]) -> list[EvalSet]:
        """The part of each dev set that training scores."""
        most = self.options.selection.dev_sentences
        return [each.sample(most) if most else each for each in dev]

    def scoring_id(self, sets: Sequence[EvalSet], role: str = "dev") -> str:
        """Of a score on these sets under the run's own options."""
        if role == "dev":
            return scoring_id(self.options.search, self.options.scoring, self.as_scored(sets), self.directions)
        by_search: dict[SearchOptions, list[EvalSet]] = {}
        for each in sets:
            by_search.setdefault(self.final_search(each.direction), []).append(each)
        return "+".join(
            scoring_id(search, self.options.scoring, own, self.directions) for search, own in by_search.items()
        )
