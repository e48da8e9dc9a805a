"""Reads tensor2tensor's hparams, refuses those that Lockstep lacks, and turns the rest into its options."""

import dataclasses
import difflib
import logging
import math
import re
from collections.abc import Mapping
from typing import Any

from app.config.settings import TYPE_NAMES
from app.importing.t2t.hparam_tables import DEFAULTS, FIXED_IN_MODEL, FIXED_IN_TRAINING, SETS, TRANSLATED, is_inert
from data_gen.base.errors import UserError

log = logging.getLogger(__name__)

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_TOO_LARGE = 2**63
_SIZES = ("hidden_size", "filter_size", "num_heads", "batch_size")


def parse_pairs(flag: str, text: str) -> dict[str, str]:
    """The values of `a=1,b=2`, as text."""
    pairs = {}
    for entry in filter(str.strip, re.split(r",(?![^\[]*\])", text)):  # A list in brackets has commas of its own.
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not (name and equals):
            raise UserError(f"--{flag}: {entry.strip()!r} is not allowed. Write NAME=VALUE,NAME=VALUE.")
        pairs[name] = value
    return pairs


def typed(name: str, value: Any, like: Any) -> Any:
    """A value from JSON or from a command line, as the type of `like`. `name` is how a message refers to it."""
    kind = type(like)
    if kind not in TYPE_NAMES:
        return value
    if value is None and not like:  # Older versions write null where newer ones have 0 or "".
        return like
    text = str(value).removesuffix(".0") if kind is int else str(value)
    try:
        converted = _BOOLEANS[text.lower()] if kind is bool else kind(text)
        if isinstance(converted, str) or 0 <= converted < _TOO_LARGE:
            return converted
    except (KeyError, ValueError):
        pass
    least = ", from 0 to below 2^63" if kind in (int, float) else ""
    raise UserError(f"{name}={value} is not allowed: it must be {TYPE_NAMES[kind]}{least}.")


@dataclasses.dataclass(frozen=True)
class Hparams:
    values: Mapping[str, Any] = dataclasses.field(default_factory=lambda: DEFAULTS)

    @classmethod
    def of_set(cls, name: str, flag: str = "hparams_set") -> "Hparams":
        if name not in SETS:
            raise UserError(
                f"--{flag}={name} is not supported. Choose from {', '.join(SETS)}, and give what differs as hparams."
            )
        return cls(DEFAULTS | SETS[name])

    def updated(self, changes: Mapping[str, Any], where: str, unknown_remedy: str = "Remove it.") -> "Hparams":
        if unknown := [name for name in changes if name not in DEFAULTS and not is_inert(name)]:
            nearest = difflib.get_close_matches(unknown[0], DEFAULTS, n=1, cutoff=0.8)
            guess = f" Did you mean {nearest[0]}?" if nearest else ""
            raise UserError(f"{where}: Lockstep does not know the hparam {', '.join(unknown)}.{guess} {unknown_remedy}")
        known = {name: typed(f"{where}: {name}", changes[name], DEFAULTS[name]) for name in changes if name in DEFAULTS}
        if zero := next((name for name in _SIZES if known.get(name) == 0), None):
            raise UserError(f"{where}: {zero}=0 is not allowed: it must be at least 1.")
        return Hparams({**self.values, **known})

    def overridden(self, flag: str, text: str) -> "Hparams":
        """With the changes of a flag such as `--hparams`."""
        changes = parse_pairs(flag, text)
        updated = self.updated(changes, f"--{flag}")
        idle = [name for name in changes if is_inert(name)]
        if "learning_rate" in changes and updated.values["learning_rate_schedule"] != "legacy":
            idle.append("learning_rate (this schedule reads learning_rate_constant)")
        if idle:
            log.warning("--%s: no effect on this model: %s.", flag, ", ".join(idle))
        return updated

    def lacking(self, fixed: Mapping[str, Any]) -> list[str]:
        """Describes each hparam whose value differs from the one in `fixed`, the only one that Lockstep supports."""
        same = dict.fromkeys(("attention_key_channels", "attention_value_channels"), self.values["hidden_size"])
        same["optimizer"] = "Adam"  # As older versions spell it.
        return [
            f"{name}={self.values[name]} (Lockstep has only {name}={only})"
            for name, only in fixed.items()
            if self.values[name] not in (only, same.get(name, only))
        ]

    def require(self, where: str, *, training: bool) -> None:
        """Refuses what would make the model differ, and with `training` also what would make its training differ."""
        if found := self.lacking(FIXED_IN_MODEL | (FIXED_IN_TRAINING if training else {})):
            remedy = "Remove that" if training else "Keep tensor2tensor for this model, or train a new one"
            raise UserError(f"{where}: not supported: {'; '.join(found)}. {remedy}.")

    @property
    def max_length(self) -> int:
        return self.values["max_length"] or TRANSLATED["max_length"]

    def model_options(self) -> dict[str, Any]:
        values = self.values
        return {
            "encoder_layers": values["num_encoder_layers"] or values["num_hidden_layers"],
            "decoder_layers": values["num_decoder_layers"] or values["num_hidden_layers"],
            **{name: values[name] for name in ("hidden_size", "filter_size", "num_heads")},
            "activation": "relu",
            "positions": "sinusoid",
            "dropout": values["layer_prepostprocess_dropout"],
            "attention_dropout": values["attention_dropout"],
            "activation_dropout": values["relu_dropout"],
            "label_smoothing": values["label_smoothing"],
        }

    def training_options(self, gpus: int) -> dict[str, Any]:
        values = self.values
        return {
            "batch_tokens": values["batch_size"] * max(1, gpus),
            "optimizer": "adam",
            **{name: values[f"optimizer_{name}"] for name in ("adam_beta1", "adam_beta2", "adam_epsilon")},
            "weight_decay": 0,
            "clip_norm": values["clip_grad_norm"],
            "schedule": "inverse_sqrt",
            "learning_rate": float(f"{self._peak_rate():.6g}"),
            "warmup_steps": values["learning_rate_warmup_steps"],
        }

    def _peak_rate(self) -> float:
        """The rate at the end of warm-up, for the schedules that then fall with the inverse square root."""
        values = self.values
        schedule, scheme = values["learning_rate_schedule"], values["learning_rate_decay_scheme"]
        warmup, width = max(1, values["learning_rate_warmup_steps"]), values["hidden_size"]
        if (schedule, scheme) == ("legacy", "noam"):
            return 10 * values["learning_rate"] / math.sqrt(width * warmup)
        scales = {"constant": values["learning_rate_constant"], "rsqrt_hidden_size": width**-0.5}
        at_peak = {**scales, "linear_warmup": 1.0, "rsqrt_decay": warmup**-0.5, "rsqrt_normalized_decay": 1.0}
        factors = [name.strip() for name in schedule.split("*") if name.strip()]
        shape = sorted(name for name in factors if name not in scales)
        if shape not in (["linear_warmup", "rsqrt_decay"], ["linear_warmup", "rsqrt_normalized_decay"]):
            named = (
                f"learning_rate_decay_scheme={scheme}" if schedule == "legacy" else f"learning_rate_schedule={schedule}"
            )
            raise UserError(
                f"--hparams: {named} is not supported. Use linear_warmup with rsqrt_decay, or Lockstep's own flags."
            )
        return math.prod(at_peak[name] for name in factors)
