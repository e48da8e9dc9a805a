"""What the flags ask of a trained run: a direction, a tag, and options in place of its own."""

from app.config.settings import Layer, Settings
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.options import direction_flags
from data_gen.text.directions import Task
from data_gen.text.languages import Direction, closest_direction

_FLAGS = ("source_lang", "target_lang")


def named_languages(settings: Settings) -> str:
    """The command line's flags of languages, as they were typed. A flagfile's are for training."""
    return " ".join(f"--{flag}={settings.given[flag]}" for flag in _FLAGS if flag in settings.typed)


def chosen_direction(run: Run, settings: Settings) -> Direction | None:
    """The run's direction that the command line's languages name, or else --source_tag's."""
    tag = settings.given.get("source_tag")
    tagged = run.directions.task_of(tag).direction if tag else None
    if not (named := named_languages(settings)):
        return tagged
    languages = (settings.given[flag] if flag in settings.typed else None for flag in _FLAGS)
    direction = closest_direction(run.directions, *languages)
    if not direction and len(run.directions) > 1:
        raise UserError(f"{named}: the run in {run.path} translates {run.directions}. Name one of these.")
    if direction and tagged and tagged != direction:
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
