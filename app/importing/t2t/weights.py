"""Reads one tensor2tensor checkpoint as Lockstep's weights."""

import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from app.config.model import ModelOptions
from app.runs.checkpoints import Arrays
from data_gen.base.errors import UserError

_BOOKKEEPING = re.compile(
    r"global_step|(training|losses_avg|train_stats)/|.*/(Adam|Adafactor)(_[0-9]+)?$|beta[12]_power"
)
_TABLE_SHARD = re.compile(r"symbol_modality_[0-9]+_[0-9]+/shared/weights_([0-9]+)")
_TARGET_SPACES = "body/target_space_embedding/kernel"
_TARGET_SPACE_COUNT = 32


def read_weights(prefix: Path, options: ModelOptions, vocab_size: int, target_space: int | None) -> Arrays:
    """Refuses a checkpoint that has a variable with no counterpart in Lockstep's model."""
    try:
        variables = _Variables(prefix, options)
        weights = {"embedding/table": variables.table(vocab_size)}
        if options.source_bias:
            weights["embedding/source_bias"] = variables.source_bias(target_space)
        for stack, layers in (("encoder", options.encoder_layers), ("decoder", options.decoder_layers)):
            blocks = {f"{stack}_output": variables.norm(f"body/{stack}")}
            for n in range(layers):
                scope = f"body/{stack}/layer_{n}"
                blocks[f"{stack}_{n}_self_attention"] = variables.self_attention(f"{scope}/self_attention")
                if stack == "decoder":
                    blocks[f"{stack}_{n}_cross_attention"] = variables.cross_attention(f"{scope}/encdec_attention")
                blocks[f"{stack}_{n}_feed_forward"] = variables.feed_forward(f"{scope}/ffn")
            weights |= {f"{block}/{key}": array for block, own in blocks.items() for key, array in own.items()}
    except (tf.errors.OpError, IndexError, RuntimeError, ValueError) as error:
        cause = getattr(error, "message", str(error)).strip().partition("\n")[0]
        raise UserError(f"the checkpoint {prefix} cannot be read ({cause}). Copy all of its files again.") from None
    if variables.unused:
        raise variables.misfit(f"Lockstep has no place for its variable {min(variables.unused)}")
    return weights


class _Variables:
    def __init__(self, prefix: Path, options: ModelOptions) -> None:
        self._prefix, self._width, self._inner = prefix, options.hidden_size, options.filter_size
        self._reader = tf.train.load_checkpoint(str(prefix.absolute()))
        self._names = list(self._reader.get_variable_to_shape_map())
        self.unused = {name.removeprefix("transformer/"): name for name in self._names if not _BOOKKEEPING.match(name)}

    def misfit(self, cause: str) -> UserError:
        return UserError(
            f"the checkpoint {self._prefix} is not the Transformer that its hparams describe: {cause}. "
            "Check hparams.json, or give the hparams that it was trained with."
        )

    def table(self, vocab_size: int) -> np.ndarray:
        shards = sorted((int(match[1]), match[0]) for match in map(_TABLE_SHARD.fullmatch, self.unused) if match)
        if not shards:
            raise self.misfit("it has no embedding table that source, target and softmax share")
        table = np.concatenate([self._take(name, None, self._width) for _, name in shards])
        if len(table) != vocab_size:
            raise UserError(
                f"the checkpoint {self._prefix} has {len(table):,} embeddings, but the vocabulary has {vocab_size:,} "
                "pieces. Give the one that it was trained with as --vocab_file."
            )
        return table

    def source_bias(self, target_space: int | None) -> np.ndarray:
        rows = self._take(_TARGET_SPACES, _TARGET_SPACE_COUNT, self._width)
        if target_space is not None:
            return rows[target_space]
        # The problem's target space id is not stored, but only its row has ever had a gradient.
        moments = [name for name in self._names if name.endswith(f"{_TARGET_SPACES}/Adam_1")]
        trained = np.flatnonzero(self._reader.get_tensor(moments[0]).any(axis=1)).tolist() if moments else []
        if len(trained) > 1:
            raise UserError(
                f"the checkpoint {self._prefix} was trained with the target spaces {', '.join(map(str, trained))}. "
                "Choose one with `import_t2t --t2t_target_space`."
            )
        return rows[trained[0] if trained else 0]

    def norm(self, scope: str) -> Arrays:
        stem = f"{scope}/layer_prepostprocess/layer_norm/layer_"
        return {key: self._take(stem + key, self._width) for key in ("norm_scale", "norm_bias")}

    def self_attention(self, scope: str) -> Arrays:
        return self._attention(scope, query_key_value_kernel=("q", "k", "v"))

    def cross_attention(self, scope: str) -> Arrays:
        return self._attention(scope, query_kernel=("q",), key_value_kernel=("k", "v"))

    def feed_forward(self, scope: str) -> Arrays:
        return {
            **self.norm(scope),
            "input_kernel": self._take(f"{scope}/conv1/kernel", self._width, self._inner),
            "input_bias": self._take(f"{scope}/conv1/bias", self._inner),
            "output_kernel": self._take(f"{scope}/conv2/kernel", self._inner, self._width),
            "output_bias": self._take(f"{scope}/conv2/bias", self._width),
        }

    def _attention(self, scope: str, **fused: tuple[str, ...]) -> Arrays:
        weights = self.norm(scope)
        for key, parts in {**fused, "output_kernel": ("output_transform",)}.items():
            names = (f"{scope}/multihead_attention/{part}/kernel" for part in parts)
            weights[key] = np.hstack([self._take(name, self._width, self._width) for name in names])
        return weights

    def _take(self, name: str, *shape: int | None) -> np.ndarray:
        """None in `shape` stands for any size."""
        if name not in self.unused:
            raise self.misfit(f"it lacks the variable {name}")
        array = self._reader.get_tensor(self.unused.pop(name)).astype(np.float32)
        if not tf.TensorShape(shape).is_compatible_with(array.shape):
            raise self.misfit(f"{name} has the shape {array.shape}, not {shape}")
        if not np.isfinite(array).all():
            raise UserError(f"the checkpoint {self._prefix} has diverged: {name} is not finite. Take an earlier one.")
        return array
