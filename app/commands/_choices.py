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
from app.translation.directions import chosen_direction
from app.translation.pipeline import Pipeline
from data_gen.base.schema import Section, option
from data_gen.build.eval_sets import read_eval_sets
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions, direction_flags
from data_gen.text.languages import Direction


@dataclasses.dataclass(frozen=True)
class RunListOptions(Section):
    """Several runs."""

    runs: tuple[str, ...] = option(
        (), "A run; repeat it for each. `compare` also takes RUN:CHECKPOINT, and the others a pattern."
    )


# How `evaluate` and `compare` translate.
DECODING = (SearchOptions, TextOptions, MemoryOptions, TagOptions, DeviceOptions)


def scored_pipeline(settings: Settings, trained: TrainedModel) -> Pipeline:
    """Each set has its own tag, and --columns is about the sets, not about a glossary."""
    flags = settings.given_of(*DECODING) | vars(_scored_path(settings)) | {"encoding": settings.given.get("encoding")}
    return Pipeline([trained], Settings(flags).without("source_tag"))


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


def chosen_sets(settings: Settings, run: Run, roles: Sequence[str] = ("test",)) -> list[EvalSet]:
    """The sets that the flags name, or else the run's own sets in these roles, or else its dev sets."""
    # With --dev or --test on the command line, a flagfile's sets of the other role are left out.
    typed = [role for role in ("dev", "test") if role in settings.typed]
    if named := named_sets(settings, run, typed or roles):
        return named
    own = [each for role in roles for each in run.sets(role)] or run.sets("dev")
    directions = _scored_directions(settings, run)
    return _tagged(settings, run, [each for each in own if each.direction in directions])


def named_sets(settings: Settings, run: Run, roles: Sequence[str]) -> list[EvalSet]:
    options = section_of(DataOptions, settings.values | direction_flags(_scored_directions(settings, run)))
    if tag := run.directions.task_of(settings.section(TagOptions).source_tag).tag:
        options = dataclasses.replace(options, corpus_tag=(*(f"{role}:{tag}" for role in roles), *options.corpus_tag))
    sets = [each for role in roles for each in read_eval_sets(getattr(options, role), role, options)]
    return _tagged(settings, run, sets)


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


def _scored_directions(settings: Settings, run: Run) -> Sequence[Direction]:
    return [chosen] if (chosen := chosen_direction(run, settings)) else run.directions


def _tagged(settings: Settings, run: Run, sets: Sequence[EvalSet]) -> list[EvalSet]:
    tag = run.directions.task_of(settings.section(TagOptions).source_tag).tag
    return [dataclasses.replace(each, tag=each.tag or tag) for each in sets]
