"""Text to ids and back, with tensorflow-text in the graph: the same operations that a SavedModel holds."""

import itertools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tensorflow_text

from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary


class Tokenizer:
    """Vocabularies other than SentencePiece have no graph operations, and are applied in Python."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._in_graph = vocabulary.kind == "sentencepiece"
        if self._in_graph:
            with tf.device("CPU:0"):
                pieces = tensorflow_text.SentencepieceTokenizer(model=vocabulary.content)
            ragged = tf.RaggedTensorSpec([None, None], tf.int32)
            self._encode = tf.function(pieces.tokenize, [tf.TensorSpec([None], tf.string)], autograph=False)
            self._decode = tf.function(pieces.detokenize, [ragged], autograph=False)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Ids without prefix or EOS, of source text that is already normalised."""
        if not self._in_graph or not texts:
            return self._vocabulary.source.encode(texts)
        ragged = self._encode(tf.constant(list(texts), tf.string))
        ids = ragged.values.numpy().tolist()
        return [ids[start:end] for start, end in itertools.pairwise(ragged.row_splits.numpy().tolist())]

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        return self.encode(texts) if self._in_graph else self._vocabulary.target.encode(texts)

    def decode(self, sentences: Sequence[Sequence[int]]) -> list[str]:
        """Normalised text, so that a model which emits a line break still gives one line."""
        if not self._in_graph or not sentences:
            return [normalise(text) for text in self._vocabulary.target.decode(sentences)]
        flat = np.fromiter(itertools.chain.from_iterable(sentences), np.int32)
        ragged = tf.RaggedTensor.from_row_lengths(flat, [len(ids) for ids in sentences], validate=False)
        return [normalise(text.decode(errors="replace")) for text in self._decode(ragged).numpy()]
