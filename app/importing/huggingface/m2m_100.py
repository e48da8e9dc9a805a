"""M2M-100 and NLLB-200. Marian's models name their sizes and weights in the same way."""

from typing import Any

from app.config.model import ModelOptions
from app.importing.huggingface.family import Config, Family

_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "swish": "swish", "silu": "swish"}


def read_layers(config: Config, activation: str, **options: Any) -> ModelOptions:
    """`activation` is the class's default, and `options` are what sets the family apart."""
    inner, heads = config.get("encoder_ffn_dim", 4096), config.get("encoder_attention_heads", 16)
    config.choice("decoder_ffn_dim", 4096, [inner])
    config.choice("decoder_attention_heads", 16, [heads])
    return ModelOptions(
        encoder_layers=config.get("encoder_layers", 12),
        decoder_layers=config.get("decoder_layers", 12),
        hidden_size=config.get("d_model", 1024),
        filter_size=inner,
        num_heads=heads,
        activation=_ACTIVATIONS[config.choice("activation_function", activation, _ACTIVATIONS)],
        norm_epsilon=1e-5,
        biases="all",
        tied_output=config.get("tie_word_embeddings", True),
        **options,
    )


def write_layers(options: ModelOptions) -> dict[str, Any]:
    config = {
        "d_model": options.hidden_size,
        "activation_function": options.activation,
        "scale_embedding": options.scale_embedding,
        "max_position_embeddings": 1024,
    }
    for side, layers in (("encoder", options.encoder_layers), ("decoder", options.decoder_layers)):
        sizes = {"layers": layers, "ffn_dim": options.filter_size, "attention_heads": options.num_heads}
        config |= {f"{side}_{key}": value for key, value in (sizes | {"layerdrop": 0.0}).items()}
    return config


def modules(block: str, _options: ModelOptions) -> dict[str, list[str]]:
    side, _, rest = block.partition("_")
    if rest == "output":
        return {"norm": [f"model.{side}.layer_norm"]}
    number, _, kind = rest.partition("_")
    layer = f"model.{side}.layers.{number}"
    if kind == "feed_forward":
        return {"norm": [f"{layer}.final_layer_norm"], "input": [f"{layer}.fc1"], "output": [f"{layer}.fc2"]}
    attention = f"{layer}.{'self_attn' if kind == 'self_attention' else 'encoder_attn'}"
    parts = {"query_key_value": ["q", "k", "v"], "query": ["q"], "key_value": ["k", "v"], "output": ["out"]}
    found = {part: [f"{attention}.{name}_proj" for name in names] for part, names in parts.items()}
    return found | {"norm": [f"{attention}_layer_norm"]}


def _read_config(config: Config) -> ModelOptions:
    config.require(pad_token_id=1)  # Positions count from after it.
    return read_layers(config, "relu", positions="fairseq", scale_embedding=config.get("scale_embedding", True))


M2M_100 = Family(
    "m2m_100",
    "M2M100ForConditionalGeneration",
    _read_config,
    write_layers,
    modules,
    root="model.",
    unused=r".*\.embed_positions\.(weights|_float_tensor)",
)
