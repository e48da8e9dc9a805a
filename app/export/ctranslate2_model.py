"""A CTranslate2 model, with its vocabulary file beside it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import ctranslate2
import numpy as np

from app.export.ctranslate2_spec import piece_names, transformer_spec
from app.export.source import Source, failed_check
from data_gen.storage.atomic import write_json
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary, add_tag
from data_gen.vocabulary.pretrained import PretrainedVocabulary
from data_gen.vocabulary.sides import Side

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
        vocabulary = self._vocabulary
        self._positions = max(_LONGEST_INPUT, 4 * source.run.record.longest_source)
        spec = transformer_spec(source.model.options, source.trained.weights, vocabulary, self._positions)
        spec.optimize(quantization)
        spec.save(str(folder))
        self._engine = ctranslate2.Translator(str(folder))
        _write_vocabulary(folder, vocabulary)
        self._sources, self._targets = _Pieces(vocabulary.source), _Pieces(vocabulary.target)
        self._banned = [self._targets.named([token]) for token in vocabulary.banned_ids]
        # As Lockstep's default limit, which counts the source's EOS and not the target's prefix.
        self._extra_length = 12 + len(self._targets.prefix)
        self.facts = {
            "quantization": quantization,
            "positions": self._positions,
            "extra_length": self._extra_length,
            "source_prefix": self._sources.prefix,
            "target_prefix": self._targets.prefix,
            "banned": self._banned,
        }

    def translate(self, lines: Sequence[str], tag: str | None) -> list[str]:
        """As the model card's example does."""
        search, tagged = self._source.search, [add_tag(tag, line) for line in lines]
        return self._search(tagged, beam_size=search.beam_size, no_repeat_ngram_size=search.forbidden_run)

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
        source, forced = self._source, len(self._targets.prefix)
        lines, targets = zip(*source.probes, strict=True)
        tagged = [add_tag(source.tag, line) for line in lines]
        # The two count a minimum length differently, so it is off; the limit is applied to both alike.
        greedy = dataclasses.replace(source.search, beam_size=1, min_length=0, max_length_ratio=2.0, extra_length=10)
        translator = source.translator(greedy)
        ours = translator.score(lines, targets, source.tag)
        theirs = self._engine.score_batch(
            self._sources.encode(tagged), self._targets.encode(targets), max_batch_size=32
        )
        gaps = np.concatenate([a.log_probabilities - b.log_probs[forced:] for a, b in zip(ours, theirs, strict=True)])
        expected = [best.text for best, *_ in translator.translate(lines, tag=source.tag)]
        texts = self._search(tagged, beam_size=1, min_decoding_length=0)
        same = sum(text == other for text, other in zip(texts, expected, strict=True))
        return Agreement(len(lines), float(np.abs(gaps).max()), float(np.abs(gaps).mean()), same)

    def _search(self, lines: Sequence[str], **options: int) -> list[str]:
        """A call has one length limit, so lines of one length go together: no line's text depends on the others."""
        sources, texts = self._sources.encode(lines), [""] * len(lines)
        for length in set(map(len, sources)) - {len(self._sources.prefix)}:
            group = [number for number, source in enumerate(sources) if len(source) == length]
            results = self._engine.translate_batch(
                [sources[number] for number in group],
                target_prefix=[self._targets.prefix] * len(group) if self._targets.prefix else None,
                suppress_sequences=self._banned,
                max_batch_size=64,
                max_decoding_length=min(self._positions, 2 * length + self._extra_length),
                **options,
            )
            for number, result in zip(group, results, strict=True):
                texts[number] = self._targets.decode(result.hypotheses[0])
        return texts


class _Pieces:
    """A side of the vocabulary, with tokens as CTranslate2 takes and gives them."""

    def __init__(self, side: Side) -> None:
        self._side, self._names = side, piece_names(side)
        self._ids = {piece: token for token, piece in enumerate(self._names)}
        self.prefix = self.named(side.prefix)

    def named(self, ids: Sequence[int]) -> list[str]:
        return [self._names[token] for token in ids]

    def encode(self, texts: Sequence[str]) -> list[list[str]]:
        return [self.prefix + self.named(ids) for ids in self._side.encode(texts)]

    def decode(self, pieces: Sequence[str]) -> str:
        return normalise(self._side.decode([[self._ids[piece] for piece in pieces]])[0])


def _write_vocabulary(folder: Path, vocabulary: Vocabulary) -> None:
    if not isinstance(vocabulary, PretrainedVocabulary):
        (folder / vocabulary.filename).write_bytes(vocabulary.content)
        return
    source = vocabulary.definition.source
    target = vocabulary.definition.target or source
    (folder / "source.spm").write_bytes(source.model)
    (folder / "target.spm").write_bytes(target.model)
    write_json(folder / "special_tokens.json", target.special)
