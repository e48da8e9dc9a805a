"""The options that say what `translate` produces, and with which runs."""

import dataclasses

from data_gen.schema import Section, option


@dataclasses.dataclass(frozen=True)
class TranslationOptions(Section):
    """Ensembles and n-best lists."""

    ensemble: tuple[str, ...] = option(
        (), "Another run with the same vocabulary, as RUN[:CHECKPOINT], whose probabilities are averaged in."
    )
    n_best: int = option(1, "Translations of each line: the best of the beam, or samples.", minimum=1, maximum=256)
