"""Checks that the two sides of a corpus belong together, in any pair of languages."""

from data_gen.checks.features import measure
from data_gen.checks.languages import language_warnings
from data_gen.checks.verdict import Verdict, check

__all__ = ["Verdict", "check", "language_warnings", "measure"]
