"""Lays a checkpoint's weights out as CTranslate2's Transformer."""

from typing import Any

import numpy as np
from ctranslate2 import specs

from app.config.model import ModelOptions
from app.model.layers import NORM_EPSILON
from app.model.positions import sinusoids
from app.runs.checkpoints import Arrays
from data_gen.vocabulary import Vocabulary

_ACTIVATIONS = {
    "relu": {"activation": specs.Activation.RELU},
    "swiglu": {"activation": specs.Activation.SWISH, "ffn_glu": True},
}
_POSITIONS: dict[str, dict[str, Any]] = {
    "sinusoid": {},
    "rotary": {"rotary_dim": 0, "rotary_interleave": False},  # 0 turns the whole head.
}
_UNKNOWN_PIECES = ("<unk>", "<UNK>", "UNK")


def transformer_spec(options: ModelOptions, weights: Arrays, vocabulary: Vocabulary, positions: int) -> Any:
    """`positions` is the length of the sinusoid table, which bounds a sentence."""
    shared = {**_ACTIVATIONS[options.activation], **_POSITIONS[options.positions]}
    encoder = specs.TransformerEncoderSpec(options.encoder_layers, options.num_heads, **shared)
    decoder = specs.TransformerDecoderSpec(options.decoder_layers, options.num_heads, **shared)
    table = weights["embedding/table"]
    # The source bias is added after the embedding is scaled, so it folds into the encoder's table.
    bias = weights["embedding/source_bias"] / np.float32(options.hidden_size**0.5) if options.source_bias else 0
    encoder.embeddings[0].weight = table + bias
    # Copies, because CTranslate2 quantises in place.
    decoder.embeddings.weight, decoder.projection.weight = table.copy(), table.copy()
    decoder.start_from_zero_embedding = True
    for name, side in (("encoder", encoder), ("decoder", decoder)):
        if options.positions == "sinusoid":  # CTranslate2's own table starts from position 1.
            side.position_encodings.encodings = sinusoids(np.arange(positions), options.hidden_size).numpy()
        _fill(side, weights, f"{name}_output")
        for n, layer in enumerate(side.layer):
            _fill(layer.self_attention, weights, f"{name}_{n}_self_attention", "query_key_value", "output")
            _fill_feed_forward(layer.ffn, weights, f"{name}_{n}_feed_forward")
            if side is decoder:
                _fill(layer.attention, weights, f"{name}_{n}_cross_attention", "query", "key_value", "output")
    spec = specs.TransformerSpec(encoder, decoder)
    _register(spec, vocabulary)
    spec.config.layer_norm_epsilon = NORM_EPSILON
    spec.validate()
    return spec


def _fill(spec: Any, weights: Arrays, block: str, *kernels: str) -> None:
    spec.layer_norm.gamma, spec.layer_norm.beta = weights[f"{block}/norm_scale"], weights[f"{block}/norm_bias"]
    for index, kernel in enumerate(kernels):
        spec.linear[index].weight = weights[f"{block}/{kernel}_kernel"].T.copy()


def _fill_feed_forward(spec: Any, weights: Arrays, block: str) -> None:
    _fill(spec, weights, block)
    inputs = [spec.linear_0, spec.linear_0_noact] if hasattr(spec, "linear_0_noact") else [spec.linear_0]
    for name, layers in (("input", inputs), ("output", [spec.linear_1])):
        kernels = np.split(weights[f"{block}/{name}_kernel"].T, len(layers))
        biases = np.split(weights[f"{block}/{name}_bias"], len(layers))
        for layer, kernel, bias in zip(layers, kernels, biases, strict=True):
            layer.weight, layer.bias = kernel.copy(), bias


def piece_names(vocabulary: Vocabulary) -> list[str]:
    """CTranslate2 knows a token by its text, so a piece that a vocabulary repeats is told apart by its id."""
    pieces = vocabulary.pieces()
    used = {piece: token for token, piece in enumerate(pieces)}
    return [piece if used[piece] == token else f"{piece}<{token}>" for token, piece in enumerate(pieces)]


def _register(spec: Any, vocabulary: Vocabulary) -> None:
    pieces = piece_names(vocabulary)
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    # Every special token must be a real piece. The start token is never embedded, so any will do.
    spec.config.unk_token = next((piece for piece in _UNKNOWN_PIECES if piece in pieces), pieces[0])
    spec.config.bos_token = spec.config.decoder_start_token = pieces[0]
    spec.config.eos_token = pieces[vocabulary.eos_id]
    spec.config.add_source_eos = True
