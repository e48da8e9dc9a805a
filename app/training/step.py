"""One update, compiled: forward and backward passes, one all-reduce, then divide, clip and apply."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from app.config.run_options import RunOptions
from app.inputs.pipeline import Share
from app.inputs.plan import Cursor
from app.model.dropout import Dropout, element_keys
from app.model.loss import Shortlist, Shortlists, summed_loss
from app.model.transformer import Tokens, Transformer
from app.runtime.products import quick_kernel_gradients
from app.training.memory import SMALLER_STEP
from app.training.optimizer import Optimizer
from data_gen.base.errors import UserError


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


class StartedStep(NamedTuple):
    """A step that a GPU may still be working on. The host knows its place in the data without waiting."""

    cursor: Cursor
    epoch: float
    outcome: Callable[[], Outcome]  # Waits for the step.


class TrainStep:
    def __init__(
        self,
        model: Transformer,
        optimizer: Optimizer,
        strategy: tf.distribute.Strategy,
        options: RunOptions,
        xla: bool,
        row_length: int,
        lanes: int = 1,
        shortlists: Shortlists | None = None,
    ) -> None:
        """A replica works on `lanes` parts at once."""

        def compiled(work: Callable[..., Any]) -> Callable[..., Any]:
            return tf.function(work, jit_compile=True, autograph=False) if xla else work

        self._model, self._optimizer, self._strategy, self._options = model, optimizer, strategy, options
        self._precision, self._shortlists = optimizer.precision, shortlists
        on_cpu = "CPU" in strategy.extended.worker_devices[0]
        self._backwards = quick_kernel_gradients if xla and on_cpu else contextlib.nullcontext
        self._lanes, self._variables = lanes, model.named_weights()
        # XLA cannot compile a collective, so it gets the work before the all-reduce and the work after it.
        self._part, self._finish = compiled(self._part_sums), compiled(self._apply_sums)
        self._update = tf.function(self._whole_update, autograph=False)
        # Each replica takes the new weights in a few transfers, and splits them up itself.
        self._unpackers, self._dropout_keys = {}, []
        widest = max(options.model.hidden_size, options.model.filter_size, options.model.num_heads * row_length)
        for replica, device in enumerate(strategy.extended.worker_devices):
            own = {name: strategy.experimental_local_results(each)[replica] for name, each in self._variables.items()}
            self._unpackers[device] = compiled(functools.partial(optimizer.unpack, variables=own))
            with tf.device(device):
                self._dropout_keys.append(tf.identity(element_keys(row_length * widest)))

    def __call__(self, share: Share, step: int, rate_factor: float, votes: Votes) -> StartedStep:
        """Starts update number `step`."""
        scalars = tf.constant(step, tf.int64), tf.constant(rate_factor, tf.float32), tf.constant(votes, tf.float32)
        try:
            report = self._update(share, self._shortlists(step) if self._shortlists else None, *scalars)
        except tf.errors.ResourceExhaustedError:
            raise UserError(f"step {step} ran out of memory. {SMALLER_STEP}") from None

        def outcome() -> Outcome:
            loss_sum, tokens, *agreed, norm = report.numpy().tolist()
            return Outcome(loss_sum, round(tokens), Votes(*map(bool, agreed)), norm)

        return StartedStep(share.cursor.numpy().tolist(), float(share.epoch), outcome)

    def _whole_update(
        self, share: Share, shortlist: Shortlist | None, step: tf.Tensor, rate_factor: tf.Tensor, votes: tf.Tensor
    ) -> tf.Tensor:
        def own_rows(context: tf.distribute.experimental.ValueContext) -> list[tf.Tensor]:
            replica = context.replica_id_in_sync_group % share.source.shape[0]
            rows = [tensor[replica] for tensor in (share.source, share.target, share.row_numbers)]
            return [*rows, self._dropout_keys[replica]]

        rows = self._strategy.experimental_distribute_values_from_function(own_rows)
        sums = self._strategy.run(self._replica_sums, (*rows, shortlist, step, votes))
        sums = self._strategy.experimental_local_results(sums)[0]
        with tf.device(self._strategy.extended.worker_devices[0]):
            report, live = self._finish(sums, step, rate_factor), self._optimizer.live()
        for device, unpack in self._unpackers.items():
            with tf.device(device):
                unpack(live)
        return report

    def _apply_sums(self, sums: tf.Tensor, step: tf.Tensor, rate_factor: tf.Tensor) -> tf.Tensor:
        gradient, tail = tf.split(sums, [-1, _TAIL])
        norm = tf.sqrt(2 * tf.nn.l2_loss(gradient)) / tail[1]
        clipping = tf.minimum(1.0, limit / norm) if (limit := self._options.optimizer.clip_norm) else 1.0
        self._optimizer.apply(gradient * (clipping / tail[1]), rate_factor, step)
        return tf.concat([tail, [norm]], axis=0)

    @tf.autograph.experimental.do_not_convert
    def _replica_sums(self, source: tf.Tensor, target: tf.Tensor, row_numbers: tf.Tensor, *common: Any) -> tf.Tensor:
        parts = source.shape[0]
        lanes = min(self._lanes, parts)

        def with_parts(total: tf.Tensor | None, first: tf.Tensor | int, count: int) -> tf.Tensor:
            rows = [(source[first + n], target[first + n], row_numbers[first + n]) for n in range(count)]
            if count == 1:
                return self._part(total, rows[0], *common)
            return tf.add_n([*([] if total is None else [total]), *(self._part(None, own, *common) for own in rows)])

        if parts == lanes:
            sums = with_parts(None, 0, parts)
        else:
            size = sum(self._variables[name].shape.num_elements() for name in self._optimizer.order) + _TAIL
            _, sums = tf.while_loop(
                lambda part, _: part + lanes <= parts,
                lambda part, total: (part + lanes, with_parts(total, part, lanes)),
                (0, tf.zeros([size])),
                parallel_iterations=1,  # The activations of only so many parts at a time: that is what saves memory.
            )
            if left := parts % lanes:
                with tf.control_dependencies([sums]):
                    sums = tf.add_n([sums, *(with_parts(None, part, 1) for part in range(parts - left, parts))])
        if self._strategy.num_replicas_in_sync == 1:
            return sums
        return tf.distribute.get_replica_context().all_reduce("SUM", sums)

    def _part_sums(
        self,
        total: tf.Tensor | None,
        rows: tuple[tf.Tensor, ...],
        keys: tf.Tensor,
        shortlist: Shortlist | None,
        step: tf.Tensor,
        votes: tf.Tensor,
    ) -> tf.Tensor:
        """Adds one part to `total`. Votes are only compared with zero, so every part may carry them."""
        source, target, row_numbers = rows
        rates, seed = self._options.regularization, self._options.seed
        source_tokens, target_tokens = (Tokens(*tf.unstack(side, axis=1)) for side in (source, target))
        real = tf.cast(tf.reshape(target_tokens.segments, [-1]) > 0, tf.float32)
        with tf.GradientTape() as tape:
            dropout = Dropout(rates, seed, step, row_numbers, keys)
            states = self._model(source_tokens, target_tokens, dropout=dropout, precision=self._precision)
            ids = tf.reshape(target_tokens.ids, [-1])
            loss = summed_loss(*self._model.logit_factors(states), ids, real, rates.label_smoothing, shortlist)
        with self._backwards():
            gradients = tape.gradient(loss, [self._variables[name] for name in self._optimizer.order])
        flat = [tf.reshape(tf.convert_to_tensor(gradient), [-1]) for gradient in gradients]
        sums = tf.concat([*flat, [loss, tf.reduce_sum(real)], votes], axis=0)
        return sums if total is None else total + sums
