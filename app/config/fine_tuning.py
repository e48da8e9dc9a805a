"""The options of fine-tuning a run."""

import dataclasses

from data_gen.base.schema import Section, option


@dataclasses.dataclass(frozen=True)
class ReplayOptions(Section):
    """Forgetting less."""

    replay: bool = option(
        True,
        "Train on the pairs of the run in --warm_start_from too, as corpora named replay.NAME.",
    )
