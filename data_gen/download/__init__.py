"""Corpora by name: fetched once into a cache folder, then used like any other files."""

from data_gen.download.catalogue import NAMES, Fetched, fetch_corpus, knows

__all__ = ["NAMES", "Fetched", "fetch_corpus", "knows"]
