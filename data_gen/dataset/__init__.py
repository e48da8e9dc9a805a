"""The stored format: its reader, its writer and its manifest."""

from data_gen.dataset.arrays import TokenArray
from data_gen.dataset.manifest import check_set_name
from data_gen.dataset.reader import Dataset, EvalSet, StoredCorpus

__all__ = ["Dataset", "EvalSet", "StoredCorpus", "TokenArray", "check_set_name"]
