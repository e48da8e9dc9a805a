"""The sets on which `compare` and `export` score a run."""

import dataclasses

from app.config.decoding import TagOptions
from app.config.settings import Settings
from app.runs.directory import Run
from data_gen.dataset import EvalSet
from data_gen.eval_sets import read_eval_sets
from data_gen.options import DataOptions


def chosen_sets(settings: Settings, run: Run) -> list[EvalSet]:
    """Those that --dev and --test name, or else the run's own test sets, or else its dev sets."""
    options = settings.section(DataOptions, run.record.options)
    # Sets on the command line stand alone, so that a flagfile's do not come along with them.
    roles: list[str] = [role for role in ("dev", "test") if role in settings.typed] or ["test"]
    named = [each for role in roles for each in read_eval_sets(getattr(options, role), role, options)]
    tag = settings.section(TagOptions).source_tag
    sets = named or run.sets("test") or run.sets("dev")
    return [dataclasses.replace(each, tag=each.tag or tag) for each in sets]
