"""Which weights the names of --freeze stand for."""

import re
from collections.abc import Collection, Sequence

from data_gen.base.errors import UserError


def frozen_weights(freeze: Sequence[str], weights: Collection[str]) -> set[str]:
    """Those of the model's weights that keep their values."""
    parts: dict[str, set[str]] = {}
    for weight in sorted(weights):
        block = weight.partition("/")[0]
        for part in (block.partition("_")[0], *re.findall(r"^[a-z]+_[0-9]+", block), block):
            parts.setdefault(part, set()).add(weight)
    frozen: set[str] = set()
    for name in (name.strip() for entry in freeze for name in entry.split(",")):
        if name not in parts:
            raise UserError(f"--freeze={name} names no part of this model. The parts are {_listed(parts)}.")
        frozen |= parts[name]
    if len(frozen) == len(weights):
        raise UserError("--freeze leaves no weight to train. Freeze less.")
    return frozen


def _listed(parts: Collection[str]) -> str:
    """Writes the layers of a stack once, as encoder_{0..5}."""
    layers: dict[str, list[int]] = {}
    for part in parts:
        layers.setdefault(re.sub("[0-9]+", "N", part), []).extend(map(int, re.findall("[0-9]+", part)))
    return ", ".join(
        name.replace("N", f"{{0..{max(numbers)}}}" if any(numbers) else "0") for name, numbers in sorted(layers.items())
    )
