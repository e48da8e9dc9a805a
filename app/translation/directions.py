"""What the flags ask of a trained run: a direction, a tag, and options in place of its own."""

from app.config.settings import Layer, Settings
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.checks.stated_languages import LANGUAGE_FLAGS
from data_gen.options import direction_flags
from data_gen.text.directions import Task
from data_gen.text.languages import Direction, closest_direction


def _asked(settings: Settings) -> dict[str, str]:
    """The flags of languages. Those of a flagfile that names a corpus are for training, and ask for nothing."""
    trains = any(settings.given.get(flag) for flag in ("train", "download"))
    given = {flag: code for flag in LANGUAGE_FLAGS if (code := settings.given.get(flag))}
    return {flag: code for flag, code in given.items() if flag in settings.typed or not trains}


def named_languages(settings: Settings) -> str:
    return " ".join(f"--{flag}={code}" for flag, code in _asked(settings).items())


def chosen_direction(run: Run, settings: Settings) -> Direction | None:
    """The run's direction that the languages name, or else --source_tag's. Languages that it lacks are refused."""
    tag = settings.given.get("source_tag")
    tagged = run.directions.task_of(tag).direction if tag else None
    if not (named := named_languages(settings)):
        return tagged
    if not (direction := closest_direction(run.directions, *map(_asked(settings).get, LANGUAGE_FLAGS))):
        remedy = "Name one of these" if len(run.directions) > 1 else "Leave out the languages"
        raise UserError(
            f"{named}: the run in {run.path} translates only {run.directions}. {remedy}, or give another run."
        )
    if tagged and tagged != direction:
        raise UserError(f"--source_tag={tag} translates {tagged}. Remove it or {named}.")
    return direction


def chosen_task(run: Run, settings: Settings) -> Task:
    """By default, untagged text in the first direction."""
    direction, task = chosen_direction(run, settings), run.directions.task_of(settings.given.get("source_tag"))
    return Task(direction or task.direction, task.tag)


def over_run(settings: Settings, run: Run) -> Settings:
    """Where no flag says otherwise, a run is searched, scored and given text as it was in training."""
    stored = vars(run.record.final_search) | vars(run.options.scoring) | direction_flags(run.directions)
    return settings.with_layer(Layer.STORED, stored)
