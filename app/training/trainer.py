"""Everything on the devices: the model, its optimizer and the input pipeline."""

import contextlib
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from app.cluster import drift
from app.cluster.group import WorkerGroup
from app.config.run_options import RunOptions
from app.evaluation.confidence_fit import fit_confidence
from app.evaluation.evaluation import Evaluation
from app.evaluation.search_tuning import best_search
from app.inputs.embeddings import lexical_tables
from app.inputs.pipeline import Share, Split, build_pipeline, sample_shares
from app.inputs.plan import BatchPlan
from app.model.loss import Shortlists
from app.model.shapes import parameter_count
from app.model.transformer import Transformer
from app.runs.checkpoints import WEIGHTS, Arrays, weights_sha256
from app.runs.directory import Run
from app.runs.history import Result
from app.runs.record import Confidence
from app.runs.state import Progress
from app.training.memory import SMALLER_MODEL, check_step_fits
from app.training.optimizer import Optimizer
from app.training.step import StartedStep, TrainStep, Votes
from data_gen.base.errors import UserError
from data_gen.base.machine import available_cores
from data_gen.dataset import Dataset, EvalSet

log = logging.getLogger(__name__)

_XLA_MIN_PARAMETERS = 1_000_000  # On a CPU, a smaller model hardly wins back the seconds that XLA takes.
_FEWEST_TO_TUNE = 10  # Sentences.
_SMALL_MODEL = 4_000_000  # Parameters. Up to here, a product is too small to share well among cores.
_PART_TOKENS = 512, 1024  # A part of such a size stays in the CPU's cache, and is worth a gradient of its own.


def _lanes(tokens: float, cores: int) -> tuple[int, int]:
    """How many parts of a small model's step a CPU replica works on at once, and in how many rounds."""
    lanes = max(1, min(cores, int(tokens / _PART_TOKENS[0])))
    return lanes, math.ceil(tokens / (lanes * _PART_TOKENS[1]))


class Trainer:
    """Making one and `rehearse` need nothing of the run's folder, so they can come before the run is committed."""

    def __init__(
        self, run: Run, options: RunOptions, dataset: Dataset, start: Progress, group: WorkerGroup, profiled: range
    ) -> None:
        self._run, self._options, self._group, self._step = run, options, group, start.step
        self._dataset, self._fresh = dataset, Arrays()
        last = min(profiled.stop - 1, options.limits.train_steps or profiled.stop)
        self._profiled = range(max(profiled.start, start.step + 1), last + 1) if group.is_chief else range(0)
        strategy, local, on_gpu = group.strategy, len(group.devices), "GPU" in group.devices[0]
        plan, vocab_size = BatchPlan.of(dataset, options), dataset.vocabulary.size
        replicas, parts, lanes = strategy.num_replicas_in_sync, options.execution.micro_batches, 1
        parameters, xla = parameter_count(options.model, vocab_size), options.execution.xla
        xla = (on_gpu or parameters >= _XLA_MIN_PARAMETERS) if xla is None else xla
        if xla and not (on_gpu or parts) and parameters <= _SMALL_MODEL:
            cores = available_cores() // (group.topology.sharing_cores * local)
            lanes, rounds = _lanes(options.batch.batch_tokens / replicas, cores)
            parts = replicas * lanes * rounds
        split = Split.of(plan.rows, replicas, parts)
        if not on_gpu:
            workers, freezes = group.topology.on_this_host, bool(options.optimizer.freeze)
            check_step_fits(options.model, vocab_size, plan, split.rows * lanes, local, workers, freezes)
        try:
            with strategy.scope():
                self._model = Transformer.of(options.model, dataset.vocabulary)
            shapes = {name: tuple(variable.shape) for name, variable in self._model.named_weights().items()}
            with tf.device(group.devices[0]):
                self.optimizer = Optimizer(options.optimizer, shapes)
        except tf.errors.ResourceExhaustedError:
            raise UserError(f"the model does not fit in the device's memory. {SMALLER_MODEL}") from None
        row_length, drawn = max(plan.shape.wide_room), options.regularization.sampled_softmax
        pieces = dataset.vocabulary.target.size
        shortlists = Shortlists(plan.piece_counts(pieces), drawn) if 0 < drawn < pieces else None
        self._update = TrainStep(self._model, self.optimizer, strategy, options, xla, row_length, lanes, shortlists)
        self.steps_ahead = int(on_gpu)  # The host prepares a step while a GPU still works on the one before.
        self._inputs = plan, start.cursor, split, range(group.rank * local, (group.rank + 1) * local)
        self._shares = build_pipeline(*self._inputs)
        log.info(
            "Model: %s parameters. A step is %d rows of %d source and %d target tokens, in %d x %d parts "
            "(replicas x micro-batches) on %s.",
            *(f"{sum(map(math.prod, shapes.values())):,}", plan.rows, plan.source_length, plan.target_length),
            *(strategy.num_replicas_in_sync, split.parts, "GPU" if on_gpu else "CPU"),
        )
        if len(plan.shares) > 1:
            shares = (f"{each.name} {share:.1%}" for each, share in zip(plan.corpora, plan.shares, strict=True))
            log.info("Shares of the batches: %s.", ", ".join(shares))

    def rehearse(self) -> tuple[float, float]:
        """Compiles each shape of step and times it. Returns a step's mean seconds and epochs.

        This changes the weights, so `restore` must follow.
        """
        samples, epochs = sample_shares(*self._inputs)
        self._fresh = self._model.initial_weights(self._options.seed, self._options.optimizer.zero_start)
        self._load({WEIGHTS: self._fresh})
        lexical = self._options.optimizer.lexical_start and not self._step
        with ThreadPoolExecutor(1) as pool:  # Compiling leaves a core free.
            tables = pool.submit(lexical_tables, self._fresh, self._dataset) if lexical else None
            seconds = sum(part * self._time(share) for share, part in samples)
        self._fresh |= tables.result() if tables else {}
        return seconds, epochs

    def _time(self, share: Share) -> float:
        """The first trial includes compiling, and the second allocating, so a quick step gets a third."""
        times: list[float] = []
        while len(times) < 2 or (len(times) == 2 and self._group.on_chief(lambda: times[1] < 1)):
            started = time.perf_counter()
            with self._group.watchdog.watching("the trial step"):
                self._update(share, self._step + 1, 0.0, Votes()).outcome()
            times.append(time.perf_counter() - started)
        return min(times)

    def restore(self) -> None:
        """Loads the checkpoint of the current step, or fresh weights if the run has none."""

        def load() -> None:
            parts, self._fresh = {WEIGHTS: self._fresh}, {}
            if self._run.steps():
                checkpoint = self._run.checkpoint(str(self._step))
                parts = {part: checkpoint.read(part) for part in checkpoint.parts}
            self._load(parts)

        self._group.all_gather(load)

    def align(self) -> None:
        """Compares the workers' weights, and gives all the chief's if they differ."""
        if chiefs := drift.correction(self._group, self._step, self.optimizer.state()):
            self._load(chiefs)

    def _load(self, parts: Mapping[str, Arrays]) -> None:
        with tf.device(self._group.devices[0]):
            self.optimizer.restore(parts)
        self.optimizer.copy_all_to(self._model.named_weights())

    def step(self, rate_factor: float, votes: Votes) -> StartedStep:
        step = self._step = self._step + 1
        if step in self._profiled[:1]:
            tf.profiler.experimental.start(str(self._run.path / "tensorboard"))
        with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
            started = self._update(next(self._shares), step, rate_factor, votes)
        if step in self._profiled[-1:]:
            started.outcome()
            tf.profiler.experimental.stop()
        return started

    @functools.cached_property
    def _evaluation(self) -> Evaluation:
        return Evaluation(self._model, self._run, self._group)

    def evaluate(self, step: int, sets: Sequence[EvalSet], final: bool = False) -> list[Result]:
        """Scores this step or a saved one, with all workers. A `final` score takes its direction's tuned search."""
        with self._weights_of(step):
            return [self._evaluation.score(each, step, final) for each in sets]

    def best_searches(self, step: int) -> dict[str, dict[str, Any]]:
        """By direction. Among several, one whose dev set is too small to choose a search keeps the one that it has."""
        sets, count = self._run.main_sets(), self._run.options.selection.tune_search
        sets = [each for each in sets if len(each.sources) >= _FEWEST_TO_TUNE] or sets
        with self._weights_of(step):
            count = math.ceil(count / len(sets))
            return {str(each.direction): best_search(self._evaluation, each, count) for each in sets}

    def fit_confidence(self, step: int, made_for: str) -> Confidence:
        """For a saved step, under the run's final search. The chief does the work."""
        run, group = self._run, self._group

        def fit() -> dict[str, Any]:
            sha256 = weights_sha256(run.checkpoint(str(step)).inference_weights())
            return dataclasses.asdict(
                fit_confidence(
                    self._evaluation.translator, run, self._dataset, made_for, sha256, lambda _: group.stop.check()
                )
            )

        with self._weights_of(step):
            return Confidence(**group.on_chief(fit))

    @contextlib.contextmanager
    def _weights_of(self, step: int) -> Iterator[None]:
        """Lends the model other weights. The live ones are never touched."""
        variables = self._model.named_weights()
        if step == self._step:
            self.optimizer.copy_to(variables, averaged=True)
        else:
            self._group.share(self._run)
            self._group.all_gather(lambda: self._model.assign(self._run.checkpoint(str(step)).inference_weights()))
        yield
        self.optimizer.copy_all_to(variables)
