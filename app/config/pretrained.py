"""The options of pretrained Hugging Face models."""

import dataclasses

from data_gen.base.schema import Section, option

HUB = "hf:"  # Starts the name of a model on the Hub, where a path could also stand.


@dataclasses.dataclass(frozen=True)
class PrefixOptions(Section):
    """A pretrained model's prefixes. By default they follow from the languages."""

    source_prefix: str | None = option(
        None, "Words or tokens before each source, such as `translate English to German:` or `>>deu<<`; or `none`."
    )
    target_prefix: str | None = option(
        None, "The language token that each translation of M2M-100 or NLLB starts with, such as `deu_Latn`."
    )
