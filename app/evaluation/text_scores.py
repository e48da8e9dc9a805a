"""BLEU, chrF, chrF++ and TER of texts and of files, computed by sacreBLEU exactly as its own command does."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sacrebleu.metrics import BLEU, CHRF, TER

from app.config.bleu_tokenizer import substitute, tokenizer_language, unsplit
from app.config.general import local_path
from app.config.scoring import ScoringOptions, TextFileOptions
from data_gen.base.errors import UserError
from data_gen.checks.health import blank_warnings
from data_gen.corpora.corpus import selection_for
from data_gen.corpora.files import is_synthetic, machine_reference
from data_gen.corpora.labels import UNKNOWN
from data_gen.corpora.scored_files import read_scored
from data_gen.options import DataOptions

log = logging.getLogger(__name__)


def length_ratio(hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """The characters of the translations over those of the first reference. chrF flatters text that is too long."""
    return sum(map(len, hypotheses)) / max(1, sum(map(len, references[0])))


class TextScorer:
    """Making one checks that its tokenizer can run, so make it before the work that it will score."""

    def __init__(self, options: ScoringOptions, target_lang: str) -> None:
        if options.tokenize and options.tokenize not in BLEU.TOKENIZERS:
            raise UserError(f"--tokenize={options.tokenize} is unknown. Choose from {', '.join(BLEU.TOKENIZERS)}.")
        self._options, self._target_lang, language = options, target_lang, tokenizer_language(target_lang)
        try:
            bleu = BLEU(lowercase=options.lowercase, tokenize=options.tokenize, trg_lang=language, force=True)
        except (RuntimeError, ImportError, OSError) as error:
            extra = (options.tokenize or language)[:2]
            remedy = (
                f"Install it with `pip install 'sacrebleu[{extra}]'`"
                if extra in ("ja", "ko")
                else f"Mend that ({error})"
            )
            raise UserError(
                f"sacreBLEU's tokenizer for {options.tokenize or target_lang} is not available. "
                f"{remedy}, or give --tokenize=char."
            ) from None
        self._metrics: dict[str, Any] = {"bleu": bleu, "chrf": CHRF(), "chrf++": CHRF(word_order=2)}
        if options.ter:
            self._metrics["ter"] = TER()

    def metrics(self, references: Sequence[Sequence[str]]) -> dict[str, Any]:
        """sacreBLEU's metrics by name. Unless --tokenize is given, BLEU's tokenizer can split these references."""
        if tokenizer := substitute(self._options, self._target_lang, references):
            return self._metrics | {"bleu": BLEU(lowercase=self._options.lowercase, tokenize=tokenizer, force=True)}
        return self._metrics

    def check_references(self, name: str, references: Sequence[Sequence[str]], warned: Sequence[str] = ()) -> None:
        """Warns of references on which BLEU would mislead, unless `warned` has, and names another tokenizer."""
        lines = [line.rstrip() for line in references[0]]
        if sum(line.endswith(" .") or "@@ " in line for line in lines) > min(99, len(lines) // 2):
            log.warning(
                "the references of %s look tokenised: their lines end in ' .' or hold '@@ '. "
                "BLEU can be compared with published figures only on untokenised text.",
                name,
            )
        for warning in blank_warnings(name, references):
            if warning not in warned:
                log.warning("%s", warning)
        if not (found := unsplit(self._options, self._target_lang, references)):
            return
        if given := self._options.tokenize:
            log.warning(
                "the references of %s look %s, which --tokenize=%s does not split, so BLEU will be near 0. "
                "Give --tokenize=%s.",
                *(name, found.script, given, found.tokenizer),
            )
        else:
            log.info(
                "The references of %s look %s, which BLEU's usual tokenizer does not split. It is computed with "
                "--tokenize=%s, and can be compared only with scores whose signature has tok:%s.",
                *(name, found.script, found.tokenizer, found.tokenizer),
            )

    def score(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, Any]:
        """Each metric by name, with `length_ratio` and BLEU's `signature`. Each reference is a list of lines."""
        if not hypotheses:
            raise UserError("there is nothing to score: the text has no lines.")
        metrics = self.metrics(references)
        scores = {name: metric.corpus_score(hypotheses, references).score for name, metric in metrics.items()}
        return {
            **scores,
            "length_ratio": length_ratio(hypotheses, references),
            "signature": str(metrics["bleu"].get_signature()),
        }


def read_aligned(files: TextFileOptions, data: DataOptions) -> tuple[list[list[str]], list[list[str]]]:
    """The sentences of each file of hypotheses, and of each reference."""
    if not files.references:
        raise UserError("--references is missing: give the file of reference translations.")
    paths = [local_path("references", part) for value in files.references for part in _listed(value)]
    if synthetic := next(filter(is_synthetic, paths), None):
        raise machine_reference(synthetic, "references")
    systems, references = _read(files, paths, data)
    if not references[0]:
        raise UserError(f"{paths[0]} is empty, so there is nothing to score.")
    return systems, references


def read_matching(files: TextFileOptions, data: DataOptions, count: int, other: str) -> list[list[str]]:
    """The sentences of each file of hypotheses, which must be as many as those of `other`: `count`."""
    systems = _read(files, [], data)[0] if files.hypotheses else []
    if systems and (found := len(systems[0])) != count:
        raise UserError(
            f"{files.hypotheses[0]} has {found} lines, but {other} has {count}. They must match line for line."
        )
    return systems


def _read(files: TextFileOptions, references: list[Path], data: DataOptions) -> tuple[list[list[str]], list[list[str]]]:
    # Scoring needs no source, so its language may not have been given.
    selection = selection_for("", dataclasses.replace(data, source_lang=UNKNOWN))
    return read_scored(
        [local_path("hypotheses", value) for value in files.hypotheses], references, selection, data.encoding
    )


def _listed(value: str) -> list[str]:
    """`a,b` is two files, unless a file has that very name."""
    return [value] if Path(value).exists() else value.split(",")
