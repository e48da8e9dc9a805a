"""Average a run's last or best checkpoints into one, which --checkpoint=average then selects.

With neither --last nor --best, averages the last five. Prints one JSON line.
"""

import dataclasses
import json
import logging

from app.config.general import LocationOptions
from app.config.settings import Settings
from app.runs import averaging
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.storage.copies import with_urls

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class AverageOptions(Section):
    """Which checkpoints to average."""

    last: int | None = option(None, "The last so many.", minimum=1)
    best: int | None = option(None, "The so many that score best on the run's --stop_metric.", minimum=1)

    def check(self) -> None:
        if self.last and self.best:
            raise UserError("--last and --best each choose the checkpoints. Give one of them.")


SECTIONS = (LocationOptions, AverageOptions)

_DEFAULT_COUNT = 5


def run(settings: Settings) -> None:
    trained, options = Run.open(settings.section(LocationOptions).run), settings.section(AverageOptions)
    if options.best:
        steps = averaging.best_steps(trained, options.best)
    else:
        steps = averaging.last_steps(trained, options.last or _DEFAULT_COUNT)
    average = averaging.write_average(trained, steps)
    log.info("Averaged steps %s. Use the result with --checkpoint=average.", ", ".join(map(str, steps)))
    place = with_urls(str(average.path))
    print(json.dumps({"checkpoint": place, "steps": steps, "weights_sha256": average.weights_sha256}))
