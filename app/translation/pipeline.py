"""Trained runs as one object that translates text. `translate`, `compare`, synthetic corpora and the API use it."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Iterable, Sequence, Set
from typing import TYPE_CHECKING, Any

from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions, TagOptions, TextOptions, TranslationOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.memory import FEWEST_FITTED, MemoryOptions
from app.config.settings import Settings, section_of
from app.engines.loading import load_engine
from app.runs.directory import Run
from app.runs.trained_model import TrainedModel
from app.translation import confidence
from app.translation.directions import chosen_task, over_run
from app.translation.memory.files import MemoryFiles
from app.translation.memory.lookup import Memory
from app.translation.results import Translation, combined
from app.translation.text.path import TextPath
from app.translation.translator import Advance, Translator
from data_gen.base.errors import UserError
from data_gen.corpora.corpus import NOT_UNICODE
from data_gen.options import DataOptions, direction_flags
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


class Pipeline:
    """A run, or an ensemble of runs. Making one checks them; the engine starts in `start`, or on the first use."""

    def __init__(self, trained: Sequence[TrainedModel], settings: Settings) -> None:
        """Where a search flag is not given, the first run's own value holds."""
        self.trained, first = trained, trained[0].run
        for other in trained[1:]:
            _require_alike(first, other.run)
        self.search, self.sampling = over_run(settings, first).section(SearchOptions), settings.section(SamplingOptions)
        self._count, self._devices = settings.section(TranslationOptions).n_best, settings.section(DeviceOptions)
        if self._count > self.search.beam_size and not self.sampling.sampling:
            if "beam_size" in settings.typed:
                raise UserError(f"--n_best={self._count} needs a --beam_size of at least {self._count}.")
            self.search = dataclasses.replace(self.search, beam_size=self._count)
        _warn_of_idle_flags(settings.typed, self.search, self.sampling)
        task = chosen_task(first, settings)
        self.direction, self.source_tag = task.direction, first.directions.source_tag(task)
        self.source_lang, self.target_lang = map(str, self.direction)
        for each in trained:
            each.run.require_tag(self.source_tag)
        self.data = section_of(DataOptions, settings.values | direction_flags([self.direction]))  # How text is read.
        self.seed, self.text_path = self.data.seed, TextPath(settings.section(TextOptions), self.data)
        self._translator: Translator | None = None
        self.reads_matches = all(each.run.options.matches.with_matches for each in trained)
        self.memories = settings.section(MemoryOptions).memory
        self._memory_files = MemoryFiles(self.memories, self.data)
        if self.memories and not self.reads_matches:
            log.info("This model was trained without matches (--with_matches), so only exact matches are used.")

    @classmethod
    def open(cls, settings: Settings) -> "Pipeline":
        """The run in --output_dir, with those of --ensemble."""
        choice, others = settings.section(CheckpointOptions).checkpoint, settings.section(TranslationOptions).ensemble
        first = TrainedModel.open(settings.section(LocationOptions).run, choice)
        # A step number refers to the first run only, so the others take their best checkpoint.
        choice = "best" if choice.isdecimal() else choice
        return cls([first, *(TrainedModel.named("ensemble", value, choice) for value in others)], settings)

    def start(self, lines_at_once: int | None = None) -> Translator:
        """Loads the models, once. A process that only translates gives `lines_at_once`, to tune the engine for that."""
        if not self._translator:
            longest = min(each.run.record.longest_source for each in self.trained)
            engine = load_engine(self.trained, self._devices, self.search, self.sampling, self._count, lines_at_once)
            self._translator = Translator(engine, self.trained[0].run.vocabulary, longest)
        return self._translator

    def translate(self, lines: Iterable[str], source_tag: str | None = None) -> list[str]:
        """The best translation of each line. A blank line gives a blank one."""
        return [best.text for best, *_ in self.n_best(lines, source_tag)]

    def n_best(
        self,
        lines: Iterable[str],
        source_tag: str | None = None,
        *,
        first_line: int = 0,
        advance: Advance = lambda _: None,
    ) -> list[list[Translation[str]]]:
        """The `n_best` translations of each line, with their scores, best first.

        A sample depends on the seed and on its line's number, counted from `first_line`. `advance` is told how
        many more lines are done.
        """
        found = self.n_best_segments(list(map(Segment, _checked(lines))), source_tag, first_line, advance)
        return [[combined(each.text.text, [each]) for each in ranked] for ranked in found]

    def n_best_segments(
        self,
        segments: Sequence[Segment],
        source_tag: str | None = None,
        first_line: int = 0,
        advance: Advance = lambda _: None,
        memory: Memory | None = None,
    ) -> list[list[Translation[Segment]]]:
        """As `n_best`, for text that may have codes. `memory` takes the place of the pipeline's own."""
        tag = self.tag(source_tag)
        path = self._path(tag)
        memory, weights = memory or self._memory(path.direction), self._fits.get(str(path.direction))
        draws = self._count if self.sampling.sampling else 1
        rounds = []
        for draw in range(draws):
            labels = [f"{self.seed + draw * _SEEDS}/{first_line + number}" for number in range(len(segments))]
            rounds.append(memory.translate(path, self.start, segments, tag, labels, lambda done: advance(done / draws)))
        if draws == 1:
            return [
                [confidence.rated(weights, segment, each) for each in ranked]
                for segment, ranked in zip(segments, rounds[0], strict=True)
            ]
        return [
            sorted((each for (each,) in drawn), key=lambda each: -each.score) for drawn in zip(*rounds, strict=True)
        ]

    def memory_for(self, document: "Document", source_tag: str | None = None) -> Memory:
        """The memories, and then the document's own finished units. The document takes its whole units from them."""
        path = self._path(self.tag(source_tag))
        memory, weights = (
            self._memory(path.direction).with_pairs(document.finished),
            self._fits.get(str(path.direction)),
        )

        def exact(whole: Segment) -> Translation[Segment] | None:
            (found,) = memory.look_up([whole], path)
            return confidence.rated(weights, whole, found) if isinstance(found, Translation) else None

        if memory.parts:
            document.recall(exact)
        return memory

    def require_confidence(self) -> None:
        if str(self.direction) not in self._fits:
            raise UserError(
                "--min_confidence needs a confidence, and this model has none. It is fitted at the end of training, on "
                f"{FEWEST_FITTED} dev sentences or more, and holds for the best checkpoint without --ensemble or "
                "--sampling. To add it to a run, give its training command again with --fit_confidence=1000."
            )

    @functools.cached_property
    def _fits(self) -> dict[str, dict[str, float]]:
        """The weights of the confidence by direction, if they were fitted to this very model."""
        first, *others = self.trained
        fit = first.run.record.confidence
        holds = fit and not others and not self.sampling.sampling and fit.weights_sha256 == first.sha256
        return fit.weights if fit and holds else {}

    def _path(self, tag: str | None) -> TextPath:
        return self.text_path.towards(self.trained[0].run.directions.task_of(tag).direction)

    def _memory(self, direction: Direction) -> Memory:
        return Memory(self._memory_files.entries(direction), self.reads_matches)

    def score(self, sources: Iterable[str], targets: Iterable[str], source_tag: str | None = None) -> list[PairScore]:
        """How likely the model finds each target as the translation of its source."""
        tag, left, right = self.tag(source_tag), _checked(sources), _checked(targets)
        if len(left) != len(right):
            raise UserError(f"there are {len(left)} sources but {len(right)} targets. Give one target for each.")
        found = [scores.log_probabilities for scores in self.start().score(left, right, tag)]
        totals = [(float(each.sum(dtype="float64")), len(each)) for each in found]
        return [PairScore(abs(total) / tokens, total, tokens) for total, tokens in totals]

    def tag(self, given: str | None = None) -> str | None:
        """The tag to translate with: `given`, or else the pipeline's own. Refuses none where a run needs one."""
        tag = given.strip("<>") if given else self.source_tag
        for each in self.trained:
            each.run.require_task(each.run.directions.task_of(tag))
        return tag


def _warn_of_idle_flags(typed: Set[str], search: SearchOptions, sampling: SamplingOptions) -> None:
    """Names the flags on the command line that belong to the kind of search that was not chosen."""
    if not sampling.sampling:
        for flag in sorted(typed & {"temperature", "top_k"}):
            log.warning("--%s has no effect without --sampling.", flag)
    elif "beam_size" in typed and search.beam_size > 1:
        log.warning("--beam_size has no effect with --sampling, which draws one token at a time.")
    if "no_repeat" in typed and (sampling.sampling or search.beam_size == 1):
        log.warning("--no_repeat has no effect without beam search.")


def _require_alike(first: Run, other: Run) -> None:
    if other.vocabulary.sha256 != first.vocabulary.sha256:
        raise UserError(
            f"--ensemble: {other.path} has another vocabulary than {first.path}. "
            "Train the runs of an ensemble on one --data_dir, or with one --vocab_file."
        )
    if other.directions[0] != first.directions[0]:
        raise UserError(
            f"--ensemble: {other.path} translates {other.directions[0]}, "
            f"but {first.path} translates {first.directions[0]}. Give runs of one direction."
        )


def _checked(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str | bytes):
        raise UserError("give a list of sentences, not one string: [text].")
    texts = list(lines)
    for index, text in enumerate(texts):
        if not isinstance(text, str) or NOT_UNICODE.search(text):
            raise UserError(f"item {index} is not valid text: {text!r:.60}. Give a string for each sentence.")
    return texts
