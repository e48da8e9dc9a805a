"""Typed options, and the absl flags generated from them."""
