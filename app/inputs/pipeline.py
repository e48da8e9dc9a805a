"""The one tf.data pipeline of a run. It deals the rows of each step to the replicas."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from app.inputs.plan import BatchPlan, Cursor

_PREFETCH_STEPS = 16  # Enough to hide the packing of a new window.


class Share(NamedTuple):
    """What one replica gets of one step."""

    source: Any  # [parts, rows, 3, source length]
    target: Any  # [parts, rows, 3, target length]
    row_numbers: Any  # [parts, rows]: each row's place in the whole step, which keys its dropout.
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


def shares(plan: BatchPlan, cursor: Cursor, split: Split, replicas: range) -> Iterator[Share]:
    """For every step from the cursor on, the shares of some replicas. Only their tokens are read."""
    count = split.parts * split.rows
    while True:
        rows, cursor = plan.step(cursor)
        for replica in replicas:
            first = replica * count
            source, target = plan.fill(rows[first : first + count], count)
            yield Share(
                source.reshape(split.parts, split.rows, *source.shape[1:]),
                target.reshape(split.parts, split.rows, *target.shape[1:]),
                np.arange(first, first + count).reshape(split.parts, split.rows),
                cursor,
                plan.epoch(cursor),
            )


def build_pipeline(plan: BatchPlan, cursor: Cursor, split: Split, strategy: tf.distribute.Strategy) -> Iterator[Share]:
    """An endless iterator of per-replica shares."""
    signature = Share(
        tf.TensorSpec([split.parts, split.rows, 3, plan.source_length], tf.int32),
        tf.TensorSpec([split.parts, split.rows, 3, plan.target_length], tf.int32),
        tf.TensorSpec([split.parts, split.rows], tf.int64),
        tf.TensorSpec([len(plan.corpora), 4], tf.int64),
        tf.TensorSpec([], tf.float64),
    )

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = context.num_replicas_in_sync // context.num_input_pipelines
        replicas = range(context.input_pipeline_id * local, (context.input_pipeline_id + 1) * local)
        dataset = tf.data.Dataset.from_generator(
            lambda: shares(plan, cursor, split, replicas), output_signature=signature
        )
        # Known to be endless, the iterator needs no all-reduce at each step to ask who still has data.
        endless = tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
        options = tf.data.Options()
        options.autotune.enabled = False  # There is nothing to tune, and its thread can delay the end by a minute.
        return dataset.apply(endless).prefetch(_PREFETCH_STEPS * local).with_options(options)

    return iter(strategy.distribute_datasets_from_function(for_worker))
