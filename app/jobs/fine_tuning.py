"""The defaults of a run that starts from trained weights. Those of training from scratch would wipe them out."""

import dataclasses
import math
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np

from app.config.cluster import ExecutionOptions
from app.config.decoding import TUNED
from app.config.model import ModelOptions, RegularizationOptions
from app.config.settings import Layer, Settings, names_of, section_of
from app.config.training import (
    AdaptationOptions,
    BatchOptions,
    IntervalOptions,
    LimitOptions,
    OptimizerOptions,
    ScheduleOptions,
    SelectionOptions,
)
from app.inputs.plan import BatchPlan
from app.inputs.shares import corpus_shares
from app.jobs.parent import Parent
from app.planning import recipe
from app.planning.budget import rounded
from app.planning.planner import Planner
from app.runs.record import Record
from data_gen.dataset import Dataset
from data_gen.text.directions import Directions

_PASSES, _MORE_PASSES = 3, 10  # A published model needs the fewer, unless it has new tokens.
_FEWEST_STEPS, _FEWEST_WITH_REPLAY, _MOST_STEPS = 100, 400, 20_000
_EVALUATIONS = 5
_FEW_TOKENS, _SMALL_BATCH = 5000, 768
_RATE_SHARE, _RATE_SHARE_FOR_FEW = 0.3, 0.15  # Of the peak rates at which the parent learnt from scratch.

# What belongs to the parent's own course of training, and not to its model.
_NOT_INHERITED = (OptimizerOptions, ScheduleOptions, LimitOptions, SelectionOptions, IntervalOptions, ExecutionOptions)


def inherited(parent: Record, directions: Directions) -> dict[str, Any]:
    """The parent's options that hold for the new run too. Of a published model, only its architecture."""
    if parent.base_model and not parent.data_fingerprint:
        return dataclasses.asdict(parent.options.model)
    own = {*names_of(*_NOT_INHERITED, AdaptationOptions), "corpus_weight", "row_length", "sampled_softmax", "seed"}
    flags = parent.options.flags() | vars(parent.final_search(next(iter(parent.shared_with(directions)), None)))
    return {name: value for name, value in flags.items() if name not in own}


def searches(parent: Record, directions: Directions, settings: Settings) -> dict[str, dict[str, Any]]:
    """The parent's search in each of several directions, unless the user gives one."""
    if len(directions) == 1 or settings.given.keys() & TUNED:
        return {}
    found = {str(own): parent.final_search(each) for each, own in parent.shared_with(directions).items()}
    return {way: {name: getattr(search, name) for name in TUNED} for way, search in found.items()}


def is_few(new: Dataset) -> bool:
    return sum(len(corpus.target.ids) for corpus in new.corpora) <= _FEW_TOKENS


def batch_for_few(parent: Parent, dataset: Dataset, settings: Settings) -> dict[str, Any]:
    """A few pairs are learnt in a number of steps, whatever their size. With one shape of row, less is compiled."""
    batch = max(_SMALL_BATCH, *(corpus.target.longest for corpus in dataset.corpora))
    if parent.record.base_model or not is_few(dataset) or settings.given.keys() & {"batch_tokens", "row_length"}:
        return {}
    return {"batch_tokens": batch, "row_length": 0} if batch < parent.record.options.batch.batch_tokens else {}


def tokens_to_train(dataset: Dataset, settings: Settings, planner: Planner | None, share: float) -> float:
    """About how many target tokens the run will read, if `dataset` has that share of them."""
    tokens, batch = sum(len(corpus.target.ids) for corpus in dataset.corpora), settings.section(BatchOptions)
    limits = settings.section(LimitOptions)
    if limits.train_steps:
        return limits.train_steps * batch.batch_tokens
    if planner:
        text = recipe.Corpus(tokens, tokens, 0, dataset.vocabulary.size)
        return recipe.trained_tokens(settings.section(ModelOptions), text, planner.machine, planner.seconds)
    if limits.max_epochs or limits == LimitOptions():
        return max((limits.max_epochs or _MORE_PASSES) * tokens / share, _FEWEST_WITH_REPLAY * batch.batch_tokens)
    return math.inf


def chosen_defaults(parent: Parent, dataset: Dataset, settings: Settings, budgeted: bool, few: bool) -> dict[str, Any]:
    """A value for each option that the user has not set, and whose usual default is unfit.

    If the run is `budgeted`, its length and what follows from that are left to --time_budget. `few` is `is_few` of
    the new pairs.
    """
    given = {name: value for name, value in settings.values.items() if settings.layer_of(name) > Layer.PLAN}
    defaults = (
        _for_pretrained(parent, dataset, given) if parent.record.base_model else _rates(parent, dataset, settings, few)
    )
    if not budgeted:
        batch = section_of(BatchOptions, settings.values | defaults | given)
        pass_steps = _steps_of_a_pass(dataset, batch)
        passes = _PASSES if parent.record.base_model and not given.get("extend_vocabulary") else _MORE_PASSES
        fewest = _FEWEST_WITH_REPLAY if parent.origin.replay else _FEWEST_STEPS
        defaults |= _schedule(pass_steps, min(max(passes * pass_steps, fewest), _MOST_STEPS), given)
        if not parent.record.base_model:
            defaults.pop("dropout", None)
    return {name: value for name, value in defaults.items() if name not in given}


def _rates(parent: Parent, dataset: Dataset, settings: Settings, few: bool) -> dict[str, Any]:
    """Other languages are learnt at the parent's rates. So is anything, where those were lowered already."""
    optimizer = parent.record.options.optimizer
    is_known = len(parent.record.shared_with(dataset.directions)) == len(dataset.directions)
    is_lowered = is_known and not parent.record.parent
    names = ["learning_rate", *(["muon_learning_rate"] if optimizer.optimizer == "muon" else [])]
    # A smaller batch is noisier, and the noise is what makes a model forget.
    batch = min(1, settings.section(BatchOptions).batch_tokens / parent.record.options.batch.batch_tokens)
    share = math.sqrt(batch) * (1 if not is_lowered else _RATE_SHARE_FOR_FEW if few else _RATE_SHARE)
    rates = {name: rounded(getattr(optimizer, name) * share) for name in names}
    return {"optimizer": optimizer.optimizer, **rates}


def _for_pretrained(parent: Parent, dataset: Dataset, given: Mapping[str, Any]) -> dict[str, Any]:
    assert parent.record.base_model
    is_t5 = parent.record.base_model.type.endswith("t5")
    # T5 was pretrained at relative rates of this order, and without smoothing. A wider model needs a lower rate.
    width = parent.record.options.model.hidden_size
    rate = rounded((0.004 if is_t5 else 0.001) * math.sqrt(512 / max(512, width)))
    defaults: dict[str, Any] = {
        "optimizer": "adam",
        "relative_learning_rate": rate,
        "label_smoothing": 0.0 if is_t5 else 0.1,
    }
    if given.get("optimizer") == "muon":
        # Muon changes each element of a kernel by its rate over the root of the inputs.
        kernels = [weight for name, weight in parent.weights.items() if name.endswith("_kernel")]
        sizes = [float(np.std(kernel)) * math.sqrt(len(kernel)) for kernel in kernels]
        defaults["muon_learning_rate"] = rounded(rate * statistics.median(sizes))
    tokens = sum(len(corpus.target.ids) for corpus in dataset.corpora)
    longest = max(corpus.target.longest for corpus in dataset.corpora)
    defaults["batch_tokens"] = max(longest, 1024 if tokens < 10**6 else 2048 if tokens < 10**7 else 4096)
    # Dropout goes into plan.flags, or a repeat would take that of `_schedule`.
    return defaults | {"dropout": RegularizationOptions.dropout}


def _schedule(pass_steps: int, usual_steps: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """The length of the run, and what follows from it."""
    schedule: dict[str, Any] = {}
    steps = given.get("decay_steps") or given.get("train_steps")
    if not steps and given.get("max_epochs"):
        steps = given["max_epochs"] * pass_steps
    if not any(given.get(name) for name in names_of(LimitOptions)):
        steps = schedule["train_steps"] = steps or int(rounded(usual_steps))
    if not steps:  # The clock or the dev score ends the run, so no decay can be fitted to it.
        return schedule | {"schedule": "inverse_sqrt", "warmup_steps": 50, "log_every": 20, "eval_every": 200}
    interval = min(max(20, math.ceil(steps / _EVALUATIONS)), 1000)
    schedule |= {"schedule": "linear", "warmup_steps": min(steps // 10, 500)}
    if given.get("schedule", "linear") == "linear":
        schedule["decay_steps"] = steps
    # Dropout guards against learning pairs by heart, which takes seeing them again.
    dropout = 0.1 if steps > pass_steps else 0.0
    return schedule | {"dropout": dropout, "log_every": min(interval // 2, 100), "eval_every": interval}


def _steps_of_a_pass(dataset: Dataset, options: BatchOptions) -> int:
    """An estimate, from the tokens of one step."""
    plan = BatchPlan(dataset.corpora, options, seed=0, shares=corpus_shares(dataset, options))
    rows, _ = plan.step(plan.start())
    _, target = plan.fill(rows, len(rows))
    return math.ceil(len(dataset.corpora[0].target.ids) / plan.shares[0] / np.count_nonzero(target[:, 1]))
