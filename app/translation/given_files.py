"""Which files of a --memory or a --glossary are for a direction."""

import dataclasses
import logging

from data_gen.corpora.by_direction import find_corpora
from data_gen.corpora.specs import EACH_LANGUAGE, CorpusFiles
from data_gen.options import DataOptions, direction_flags
from data_gen.text.directions import Directions
from data_gen.text.languages import Direction

log = logging.getLogger(__name__)


def reading_of(spec: str, data: DataOptions, trained: Directions, used: Directions) -> tuple[str, DataOptions]:
    """The value of such a flag, and `data` with the pairs of languages that it may hold.

    A path with {lang} is laid out for all the model's languages. Any other is for those that the command uses.
    """
    pairs = Directions([*trained, *used] if EACH_LANGUAGE in spec else used).pairs
    spec = spec.replace(EACH_LANGUAGE, pairs[0].target) if len(pairs) == 1 else spec
    return spec, dataclasses.replace(data, **direction_flags(pairs))


def files_for(spec: str, flag: str, data: DataOptions, direction: Direction) -> CorpusFiles | None:
    """They may have the direction's languages the other way round."""
    found = next((each for each in find_corpora([spec], flag, data) if {*each.direction} == {*direction}), None)
    if not found:
        log.warning("--%s=%s has nothing from %s, which is translated without it.", flag, spec, direction)
    return found
