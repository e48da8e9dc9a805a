"""Joins loaded models to a tokenizer and a search. Translating, evaluating and checking an export all use this."""

import logging
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from app.config.decoding import SamplingOptions, SearchOptions
from app.config.model import ModelOptions
from app.engines.decoder import Decoder, by_length, pad
from app.engines.forced import PairScorer, TokenScores
from app.engines.search import IMPOSSIBLE
from app.model.transformer import Transformer
from app.runs.checkpoints import Arrays
from app.runs.directory import Run
from app.runtime.device_map import DeviceMap
from app.translation.results import Translation
from app.translation.splitting import Splitter
from app.translation.tokenizer import Tokenizer
from data_gen.text.lines import normalise
from data_gen.vocabulary import add_tag, tag_token

log = logging.getLogger(__name__)

_SHORTEST_PIECE = 128  # A model copes with a somewhat longer line better than with half a sentence.
TOKENS_PER_SENTENCE = 64  # --decode_batch_size counts sentences of up to this length; longer ones count more.


def load_model(run: Run, weights: Arrays | None, strategy: Any) -> Transformer:
    """With a copy on each of the strategy's devices. Weights that are not given are zero."""
    with strategy.scope():
        model = Transformer.of(run.section(ModelOptions), run.vocabulary)
    if weights is not None:
        model.assign(weights)
    return model


class Translator:
    """Has one model for each run; several make an ensemble. Each call uses the weights that the models then hold."""

    def __init__(
        self,
        runs: Sequence[Run],
        models: Sequence[Transformer],
        devices: Sequence[str],
        search: SearchOptions,
        sampling: SamplingOptions | None = None,
        n_best: int = 1,
        tried: Sequence[tuple[float, float | None]] = (),
    ) -> None:
        vocabulary = runs[0].vocabulary
        self.decoder = Decoder(models, vocabulary, search, sampling or SamplingOptions(), n_best, tried)
        self.tokenizer = Tokenizer(vocabulary)
        self.piece_length = max(min(run.record.longest_source for run in runs), _SHORTEST_PIECE)
        self._split = Splitter(vocabulary, self.piece_length)
        self._scorer = PairScorer(models, vocabulary, devices)
        signature = [
            tf.TensorSpec([None, None], tf.int32),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None], tf.int64),
        ]
        self._unknown_id = getattr(vocabulary.source, "unknown_id", None)  # Only a pretrained vocabulary has one.
        self._search = DeviceMap(self.decoder, signature, devices)

    def translate(
        self,
        lines: Sequence[str],
        *,
        tag: str | None = None,
        seed: int = 0,
        labels: Sequence[str] = (),
        advance: Callable[[float], None] = lambda _: None,
    ) -> list[list[Translation]]:
        """The n best translations of each line, in order; a blank line gives one blank translation.

        A sample depends on `seed` and on its line's label, by default its number, and on nothing else.
        `advance` is told how many lines each finished batch was worth.
        """
        (prefix,) = self.tokenizer.encode([tag_token(tag)]) if tag else ([],)
        eos, start = self.decoder.vocabulary.eos_id, self.decoder.vocabulary.source.prefix
        owners, sources, keys = [], [], []
        for number, ids in enumerate(self.tokenizer.encode([add_tag(tag, normalise(line)) for line in lines])):
            if self._unknown_id in ids:
                log.warning(
                    "the model cannot read some characters of %.80r, and perhaps of later lines.", lines[number]
                )
                self._unknown_id = None  # One warning is enough.
            for place, piece in enumerate(self._split(ids) if ids else ()):
                owners.append(number)
                sources.append([*start, *(prefix if place else ()), *piece, eos])
                keys.append(zlib.crc32(f"{seed}/{labels[number] if labels else number}/{place}".encode()))
        found = self._translate_ids(sources, keys, lambda count: advance(count * len(lines) / len(sources)))
        by_line: list[list[list[Translation]]] = [[] for _ in lines]
        for owner, translations in zip(owners, found, strict=True):
            by_line[owner].append(translations)
        return [[_join(ranked) for ranked in zip(*pieces, strict=False)] or [Translation("")] for pieces in by_line]

    def score(
        self, sources: Sequence[str], targets: Sequence[str], tag: str | None, check: Callable[[], None] = lambda: None
    ) -> list[TokenScores]:
        """The teacher-forced scores of each target's tokens. `check` is called after each batch, and may raise."""
        sides = [add_tag(tag, normalise(line)) for line in sources], list(map(normalise, targets))
        return self._scorer.score(self.tokenizer.encode(sides[0]), self.tokenizer.encode_targets(sides[1]), check)

    def _translate_ids(
        self, sources: Sequence[Sequence[int]], keys: Sequence[int], advance: Callable[[int], None]
    ) -> list[list[Translation]]:
        size = self.decoder.search.decode_batch_size
        batches = by_length([len(ids) for ids in sources], size, size * TOKENS_PER_SENTENCE)
        inputs = [(*pad([sources[i] for i in batch]), [keys[i] for i in batch]) for batch in batches]
        results: list[list[Translation]] = [[] for _ in sources]
        for batch, found in zip(batches, self._search(inputs, lambda n: advance(len(batches[n]))), strict=True):
            places = [(row, rank) for row, scores in enumerate(found.scores) for rank in range(len(scores))]
            places = [at for at in places if at[1] == 0 or found.scores[at] > IMPOSSIBLE / 2]
            texts = self.tokenizer.decode([found.ids[at][: found.lengths[at]].tolist() for at in places])
            for at, text in zip(places, texts, strict=True):
                score, log_probability = float(found.scores[at]), float(found.log_probabilities[at])
                tokens, cut_off = int(found.lengths[at] + found.ended[at]), not found.ended[at]
                results[batch[at[0]]].append(Translation(text, score, log_probability, tokens, cut_off))
        return results


def _join(pieces: Sequence[Translation]) -> Translation:
    return Translation(
        " ".join(piece.text for piece in pieces if piece.text),
        sum(piece.score for piece in pieces),
        sum(piece.log_probability for piece in pieces),
        sum(piece.tokens for piece in pieces),
        any(piece.cut_off for piece in pieces),
        len(pieces),
    )
