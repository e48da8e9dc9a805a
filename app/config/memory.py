"""The options of translation memories and of confidence."""

import dataclasses

from data_gen.base.schema import Section, option

FEWEST_FITTED = 100  # Dev sentences of a direction. Fewer give no confidence.
MOST_REMEMBERED = 200_000  # The training pairs that are the memory while the confidence is fitted.


@dataclasses.dataclass(frozen=True)
class MatchOptions(Section):
    """Training to read a translation memory."""

    with_matches: float = option(
        0.0,
        "The share of passes in which a pair is shown with the target of the nearest other pair, if that is near. "
        "The model then follows the near matches of --memory.",
        minimum=0,
        below=1,
    )


@dataclasses.dataclass(frozen=True)
class ConfidenceOptions(Section):
    """Confidence."""

    fit_confidence: int = option(
        1000, "At the end, fit the confidence of translations on at most so many dev sentences; 0 for none.", minimum=0
    )


@dataclasses.dataclass(frozen=True)
class MemoryOptions(Section):
    """Translation memories."""

    memory: tuple[str, ...] = option(
        (),
        "A translation memory, written like --train. An exact match is returned as it is, and a near one guides a "
        "model that was trained with matches. Later memories win.",
    )
