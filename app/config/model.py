"""The options that define the network."""

import dataclasses

from data_gen.base.schema import Section, option
from data_gen.errors import UserError


@dataclasses.dataclass(frozen=True)
class ModelOptions(Section):
    """The Transformer."""

    encoder_layers: int = option(3, "Layers in the encoder.", minimum=1)
    decoder_layers: int = option(3, "Layers in the decoder.", minimum=1)
    hidden_size: int = option(256, "The width of the model.", minimum=4)
    filter_size: int = option(1024, "The width inside a feed-forward block.", minimum=1)
    num_heads: int = option(4, "Attention heads.", minimum=1)
    activation: str = option("relu", "The feed-forward block; swiglu is gated.", choices=("relu", "swiglu"))
    positions: str = option("rotary", "How word order is given.", choices=("sinusoid", "rotary"))
    source_bias: bool = option(False, "Add one learned vector to every source position, as imported models do.")

    def check(self) -> None:
        if self.hidden_size % (2 * self.num_heads):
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
