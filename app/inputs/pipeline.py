"""The one tf.data pipeline of a run. It deals the rows of each step to the replicas."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from app.inputs.plan import BatchPlan, Cursor
from data_gen.errors import UserError

_PREFETCH_STEPS = 16  # Enough to hide the packing of a new window.


class Share(NamedTuple):
    """What one worker gets of one step, for each of its replicas."""

    source: Any  # [replicas, parts, rows, 3, source length]
    target: Any  # [replicas, parts, rows, 3, target length]
    row_numbers: Any  # [replicas, parts, rows]: each row's place in the whole step, which keys its dropout.
    cursor: Any  # [corpora, 4]: the cursor after this step.
    epoch: Any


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


def build_pipeline(plan: BatchPlan, cursor: Cursor, split: Split, replicas: range) -> Iterator[Share]:
    """An endless iterator over the shares of this worker's replicas. `next` raises `UserError` for damaged data.

    The plan has dealt the rows already, so tf.distribute's own iterators would add only their cost.
    """
    shape = [len(replicas), None, None]  # A step with long pairs has another shape.
    signature = Share(
        tf.TensorSpec([*shape, 3, None], tf.int32),
        tf.TensorSpec([*shape, 3, None], tf.int32),
        tf.TensorSpec(shape, tf.int64),
        tf.TensorSpec([len(plan.corpora), 4], tf.int64),
        tf.TensorSpec([], tf.float64),
    )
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
