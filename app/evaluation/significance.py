"""Whether one system really beats another: sacreBLEU's paired bootstrap, and what it says in words."""

from collections.abc import Sequence
from typing import Any

from rich.table import Table
from sacrebleu.significance import PairedTest

from app.config.metrics import METRIC_SIGNS, TITLES
from app.evaluation.text_scores import TextScorer

_LEVEL = 0.05

Row = dict[str, Any]


def paired_bootstrap(
    scorer: TextScorer,
    systems: Sequence[tuple[str, Sequence[str]]],
    references: Sequence[Sequence[str]],
    resamples: int,
) -> list[Row]:
    """One row for each named system. The first system is the baseline of all the others."""
    metrics = scorer.metrics(references)
    signatures, results = PairedTest(list(systems), metrics, references, test_type="bs", n_samples=resamples)()
    rows: list[Row] = [{"system": name, "sentences": len(lines)} for name, lines in systems]
    for metric, (title, signature) in zip(metrics, signatures.items(), strict=True):
        found: list[Any] = results[title]
        for row, result in zip(rows, found, strict=True):
            row[metric] = {
                "score": float(result.score),
                "mean": float(result.mean),
                "ci": float(result.ci),
                **_against_baseline(metric, result.score - found[0].score, result.p_value),
                "signature": str(signature),
            }
    return rows


def _against_baseline(metric: str, difference: float, p_value: float | None) -> Row:
    if p_value is None:
        return {"p_value": None, "verdict": "baseline"}
    # For two systems with the same text sacreBLEU gives its smallest p-value, since no resample differs by more.
    p_value = p_value if difference else 1.0
    direction = "better" if difference * METRIC_SIGNS[metric] > 0 else "worse"
    return {"p_value": p_value, "verdict": direction if p_value < _LEVEL else "no significant difference"}


def as_table(title: str, rows: Sequence[Row]) -> Table:
    table = Table(title=title, title_justify="left", box=None, pad_edge=False)
    metrics = [metric for metric in TITLES if metric in rows[0]]
    for heading in ("Metric", "System", "Score ± 95%", "p", "Verdict"):
        table.add_column(heading, justify="right" if heading in ("Score ± 95%", "p") else "left", overflow="fold")
    for metric in metrics:
        for row in rows:
            found = row[metric]
            p_value = "" if found["p_value"] is None else f"{found['p_value']:.3f}"
            score = f"{found['score']:.2f} ± {found['ci']:.2f}"
            table.add_row(TITLES[metric], row["system"], score, p_value, found["verdict"])
    return table
