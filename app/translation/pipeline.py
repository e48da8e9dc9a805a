"""Trained runs as objects that translate text. `translate`, `compare`, synthetic corpora and the API use them."""

import collections
import dataclasses
import functools
import itertools
import logging
from collections.abc import Iterable, Sequence, Set
from typing import TYPE_CHECKING, Any

from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions, TagOptions, TextOptions, TranslationOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.memory import FEWEST_FITTED, MemoryOptions
from app.config.settings import Settings, section_of
from app.engines.engine import Engine
from app.engines.loading import load_engine
from app.runs.corrections import read_corrections
from app.runs.directory import Run
from app.runs.trained_model import TrainedModel
from app.translation import confidence
from app.translation.directions import chosen_search, chosen_task, chosen_tasks, directions_of, legs
from app.translation.given_files import reading_of
from app.translation.memory.entries import Entries, Entry
from app.translation.memory.files import MemoryFiles
from app.translation.memory.lookup import Memory
from app.translation.results import Translation, combined
from app.translation.text.path import TextPath
from app.translation.translator import Advance, Relay, Translator
from data_gen.base.errors import UserError
from data_gen.corpora.corpus import NOT_UNICODE
from data_gen.options import DataOptions, direction_flags
from data_gen.text.directions import Directions, Task
from data_gen.text.languages import Direction
from data_gen.text.segment import Segment

if TYPE_CHECKING:
    from app.translation.documents import Document

log = logging.getLogger(__name__)

_DECODING = (SearchOptions, SamplingOptions, TagOptions, DeviceOptions)
SECTIONS = (CheckpointOptions, TranslationOptions, TextOptions, MemoryOptions, *_DECODING)
_SEEDS = 2**31  # No --seed reaches this, so the second sample of one seed is never the first of another.


@dataclasses.dataclass(frozen=True)
class PairScore:
    loss: float  # The mean negative log-likelihood of a target token.
    log_probability: float
    tokens: int  # With EOS.


@dataclasses.dataclass
class LimitCounts:
    """How many lines were too long to translate whole, or reached the length limit, and what was repaired."""

    split: int = 0
    cut_off: int = 0
    several: int = 0  # Lines of more than one sentence.
    repairs: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)  # By kind.

    def add(self, found: Sequence[Sequence[Translation[Any]]]) -> None:
        self.split += sum(best.pieces > 1 for best, *_ in found)
        self.cut_off += sum(best.cut_off for best, *_ in found)
        self.several += sum(best.sentences > 1 for best, *_ in found)
        self.repairs.update(repair.kind for best, *_ in found for repair in best.repairs)

    def warn(self, where: str, remedy: str = "`translate --output_format=jsonl` lists them") -> None:
        if self.several:
            log.info("%s: %d long lines were translated in pieces, one for each sentence.", where, self.several)
        if self.split:
            log.warning("%s: %d long lines were translated in pieces.", where, self.split)
        if self.cut_off:
            flags = "--max_length_ratio, --extra_length"
            log.warning("%s: %d translations reached the length limit (%s).", where, self.cut_off, flags)
        if self.repairs:
            kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(self.repairs.items()))
            log.warning("%s: the model's output needed repairs (%s). %s.", where, kinds, remedy)


class Pipelines:
    """A run, or an ensemble of runs, with a pipeline for each task. Their one engine starts on first use."""

    def __init__(self, trained: Sequence[TrainedModel], settings: Settings, tasks: Sequence[Task] = ()) -> None:
        """`tasks` are those that will be used: by default, all that the flags allow."""
        self.trained, self.settings, self.runs = trained, settings, [each.run for each in trained]
        self.directions = _shared_directions(*self.runs)
        self.tasks = list(tasks) or chosen_tasks(self.runs[0], settings, self.directions)
        self.sampling, self.count = settings.section(SamplingOptions), settings.section(TranslationOptions).n_best
        self._devices, self._search = settings.section(DeviceOptions), self.search(self.directions[0])
        _warn_of_idle_flags(settings.typed, self._search, self.sampling)
        self.reads_matches = all(run.options.matches.with_matches for run in self.runs)
        self.memories = settings.section(MemoryOptions).memory
        if self.memories and not self.reads_matches:
            log.info("This model was trained without matches (--with_matches), so only exact matches are used.")
        self.uses_corrections = False  # What scores a model, or makes a corpus with it, wants its own work.
        self._engine: Engine | None = None
        self._pipelines: dict[Task, Pipeline] = {}

    @classmethod
    def open(cls, settings: Settings) -> "Pipelines":
        """The run in --output_dir, with those of --ensemble, and with its corrections if one translation is wanted."""
        choice, others = settings.section(CheckpointOptions).checkpoint, settings.section(TranslationOptions).ensemble
        first = TrainedModel.open(settings.section(LocationOptions).run, choice)
        # A step number refers to the first run only, so the others take their best checkpoint.
        choice = "best" if choice.isdecimal() else choice
        opened = cls([first, *(TrainedModel.named("ensemble", value, choice) for value in others)], settings)
        opened.uses_corrections = opened.count == 1 and not opened.sampling.sampling
        return opened

    def of(self, task: Task) -> "Pipeline":
        if task not in self._pipelines:
            self._pipelines[task] = Pipeline(self, task)
        return self._pipelines[task]

    def chosen(self) -> "Pipeline":
        """That of the one task which the flags ask for."""
        return self.of(chosen_task(self.runs[0], self.settings, self.directions))

    def search(self, direction: Direction) -> SearchOptions:
        """Where a search flag is not given, the first run's own value holds."""
        search = chosen_search(self.runs[0], self.settings, direction)
        if self.count <= search.beam_size or self.sampling.sampling:
            return search
        if "beam_size" in self.settings.typed:
            raise UserError(f"--n_best={self.count} needs a --beam_size of at least {self.count}.")
        return dataclasses.replace(search, beam_size=self.count)

    def translator(self, task: Task, lines_at_once: int | None = None) -> Translator:
        """Of a trained direction. A process that only translates gives `lines_at_once`, to tune the engine for that."""
        self._engine = self._engine or load_engine(
            self.trained, self._devices, self._search, self.sampling, self.count, lines_at_once
        )
        return Translator.of(self._engine, self.runs, task, self.search(task.direction))

    @functools.cached_property
    def confidence_weights(self) -> dict[str, dict[str, float]]:
        """By direction, if they were fitted to this very model."""
        first, *others = self.trained
        fit = first.run.record.confidence
        holds = fit and not others and not self.sampling.sampling and fit.weights_sha256 == first.sha256
        return fit.weights if fit and holds else {}


class Pipeline:
    """Translates for one task. Making one checks the task, and reads the glossary and the memories."""

    def __init__(self, owner: Pipelines, task: Task) -> None:
        self._owner, self.trained, self.sampling, settings = owner, owner.trained, owner.sampling, owner.settings
        self.task, self.direction, self.source_tag = task, task.direction, owner.directions.source_tag(task)
        self._legs = [Task(leg, task.tag) for leg in legs(owner.directions, task.direction)]
        for run, leg in itertools.product(owner.runs, self._legs):
            run.require_task(leg)
        self.search, link = owner.search(self._legs[-1].direction), self._legs[0].direction.target
        if len(self._legs) > 1:
            log.warning("the model was not trained from %s, so it translates through %s.", self.direction, link)
        self.data = section_of(DataOptions, settings.values | direction_flags([self.direction]))  # How text is read.
        self.seed, self.memories, text = self.data.seed, owner.memories, settings.section(TextOptions)
        used = directions_of([*owner.tasks, task])
        glossary, data = reading_of(text.glossary or "", "glossary", self.data, owner.directions, used)
        self.text_path = TextPath(dataclasses.replace(text, glossary=glossary or None), data, self.direction)
        self._memory_files = [
            MemoryFiles(*reading_of(spec, "memory", self.data, owner.directions, used), self.direction)
            for spec in self.memories
        ]
        corrections = read_corrections(owner.runs[0], task) if owner.uses_corrections else []
        self._corrections = Entries.of(Entry(*each[:3]) for each in corrections) if corrections else None
        self._translator: Translator | None = None

    def start(self, lines_at_once: int | None = None) -> Translator:
        """Loads the models, if no other pipeline has. `lines_at_once` is that of `Pipelines.translator`."""
        if not self._translator:
            translators = (self._owner.translator(leg, lines_at_once) for leg in self._legs)
            self._translator = functools.reduce(Relay, translators)
        return self._translator

    def translate(self, lines: Iterable[str]) -> list[str]:
        """The best translation of each line. A blank line gives a blank one."""
        return [best.text for best, *_ in self.n_best(lines)]

    def n_best(
        self,
        lines: Iterable[str],
        *,
        first_line: int = 0,
        advance: Advance = lambda _: None,
    ) -> list[list[Translation[str]]]:
        """The `n_best` translations of each line, with their scores, best first.

        A sample depends on the seed and on its line's number, counted from `first_line`. `advance` is told how
        many more lines are done.
        """
        found = self.n_best_segments(list(map(Segment, _checked(lines))), first_line, advance)
        return [[combined(each.text.text, [each]) for each in ranked] for ranked in found]

    def n_best_segments(
        self,
        segments: Sequence[Segment],
        first_line: int = 0,
        advance: Advance = lambda _: None,
        memory: Memory | None = None,
    ) -> list[list[Translation[Segment]]]:
        """As `n_best`, for text that may have codes. `memory` takes the place of the pipeline's own."""
        path, memory, weights = self.text_path, memory or self._memory(), self._confidence_weights
        draws = self._owner.count if self.sampling.sampling else 1
        rounds = []
        for draw in range(draws):
            labels = [f"{self.seed + draw * _SEEDS}/{first_line + number}" for number in range(len(segments))]
            rounds.append(memory.translate(path, self.start, segments, labels, lambda done: advance(done / draws)))
        if draws == 1:
            return [
                [confidence.rated(weights, segment, each) for each in ranked]
                for segment, ranked in zip(segments, rounds[0], strict=True)
            ]
        return [
            sorted((each for (each,) in drawn), key=lambda each: -each.score) for drawn in zip(*rounds, strict=True)
        ]

    def memory_for(self, document: "Document") -> Memory:
        """The memories, and then the document's own finished units. The document takes its whole units from them."""
        memory, weights = self._memory().with_pairs(document.finished), self._confidence_weights

        def exact(whole: Segment) -> Translation[Segment] | None:
            (found,) = memory.look_up([whole], self.text_path)
            return confidence.rated(weights, whole, found) if isinstance(found, Translation) else None

        if memory.parts:
            document.recall(exact)
        return memory

    def require_confidence(self) -> None:
        if self._confidence_weights is None:
            raise UserError(
                "--min_confidence needs a confidence, and this model has none. It is fitted at the end of training, on "
                f"{FEWEST_FITTED} dev sentences or more, and holds for the best checkpoint without --ensemble or "
                "--sampling. To add it to a run, give its training command again with --fit_confidence=1000."
            )

    @property
    def _confidence_weights(self) -> dict[str, float] | None:
        return self._owner.confidence_weights.get(str(self.direction))

    def _memory(self) -> Memory:
        found = (self._corrections, *(files.entries() for files in self._memory_files))
        return Memory(tuple(each for each in found if each is not None), self._owner.reads_matches)

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[PairScore]:
        """How likely the model finds each target as the translation of its source."""
        left, right = _checked(sources), _checked(targets)
        if len(left) != len(right):
            raise UserError(f"there are {len(left)} sources but {len(right)} targets. Give one target for each.")
        found = [scores.log_probabilities for scores in self.start().score(left, right)]
        totals = [(float(each.sum(dtype="float64")), len(each)) for each in found]
        return [PairScore(abs(total) / tokens, total, tokens) for total, tokens in totals]


def _warn_of_idle_flags(typed: Set[str], search: SearchOptions, sampling: SamplingOptions) -> None:
    """Names the flags on the command line that belong to the kind of search that was not chosen."""
    if not sampling.sampling:
        for flag in sorted(typed & {"temperature", "top_k"}):
            log.warning("--%s has no effect without --sampling.", flag)
    elif "beam_size" in typed and search.beam_size > 1:
        log.warning("--beam_size has no effect with --sampling, which draws one token at a time.")
    if (idle := typed & {"no_repeat", "repetition_penalty"}) and (sampling.sampling or search.beam_size == 1):
        log.warning("--%s has no effect without beam search.", min(idle))


def _shared_directions(first: Run, *others: Run) -> Directions:
    """Those that all the runs of an ensemble have, and are asked for by the same tag."""
    shared = first.directions
    for other in others:
        if other.vocabulary.sha256 != first.vocabulary.sha256:
            raise UserError(
                f"--ensemble: {other.path} has another vocabulary than {first.path}. "
                "Train the runs of an ensemble on one --data_dir, or with one --vocab_file."
            )
        own = other.directions
        alike = [way for way in shared if way in own and own.source_tag(Task(way)) == shared.source_tag(Task(way))]
        if not alike:
            raise UserError(
                f"--ensemble: {other.path} translates {own}, "
                f"but {first.path} translates {first.directions}. Give runs of the same directions."
            )
        shared = Directions(alike, shared.tagged)
    return shared


def _checked(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str | bytes):
        raise UserError("give a list of sentences, not one string: [text].")
    texts = list(lines)
    for index, text in enumerate(texts):
        if not isinstance(text, str) or NOT_UNICODE.search(text):
            raise UserError(f"item {index} is not valid text: {text!r:.60}. Give a string for each sentence.")
    return texts
