"""One worker's story: set up a new, resumed or fine-tuned run, train it, and finish."""
