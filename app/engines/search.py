"""What every search needs and returns. A search knows only a step function and its state, not the model."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from app.engines.engine import length_penalty

IMPOSSIBLE = -1e9
_GROUP = 40  # Tokens. It divides most round sizes of a vocabulary, which spares a padded copy.

# (previous tokens [hypotheses], position, per-sentence state, per-hypothesis state)
#     -> (log-probabilities [hypotheses, vocabulary], new per-hypothesis state).
# A sentence's hypotheses are adjacent. Both states are nests of tensors that the search gathers on axis 0.
StepFunction = Callable[[tf.Tensor, tf.Tensor, Any, Any], tuple[tf.Tensor, Any]]


class Rules(NamedTuple):
    eos_id: int
    visible: tf.Tensor  # [vocabulary] bool: whether a token prints as more than white space.
    min_length: int  # In visible tokens.
    # These may be tensors, so that directions with searches of their own share a graph.
    alpha: Any
    no_repeat: Any = 0
    patience: Any = 0  # As --beam_patience.

    def penalty(self, tokens: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
        return tf.where(self.patience > 0, length_penalty(tokens, alpha, 1), length_penalty(tokens, alpha, 0))


class Penalties(NamedTuple):
    """Length penalties to rank the hypotheses of one search by."""

    alphas: tf.Tensor  # [penalties]
    most_tokens: tf.Tensor  # [sentences, penalties]: a longer hypothesis has the penalty of this length.
    patiences: tf.Tensor  # [penalties]: all are 0, or none.


class Hypotheses(NamedTuple):
    """The best of each sentence, best first. All are [sentences, n], and ids [sentences, n, longest limit]."""

    ids: tf.Tensor
    lengths: tf.Tensor  # Without EOS.
    log_probabilities: tf.Tensor
    scores: tf.Tensor
    ended: tf.Tensor  # 1 with EOS, 0 where the length limit cut it off.


def forbid_early_end(log_probabilities: tf.Tensor, shown: tf.Tensor, position: tf.Tensor, rules: Rules) -> tf.Tensor:
    """Rules out EOS for hypotheses that have `shown` too few visible tokens.

    A word may start with a bare space token, but a second blank token must not follow it: otherwise a
    model could fill its length with blanks and still give an empty line.
    """
    if not rules.min_length:
        return log_probabilities

    def restricted() -> tf.Tensor:
        is_eos = tf.range(tf.size(rules.visible)) == rules.eos_id
        too_short, still_blank = (shown < rules.min_length)[:, None], ((shown == 0) & (position > 0))[:, None]
        return tf.where((too_short & is_eos) | (still_blank & ~rules.visible), IMPOSSIBLE, log_probabilities)

    return tf.cond(tf.reduce_min(shown) < rules.min_length, restricted, lambda: log_probabilities)


def forbid_repeats(log_probabilities: tf.Tensor, ids: tf.Tensor, rules: Rules) -> tf.Tensor:
    """Rules out each token that would complete a run of `no_repeat` tokens that its row of `ids` already has."""
    size = tf.convert_to_tensor(rules.no_repeat)

    def restricted() -> tf.Tensor:
        padded, starts = tf.pad(ids, [[0, 0], [size, 0]], constant_values=-1), tf.shape(ids)[1] + 1
        runs = tf.gather(padded, tf.range(starts)[:, None] + tf.range(size), axis=1)  # [hypotheses, starts, size]
        begins_alike = tf.reduce_all(runs[:, :, :-1] == padded[:, None, starts:], axis=2)
        places = tf.cast(tf.where(begins_alike & (runs[:, :, -1] >= 0)), tf.int32)
        banned = tf.stack([places[:, 0], tf.gather_nd(runs[:, :, -1], places)], axis=1)
        left = tf.tensor_scatter_nd_update(log_probabilities, banned, tf.fill(tf.shape(banned)[:1], IMPOSSIBLE))
        # CTranslate2 shares out the probability of what it forbids.
        return tf.where(rules.patience > 0, tf.nn.log_softmax(left), left)

    return tf.cond(size > 0, restricted, lambda: log_probabilities)


def discourage_repeats(logits: tf.Tensor, written: tf.Tensor, penalty: tf.Tensor) -> tf.Tensor:
    """Lowers the logit of each token that its row of `written` has, once however often (Keskar et al., 2019)."""

    def lowered() -> tf.Tensor:
        rows = tf.zeros_like(written) + tf.range(tf.shape(written)[0])[:, None]
        places = tf.stack([rows, written], axis=2)
        own = tf.gather_nd(logits, places)
        return tf.tensor_scatter_nd_update(logits, places, tf.minimum(own / penalty, own * penalty))

    return tf.cond(penalty > 1, lowered, lambda: logits)


def likeliest_tokens(scores: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`tf.math.top_k` of [hypotheses, vocabulary], several times faster for a large vocabulary.

    The best tokens lie in the groups that have the highest maxima, and a maximum is far cheaper than a heap.
    """
    groups = math.ceil(scores.shape[1] / _GROUP)
    if groups < 4 * count:
        return tuple(tf.math.top_k(scores, count))
    if spare := groups * _GROUP - scores.shape[1]:
        scores = tf.pad(scores, [[0, 0], [0, spare]], constant_values=-math.inf)
    grouped = tf.reshape(scores, [-1, groups, _GROUP])
    _, chosen = tf.math.top_k(tf.reduce_max(grouped, axis=2), count)
    best, places = tf.math.top_k(tf.reshape(tf.gather(grouped, chosen, batch_dims=1), [-1, count * _GROUP]), count)
    return best, tf.gather(chosen, places // _GROUP, batch_dims=1) * _GROUP + places % _GROUP


def gather(state: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, indices), state)


def loop(body: Callable[[Any], Any], state: Any) -> Any:
    """Repeats `body` while `state.active` has a sentence. Sentences leave and caches grow, so any size may change."""
    return tf.while_loop(
        lambda state: tf.size(state.active) > 0,
        lambda state: (body(state),),
        (state,),
        shape_invariants=(tf.nest.map_structure(lambda tensor: tf.TensorShape([None] * tensor.shape.rank), state),),
    )[0]
