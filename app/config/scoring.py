"""The options of scoring."""

import dataclasses

from data_gen.base.schema import Section, option


@dataclasses.dataclass(frozen=True)
class ScoringOptions(Section):
    """Scoring."""

    tokenize: str | None = option(
        None,
        "sacreBLEU's tokenizer, such as 13a, intl, zh or char. By default its choice for --target_lang, "
        "or zh or char if that cannot split the references.",
    )
    lowercase: bool = option(False, "Compute BLEU without regard to case, as `sacrebleu -lc` does.")
    ter: bool = option(False, "Also compute the translation edit rate, which is slow.")
    text_path: bool = option(True, "Score a run by what `translate` writes. --notext_path scores the bare model.")


@dataclasses.dataclass(frozen=True)
class TextFileOptions(Section):
    """The text to score."""

    hypotheses: tuple[str, ...] = option((), "A file of translations: one a line, or in a format such as SGML.")
    references: tuple[str, ...] = option((), "A file of reference translations, written like --hypotheses.")
