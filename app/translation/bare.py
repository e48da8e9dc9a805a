"""A `Translator` as the text path sees it: texts and scores, and no ids."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from app.translation.results import Translation

if TYPE_CHECKING:
    from app.translation.translator import Translator


@dataclasses.dataclass(frozen=True)
class Bare:
    start: Callable[[], "Translator"]  # Lines with nothing to translate need no model.
    tag: str | None = None
    seed: int = 0

    def translate(
        self, texts: Sequence[str], labels: Sequence[str], advance: Callable[[float], None]
    ) -> list[list[Translation]]:
        return self.start().translate(texts, tag=self.tag, seed=self.seed, labels=labels, advance=advance)

    def token_scores(
        self, sources: Sequence[Sequence[str]], targets: Sequence[str]
    ) -> list[tuple[list[int], np.ndarray]]:
        repeated = [target for target, own in zip(targets, sources, strict=True) for _ in own]
        scored = iter(self.start().score(list(itertools.chain.from_iterable(sources)), repeated, self.tag))
        results = []
        for own, target in zip(sources, targets, strict=True):
            rows = [next(scored) for _ in own]
            ends = self._ends(rows[0].targets[:-1].tolist(), len(target))
            results.append((ends, np.array([row.log_probabilities[:-1] for row in rows])))
        return results

    def readable(self, texts: list[str]) -> list[str]:
        side = self.start().decoder.vocabulary.source
        return [text for text, again in zip(texts, side.decode(side.encode(texts)), strict=True) if text == again]

    def count_tokens(self, texts: list[str]) -> list[int]:
        return list(map(len, self.start().tokenizer.encode(texts)))

    def _ends(self, ids: list[int], length: int) -> list[int]:
        """Decodes every beginning of the ids, which asks nothing of how a vocabulary spells its pieces."""
        texts = self.start().tokenizer.decode([ids[:count] for count in range(1, len(ids) + 1)])
        ends = [len(os.path.commonprefix([text, texts[-1]])) for text in texts]  # noqa: RUF071
        # A vocabulary that cannot spell the text decodes to one of another length.
        return [round(end * length / max(1, ends[-1])) for end in ends]
