"""The encoder-decoder Transformer. Lockstep's own models and the imported families differ only in its options."""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from app.config.model import ModelOptions
from app.model import shapes
from app.model.dropout import Dropout, drop
from app.model.layers import Block, CrossAttention, FeedForward, FinalNorm, KeysValues, Layout, SelfAttention
from app.model.positions import relative_bias, rotations, sinusoids
from data_gen.base.errors import UserError
from data_gen.vocabulary import Vocabulary

_HIDDEN = -1e9


class Tokens(NamedTuple):
    """One side of a batch, each [rows, length]. A row may hold several sentences."""

    ids: tf.Tensor
    segments: tf.Tensor  # Which sentence of its row a token is in, from 1; 0 for padding.
    positions: tf.Tensor  # Within the sentence.

    @classmethod
    def padded(cls, ids: tf.Tensor, lengths: tf.Tensor) -> "Tokens":
        """One sentence a row."""
        length = tf.shape(ids)[1]
        return cls(ids, tf.sequence_mask(lengths, length, tf.int32), tf.zeros_like(ids) + tf.range(length))


class Encoded(NamedTuple):
    """What decoding keeps of each source sentence. Every tensor starts with [sentences]."""

    layers: list[KeysValues]
    bias: tf.Tensor


class Transformer(keras.Model):
    def __init__(
        self, options: ModelOptions, vocab_size: int, source_size: int = 0, start_id: int | None = None
    ) -> None:
        """`source_size` is for a source with ids of its own. Without `start_id`, a target starts from zeros."""
        super().__init__(name="transformer", autocast=False)
        self.options, self.vocab_size, self.start_id = options, vocab_size, start_id
        self.embedding = Block("embedding", options, shapes.embedding(options, vocab_size, source_size or vocab_size))
        self.encoder = [
            (
                SelfAttention(f"encoder_{n}_self_attention", options),
                FeedForward(f"encoder_{n}_feed_forward", options),
            )
            for n in range(options.encoder_layers)
        ]
        self.encoder_norm = FinalNorm("encoder_output", options)
        self.decoder = [
            (
                SelfAttention(f"decoder_{n}_self_attention", options),
                CrossAttention(f"decoder_{n}_cross_attention", options),
                FeedForward(f"decoder_{n}_feed_forward", options),
            )
            for n in range(options.decoder_layers)
        ]
        self.decoder_norm = FinalNorm("decoder_output", options)
        sides = ("encoder", "decoder") if options.positions == "relative" else ()
        self.relative = {
            side: Block(f"{side}_positions", options, shapes.relative_positions(options)) for side in sides
        }
        self.built = True

    @classmethod
    def of(cls, options: ModelOptions, vocabulary: Vocabulary) -> "Transformer":
        return cls(options, vocabulary.target.size, vocabulary.source.size, vocabulary.start_id)

    def named_weights(self) -> dict[str, tf.Variable]:
        """The variables, under the names that checkpoints use."""
        return {f"{block.name}/{key}": weight.value for block in self.layers for key, weight in block.own.items()}

    def initial_weights(self, seed: int, zero_outputs: bool = False) -> dict[str, np.ndarray]:
        """Fresh weights that depend on nothing but the seed."""
        weights = {}
        for name, variable in self.named_weights().items():
            own_seed = zlib.crc32(f"{seed}/{name}".encode()) >> 1
            if len(variable.shape) == 1:
                initializer = keras.initializers.Constant(float(name.endswith("norm_scale")))
            elif zero_outputs and name.endswith("/output_kernel"):
                initializer = keras.initializers.Zeros()
            elif name.startswith("embedding/"):
                initializer = keras.initializers.RandomNormal(stddev=variable.shape[1] ** -0.5, seed=own_seed)
            else:
                initializer = keras.initializers.GlorotUniform(seed=own_seed)
            weights[name] = np.asarray(initializer(tuple(variable.shape)))
        return weights

    def assign(self, weights: Mapping[str, np.ndarray]) -> None:
        variables = self.named_weights()
        if {name: tuple(v.shape) for name, v in variables.items()} != {name: w.shape for name, w in weights.items()}:
            raise UserError("the checkpoint does not fit the model in run.json. Move it back to its own run.")
        for name, variable in variables.items():
            variable.assign(weights[name])

    def table(self, key: str = "table") -> tf.Tensor:
        """The target's table stands in for `source_table` and `output_table` where they are tied to it."""
        return tf.convert_to_tensor(self.embedding.own[key if key in self.embedding.own else "table"].value)

    def call(
        self, source: Tokens, target: Tokens, *, dropout: Dropout | None = None, precision: str = "float32"
    ) -> tf.Tensor:
        """The states [rows * target length, width] that predict each target token from those before it."""
        memory = self._encode(source, dropout, precision)
        rows, length = _shape(target.ids)
        previous = self._embed_previous(tf.pad(target.ids, [[0, 0], [1, 0]])[:, :-1], target.positions)
        x, rotation = self._place(previous, target.positions, length, precision)
        x = drop(dropout, x, "dropout")
        causal = tf.range(length)[:, None] >= tf.range(length)
        own = Layout(rows, self._own_bias("decoder", _same_sentence(target, target) & causal, length), rotation)
        across = Layout(rows, _bias(_same_sentence(target, source)))
        for self_attention, cross_attention, feed_forward in self.decoder:
            x = self_attention(x, layout=own, dropout=dropout)
            x = cross_attention(x, source=cross_attention.read(memory, rows), layout=across, dropout=dropout)
            x = feed_forward(x, dropout=dropout)
        return self._output(x)

    def logits(self, states: tf.Tensor, kernel: tf.Tensor | None = None) -> tf.Tensor:
        logits = tf.matmul(states, self.table("output_table") if kernel is None else kernel, transpose_b=kernel is None)
        return logits + self.embedding.weight("output_bias", logits) if self.options.output_bias else logits

    def output_kernel(self) -> tf.Tensor:
        """[width, vocabulary]. A search makes it once, because a CPU would transpose the table at every step."""
        return tf.transpose(self.table("output_table"))

    def logit_factors(self, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """States and a table whose product is the logits. A bias is one more column of both."""
        table = self.table("output_table")
        if not self.options.output_bias:
            return states, table
        bias = self.embedding.weight("output_bias", table)[:, None]
        return tf.pad(states, [[0, 0], [0, 1]], constant_values=1), tf.concat([table, bias], axis=1)

    def start(self, source: Tokens, beams: int) -> tuple[Encoded, list[KeysValues]]:
        """Encodes one sentence a row. Also returns an empty cache for `beams` hypotheses of each."""
        memory = self._encode(source, None, "float32")
        rows, _ = _shape(source.ids)
        layers = [cross_attention.read(memory, rows) for _, cross_attention, _ in self.decoder]
        empty = tf.zeros([rows * beams, self.options.num_heads, 0, self.options.head_width])
        return Encoded(layers, _bias(source.segments[:, None, :] > 0)), [KeysValues(empty, empty) for _ in layers]

    def step(
        self,
        previous: tf.Tensor,
        position: tf.Tensor,
        encoded: Encoded,
        cache: list[KeysValues],
        kernel: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, list[KeysValues]]:
        """Logits [hypotheses, vocabulary] of the token at `position`, given the one before it."""
        x = self._embed_previous(previous, position)
        x, rotation = self._place(x, tf.reshape(position, [1, 1]), position + 1, "float32")
        across = Layout(tf.shape(encoded.bias)[0], encoded.bias)
        bias = self._relative_bias("decoder", position[None], tf.range(position + 1)) if self.relative else None
        grown = []
        for blocks, source, past in zip(self.decoder, encoded.layers, cache, strict=True):
            self_attention, cross_attention, feed_forward = blocks
            x, past = self_attention.step(x, past, rotation, bias)
            x = feed_forward(cross_attention(x, source=source, layout=across))
            grown.append(past)
        return self.logits(self._output(x), kernel), grown

    def _encode(self, source: Tokens, dropout: Dropout | None, precision: str) -> tf.Tensor:
        rows, length = _shape(source.ids)
        x = self._embed(source.ids, "source_table")
        if self.options.source_bias:
            x += self.embedding.weight("source_bias", x)
        x, rotation = self._place(x, source.positions, length, precision)
        x = drop(dropout, x, "dropout")
        layout = Layout(rows, self._own_bias("encoder", _same_sentence(source, source), length), rotation)
        for self_attention, feed_forward in self.encoder:
            x = feed_forward(self_attention(x, layout=layout, dropout=dropout), dropout=dropout)
        return self.encoder_norm(x)

    def _output(self, x: tf.Tensor) -> tf.Tensor:
        x = self.decoder_norm(x)
        return x * self.options.hidden_size**-0.5 if self.options.scale_output else x

    def _embed(self, ids: tf.Tensor, table: str = "table") -> tf.Tensor:
        x = tf.gather(self.table(table), tf.reshape(ids, [-1]))
        return x * self.options.hidden_size**0.5 if self.options.scale_embedding else x

    def _embed_previous(self, ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        """At position 0, `ids` holds the end of another sentence or nothing, so the start takes its place."""
        if self.start_id is None:
            return self._embed(ids) * tf.cast(tf.reshape(positions, [-1, 1]) > 0, tf.float32)
        return self._embed(tf.where(positions > 0, ids, self.start_id))

    def _own_bias(self, side: str, visible: tf.Tensor, length: tf.Tensor | int) -> tf.Tensor:
        """Of self-attention. A sentence's tokens are adjacent, so their columns are as far apart as their positions."""
        bias = _bias(visible)
        return bias + self._relative_bias(side, tf.range(length), tf.range(length)) if self.relative else bias

    def _relative_bias(self, side: str, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        table = tf.convert_to_tensor(self.relative[side].own["table"].value)
        return relative_bias(table, queries, keys, causal=side == "decoder")

    def _place(
        self, x: tf.Tensor, positions: tf.Tensor, limit: tf.Tensor | int, precision: str
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Adds positions below `limit` to the embeddings, or returns the rotation that attention applies."""
        kind = self.options.positions
        if kind == "relative":
            return tf.cast(x, precision), None
        if kind == "rotary":
            rotation = tf.gather(rotations(tf.range(limit), self.options.head_width), positions)
            return tf.cast(x, precision), tf.cast(rotation[:, None], precision)
        table = sinusoids(tf.range(limit), self.options.hidden_size, kind)
        return tf.cast(x + tf.gather(table, tf.reshape(positions, [-1])), precision), None


def _shape(ids: tf.Tensor) -> list[tf.Tensor | int]:
    return [tf.shape(ids)[axis] if size is None else size for axis, size in enumerate(ids.shape)]


def _same_sentence(queries: Tokens, keys: Tokens) -> tf.Tensor:
    return queries.segments[:, :, None] == keys.segments[:, None, :]


def _bias(visible: tf.Tensor) -> tf.Tensor:
    return tf.where(visible, 0.0, _HIDDEN)[:, None]
