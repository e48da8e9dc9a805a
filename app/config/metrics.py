"""The metrics that an evaluation computes, by the keys that flags and stored events give them."""

from typing import NamedTuple


class Metric(NamedTuple):
    sign: int = 1  # 1 where more is better, -1 where less is.
    title: str | None = None  # Only sacreBLEU's have one, and are out of 100. The others go by their keys.


METRICS = {
    "bleu": Metric(title="BLEU"),
    "chrf": Metric(title="chrF"),
    "chrf++": Metric(title="chrF++"),
    "ter": Metric(-1, "TER"),
    "loss": Metric(-1),
    "neg_log_perplexity": Metric(),
    "accuracy": Metric(),
    "accuracy_top5": Metric(),
    "accuracy_per_sequence": Metric(),
    "approx_bleu_score": Metric(),
    "rouge_2_fscore": Metric(),
    "rouge_L_fscore": Metric(),
}
METRIC_SIGNS = {key: metric.sign for key, metric in METRICS.items()}
TITLES = {key: metric.title for key, metric in METRICS.items() if metric.title}
