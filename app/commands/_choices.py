"""What several commands resolve from their flags in the same way: runs, weights, sets and scoring."""

import dataclasses
from collections.abc import Sequence

from app.config.cluster import DeviceOptions
from app.config.decoding import BARE_MODEL, SearchOptions, TagOptions, TextOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.memory import MemoryOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings, names_of, section_of
from app.runs.directory import Run
from app.runs.trained_model import TrainedModel
from app.runs.training_data import marked, training_data
from app.translation.directions import directions_of
from app.translation.pipeline import Pipelines
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.build.eval_sets import read_eval_sets
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions, direction_flags
from data_gen.text.directions import Task


@dataclasses.dataclass(frozen=True)
class RunListOptions(Section):
    """Several runs."""

    runs: tuple[str, ...] = option(
        (), "A run; repeat it for each. `compare` also takes RUN:CHECKPOINT, and the others a pattern."
    )


# How `evaluate` and `compare` translate.
DECODING = (SearchOptions, TextOptions, MemoryOptions, TagOptions, DeviceOptions)


def scored_pipelines(settings: Settings, trained: TrainedModel, sets: Sequence[EvalSet]) -> Pipelines:
    """Each set has its own task, and --columns is about the sets, not about a glossary."""
    flags = settings.given_of(*DECODING) | vars(_scored_path(settings)) | {"encoding": settings.given.get("encoding")}
    return Pipelines([trained], Settings(flags), [each.task for each in sets])


def _scored_path(settings: Settings) -> TextOptions:
    """A flag of the text path on the command line asks for it."""
    is_asked = any(settings.given[flag] for flag in settings.typed & {*names_of(TextOptions, MemoryOptions)})
    return settings.section(TextOptions) if is_asked or settings.section(ScoringOptions).text_path else BARE_MODEL


def listed_runs(settings: Settings, others_given: bool = False) -> list[str]:
    """--output_dir, then --runs. A flagfile's --output_dir counts only where nothing else is given."""
    runs, own = settings.section(RunListOptions).runs, settings.given.get("output_dir")
    joins = own and ("output_dir" in settings.typed or not (runs or others_given))
    return [str(own), *runs] if joins else list(runs)


def trained_model(settings: Settings) -> TrainedModel:
    return TrainedModel.open(settings.section(LocationOptions).run, settings.section(CheckpointOptions).checkpoint)


def chosen_sets(
    settings: Settings, run: Run, tasks: list[Task], roles: Sequence[str] = ("test",)
) -> list[list[EvalSet]]:
    """For each role, the sets that the flags name, or else the run's own sets in these roles, or else its dev sets."""
    # With --dev or --test on the command line, a flagfile's sets of the other role are left out.
    typed = [role for role in ("dev", "test") if role in settings.typed]
    if any(named := [named_sets(settings, tasks, role) for role in typed or roles]):
        return named
    if any(settings.values.get(role) for role in typed):
        raise UserError(f"--{' and --'.join(typed)}: no set is from {directions_of(tasks)}. Give one that is.")
    own = [_for_tasks(run.sets(role), tasks) for role in roles]
    return own if any(own) else [_for_tasks(run.sets("dev"), tasks)]


def named_sets(settings: Settings, tasks: list[Task], role: str) -> list[EvalSet]:
    options = section_of(DataOptions, settings.values | direction_flags(directions_of(tasks)))
    return _for_tasks(read_eval_sets(getattr(options, role), role, options), tasks)


def as_known_to(run: Run, sets: Sequence[EvalSet]) -> list[EvalSet]:
    """With the sentences that this run was trained on. It has stored those of its own sets."""
    stored = [each for role in ("dev", "test") for each in run.sets(role)]

    def known(new: EvalSet) -> EvalSet:
        same = (each for each in stored if (each.sources, each.references) == (new.sources, new.references))
        return dataclasses.replace(new, trained_on=next((each.trained_on for each in same), None))

    found = list(map(known, sets))
    if any(each.trained_on is None for each in found):
        return marked(found, training_data(run), run.record.parent)
    return found


def _for_tasks(sets: Sequence[EvalSet], tasks: Sequence[Task]) -> list[EvalSet]:
    """Those in the tasks' directions. One that has no tag of its own takes its task's."""
    tags = dict(tasks)
    return [dataclasses.replace(each, tag=each.tag or tags[each.direction]) for each in sets if each.direction in tags]
