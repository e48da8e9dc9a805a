"""The sets on which `evaluate`, `compare` and `export` score a run."""

import dataclasses
from collections.abc import Sequence

from app.config.decoding import TagOptions
from app.config.settings import Settings
from app.runs.directory import Run
from data_gen.build.eval_sets import read_eval_sets
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions


def chosen_sets(settings: Settings, run: Run, roles: Sequence[str] = ("test",)) -> list[EvalSet]:
    """Those that the flags name, or else the run's own sets in these roles, or else its dev sets."""
    # Sets on the command line stand alone, so that a flagfile's do not come along with them.
    typed = [role for role in ("dev", "test") if role in settings.typed]
    if named := named_sets(settings, run, typed or roles):
        return named
    return _tagged(settings, [each for role in roles for each in run.sets(role)] or run.sets("dev"))


def named_sets(settings: Settings, run: Run, roles: Sequence[str]) -> list[EvalSet]:
    options = settings.section(DataOptions, run.record.options)
    return _tagged(settings, [each for role in roles for each in read_eval_sets(getattr(options, role), role, options)])


def with_checked_tags(run: Run, sets: Sequence[EvalSet]) -> list[EvalSet]:
    return [dataclasses.replace(each, tag=run.check_tag(each.tag)) for each in sets]


def _tagged(settings: Settings, sets: Sequence[EvalSet]) -> list[EvalSet]:
    tag = settings.section(TagOptions).source_tag
    return [dataclasses.replace(each, tag=each.tag or tag) for each in sets]
