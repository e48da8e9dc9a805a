import pytest

from app.training.freezing import frozen_weights
from data_gen.base.errors import UserError

WEIGHTS = [
    "embedding/table",
    *(f"encoder_{n}_{block}/norm_scale" for n in range(12) for block in ("self_attention", "feed_forward")),
    "encoder_output/norm_scale",
    "decoder_0_cross_attention/query_kernel",
    "decoder_0_cross_attention/norm_scale",
]


@pytest.mark.parametrize(
    ("freeze", "numbers"),
    [
        ([], []),
        (["embedding"], [0]),
        (["encoder"], range(1, 26)),
        (["encoder_1"], [3, 4]),
        (["encoder_1_feed_forward", "decoder"], [4, 26, 27]),
        (["embedding, encoder_output"], [0, 25]),
    ],
)
def test_a_name_stands_for_a_stack_a_layer_or_a_block(freeze, numbers):
    assert frozen_weights(freeze, WEIGHTS) == {WEIGHTS[number] for number in numbers}


@pytest.mark.parametrize("name", ["embeddings", "encoder_12", "encoder_1_self"])
def test_an_unknown_name_lists_the_names(name):
    with pytest.raises(UserError) as refusal:
        frozen_weights([name], WEIGHTS)
    assert str(refusal.value) == (
        f"--freeze={name} names no part of this model. The parts are decoder, decoder_0, decoder_0_cross_attention, "
        "embedding, encoder, encoder_{0..11}, encoder_{0..11}_feed_forward, encoder_{0..11}_self_attention, "
        "encoder_output."
    )


def test_freezing_everything_is_refused():
    with pytest.raises(UserError, match="leaves no weight to train"):
        frozen_weights(["embedding", "encoder", "decoder"], WEIGHTS)
