"""What the flags ask of a trained run: directions, a tag, and options in place of its own."""

import itertools
import re

from app.config.decoding import SearchOptions
from app.config.settings import Layer, Settings, section_of
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.checks.stated_languages import LANGUAGE_FLAGS
from data_gen.options import direction_flags
from data_gen.text.directions import Directions, Task
from data_gen.text.languages import Direction


def _asked(settings: Settings) -> dict[str, str]:
    """The flags of languages. Those of a flagfile that names a corpus are for training, and ask for nothing."""
    trains = any(settings.given.get(flag) for flag in ("train", "download"))
    given = {flag: code for flag in LANGUAGE_FLAGS if (code := settings.given.get(flag))}
    return {flag: code for flag, code in given.items() if flag in settings.typed or not trains}


def named_languages(settings: Settings) -> str:
    return " ".join(f"--{flag}={code}" for flag, code in _asked(settings).items())


def legs(trained: Directions, direction: Direction) -> list[Direction]:
    """The trained directions that lead there: itself, or two that meet in a language. None if there are no such."""
    ways = ([Direction(direction.source, link), Direction(link, direction.target)] for link in trained.targets)
    return next((way for way in ([direction], *ways) if all(leg in trained for leg in way)), [])


def _fitting(trained: Directions, source: str | None, target: str | None) -> list[Direction]:
    """All that fit best. A direction that was never trained counts only if both its languages are named."""
    candidates = list(trained)
    if source and target:
        others = itertools.starmap(Direction, itertools.product(trained.sources, trained.targets))
        named = (each for each in others if each.source != each.target and each.closeness(source, target))
        candidates += [each for each in named if len(legs(trained, each)) == 2]
    fits = {
        each: (each.closeness(source, target), (each.source == source) + (each.target == target), each in trained)
        for each in candidates
    }
    best = max(fits.values())
    return [each for each in fits if fits[each] == best and best[0]]


def chosen_tasks(run: Run, settings: Settings, trained: Directions | None = None) -> list[Task]:
    """One for each direction that the languages and --source_tag allow. `trained` is by default the run's own."""
    trained, asked, named = trained or run.directions, _asked(settings), named_languages(settings)
    sides = [[code.strip() for code in asked[flag].split(",")] if flag in asked else [None] for flag in LANGUAGE_FLAGS]
    found = {pair: own for pair in itertools.product(*sides) if (own := _fitting(trained, *pair))}
    if any({*side} - {pair[place] for pair in found} for place, side in enumerate(sides)):
        remedy = "Name one of these" if len(trained) > 1 else "Leave out the languages"
        raise UserError(f"{named}: the run in {run.path} translates only {trained}. {remedy}, or give another run.")
    directions, tag = list(dict.fromkeys(itertools.chain(*found.values()))), settings.given.get("source_tag")
    tagged = trained.task_of(tag)
    if trained.source_tag(Task(tagged.direction)) in re.split(r"[<>,\s]+", tag or ""):
        directions = [each for each in directions if each.target == tagged.direction.target]
        if not directions:
            raise UserError(f"--source_tag={tag} translates {tagged.direction}. Remove it or {named}.")
    run.require_tag(tagged.tag)
    return [Task(each, tagged.tag) for each in directions]


def chosen_task(run: Run, settings: Settings, trained: Directions | None = None) -> Task:
    """For a command that takes one direction. A run of two opposite ones has its first by default."""
    first, *others = chosen_tasks(run, settings, trained)
    if others and (named_languages(settings) or not run.directions.is_two_way):
        source, target = others[-1].direction
        raise UserError(
            f"the run in {run.path} can translate {directions_of([first, *others])}. "
            f"Choose one direction, as in --source_lang={source} --target_lang={target}."
        )
    return first


def directions_of(tasks: list[Task]) -> Directions:
    return Directions(dict.fromkeys(task.direction for task in tasks))


def chosen_search(run: Run, settings: Settings, direction: Direction) -> SearchOptions:
    """Where no flag says otherwise, the one that was tuned for the direction."""
    return section_of(SearchOptions, vars(run.record.final_search(direction)) | settings.given_of(SearchOptions))


def over_run(settings: Settings, run: Run) -> Settings:
    """Where no flag says otherwise, a run is scored and given text as it was in training."""
    return settings.with_layer(Layer.STORED, vars(run.options.scoring) | direction_flags(run.directions))
