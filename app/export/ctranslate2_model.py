"""A CTranslate2 model, with its vocabulary file beside it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import ctranslate2
import numpy as np

from app.export.ctranslate2_spec import piece_names, transformer_spec
from app.export.source import Source, failed_check
from data_gen.base.lines import normalise
from data_gen.vocabulary import add_tag

_LONGEST_INPUT = 1024  # CTranslate2 cuts a source there by default.
_FLOAT_TOLERANCE = 1e-3  # Of any one token's log-probability.
_INT8_TOLERANCE = 0.25  # Of the mean over tokens. Rounding costs a tenth of this, and a wrong layout far more.


class Agreement(NamedTuple):
    """How a CTranslate2 model compares with its source."""

    pairs: int
    largest_gap: float  # In a token's teacher-forced log-probability.
    mean_gap: float
    same_text: int  # Of greedy search.


class CTranslate2Export:
    def __init__(self, source: Source, folder: Path, quantization: str) -> None:
        self._source, self._vocabulary, self._quantization = source, source.run.vocabulary, quantization
        self._pieces = piece_names(self._vocabulary)
        self._positions = max(_LONGEST_INPUT, 4 * source.run.record.longest_source)
        spec = transformer_spec(source.model.options, source.trained.weights, self._vocabulary, self._positions)
        spec.optimize(quantization)
        spec.save(str(folder))
        self._engine = ctranslate2.Translator(str(folder))
        (folder / self._vocabulary.filename).write_bytes(self._vocabulary.content)
        self.facts = {"quantization": quantization, "positions": self._positions}

    def translate(self, lines: Sequence[str], tag: str | None) -> list[str]:
        """As the model card's example does."""
        sources, search = self._encode([add_tag(tag, line) for line in lines]), self._source.search
        results = self._engine.translate_batch(
            sources,
            beam_size=search.beam_size,
            max_batch_size=64,
            max_decoding_length=min(self._positions, 2 * max(map(len, sources)) + 10),
        )
        return self._decode([result.hypotheses[0] for result in results])

    def check(self) -> str:
        """Compares the model as it was loaded back with Lockstep's own, and says what was found."""
        found = self.agreement()
        if self._quantization == "float32":
            # One near tie may fall either way, however few the probes.
            exact = found.largest_gap <= _FLOAT_TOLERANCE and found.pairs - found.same_text <= max(1, found.pairs / 100)
        else:
            exact = found.mean_gap <= _INT8_TOLERANCE
        finding = (
            f"on {found.pairs} pairs, a token's log-probability differs by {found.mean_gap:.1e} on average and "
            f"{found.largest_gap:.1e} at most, and greedy search gives the same text for {found.same_text}"
        )
        if not exact:
            raise failed_check(finding)
        return f"Compared with its source {finding}."

    def agreement(self) -> Agreement:
        source, vocabulary = self._source, self._vocabulary
        lines, targets = zip(*source.probes, strict=True)
        tagged = [add_tag(source.tag, line) for line in lines]
        # The two count a minimum length differently, so it is off; the limit is applied to both alike.
        greedy = dataclasses.replace(source.search, beam_size=1, min_length=0, max_length_ratio=2.0, extra_length=10)
        translator = source.translator(greedy)
        ours = translator.score(lines, targets, source.tag)
        theirs = self._engine.score_batch(self._encode(tagged), self._encode(targets), max_batch_size=32)
        gaps = np.abs(np.concatenate([a.log_probabilities - b.log_probs for a, b in zip(ours, theirs, strict=True)]))
        expected = [best.text for best, *_ in translator.translate(lines, tag=source.tag)]
        limits = [min(self._positions, 2 * (len(ids) + 1) + 10) for ids in vocabulary.encode(tagged)]
        results = self._engine.translate_batch(
            self._encode(tagged), beam_size=1, max_batch_size=64, min_decoding_length=0, max_decoding_length=max(limits)
        )
        texts = self._decode([result.hypotheses[0][:limit] for result, limit in zip(results, limits, strict=True)])
        same = sum(text == other for text, other in zip(texts, expected, strict=True))
        return Agreement(len(lines), float(gaps.max()), float(gaps.mean()), same)

    def _encode(self, texts: Sequence[str]) -> list[list[str]]:
        return [[self._pieces[token] for token in ids] for ids in self._vocabulary.encode(texts)]

    def _decode(self, sentences: Sequence[Sequence[str]]) -> list[str]:
        ids = {piece: token for token, piece in enumerate(self._pieces)}
        return [normalise(text) for text in self._vocabulary.decode([[ids[p] for p in row] for row in sentences])]
