"""The option of the commands that set runs side by side."""

import dataclasses

from app.config.settings import Settings
from data_gen.base.schema import Section, option


@dataclasses.dataclass(frozen=True)
class RunListOptions(Section):
    """Several runs."""

    runs: tuple[str, ...] = option((), "A run; repeat it for each. `compare` also takes RUN:CHECKPOINT.")


def listed_runs(settings: Settings, others_given: bool = False) -> list[str]:
    """--output_dir, then --runs. A flagfile's --output_dir counts only where nothing else is given."""
    runs, own = settings.section(RunListOptions).runs, settings.given.get("output_dir")
    joins = own and ("output_dir" in settings.typed or not (runs or others_given))
    return [str(own), *runs] if joins else list(runs)
