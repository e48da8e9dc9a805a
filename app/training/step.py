"""One update, compiled: forward and backward passes, one all-reduce, then divide, clip and apply."""

from typing import NamedTuple

import tensorflow as tf

from app.config.run_options import RunOptions
from app.inputs.pipeline import Share
from app.inputs.plan import Cursor
from app.model.dropout import Dropout
from app.model.loss import summed_loss
from app.model.transformer import Tokens, Transformer
from app.runtime.devices import usable_precision
from app.training.memory import SMALLER_STEP
from app.training.optimizer import Optimizer
from data_gen.errors import UserError


class Votes(NamedTuple):
    """Requests that travel with the gradient, so that all workers act on them at the same step."""

    interrupted: bool = False
    out_of_time: bool = False
    save: bool = False


_TAIL = 2 + len(Votes())  # After the gradient come the loss, the token count and the votes.


class Outcome(NamedTuple):
    """The same on every worker."""

    loss_sum: float
    tokens: int
    votes: Votes  # Each is true if any worker cast it.
    gradient_norm: float
    cursor: Cursor
    epoch: float


class TrainStep:
    def __init__(
        self, model: Transformer, optimizer: Optimizer, strategy: tf.distribute.Strategy, options: RunOptions, xla: bool
    ) -> None:
        self._model, self._optimizer, self._strategy, self._options = model, optimizer, strategy, options
        self._precision = usable_precision(options.optimizer.precision)
        self._variables = model.named_weights()
        # XLA cannot compile a collective, so it gets the work before the all-reduce and the work after it.
        self._part, self._finish = (
            tf.function(work, jit_compile=True, autograph=False) if xla else work
            for work in (self._part_sums, self._apply_sums)
        )
        self._update = tf.function(self._whole_update, autograph=False)

    def __call__(self, share: Share, step: int, rate_factor: float, votes: Votes) -> Outcome:
        """Makes update number `step`."""
        scalars = tf.constant(step, tf.int64), tf.constant(rate_factor, tf.float32), tf.constant(votes, tf.float32)
        try:
            tail, norm = self._update(share, *scalars)
        except tf.errors.ResourceExhaustedError:
            raise UserError(f"step {step} ran out of memory. {SMALLER_STEP}") from None
        loss_sum, tokens, *agreed = tail.numpy().tolist()
        cursor, epoch = share.cursor.numpy().tolist(), float(share.epoch)
        return Outcome(loss_sum, round(tokens), Votes(*map(bool, agreed)), float(norm), cursor, epoch)

    def _whole_update(
        self, share: Share, step: tf.Tensor, rate_factor: tf.Tensor, votes: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        def own_rows(context: tf.distribute.experimental.ValueContext) -> list[tf.Tensor]:
            replica = context.replica_id_in_sync_group % share.source.shape[0]
            return [tensor[replica] for tensor in (share.source, share.target, share.row_numbers)]

        rows = self._strategy.experimental_distribute_values_from_function(own_rows)
        sums = self._strategy.run(self._replica_sums, (rows, step, votes))
        sums = self._strategy.experimental_local_results(sums)[0]
        with tf.device(self._strategy.extended.worker_devices[0]):
            tail, norm = self._finish(sums, step, rate_factor)
            self._optimizer.copy_to(self._variables)
        return tail, norm

    def _apply_sums(self, sums: tf.Tensor, step: tf.Tensor, rate_factor: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gradient, tail = tf.split(sums, [-1, _TAIL])
        norm = tf.sqrt(2 * tf.nn.l2_loss(gradient)) / tail[1]
        clipping = tf.minimum(1.0, limit / norm) if (limit := self._options.optimizer.clip_norm) else 1.0
        self._optimizer.apply(gradient * (clipping / tail[1]), rate_factor, step)
        return tail, norm

    @tf.autograph.experimental.do_not_convert
    def _replica_sums(self, rows: list[tf.Tensor], step: tf.Tensor, votes: tf.Tensor) -> tf.Tensor:
        parts = rows[0].shape[0]

        def part_sums(part: tf.Tensor | int) -> tf.Tensor:
            # Votes are only compared with zero, so it does no harm that every part carries them.
            source, target, row_numbers = (tensor[part] for tensor in rows)
            return self._part(source, target, row_numbers, step, votes)

        if parts == 1:
            sums = part_sums(0)
        else:
            size = sum(self._variables[name].shape.num_elements() for name in self._optimizer.order) + _TAIL
            _, sums = tf.while_loop(
                lambda part, _: part < parts,
                lambda part, total: (part + 1, total + part_sums(part)),
                (0, tf.zeros([size])),
                parallel_iterations=1,  # One part's activations at a time: that is what saves memory.
            )
        if self._strategy.num_replicas_in_sync == 1:
            return sums
        return tf.distribute.get_replica_context().all_reduce("SUM", sums)

    def _part_sums(
        self, source: tf.Tensor, target: tf.Tensor, row_numbers: tf.Tensor, step: tf.Tensor, votes: tf.Tensor
    ) -> tf.Tensor:
        rates, seed = self._options.regularization, self._options.seed
        source_tokens, target_tokens = (Tokens(*tf.unstack(side, axis=1)) for side in (source, target))
        real = tf.cast(tf.reshape(target_tokens.segments, [-1]) > 0, tf.float32)
        with tf.GradientTape() as tape:
            dropout = Dropout(rates, seed, step, row_numbers)
            states = self._model(source_tokens, target_tokens, dropout=dropout, precision=self._precision)
            ids = tf.reshape(target_tokens.ids, [-1])
            loss = summed_loss(states, self._model.table(), ids, real, rates.label_smoothing)
        gradients = tape.gradient(loss, [self._variables[name] for name in self._optimizer.order])
        flat = [tf.reshape(tf.convert_to_tensor(gradient), [-1]) for gradient in gradients]
        return tf.concat([*flat, [loss, tf.reduce_sum(real)], votes], axis=0)
