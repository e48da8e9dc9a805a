"""Everything on the devices: the model, its optimizer and the input pipeline, ready to take the next step."""

import functools
import logging
import math
from collections.abc import Iterator, Sequence

import tensorflow as tf

from app.cluster.group import WorkerGroup
from app.evaluation.evaluation import Evaluation
from app.inputs.pipeline import Share, Split, build_pipeline
from app.inputs.plan import BatchPlan
from app.runs.checkpoints import WEIGHTS
from app.runs.directory import Run
from app.runs.results import Result
from app.runtime.devices import usable_precision
from app.training.memory import check_host_memory, too_large
from app.training.optimizer import Optimizer
from app.training.progress import Progress
from app.training.recipe import Recipe
from app.training.schedule import rate_factor
from app.training.step import Outcome, Updater, UpdateRule
from app.translation.loading import load_model
from data_gen.dataset import Dataset, EvalSet

log = logging.getLogger(__name__)

_WORTH_COMPILING = 1_000_000  # Parameters. On a CPU, a smaller model hardly wins back the seconds that XLA takes.


class Engine:
    def __init__(self, run: Run, recipe: Recipe, dataset: Dataset, progress: Progress, team: WorkerGroup) -> None:
        self._run, self._recipe, self._progress, self._team = run, recipe, progress, team
        strategy, on_gpu = team.strategy, "GPU" in team.devices[0]
        self._plan = BatchPlan(dataset.corpora, recipe.batch, recipe.seed)
        self._split = Split.of(self._plan.rows, strategy.num_replicas_in_sync, recipe.execution.micro_batches)
        if not on_gpu:
            check_host_memory(recipe.model, dataset.vocabulary.size, self._plan, self._split.rows * len(team.devices))
        self._place_cursor(dataset)

        self._model = load_model(run, None, strategy)
        variables = self._model.named_weights()
        with tf.device(team.devices[0]):
            self.optimizer = Optimizer(recipe.optimizer, {name: tuple(v.shape) for name, v in variables.items()})
            saved = team.on_chief(lambda: progress.step in run.steps())
            team.all_gather(lambda: self._restore(saved))
        self.optimizer.copy_to(variables)
        precision = usable_precision(recipe.optimizer.precision)
        parameters = sum(math.prod(variable.shape) for variable in variables.values())
        xla = (on_gpu or parameters >= _WORTH_COMPILING) if recipe.execution.xla is None else recipe.execution.xla
        rule = UpdateRule(recipe.regularization, recipe.seed, recipe.optimizer.clip_norm, precision, xla)
        self._update = Updater(self._model, self.optimizer, strategy, rule)
        log.info(
            "Model: %s parameters. A step is %d rows of %d source and %d target tokens, in %d x %d parts "
            "(replicas x micro-batches) on %s.",
            f"{parameters:,}",
            self._plan.rows,
            self._plan.source_length,
            self._plan.target_length,
            strategy.num_replicas_in_sync,
            self._split.parts,
            "GPU" if on_gpu else "CPU",
        )

    def _restore(self, saved: bool) -> None:
        if saved:
            checkpoint = self._run.checkpoint(str(self._progress.step))
            self.optimizer.restore({part: checkpoint.read(part) for part in checkpoint.parts})
        else:
            self.optimizer.restore({WEIGHTS: self._model.initial_weights(self._recipe.seed)})

    def _place_cursor(self, dataset: Dataset) -> None:
        """A cursor means nothing in other data or other rows, so after such a change a new epoch begins."""
        plan, progress = self._plan, self._progress
        key = f"{dataset.fingerprint}/{self._recipe.seed}/{plan.source_length}/{plan.target_length}/{plan.shares}"
        if progress.data_key != key:
            progress.cursor, progress.data_key = plan.start(math.ceil(progress.epoch)), key

    @functools.cached_property
    def _shares(self) -> Iterator[Share]:
        rank, local = self._team.rank, len(self._team.devices)
        return build_pipeline(self._plan, self._progress.cursor, self._split, range(rank * local, (rank + 1) * local))

    def step(self, out_of_time: bool) -> Outcome:
        step, share = self._progress.step + 1, next(self._shares)
        interrupted = bool(self._team.stop.signal_number)
        try:
            return self._update(share, step, rate_factor(self._recipe.schedule, step), interrupted, out_of_time)
        except tf.errors.ResourceExhaustedError:
            raise too_large(f"step {step} ran out of memory") from None

    @functools.cached_property
    def _evaluation(self) -> Evaluation:
        return Evaluation(self._model, self._run, self._team)

    def score(self, step: int, sets: Sequence[EvalSet]) -> list[Result]:
        """Scores this step or a saved one, with all workers. The live weights are never touched."""
        variables = self._model.named_weights()
        if step == self._progress.step:
            self.optimizer.copy_to(variables, averaged=True)
        else:
            self._team.all_gather(lambda: self._model.assign(self._run.checkpoint(str(step)).inference_weights()))
        results = [self._evaluation.score(each, step) for each in sets]
        self.optimizer.copy_to(variables)
        return results
