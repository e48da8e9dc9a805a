"""The options that define the network."""

import dataclasses

from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option

# Of `--positions=relative`: the learned biases of each head, and the distance from which all share the last one.
RELATIVE_BUCKETS, RELATIVE_DISTANCE = 32, 128


@dataclasses.dataclass(frozen=True)
class ModelOptions(Section):
    """The Transformer."""

    encoder_layers: int = option(3, "Layers in the encoder.", minimum=1)
    decoder_layers: int = option(3, "Layers in the decoder.", minimum=1)
    hidden_size: int = option(256, "The width of the model.", minimum=4)
    filter_size: int = option(1024, "The width inside a feed-forward block.", minimum=1)
    num_heads: int = option(4, "Attention heads.", minimum=1)
    head_size: int | None = option(None, "The width of a head. By default --hidden_size / --num_heads.", minimum=2)
    activation: str = option(
        "relu",
        "The feed-forward block; swiglu and geglu are gated.",
        choices=("relu", "swiglu", "gelu", "swish", "geglu"),
    )
    positions: str = option(
        "rotary",
        "How word order is given. relative is T5's learned bias; marian and fairseq are those toolkits' sinusoids.",
        choices=("sinusoid", "rotary", "relative", "marian", "fairseq"),
    )
    norm: str = option("layer", "The kind of normalization; rms has no mean and no bias.", choices=("layer", "rms"))
    norm_epsilon: float = option(1e-6, "What a norm adds to the variance.", above=0)
    post_norm: bool = option(False, "Normalize after each block's residual sum, not before the block.")
    biases: str = option("feed_forward", "Which blocks have biases.", choices=("feed_forward", "none", "all"))
    scale_attention: bool = option(True, "Divide attention logits by the root of the head's width.")
    scale_embedding: bool = option(True, "Multiply embeddings by the root of --hidden_size.")
    scale_output: bool = option(False, "Divide the decoder's output by the root of --hidden_size.")
    tied_source: bool = option(True, "Embed the source with the target's table.")
    tied_output: bool = option(True, "Compute the logits with the target's table.")
    output_bias: bool = option(False, "Add a learned bias to the logits.")
    source_bias: bool = option(False, "Add one learned vector to every source position, as imported models do.")

    @property
    def head_width(self) -> int:
        return self.head_size or self.hidden_size // self.num_heads

    @property
    def gated(self) -> bool:
        return self.activation.endswith("glu")

    def check(self) -> None:
        if self.head_size and (self.head_size % 2 or self.hidden_size % 2):
            raise UserError(f"--head_size={self.head_size} and --hidden_size={self.hidden_size} must both be even.")
        if not self.head_size and self.hidden_size % (2 * self.num_heads):
            raise UserError(
                f"--hidden_size={self.hidden_size} must be a multiple of twice --num_heads={self.num_heads}."
            )


@dataclasses.dataclass(frozen=True)
class RegularizationOptions(Section):
    """Regularization."""

    dropout: float = option(0.1, "Dropout on embeddings and on each block's output.", minimum=0, below=1)
    attention_dropout: float = option(0.0, "Dropout on attention weights.", minimum=0, below=1)
    activation_dropout: float = option(0.0, "Dropout inside feed-forward blocks.", minimum=0, below=1)
    label_smoothing: float = option(0.1, "The share of each target spread evenly.", minimum=0, below=1)
    sampled_softmax: int = option(
        0, "In training, a target competes with only so many pieces, drawn anew for each step; 0 for all.", minimum=0
    )
