"""Lays a checkpoint's weights out as CTranslate2's Transformer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs

from app.config.model import RELATIVE_DISTANCE, ModelOptions
from app.engines.batches import SCORED_AT_ONCE
from app.engines.ctranslate2_engine import piece_names
from app.model.positions import sinusoids
from app.runs.checkpoints import Arrays
from app.runs.directory import Run
from app.runs.trained_model import TrainedModel
from data_gen.vocabulary import Vocabulary

_ACTIVATIONS = {
    "relu": specs.Activation.RELU,
    "swiglu": specs.Activation.SWISH,
    "gelu": specs.Activation.GELU,
    "swish": specs.Activation.SWISH,
    "geglu": specs.Activation.GELUTanh,
}
# The other kinds are tables of sinusoids.
_POSITIONS: dict[str, dict[str, Any]] = {
    "rotary": {"rotary_dim": 0, "rotary_interleave": False},  # 0 turns the whole head.
    "relative": {"relative_attention_bias": True},
}
_UNKNOWN_PIECES = ("<unk>", "<UNK>", "UNK")
_NEVER = np.float32(-1e4)  # A logit.


def positions_for(run: Run) -> int:
    """The length of the sinusoid table, which bounds a sentence."""
    return max(2 * SCORED_AT_ONCE, 4 * run.record.longest_source)


def write_model(trained: TrainedModel, folder: Path, quantization: str, never: Sequence[int] = ()) -> None:
    """The model gives the tokens in `never` no probability."""
    run = trained.run
    spec = _transformer_spec(run.options.model, trained.weights, run.vocabulary, positions_for(run))
    if never:
        bias = trained.weights.get("embedding/output_bias", np.zeros(run.vocabulary.target.size, np.float32))
        spec.decoder.projection.bias = np.where(np.isin(np.arange(len(bias)), never), _NEVER, bias)
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))


def _transformer_spec(options: ModelOptions, weights: Arrays, vocabulary: Vocabulary, positions: int) -> Any:
    shared = {
        "activation": _ACTIVATIONS[options.activation],
        "ffn_glu": options.gated,
        "pre_norm": not options.post_norm,
        "rms_norm": options.norm == "rms",
        "head_dim": options.head_size,
        **_POSITIONS.get(options.positions, {}),
    }
    encoder = specs.TransformerEncoderSpec(options.encoder_layers, options.num_heads, **shared)
    decoder = specs.TransformerDecoderSpec(options.decoder_layers, options.num_heads, **shared)
    _fill_embedding(encoder, decoder, options, weights)
    decoder.start_from_zero_embedding = vocabulary.start_id is None
    for name, side in (("encoder", encoder), ("decoder", decoder)):
        if options.positions not in _POSITIONS:  # CTranslate2's own table starts from position 1.
            table = sinusoids(np.arange(positions), options.hidden_size, options.positions)
            side.position_encodings.encodings = table.numpy()
        if not options.post_norm:
            _fill_norm(side, weights, f"{name}_output")
        for n, layer in enumerate(side.layer):
            block = f"{name}_{n}"
            _fill_attention(layer.self_attention, options, weights, f"{block}_self_attention", "query_key_value")
            _fill_feed_forward(layer.ffn, options, weights, f"{block}_feed_forward")
            if side is decoder:
                _fill_attention(layer.attention, options, weights, f"{block}_cross_attention", "query", "key_value")
            if options.positions == "relative":
                layer.self_attention.relative_attention_bias = weights[f"{name}_positions/table"]
                layer.self_attention.relative_attention_max_distance = np.int32(RELATIVE_DISTANCE)
    spec = specs.TransformerSpec(encoder, decoder)
    _register(spec, vocabulary)
    spec.config.layer_norm_epsilon = options.norm_epsilon
    return spec


def _fill_embedding(encoder: Any, decoder: Any, options: ModelOptions, weights: Arrays) -> None:
    table, root = weights["embedding/table"], options.hidden_size**0.5
    encoder.scale_embeddings = decoder.scale_embeddings = options.scale_embedding
    # The source bias is added after the embedding is scaled, so it folds into the encoder's table.
    bias = weights.get("embedding/source_bias", 0) / np.float32(root if options.scale_embedding else 1)
    encoder.embeddings[0].weight = weights.get("embedding/source_table", table) + bias
    # Copies, because CTranslate2 quantises in place.
    decoder.embeddings.weight = table.copy()
    decoder.projection.weight = weights.get("embedding/output_table", table).copy()
    if options.output_bias:
        decoder.projection.bias = weights["embedding/output_bias"]
    if options.scale_output:
        decoder.scale_outputs = 1 / root


def _fill_norm(spec: Any, weights: Arrays, block: str) -> None:
    spec.layer_norm.gamma = weights[f"{block}/norm_scale"]
    if f"{block}/norm_bias" in weights:
        spec.layer_norm.beta = weights[f"{block}/norm_bias"]


def _fill_linear(layers: list[Any], weights: Arrays, name: str) -> None:
    """A fused kernel is divided among the layers."""
    for index, layer in enumerate(layers):
        layer.weight = np.split(weights[f"{name}_kernel"].T, len(layers))[index].copy()
        if f"{name}_bias" in weights:
            layer.bias = np.split(weights[f"{name}_bias"], len(layers))[index]


def _fill_attention(spec: Any, options: ModelOptions, weights: Arrays, block: str, *inputs: str) -> None:
    _fill_norm(spec, weights, block)
    spec.queries_scale = options.head_width**-0.5 if options.scale_attention else 1.0
    for layer, name in zip(spec.linear, (*inputs, "output"), strict=True):
        _fill_linear([layer], weights, f"{block}/{name}")


def _fill_feed_forward(spec: Any, options: ModelOptions, weights: Arrays, block: str) -> None:
    _fill_norm(spec, weights, block)
    _fill_linear([spec.linear_0, spec.linear_0_noact] if options.gated else [spec.linear_0], weights, f"{block}/input")
    _fill_linear([spec.linear_1], weights, f"{block}/output")


def _register(spec: Any, vocabulary: Vocabulary) -> None:
    pieces = piece_names(vocabulary.target)
    spec.register_source_vocabulary(piece_names(vocabulary.source))
    spec.register_target_vocabulary(pieces)
    # Every special token must be a real piece. Where the start token is never embedded, any will do.
    spec.config.unk_token = next((piece for piece in _UNKNOWN_PIECES if piece in pieces), pieces[0])
    spec.config.bos_token = spec.config.decoder_start_token = pieces[vocabulary.start_id or 0]
    spec.config.eos_token = pieces[vocabulary.eos_id]
    spec.config.add_source_eos = True
