"""Greedy search and sampling: one hypothesis for each sentence, one choice at each step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from app.config.decoding import SamplingOptions
from app.engines.search import (
    Hypotheses,
    Rules,
    StepFunction,
    forbid_early_end,
    gather,
    likeliest_tokens,
    loop,
)
from app.model.dropout import mix

# (log-probabilities [A, vocabulary], sentence numbers [A], position) -> tokens [A]
Chooser = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]


def likeliest(log_probabilities: tf.Tensor, _sentences: tf.Tensor, _position: tf.Tensor) -> tf.Tensor:
    return tf.argmax(log_probabilities, axis=-1, output_type=tf.int32)


def sampler(options: SamplingOptions, keys: tf.Tensor) -> Chooser:
    """Draws by a hash of each sentence's key and the position, so that batching does not change a sample."""

    def draw(log_probabilities: tf.Tensor, sentences: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        bits = mix(mix(tf.cast(tf.gather(keys, sentences), tf.uint32)) + mix(tf.cast(position + 1, tf.uint32)))
        uniform = (tf.cast(tf.bitwise.right_shift(bits, 9), tf.float32) + 0.5) / 2**23
        if options.top_k:
            count = min(options.top_k, log_probabilities.shape[1])
            log_probabilities, tokens = likeliest_tokens(log_probabilities, count)
        cumulative = tf.cumsum(tf.nn.softmax(log_probabilities / options.temperature), axis=-1)
        drawn = tf.searchsorted(cumulative, uniform[:, None] * cumulative[:, -1:])[:, 0]
        return tf.gather(tokens, drawn, batch_dims=1) if options.top_k else drawn

    return draw


class _State(NamedTuple):
    position: tf.Tensor
    active: tf.Tensor  # [A]: the sentences that have not ended.
    previous: tf.Tensor  # [A]
    shown: tf.Tensor  # [A]: visible tokens so far.
    per_sentence: Any
    per_hypothesis: Any
    ids: tf.Tensor  # [sentences, longest limit]
    tokens: tf.Tensor  # [sentences]: how many so far, EOS included.
    log_probabilities: tf.Tensor  # [sentences]


def single_search(
    step: StepFunction, per_sentence: Any, per_hypothesis: Any, limits: tf.Tensor, rules: Rules, choose: Chooser
) -> Hypotheses:
    """`limits` [sentences] bounds each output, EOS included."""

    def advance(state: _State) -> _State:
        following, cache = step(state.previous, state.position, state.per_sentence, state.per_hypothesis)
        following = forbid_early_end(following, state.shown, state.position, rules)
        tokens = choose(following, state.active, state.position)
        length, places = state.position + 1, state.active[:, None]
        staying = tf.where((tokens != rules.eos_id) & (length < tf.gather(limits, state.active)))[:, 0]
        shown = state.shown + tf.cast(tf.gather(rules.visible, tokens), tf.int32)
        carried = (state.active, tokens, shown, state.per_sentence, cache)
        active, previous, shown, per_sentence, cache = tf.cond(
            tf.size(staying) < tf.size(tokens), lambda: gather(carried, staying), lambda: carried
        )
        return _State(
            length,
            active,
            previous,
            shown,
            per_sentence,
            cache,
            tf.tensor_scatter_nd_update(
                state.ids, tf.pad(places, [[0, 0], [0, 1]], constant_values=state.position), tokens
            ),
            tf.tensor_scatter_nd_add(state.tokens, places, tf.ones_like(tokens)),
            tf.tensor_scatter_nd_add(state.log_probabilities, places, tf.gather(following, tokens, batch_dims=1)),
        )

    sentences, zeros = tf.size(limits), tf.zeros_like(limits)
    ids = tf.zeros([sentences, tf.reduce_max(limits)], tf.int32)
    start = _State(
        tf.constant(0),
        tf.range(sentences),
        zeros,
        zeros,
        per_sentence,
        per_hypothesis,
        ids,
        zeros,
        tf.zeros([sentences]),
    )
    end = loop(advance, start)
    ended = tf.cast(tf.gather(end.ids, end.tokens - 1, batch_dims=1) == rules.eos_id, tf.int32)
    scores = end.log_probabilities / rules.penalty(tf.cast(end.tokens, tf.float32), rules.alpha)
    return Hypotheses(*(part[:, None] for part in (end.ids, end.tokens - ended, end.log_probabilities, scores, ended)))
