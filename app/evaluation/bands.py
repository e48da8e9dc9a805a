"""Scores by match band, so that what a memory gave is not taken for what the model can do."""

from collections.abc import Sequence

from app.evaluation.text_scores import TextScorer
from app.runs.record import BandScore
from app.translation.memory.bands import BANDS, band_of


def scores_by_band(
    scorer: TextScorer,
    similarities: Sequence[float | None],
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
) -> list[BandScore]:
    """For each band that has a sentence. `similarities` are those of the matches that were used."""
    metrics, bands, rows = scorer.metrics(references), list(map(band_of, similarities)), []
    for band in filter(bands.__contains__, BANDS):
        own, *wanted = (
            [line for line, each in zip(lines, bands, strict=True) if each == band]
            for lines in (hypotheses, *references)
        )
        bleu, chrf = (metrics[name].corpus_score(own, wanted).score for name in ("bleu", "chrf"))
        rows.append(BandScore(band=band, sentences=len(own), bleu=bleu, chrf=chrf))
    return rows
