"""What several commands resolve from their flags in the same way: runs, weights, sets and scoring."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from app.config.decoding import BARE_MODEL, SamplingOptions, TagOptions, TextOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings
from app.runs.directory import Run
from app.runs.trained_model import TrainedModel
from app.translation.directions import chosen_direction, chosen_tag
from data_gen.base.schema import Section, option
from data_gen.build.eval_sets import read_eval_sets
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions

if TYPE_CHECKING:
    from app.evaluation.text_scores import TextScorer

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RunListOptions(Section):
    """Several runs."""

    runs: tuple[str, ...] = option(
        (), "A run; repeat it for each. `compare` also takes RUN:CHECKPOINT, and the others a pattern."
    )


@dataclasses.dataclass(frozen=True)
class PathChoice(Section):
    """What is scored."""

    text_path: bool = option(
        False, "Score what `translate` writes, in place of the bare model's output. --glossary implies it."
    )


def scored_path(settings: Settings) -> TextOptions:
    """The bare model, as in training, unless the flags ask for the text path."""
    options = settings.section(TextOptions)
    if settings.section(PathChoice).text_path or "glossary" in settings.typed:
        return options
    for flag in ("protect", "split_sentences"):
        if flag in settings.typed and settings.given[flag]:
            log.warning("--%s has no effect without --text_path.", flag)
    return BARE_MODEL


def listed_runs(settings: Settings, others_given: bool = False) -> list[str]:
    """--output_dir, then --runs. A flagfile's --output_dir counts only where nothing else is given."""
    runs, own = settings.section(RunListOptions).runs, settings.given.get("output_dir")
    joins = own and ("output_dir" in settings.typed or not (runs or others_given))
    return [str(own), *runs] if joins else list(runs)


def trained_model(settings: Settings) -> TrainedModel:
    return TrainedModel.open(settings.section(LocationOptions).run, settings.section(CheckpointOptions).checkpoint)


def directed(settings: Settings, run: Run) -> Settings:
    """Where the flags name one of a run's two directions, settings that read, tag and score sets in that one alone."""
    source, target = (direction := chosen_direction(run, settings.given, settings.typed)) or run.languages
    if not run.reverse_tag:
        return Settings({**settings.given, "both_directions": False}, settings.typed)
    flags = {"source_lang": source, "target_lang": target, "both_directions": not direction}
    flags["source_tag"] = chosen_tag(run, settings.given, settings.typed)
    return Settings({**settings.given, **flags}, settings.typed)


def text_scorer(settings: Settings, run: Run | None, tag: str | None = None) -> "TextScorer":
    """Scores text with this tag by the flags, and otherwise by the run's own options."""
    from app.evaluation.text_scores import TextScorer

    stored = run.record.options if run else {}
    language = run.direction(tag)[1] if run and run.reverse_tag else settings.section(DataOptions, stored).target_lang
    return TextScorer(settings.section(ScoringOptions, stored), language)


def chosen_sets(settings: Settings, run: Run, roles: Sequence[str] = ("test",)) -> list[EvalSet]:
    """The sets that the flags name, or else the run's own sets in these roles, or else its dev sets."""
    # With --dev or --test on the command line, a flagfile's sets of the other role are left out.
    typed = [role for role in ("dev", "test") if role in settings.typed]
    if named := named_sets(settings, run, typed or roles):
        return named
    own = [each for role in roles for each in run.sets(role)] or run.sets("dev")
    if direction := chosen_direction(run, settings.given, settings.typed):
        own = [each for each in own if run.direction(each.tag) == direction]
    return _tagged(settings, own)


def named_sets(settings: Settings, run: Run, roles: Sequence[str]) -> list[EvalSet]:
    options = settings.section(DataOptions, run.record.options)
    return _tagged(settings, [each for role in roles for each in read_eval_sets(getattr(options, role), role, options)])


def with_checked_tags(run: Run, sets: Sequence[EvalSet]) -> list[EvalSet]:
    return [dataclasses.replace(each, tag=run.check_tag(each.tag)) for each in sets]


def _tagged(settings: Settings, sets: Sequence[EvalSet]) -> list[EvalSet]:
    tag = settings.section(TagOptions).source_tag
    return [dataclasses.replace(each, tag=each.tag or tag) for each in sets]


def warn_of_idle_flags(settings: Settings) -> None:
    """Names the flags on the command line that belong to the kind of search that was not chosen."""
    if not settings.section(SamplingOptions).sampling:
        for flag in sorted(settings.typed & {"temperature", "top_k"}):
            log.warning("--%s has no effect without --sampling.", flag)
    elif "beam_size" in settings.typed and settings.given["beam_size"] > 1:
        log.warning("--beam_size has no effect with --sampling, which draws one token at a time.")
    if "no_repeat" in settings.typed and (settings.given.get("sampling") or settings.given.get("beam_size") == 1):
        log.warning("--no_repeat has no effect without beam search.")
