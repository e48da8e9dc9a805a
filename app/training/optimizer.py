"""The live weights, their moving average and the optimizers' state.

They are kept once per process, in a few large variables. The model on each replica is only a copy, so
evaluation may load other weights into it without touching what training goes on from. Frozen weights stay
in the host's memory, and have no gradient, average or slots.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from app.config.training import OptimizerOptions
from app.runs.checkpoints import AVERAGED, OPTIMIZER, WEIGHTS, Arrays
from app.runtime.devices import usable_precision
from app.training.freezing import frozen_weights
from app.training.muon import StackedMuon

Shapes = Mapping[str, tuple[int, ...]]

_SIZE = "adam/size/"
_SMALLEST_SIZE = 1e-3  # So that a weight that starts at zero still learns at a relative rate.


@dataclasses.dataclass(frozen=True)
class _Group:
    """Weights that are updated as one variable."""

    name: str
    members: Shapes

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.members.values()]

    @property
    def shape(self) -> tuple[int, ...]:
        stacked = "_by_" in self.name
        return (len(self.members), *next(iter(self.members.values()))) if stacked else (sum(self.sizes),)

    @property
    def for_muon(self) -> bool:
        return self.name.startswith("kernels")

    def columns(self) -> "_Group":
        """The group of one value for each column of these weights."""
        return _Group(self.name, {name: (1,) * (len(shape) - 1) + shape[-1:] for name, shape in self.members.items()})

    def join(self, arrays: Mapping[str, np.ndarray], prefix: str = "") -> np.ndarray:
        return np.concatenate([arrays[prefix + name].ravel() for name in self.members]).reshape(self.shape)

    def split(self, joined: Any, prefix: str = "") -> Arrays:
        pieces = np.split(joined.numpy().ravel(), np.cumsum(self.sizes)[:-1])
        return {
            prefix + name: piece.reshape(self.members[name]) for name, piece in zip(self.members, pieces, strict=True)
        }


def _groups(shapes: Shapes, options: OptimizerOptions) -> list[_Group]:
    members: dict[str, dict[str, tuple[int, ...]]] = {}
    for name, shape in sorted(shapes.items()):
        group = "vectors" if len(shape) == 1 else "matrices"
        if options.optimizer == "muon" and name.endswith("_kernel"):
            group = f"kernels_{shape[0]}_by_{shape[1]}"
        elif options.relative_learning_rate and len(shape) == 2:
            group = f"matrices_{shape[0]}_by_{shape[1]}"
        members.setdefault(group, {})[name] = shape
    return [_Group(name, found) for name, found in members.items()]


def _size(weight: np.ndarray) -> np.ndarray:
    """The root mean square of a vector, or of each column of a matrix, since a kernel may fuse unlike ones."""
    size = np.maximum(np.sqrt(np.mean(np.square(weight), axis=0, keepdims=True, dtype=np.float64)), _SMALLEST_SIZE)
    return np.broadcast_to(size, weight.shape[-1:] if weight.ndim == 1 else size.shape).astype(np.float32)


class _Adam(keras.optimizers.Adam):
    sizes: Sequence[tf.Variable] = ()  # With a relative rate: for each variable, what the rate is multiplied by.

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        if self.sizes:
            learning_rate = learning_rate * self.sizes[self._get_variable_index(variable)]
        super().update_step(gradient, variable, learning_rate)

    @property
    def slots(self) -> dict[str, list[Any]]:
        """As `StackedMuon.slots`: by the name that checkpoints use, one for each variable."""
        return {"momentum": self._momentums, "velocity": self._velocities}


class Optimizer:
    def __init__(self, options: OptimizerOptions, shapes: Shapes) -> None:
        self._options = options
        self._frozen_names = sorted(frozen_weights(options.freeze, shapes))
        self._frozen: Arrays = {}
        self._groups = _groups({name: shapes[name] for name in shapes.keys() - self._frozen_names}, options)
        self.order = [name for group in self._groups for name in group.members]  # Of a flat gradient.
        self._live = [keras.Variable("zeros", group.shape, "float32", name=group.name) for group in self._groups]
        self._average = [tf.Variable(tf.zeros(group.shape)) for group in self._groups if options.ema_decay]

        decay = options.weight_decay or None
        adam = _Adam(
            options.adam_rate,
            options.adam_beta1,
            options.adam_beta2,
            options.adam_epsilon,
            weight_decay=decay,
            name="adam",
        )
        adam.exclude_from_weight_decay(var_names=["vectors"])
        muon = StackedMuon(learning_rate=options.muon_learning_rate, weight_decay=decay, name="muon")
        muon.precision = self.precision = usable_precision(options.precision)
        muon.rounds = options.muon_iterations
        # Each optimizer with its peak rate and the numbers of its groups.
        self._optimizers = []
        for optimizer, peak in ((adam, options.adam_rate), (muon, options.muon_learning_rate)):
            numbers = [n for n, group in enumerate(self._groups) if group.for_muon == (optimizer is muon)]
            if numbers:
                optimizer.build([self._live[n] for n in numbers])
                self._optimizers.append((optimizer, peak, numbers))
        relative = [group for group in self._groups if options.relative_learning_rate and not group.for_muon]
        self._sizes = [(columns := group.columns(), tf.Variable(tf.zeros(columns.shape))) for group in relative]
        adam.sizes = tuple(variable for _, variable in self._sizes)

    def apply(self, gradient: tf.Tensor, rate_factor: tf.Tensor, step: tf.Tensor) -> None:
        """Makes update number `step` from a flat gradient."""
        pieces = tf.split(gradient, [sum(group.sizes) for group in self._groups])
        for optimizer, peak, numbers in self._optimizers:
            optimizer.learning_rate.assign(peak * rate_factor)
            gradients = [tf.reshape(pieces[n], self._groups[n].shape) for n in numbers]
            optimizer.apply(gradients, [self._live[n] for n in numbers])
        # Early on the average forgets faster, so that it does not carry the random start for long.
        count = tf.cast(step, tf.float32)
        decay = tf.minimum(self._options.ema_decay, (1 + count) / (10 + count))
        for average, live in zip(self._average, self._live, strict=False):
            average.assign_add((1 - decay) * (live.value - average))

    def copy_to(self, variables: Mapping[str, tf.Variable], averaged: bool = False) -> None:
        """Sets a model's trained weights to the live ones, or to their average if there is one."""
        self.unpack(self._average if averaged and self._average else self.live(), variables)

    def live(self) -> list[tf.Tensor]:
        """The live weights as a few large tensors, for `unpack`."""
        return [tf.convert_to_tensor(variable.value) for variable in self._live]

    def unpack(self, sources: Sequence[Any], variables: Mapping[str, tf.Variable]) -> None:
        for group, source in zip(self._groups, sources, strict=True):
            pieces = tf.split(tf.reshape(source, [-1]), group.sizes)
            for (name, shape), piece in zip(group.members.items(), pieces, strict=True):
                variables[name].assign(tf.reshape(piece, shape))

    def copy_all_to(self, variables: Mapping[str, tf.Variable]) -> None:
        """Sets the frozen weights too, for a model that is new or has held another checkpoint."""
        self.copy_to(variables)
        for name, weight in self._frozen.items():
            variables[name].assign(weight)

    def state(self) -> dict[str, Arrays]:
        """The parts of a checkpoint. Arrays are named for single weights, not for the groups."""
        parts: dict[str, Arrays] = {}
        for part, prefix, group, variable in self._stored():
            parts.setdefault(part, {} if part == OPTIMIZER else dict(self._frozen)).update(
                group.split(variable, prefix)
            )
        for columns, variable in self._sizes:
            parts[OPTIMIZER] |= columns.split(variable, _SIZE)
        for optimizer, _, _ in self._optimizers:
            parts[OPTIMIZER][f"{optimizer.name}/updates"] = optimizer.iterations.numpy()
        return parts

    def restore(self, parts: Mapping[str, Arrays]) -> None:
        """Takes what `state` gave. Only WEIGHTS is needed: the average then starts there, and slots at zero."""
        parts = {AVERAGED: parts[WEIGHTS], OPTIMIZER: {}, **parts}
        self._frozen = {name: parts[WEIGHTS][name] for name in self._frozen_names}
        for columns, variable in self._sizes:
            new = (name for name in columns.members if _SIZE + name not in parts[OPTIMIZER])
            sizes = {_SIZE + name: _size(parts[WEIGHTS][name]) for name in new}
            variable.assign(columns.join(parts[OPTIMIZER] | sizes, _SIZE))
        # Slots are of use only to the optimizers that filled them, and only if every trained weight has them.
        counters = {f"{optimizer.name}/updates": optimizer.iterations for optimizer, _, _ in self._optimizers}
        same_optimizers = counters.keys() == {name for name in parts[OPTIMIZER] if name.endswith("/updates")}
        slots = (prefix + name for part, prefix, group, _ in self._stored() if prefix for name in group.members)
        same_optimizers &= all(slot in parts[OPTIMIZER] for slot in slots)
        for part, prefix, group, variable in self._stored():
            fresh = part == OPTIMIZER and not same_optimizers
            variable.assign(tf.zeros(group.shape) if fresh else group.join(parts[part], prefix))
        for name, counter in counters.items():
            counter.assign(parts[OPTIMIZER][name] if same_optimizers else 0)

    def _stored(self) -> Iterator[tuple[str, str, _Group, Any]]:
        for part, variables in ((WEIGHTS, self._live), (AVERAGED, self._average)):
            for group, variable in zip(self._groups, variables, strict=False):
                yield part, "", group, variable
        for optimizer, _, numbers in self._optimizers:
            for slot, variables in optimizer.slots.items():
                for number, variable in zip(numbers, variables, strict=True):
                    yield OPTIMIZER, f"{optimizer.name}/{slot}/", self._groups[number], variable
