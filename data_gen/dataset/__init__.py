"""The stored format: its reader, its writer and its manifest."""

from data_gen.dataset.reader import Dataset, EvalSet, StoredCorpus, TokenArray

__all__ = ["Dataset", "EvalSet", "StoredCorpus", "TokenArray"]
