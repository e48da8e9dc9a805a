"""Batched beam search that drops each sentence as soon as no hypothesis left could beat its best."""

from typing import Any, NamedTuple

import tensorflow as tf

from app.engines.search import (
    IMPOSSIBLE,
    Hypotheses,
    Penalties,
    Rules,
    StepFunction,
    forbid_early_end,
    forbid_repeats,
    gather,
    likeliest_tokens,
    loop,
)

# Ranks a hypothesis that was cut off below every one that ended.
_CUT_OFF = -1e6


class _State(NamedTuple):
    position: tf.Tensor
    active: tf.Tensor  # [A]: the sentences still being searched.
    ids: tf.Tensor  # [A * beams, position + 1], after a first column of zeros.
    log_probabilities: tf.Tensor  # [A * beams]
    shown: tf.Tensor  # [A * beams]: visible tokens so far.
    ended: tf.Tensor  # [A, 1]: how many hypotheses have ended.
    per_sentence: Any
    per_hypothesis: Any
    best: Hypotheses  # Of every sentence, active or not.


def beam_search(
    step: StepFunction,
    per_sentence: Any,
    per_hypothesis: Any,
    limits: tf.Tensor,
    rules: Rules,
    beams: int,
    n_best: int = 1,
    penalties: Penalties | None = None,
) -> Hypotheses:
    """`limits` [sentences] bounds each output, EOS included. `per_hypothesis` starts with `beams` for each.

    Each step looks at the best 2 x beams extensions. At most half of them end, so `beams` always go on.
    With a patience, this is CTranslate2's search: only the best `beams` may end, and so many beams' worth end it.
    `penalties` take the place of the rules' own. With several, the result holds the best hypothesis under each.
    """
    sentences, longest = tf.size(limits), tf.reduce_max(limits)
    own = tf.stack([rules.alpha]), tf.cast(limits, tf.float32)[:, None], tf.stack([rules.patience])
    alphas, most_tokens, patiences = penalties or own
    may_end = tf.range(2 * beams) < tf.where(rules.patience > 0, beams, 2 * beams)
    several = alphas.shape[0] > 1
    n_best = alphas.shape[0] if several else n_best

    def penalty(tokens: tf.Tensor, active: tf.Tensor) -> tf.Tensor:
        counted = tf.minimum(tf.cast(tokens, tf.float32), tf.gather(most_tokens, active))
        return rules.penalty(counted, alphas)

    def is_open(ended: tf.Tensor) -> tf.Tensor:
        return (patiences == 0) | (ended < patiences * beams)

    def advance(state: _State) -> _State:
        active, length, limit = tf.size(state.active), state.position + 1, tf.gather(limits, state.active)
        following, cache = step(state.ids[:, -1], state.position, state.per_sentence, state.per_hypothesis)
        following = forbid_early_end(following, state.shown, state.position, rules)
        following = forbid_repeats(following, state.ids[:, 1:], rules)
        totals, tokens, parents = _extensions(following, state.log_probabilities, active, beams)  # [A, 2 x beams]

        ends, at_limit = tokens == rules.eos_id, (length >= limit)[:, None]
        ids = tf.concat([tf.gather(state.ids, parents), tokens[:, :, None]], axis=2)
        closed = (ends | at_limit) & (totals > IMPOSSIBLE / 2) & may_end
        ended = state.ended + tf.reduce_sum(tf.cast(closed, tf.int32), axis=1, keepdims=True)
        candidates = Hypotheses(
            tf.pad(ids[:, :, 1:], [[0, 0], [0, 0], [0, longest - length]]),
            length - tf.cast(ends, tf.int32),
            totals,
            tf.where(closed, totals, IMPOSSIBLE),
            tf.cast(ends, tf.int32),
        )
        if several:  # The candidates are equally long, so one of them is the best under every penalty.
            candidates, _ = _ranked(candidates, 1)
        scores = candidates.scores / penalty(length, state.active)
        counts = (candidates.scores > IMPOSSIBLE / 2) & is_open(state.ended)
        candidates = candidates._replace(scores=tf.where(counts, scores, IMPOSSIBLE))
        old = gather(state.best, state.active)
        best, worst_ranks = _keep_each(old, candidates) if several else _keep_best(old, candidates, n_best)

        alive_totals, alive = tf.math.top_k(tf.where(ends, IMPOSSIBLE, totals), beams)
        # A log-probability only falls, and its penalty is greatest at the limit.
        could_win = alive_totals[:, :1] / penalty(limit[:, None], state.active) > worst_ranks
        hopeful = tf.reduce_any(could_win & is_open(ended), axis=1)
        staying = tf.cast(tf.where(hopeful & ~at_limit[:, 0])[:, 0], tf.int32)
        chosen = tf.reshape(tf.gather(alive, staying) + 2 * beams * staying[:, None], [-1])
        parents, tokens = (tf.gather(tf.reshape(part, [-1]), chosen) for part in (parents, tokens))
        return _State(
            length,
            tf.gather(state.active, staying),
            tf.gather(tf.reshape(ids, [-1, length + 1]), chosen),
            tf.reshape(tf.gather(alive_totals, staying), [-1]),
            tf.gather(state.shown, parents) + tf.cast(tf.gather(rules.visible, tokens), tf.int32),
            tf.gather(ended, staying),
            tf.cond(tf.size(staying) < active, lambda: gather(state.per_sentence, staying), lambda: state.per_sentence),
            gather(cache, parents),
            tf.nest.map_structure(
                lambda old, new: tf.tensor_scatter_nd_update(old, state.active[:, None], new), state.best, best
            ),
        )

    zeros, nothing = tf.zeros([sentences, n_best], tf.int32), tf.fill([sentences, n_best], IMPOSSIBLE)
    start = _State(
        tf.constant(0),
        tf.range(sentences),
        tf.zeros([sentences * beams, 1], tf.int32),
        tf.tile([0.0] + [IMPOSSIBLE] * (beams - 1), [sentences]),  # The beams start alike, so only one counts.
        tf.zeros([sentences * beams], tf.int32),
        zeros[:, :1],
        per_sentence,
        per_hypothesis,
        Hypotheses(tf.zeros([sentences, n_best, longest], tf.int32), zeros, nothing, nothing, zeros),
    )
    return loop(advance, start).best


def _extensions(
    following: tf.Tensor, so_far: tf.Tensor, sentences: tf.Tensor, beams: int
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Each sentence's best 2 x beams extensions: their log-probabilities, tokens and parent hypotheses."""
    each = min(2 * beams, following.shape[1])
    gains, tokens = likeliest_tokens(following, each)
    totals, places = tf.math.top_k(tf.reshape(gains + so_far[:, None], [sentences, -1]), 2 * beams)
    places += (tf.range(sentences) * beams * each)[:, None]
    return totals, tf.gather(tf.reshape(tokens, [-1]), places), places // each


def _rank(found: Hypotheses) -> tf.Tensor:
    return found.scores + _CUT_OFF * tf.cast(1 - found.ended, tf.float32)


def _ranked(found: Hypotheses, count: int) -> tuple[Hypotheses, tf.Tensor]:
    """The best `count`, and the rank value [A, 1] of the worst of those."""
    ranks, order = tf.math.top_k(_rank(found), count)
    return tf.nest.map_structure(lambda part: tf.gather(part, order, batch_dims=1), found), ranks[:, -1:]


def _keep_best(old: Hypotheses, new: Hypotheses, count: int) -> tuple[Hypotheses, tf.Tensor]:
    return _ranked(tf.nest.map_structure(lambda *parts: tf.concat(parts, axis=1), old, new), count)


def _keep_each(old: Hypotheses, new: Hypotheses) -> tuple[Hypotheses, tf.Tensor]:
    """For each penalty, the better of its old hypothesis and the one new one, and its rank value."""
    gains = _rank(new) > _rank(old)
    parts = zip(new, old, strict=True)
    best = Hypotheses(*(tf.where(gains[:, :, None] if len(a.shape) == 3 else gains, a, b) for a, b in parts))
    return best, _rank(best)
