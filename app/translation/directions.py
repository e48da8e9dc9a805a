"""Which way a run translates. One that was trained with --both_directions translates back after its reverse tag."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.text.languages import Language

log = logging.getLogger(__name__)

FLAGS = ("source_lang", "target_lang")


def chosen_direction(run: Run, given: Mapping[str, Any], typed: Collection[str]) -> tuple[str, str] | None:
    """The one of a run's two directions that the flags name. A flagfile's languages are those of training."""
    if not run.reverse_tag:
        return None
    named = {flag: given[flag] for flag in FLAGS if flag in typed}
    tag = (given.get("source_tag") or "").strip("<>")
    if not named:
        return run.direction(tag) if tag else None
    best = max(run.directions, key=lambda direction: _fit(named, direction))
    if not _fit(named, best):
        raise UserError(f"{_shown(named)}: the run in {run.path} translates {_listed(run)}. Name one of these.")
    if tag and run.direction(tag) != best:
        raise UserError(
            f"--source_tag={tag} translates {' to '.join(run.direction(tag))}. Remove it or {_shown(named)}."
        )
    return best


def chosen_tag(run: Run, given: Mapping[str, Any], typed: Collection[str]) -> str | None:
    """The tag to translate with: that of the direction which the flags name, or else --source_tag."""
    direction = chosen_direction(run, given, typed)
    named = {flag: given[flag] for flag in FLAGS if flag in typed}
    # No error, since a run that was trained on SOURCE,TARGET files may not have been told its true languages.
    if named and not direction and not _fit(named, run.languages):
        log.warning("%s has no effect: the run in %s translates only %s.", _shown(named), run.path, _listed(run))
    return run.reverse_tag if direction and direction != run.languages else given.get("source_tag")


def _fit(named: Mapping[str, str], direction: tuple[str, str]) -> float:
    own = dict(zip(FLAGS, direction, strict=True))
    return min(3 if code == own[flag] else Language(own[flag]).closeness(code) for flag, code in named.items())


def _shown(named: Mapping[str, str]) -> str:
    return " ".join(f"--{flag}={code}" for flag, code in named.items())


def _listed(run: Run) -> str:
    return " and ".join(map(" to ".join, run.directions))
