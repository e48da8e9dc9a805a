"""The options that say what `translate` produces, and with which runs."""

import dataclasses
import logging

from app.config.decoding import SamplingOptions
from app.config.settings import Settings
from data_gen.base.schema import Section, option

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TranslationOptions(Section):
    """Ensembles and n-best lists."""

    ensemble: tuple[str, ...] = option(
        (), "Another run with the same vocabulary, as RUN[:CHECKPOINT], whose probabilities are averaged in."
    )
    n_best: int = option(1, "Translations of each line: the best of the beam, or samples.", minimum=1, maximum=256)


def warn_of_idle_flags(settings: Settings) -> None:
    """Names the flags on the command line that belong to the kind of search that was not chosen."""
    if not settings.section(SamplingOptions).sampling:
        for flag in sorted(settings.typed & {"temperature", "top_k"}):
            log.warning("--%s has no effect without --sampling.", flag)
    elif "beam_size" in settings.typed and settings.given["beam_size"] > 1:
        log.warning("--beam_size has no effect with --sampling, which draws one token at a time.")
