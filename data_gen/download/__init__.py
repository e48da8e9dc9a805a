"""Corpora by name: fetched once into a cache folder, then used like any other files."""
