"""The name and shape of every weight that a model's options call for. This needs no TensorFlow."""

import math

from app.config.model import RELATIVE_BUCKETS, ModelOptions

Shapes = dict[str, tuple[int, ...]]


def norm(options: ModelOptions) -> Shapes:
    keys = ("norm_scale", "norm_bias") if options.norm == "layer" else ("norm_scale",)
    return dict.fromkeys(keys, (options.hidden_size,))


def feed_forward(options: ModelOptions) -> Shapes:
    width, inner = options.hidden_size, options.filter_size
    opened = 2 * inner if options.gated else inner  # The gate, then the values.
    return norm(options) | _dense(options.biases != "none", input=(width, opened), output=(inner, width))


def self_attention(options: ModelOptions) -> Shapes:
    width, inner = options.hidden_size, options.num_heads * options.head_width
    return norm(options) | _dense(options.biases == "all", query_key_value=(width, 3 * inner), output=(inner, width))


def cross_attention(options: ModelOptions) -> Shapes:
    width, inner = options.hidden_size, options.num_heads * options.head_width
    kernels = {"query": (width, inner), "key_value": (width, 2 * inner), "output": (inner, width)}
    return norm(options) | _dense(options.biases == "all", **kernels)


def relative_positions(options: ModelOptions) -> Shapes:
    return {"table": (RELATIVE_BUCKETS, options.num_heads)}


def embedding(options: ModelOptions, vocab_size: int, source_size: int) -> Shapes:
    """`table` embeds the target. It also serves as each of the other two tables that is absent."""
    width = options.hidden_size
    optional = {
        "source_bias": options.source_bias and (width,),
        "source_table": not options.tied_source and (source_size, width),
        "output_table": not options.tied_output and (vocab_size, width),
        "output_bias": options.output_bias and (vocab_size,),
    }
    return {"table": (vocab_size, width)} | {key: shape for key, shape in optional.items() if isinstance(shape, tuple)}


def all_weights(options: ModelOptions, vocab_size: int, source_size: int) -> Shapes:
    """By the names that checkpoints use."""
    return {
        f"{block.format(n)}/{key}": shape
        for block, count, shapes in _blocks(options, vocab_size, source_size)
        for n in range(count)
        for key, shape in shapes.items()
    }


def parameter_count(options: ModelOptions, vocab_size: int) -> int:
    blocks = _blocks(options, vocab_size, vocab_size)
    return sum(count * math.prod(shape) for _, count, shapes in blocks for shape in shapes.values())


def _blocks(options: ModelOptions, vocab_size: int, source_size: int) -> list[tuple[str, int, Shapes]]:
    """Each kind of block: its name, how many there are, and its weights."""
    blocks = [("embedding", 1, embedding(options, vocab_size, source_size))]
    for side, layers in (("encoder", options.encoder_layers), ("decoder", options.decoder_layers)):
        blocks += [
            (f"{side}_positions", int(options.positions == "relative"), relative_positions(options)),
            (f"{side}_{{}}_self_attention", layers, self_attention(options)),
            (f"{side}_{{}}_cross_attention", layers if side == "decoder" else 0, cross_attention(options)),
            (f"{side}_{{}}_feed_forward", layers, feed_forward(options)),
            (f"{side}_output", int(not options.post_norm), norm(options)),
        ]
    return blocks


def _dense(biased: bool, **kernels: tuple[int, int]) -> Shapes:
    shapes: Shapes = {}
    for name, shape in kernels.items():
        shapes[f"{name}_kernel"] = shape
        if biased:
            shapes[f"{name}_bias"] = shape[1:]
    return shapes
