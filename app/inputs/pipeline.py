"""The one tf.data pipeline of a run. It deals the rows of each step to the replicas."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from app.inputs.plan import BatchPlan, Cursor
from data_gen.base.errors import UserError

_PREFETCH_STEPS = 16  # Enough to hide the packing of a new window.
_MOST_SAMPLED, _SAMPLED_TOKENS = 300, 1_000_000  # How far to look for steps with long pairs.


class Share(NamedTuple):
    """What one worker gets of one step, for each of its replicas."""

    source: Any  # [replicas, parts, rows, 3, source length]
    target: Any  # [replicas, parts, rows, 3, target length]
    row_numbers: Any  # [replicas, parts, rows]: each row's place in the whole step, which keys its dropout.
    cursor: Any  # [corpora, 4]: the cursor after this step.
    epoch: Any


_TYPES = Share(tf.int32, tf.int32, tf.int64, tf.int64, tf.float64)


@dataclasses.dataclass(frozen=True)
class Split:
    """How a step is cut up: every replica works through `parts` parts of `rows` rows."""

    parts: int
    rows: int

    @classmethod
    def of(cls, step_rows: int, replicas: int, micro_batches: int | None) -> "Split":
        rows = math.ceil(step_rows / (replicas * math.ceil((micro_batches or replicas) / replicas)))
        return cls(math.ceil(step_rows / (replicas * rows)), rows)

    def widened(self, widening: int) -> "Split":
        """For rows that are so many times as wide. A part keeps about its size."""
        rows = math.ceil(self.rows / widening)
        return Split(math.ceil(self.parts * self.rows / (widening * rows)), rows)


def shares(plan: BatchPlan, cursor: Cursor, split: Split, replicas: range) -> Iterator[Share]:
    """For every step from the cursor on, the share of some replicas. Only their tokens are read."""
    while True:
        rows, cursor = plan.step(cursor)
        widening = plan.widening(rows)
        shape = (len(replicas), *dataclasses.astuple(split.widened(widening)))
        first, end = (edge * shape[1] * shape[2] for edge in (replicas.start, replicas.stop))
        sides = plan.fill(rows[first * widening : end * widening], end - first, widening)
        source, target = (side.reshape(*shape, *side.shape[1:]) for side in sides)
        yield Share(source, target, np.arange(first, end).reshape(shape), cursor, plan.epoch(cursor))


def sample_shares(
    plan: BatchPlan, cursor: Cursor, split: Split, replicas: range
) -> tuple[list[tuple[Share, float]], float]:
    """A share of each shape that the next steps have, with its part of them. Also the epochs of a mean step."""
    count = (
        1 if plan.shape.wide == 1 else min(_MOST_SAMPLED, math.ceil(_SAMPLED_TOKENS / plan.rows / plan.target_length))
    )
    starts, began = collections.defaultdict(list), plan.epoch(cursor)
    for _ in range(count):
        rows, following = plan.step(cursor)
        starts[plan.widening(rows)].append(cursor)
        cursor = following
    samples = [(next(shares(plan, own[0], split, replicas)), len(own) / count) for _, own in sorted(starts.items())]
    samples = [(Share(*map(tf.constant, share, _TYPES)), part) for share, part in samples]
    # A first corpus with a small share may have no row in these steps.
    if not (epochs := (plan.epoch(cursor) - began) / count):
        epochs = plan.shares[0] * plan.rows * plan.target_length / len(plan.corpora[0].target.ids)
    return samples, epochs


def build_pipeline(plan: BatchPlan, cursor: Cursor, split: Split, replicas: range) -> Iterator[Share]:
    """An endless iterator over the shares of this worker's replicas. `next` raises `UserError` for damaged data.

    The plan has dealt the rows already, so tf.distribute's own iterators would add only their cost.
    """
    shape = [len(replicas), None, None]  # A step with long pairs has another shape.
    shapes: list[list[Any]] = [[*shape, 3, None], [*shape, 3, None], shape, [len(plan.corpora), 4], []]
    signature = Share(*map(tf.TensorSpec, shapes, _TYPES))
    options = tf.data.Options()
    options.autotune.enabled = False  # There is nothing to tune, and its thread can delay the end by a minute.
    errors: list[UserError] = []

    def generate() -> Iterator[Share]:
        try:
            yield from shares(plan, cursor, split, replicas)
        except UserError as error:  # tf.data would log a traceback, and raise an error of its own.
            errors.append(error)

    def fail() -> Share:
        raise errors[0]

    dataset = tf.data.Dataset.from_generator(generate, output_signature=signature)
    return itertools.chain(iter(dataset.prefetch(_PREFETCH_STEPS).with_options(options)), iter(fail, None))
