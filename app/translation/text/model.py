"""All that the text path needs of a model."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from app.translation.results import Translation


class BareModel(Protocol):
    @property
    def tag(self) -> str | None:
        """The source tag that it translates with."""

    def translate(
        self, texts: Sequence[str], labels: Sequence[str], advance: Callable[[float], None]
    ) -> list[list[Translation]]:
        """The n best translations of each text. A sample depends on its label, and not on the other texts."""

    def token_scores(
        self, sources: Sequence[Sequence[str]], targets: Sequence[str]
    ) -> list[tuple[list[int], np.ndarray]]:
        """For each target, where its tokens end, and their log-probabilities [its sources, tokens], without EOS."""

    def readable(self, texts: list[str]) -> list[str]:
        """The source texts in which it knows every character."""

    def count_tokens(self, texts: list[str]) -> list[int]:
        """The length of each source text."""
