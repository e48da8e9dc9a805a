"""Beam search, sampling and the text-to-text translator."""
