"""T5, with Flan-T5 and MADLAD-400, and mT5."""

import dataclasses
from typing import Any

from app.config.model import RELATIVE_BUCKETS, RELATIVE_DISTANCE, ModelOptions
from app.importing.huggingface.family import Config, Family

_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "silu": "swish", "gated-gelu": "geglu", "gated-silu": "swiglu"}
_FIXED = {"relative_attention_num_buckets": RELATIVE_BUCKETS, "relative_attention_max_distance": RELATIVE_DISTANCE}


def _read_config(config: Config) -> ModelOptions:
    is_mt5 = config.get("model_type", "") == "mt5"
    projection = config.choice("feed_forward_proj", "gated-gelu" if is_mt5 else "relu", _ACTIVATIONS)
    function = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
    config.require(**_FIXED, dense_act_fn=function, is_gated_act=projection.startswith("gated-"))
    layers = config.get("num_layers", 8 if is_mt5 else 6)
    # Transformers 5 writes that every T5 is tied. Only the scaling, which went with the tie, still tells.
    is_tied = not is_mt5 and config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    return ModelOptions(
        encoder_layers=layers,
        decoder_layers=config.get("num_decoder_layers", layers),
        hidden_size=config.get("d_model", 512),
        filter_size=config.get("d_ff", 1024 if is_mt5 else 2048),
        num_heads=config.get("num_heads", 6 if is_mt5 else 8),
        head_size=config.get("d_kv", 64),
        activation=_ACTIVATIONS[projection],
        positions="relative",
        norm="rms",
        norm_epsilon=config.get("layer_norm_epsilon", 1e-6),
        biases="none",
        scale_attention=False,
        scale_embedding=False,
        scale_output=is_tied,
        tied_output=is_tied,
    )


def _write_config(options: ModelOptions) -> dict[str, Any]:
    return {
        "num_layers": options.encoder_layers,
        "num_decoder_layers": options.decoder_layers,
        "d_model": options.hidden_size,
        "d_ff": options.filter_size,
        "num_heads": options.num_heads,
        "d_kv": options.head_width,
        "feed_forward_proj": next(theirs for theirs, ours in _ACTIVATIONS.items() if ours == options.activation),
        "layer_norm_epsilon": options.norm_epsilon,
        "scale_decoder_outputs": options.scale_output,
        **_FIXED,
    }


def _modules(block: str, options: ModelOptions) -> dict[str, list[str]]:
    side, _, rest = block.partition("_")
    if rest == "output":
        return {"norm": [f"{side}.final_layer_norm"]}
    if rest == "positions":
        return {"table": [f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"]}
    number, _, kind = rest.partition("_")
    place, module = {
        "self_attention": (0, "SelfAttention"),
        "cross_attention": (1, "EncDecAttention"),
        "feed_forward": (1 if side == "encoder" else 2, "DenseReluDense"),
    }[kind]
    layer = f"{side}.block.{number}.layer.{place}"
    parts = {
        "query_key_value": ["q", "k", "v"],
        "query": ["q"],
        "key_value": ["k", "v"],
        "input": ["wi_0", "wi_1"] if options.gated else ["wi"],
        "output": ["wo" if kind == "feed_forward" else "o"],
    }
    modules = {part: [f"{layer}.{module}.{name}" for name in names] for part, names in parts.items()}
    return modules | {"norm": [f"{layer}.layer_norm"]}


T5 = Family(
    "t5",
    "T5ForConditionalGeneration",
    _read_config,
    _write_config,
    _modules,
    ties_all_or_none=False,
    unused=r".*EncDecAttention\.relative_attention_bias\.weight",
)
MT5 = dataclasses.replace(T5, model_type="mt5", architecture="MT5ForConditionalGeneration")
