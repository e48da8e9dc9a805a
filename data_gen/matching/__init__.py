"""Finds the nearest of many sentences, for a translation memory and for training with matches."""
