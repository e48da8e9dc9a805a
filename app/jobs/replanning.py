"""Changes to a time budget's plan. The clock revises it in training, and a run that never saved is planned afresh.

plan.flags tells the plan's choices from the user's.
"""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Iterator
from typing import Any

from app.config.run_options import RunOptions
from app.config.settings import Settings
from app.planning.budget import GIVEN_HEADING, REVISED, Choice, Clock, as_flagfile, explained
from app.planning.planner import Planner
from app.runs.directory import Run
from app.training.schedule import with_end
from data_gen.dataset import Dataset
from data_gen.dataset.writer import workspace
from data_gen.storage import atomic, locks

log = logging.getLogger(__name__)

_FILE = "plan.flags"
_MADE_DATASET = re.compile(r"(?m)^# The dataset was built for --time_budget=(.*)\n")


def _read(run: Run) -> str:
    return path.read_text(errors="surrogateescape") if (path := run.path / _FILE).exists() else ""


def write_plan(run: Run, plan: str | None, budget: str | None = None) -> None:
    """`budget` is the one that the run's dataset has just been built for."""
    if not plan:
        (run.path / _FILE).unlink(missing_ok=True)
        return
    earlier = _MADE_DATASET.search(_read(run))
    mark = f"# The dataset was built for --time_budget={budget}\n" if budget else earlier[0] if earlier else ""
    atomic.write_bytes(run.path / _FILE, (plan + mark).encode(errors="surrogateescape"))


def revise(run: Run, clock: Clock, step: int) -> tuple[dict[str, Any] | None, int]:
    """Stores what the clock changes after a step. Returns the options if they are new, and the next review's step."""
    changes, following = clock.review(step, run.options)
    if not changes:
        return None, following
    end = changes.pop("decay_steps", None)
    options = RunOptions.of(run.options.flags() | changes)
    if end:
        options = dataclasses.replace(options, schedule=with_end(options.schedule, step, end))
    run.write_record(dataclasses.replace(run.record, options=options), run.vocabulary)
    update_plan(run)
    return options.flags(), following


def update_plan(run: Run) -> None:
    """Gives the clock's choices in plan.flags the values that the record has."""
    plan, stored = _read(run), run.options.flags()
    chosen, heading, given = plan.partition(GIVEN_HEADING)
    for name in REVISED:
        if stored[name] is not None and (found := re.search(rf"(?m)(?:^--{name}=\S*  # (.*)\n)+", chosen)):
            lines = explained({name: Choice(stored[name], found[1])})
            chosen = chosen.replace(found[0], "".join(f"{line}\n" for line in lines))
    if (updated := chosen + heading + given) != plan:
        atomic.write_bytes(run.path / _FILE, updated.encode(errors="surrogateescape"))


def users_options(run: Run) -> dict[str, Any]:
    """Those of the stored options that the user gave."""
    stored = run.options.flags()
    if plan := _read(run):
        given = re.findall(r"(?m)^--(\w+)=", plan.partition(GIVEN_HEADING)[2])
        return {name: stored[name] for name in given if name in stored}
    usual = RunOptions.of({}).with_length().flags()
    derived = {"row_length", *(["decay_steps"] if stored["decay_steps"] == stored["train_steps"] else [])}
    return {name: value for name, value in stored.items() if value != usual[name] and name not in derived}


@contextlib.contextmanager
def fresh_dataset(flags: Settings, run: Run, planner: Planner | None) -> Iterator[None]:
    """Deletes a dataset that was built for another time budget. Notes one that the block builds for this one."""
    store, made, budget = run.data_store(None), _MADE_DATASET.search(_read(run)), flags.given.get("time_budget")
    is_rebuilt = (flags.given.get("train") or flags.given.get("download")) and not flags.given.get("data_dir")
    if is_rebuilt and made and made[1] != budget:
        log.info("The dataset in %s was built for another time budget, and is built again.", store)
        with workspace(store), locks.using(store.path, exclusive=True):
            for pattern in ("manifest.json", "vocab.*", "train-*", "set-*.json"):
                for path in list(store.path.glob(pattern)):
                    atomic.remove_directory(path)
        write_plan(run, None)
    is_new = is_rebuilt and not Dataset.exists(store)
    try:
        yield
    finally:
        if is_new and planner and planner.data_flags and Dataset.exists(store):
            write_plan(run, as_flagfile(planner.choices, planner.flags.without("time_budget").given), budget)
