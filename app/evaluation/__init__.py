"""Metric sums, sacreBLEU and the evaluator role."""
