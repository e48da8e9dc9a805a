"""What every search needs and returns. A search knows only a step function and its state, not the model."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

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
    alpha: float
    no_repeat: int = 0
    patience: int = 0  # As --beam_patience.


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


def forbid_repeats(log_probabilities: tf.Tensor, ids: tf.Tensor, size: int) -> tf.Tensor:
    """Rules out each token that would complete a run of `size` tokens that its row of `ids` already has."""
    if not size:
        return log_probabilities
    ids = tf.pad(ids, [[0, 0], [size, 0]], constant_values=-1)
    starts = tf.shape(ids)[1] - size + 1
    same = ids[:, size - 1 :] >= 0  # [hypotheses, starts]: whether the run from there begins as the new one would.
    for offset in range(size - 1):
        same &= ids[:, offset : starts + offset] == ids[:, starts + offset, None]
    places = tf.cast(tf.where(same), tf.int32)
    banned = tf.stack([places[:, 0], tf.gather_nd(ids[:, size - 1 :], places)], axis=1)
    return tf.tensor_scatter_nd_update(log_probabilities, banned, tf.fill(tf.shape(banned)[:1], IMPOSSIBLE))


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
