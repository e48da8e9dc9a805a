"""Marian: the OPUS-MT models."""

from typing import Any

from app.config.model import ModelOptions
from app.importing.huggingface.family import Config, Family
from app.importing.huggingface.m2m_100 import modules, read_layers, write_layers


def _read_config(config: Config) -> ModelOptions:
    # Older configurations spell out what the class now takes for granted.
    config.require(
        normalize_before=False, normalize_embedding=False, add_final_layer_norm=False, static_position_embeddings=True
    )
    return read_layers(
        config,
        "gelu",
        positions="marian",
        post_norm=True,
        output_bias=True,
        scale_embedding=config.get("scale_embedding", False),
        tied_source=config.get("share_encoder_decoder_embeddings", True),
    )


def _write_config(options: ModelOptions) -> dict[str, Any]:
    return write_layers(options) | {"share_encoder_decoder_embeddings": options.tied_source}


MARIAN = Family(
    "marian",
    "MarianMTModel",
    _read_config,
    _write_config,
    modules,
    root="model.",
    unused=r".*\.embed_positions\.weight",  # The sinusoids, which older checkpoints store.
)
