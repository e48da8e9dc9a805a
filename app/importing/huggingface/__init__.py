"""Hugging Face models of the T5, Marian and M2M-100 families: their files, and how they map to a run."""
