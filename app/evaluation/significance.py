"""Whether one system really beats another: sacreBLEU's paired bootstrap, and what it says in words."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from rich.table import Table
from sacrebleu.significance import PairedTest

from app.config.metrics import METRIC_SIGNS, TITLES
from app.evaluation.text_scores import TextScorer, length_ratio
from data_gen.dataset import EvalSet

_LEVEL = 0.05
_SEED = 12345  # sacreBLEU's.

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
    rows: list[Row] = [
        {"system": name, "sentences": len(lines), "length_ratio": length_ratio(lines, references)}
        for name, lines in systems
    ]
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


def add_metric(
    rows: Sequence[Row],
    name: str,
    systems: Sequence[tuple[str, Sequence[str]]],
    eval_set: EvalSet,
    measure: Callable[[EvalSet, Sequence[str]], float],
    resamples: int,
) -> None:
    """Adds a user's metric to each row, by the test that sacreBLEU makes of its own. More of it counts as better."""
    count, random = len(eval_set.sources), np.random.default_rng(_SEED)
    scores = np.array([measure(eval_set, lines) for _, lines in systems])
    draws = (random.choice(count, count).tolist() for _ in range(resamples))
    drawn = np.array(
        [[measure(eval_set.part(each), [lines[n] for n in each]) for _, lines in systems] for each in draws]
    )
    for number, (row, own) in enumerate(zip(rows, drawn.T, strict=True)):
        difference, gaps = float(scores[number] - scores[0]), np.abs(own - drawn[:, 0])
        p_value = (int(np.sum(gaps - gaps.mean() > abs(difference))) + 1) / (resamples + 1)
        low, high = np.quantile(own, [_LEVEL / 2, 1 - _LEVEL / 2])
        row[name] = {
            "score": float(scores[number]),
            "mean": float(own.mean()),
            "ci": float(high - low) / 2,
            **_against_baseline(name, difference, p_value if number else None),
        }


def _against_baseline(metric: str, difference: float, p_value: float | None) -> Row:
    if p_value is None:
        return {"p_value": None, "verdict": "baseline"}
    # For two systems with the same text sacreBLEU gives its smallest p-value, since no resample differs by more.
    p_value = p_value if difference else 1.0
    direction = "better" if difference * METRIC_SIGNS.get(metric, 1) > 0 else "worse"
    return {"p_value": p_value, "verdict": direction if p_value < _LEVEL else "no significant difference"}


def as_table(title: str, rows: Sequence[Row], own: Iterable[str] = ()) -> Table:
    """`own` names the user's metrics."""
    table = Table(title=title, title_justify="left", box=None, pad_edge=False)
    metrics = [metric for metric in (*TITLES, *own) if metric in rows[0]]
    for heading in ("Metric", "System", "Score ± 95%", "p", "Verdict"):
        table.add_column(heading, justify="right" if heading in ("Score ± 95%", "p") else "left", overflow="fold")
    for metric in metrics:
        for row in rows:
            found = row[metric]
            p_value = "" if found["p_value"] is None else f"{found['p_value']:.3f}"
            score = f"{found['score']:.2f} ± {found['ci']:.2f}"
            system = row["system"] + (f" ({row['trained_on']:.1%} trained on)" if row.get("trained_on") else "")
            table.add_row(TITLES.get(metric, metric), system, score, p_value, found["verdict"])
    for row in rows:
        table.add_row("length", row["system"], f"{row['length_ratio']:.3f}")
    return table


def means_table(rows: Sequence[Row]) -> Table:
    table = Table(title=f"Mean of {len(rows[0]['of'])} directions", title_justify="left", box=None, pad_edge=False)
    metrics = [name for name, value in rows[0].items() if isinstance(value, dict)]
    table.add_column("System", overflow="fold")
    for name in (*metrics, "length"):
        table.add_column(TITLES.get(name, name), justify="right")
    for row in rows:
        table.add_row(row["system"], *(f"{row[name]['score']:.2f}" for name in metrics), f"{row['length_ratio']:.3f}")
    return table
