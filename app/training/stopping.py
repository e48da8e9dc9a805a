"""Decides from the loop's own state which checkpoint is best, and when to stop."""

from collections.abc import Sequence

from app.config.stop_metric import parse_stop_metric
from app.config.training import LimitOptions, SelectionOptions
from app.runs.directory import Run
from app.runs.history import Event
from app.runs.results import scoring_basis
from app.training.progress import Progress
from app.training.recipe import Recipe
from data_gen.errors import UserError


def check_selection(recipe: Recipe, dev_names: Sequence[str]) -> None:
    """Refuses, before step 1, a decision that no evaluation would feed."""
    selection, limits = recipe.selection, recipe.limits
    if limits.patience and not recipe.intervals.eval_every:
        raise UserError("--patience counts evaluations, and --eval_every=0 makes none. Give an interval.")
    if not dev_names and (limits.patience or selection.stop_metric != SelectionOptions.stop_metric):
        flag = "--patience" if limits.patience else "--stop_metric"
        raise UserError(f"{flag} needs a dev set to score. Give --dev, or remove it.")
    for term in parse_stop_metric(selection.stop_metric):
        if term.set_name and term.set_name not in dev_names:
            raise UserError(f"--stop_metric names the set {term.set_name!r}. The dev sets are {', '.join(dev_names)}.")
        if term.metric == "ter" and not recipe.scoring.ter:
            raise UserError("--stop_metric names ter, which is not computed. Add --ter.")


def note_scores(progress: Progress, selection: SelectionOptions, step: int, events: Sequence[Event]) -> bool:
    """Takes one step's events, in the order of the dev sets, and says whether the step is the best so far."""
    by_set = {None: events[0], **{event["set"]: event for event in events}}
    score = sum(term.weight * by_set[term.set_name][term.metric] for term in parse_stop_metric(selection.stop_metric))
    if progress.last_gain_score is None or score > progress.last_gain_score + selection.min_gain:
        progress.last_gain_score, progress.evaluations_without_gain = score, 0
    else:
        progress.evaluations_without_gain += 1
    # A tie goes to the later step: early on, every step may score zero.
    if progress.best_score is None or score >= progress.best_score:
        progress.best_step, progress.best_score = step, score
    return progress.best_step == step


def length_reached(progress: Progress, limits: LimitOptions) -> str | None:
    """The limits that every worker can judge for itself."""
    if limits.train_steps and progress.step >= limits.train_steps:
        return f"--train_steps={limits.train_steps}"
    if limits.max_epochs and progress.epoch >= limits.max_epochs:
        return f"--max_epochs={limits.max_epochs}"
    return None


def out_of_time(progress: Progress, limits: LimitOptions) -> bool:
    return bool(limits.max_minutes and progress.minutes >= limits.max_minutes)


def limit_reached(progress: Progress, limits: LimitOptions) -> str | None:
    """The flag that ends the run, if any does. Only the chief can tell."""
    patience = f"--patience={limits.patience}"
    if limits.patience and (progress.evaluations_without_gain >= limits.patience or progress.stopped_by == patience):
        return patience
    if reason := length_reached(progress, limits):
        return reason
    return f"--max_minutes={limits.max_minutes:g}" if out_of_time(progress, limits) else None


def test_due(run: Run, progress: Progress) -> tuple[int, str | None]:
    """The step to score the test sets with, and a key for `progress.tested` unless that is done already."""
    step, sets = progress.step if progress.best_step is None else progress.best_step, run.sets("test")
    key = f"{step}/{scoring_basis(run.record.options, sets)}"
    return step, key if sets and key != progress.tested else None


def nothing_left(run: Run, progress: Progress, limits: LimitOptions) -> str | None:
    """The limit that ended the run, if its last step is also logged, scored and tested."""
    unscored = run.sets("dev") and (progress.pending or progress.scored_step < progress.step)
    return None if unscored or progress.window_tokens or test_due(run, progress)[1] else limit_reached(progress, limits)
