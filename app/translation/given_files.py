"""Which files of a --memory or a --glossary are for a direction."""

import dataclasses
import logging

from data_gen.base.errors import UserError
from data_gen.corpora.by_direction import find_corpora
from data_gen.corpora.specs import EACH_LANGUAGE, CorpusFiles
from data_gen.options import DataOptions, direction_flags
from data_gen.text.directions import Directions
from data_gen.text.languages import Direction

log = logging.getLogger(__name__)


def reading_of(
    spec: str, flag: str, data: DataOptions, trained: Directions, used: Directions
) -> tuple[str, DataOptions]:
    """The value of such a flag, and `data` with the pairs of languages that it may hold.

    A path with {lang} is laid out for all the model's languages. Any other is for those that the command uses.
    """
    pairs = Directions([*trained, *used] if EACH_LANGUAGE in spec else used).pairs
    data = dataclasses.replace(data, **direction_flags(pairs))
    if len(pairs) == 1:
        return spec.replace(EACH_LANGUAGE, pairs[0].target), data
    if len(pairs) > len(used.pairs):
        held = [{*each.direction} for each in find_corpora([spec], flag, data)]
        if not any({*direction} in held for direction in used):
            raise UserError(f"--{flag}={spec} has nothing from {used}. Add a file for that, or leave the flag out.")
    return spec, data


def files_for(spec: str, flag: str, data: DataOptions, direction: Direction) -> CorpusFiles | None:
    """They may have the direction's languages the other way round."""
    found = next((each for each in find_corpora([spec], flag, data) if {*each.direction} == {*direction}), None)
    if not found:
        log.warning("--%s=%s has nothing from %s, which is translated without it.", flag, spec, direction)
    return found
