import itertools

import pytest

from app.config.model import ModelOptions
from app.config.run_options import RunOptions
from app.config.settings import section_of
from app.model.shapes import parameter_count
from app.planning import recipe
from app.planning.machine import Machine

LAPTOP = Machine(2e11, bfloat16=False, gpu=False, replicas=1, memory=8 << 30)
GPU = Machine(2e14, bfloat16=True, gpu=True, replicas=1, memory=12 << 30)
EIGHT_GPUS = Machine(5e15, bfloat16=True, gpu=True, replicas=8, memory=12 << 30)


def plan(pairs, machine, seconds, alphabet=120, **given):
    """For sentences of 100 bytes and 24 tokens."""
    sample = min(pairs, 500_000)
    choices = recipe.for_text(recipe.Text(sample, 200 * sample, alphabet), machine, seconds, given)
    size = given.get("vocab_size") or choices["vocab_size"].value
    corpus = recipe.Corpus(24 * pairs, 24 * pairs, 200, size)
    choices |= recipe.for_new_model(corpus, machine, seconds, given)
    values = {name: choice.value for name, choice in choices.items()} | given
    choices |= recipe.for_any_model(section_of(ModelOptions, values), corpus, machine, True, values, False)
    assert not choices.keys() & given.keys()
    return {name: choice.value for name, choice in choices.items()} | given


@pytest.mark.parametrize("machine", [LAPTOP, GPU, EIGHT_GPUS])
@pytest.mark.parametrize("seconds", [30, 1200, 7 * 86_400])
def test_every_plan_is_valid_and_more_text_never_gets_a_smaller_model(machine, seconds):
    plans = [plan(10**power, machine, seconds) for power in range(1, 10)]
    for values in plans:
        assert RunOptions.of(values).batch.batch_tokens >= 200
    for less, more in itertools.pairwise(plans):
        assert less["hidden_size"] <= more["hidden_size"] and less["vocab_size"] <= more["vocab_size"]


def test_a_thousand_pairs_on_a_laptop_get_a_small_regularized_model_and_a_dev_set():
    values = plan(1000, LAPTOP, 600)
    assert parameter_count(section_of(ModelOptions, values), values["vocab_size"]) < 1.5e6
    assert values["vocab_size"] < 1000 and values["hold_out"] == 40
    assert values["dropout"] >= 0.15 and values["subword_dropout"] >= 0.1 and "precision" not in values


def test_a_hundred_million_pairs_on_eight_gpus_get_about_transformer_big():
    values = plan(10**8, EIGHT_GPUS, 86_400)
    assert 1.5e8 < parameter_count(section_of(ModelOptions, values), values["vocab_size"]) < 4e8
    assert 24_000 < values["vocab_size"] < 64_000 and 50_000 < values["batch_tokens"] < 500_000
    assert values["batch_tokens"] / values["micro_batches"] < 8000 and values["precision"] == "bfloat16"


def test_only_a_vocabulary_that_would_take_much_of_a_cpus_step_is_sampled():
    values = plan(80_000, LAPTOP, 1800)
    assert 1024 < values["sampled_softmax"] < values["vocab_size"] / 3 and values["muon_iterations"] == 3
    assert values["batch_tokens"] > plan(80_000, LAPTOP, 1800, sampled_softmax=0)["batch_tokens"]
    assert plan(1000, LAPTOP, 600)["sampled_softmax"] == plan(80_000, GPU, 1800)["sampled_softmax"] == 0


def test_a_large_script_gets_room_for_its_characters():
    assert plan(20_000, LAPTOP, 600, alphabet=4120)["vocab_size"] == plan(20_000, LAPTOP, 600)["vocab_size"] + 4000


@pytest.mark.parametrize(
    "given",
    [{"hidden_size": 100}, {"hidden_size": 6}, {"num_heads": 7}, {"optimizer": "adam"}, {"vocab_size": 500, "dev": ()}],
)
def test_the_other_choices_fit_a_given_flag(given):
    values = plan(30_000, LAPTOP, 600, **given)
    model = RunOptions.of(values).model
    assert 2 * model.hidden_size < model.filter_size < 6 * model.hidden_size
    assert ("hold_out" in values) == ("dev" not in given)


def test_regularization_follows_a_given_length():
    assert plan(1000, LAPTOP, 3600, max_epochs=1)["dropout"] == 0 < plan(1000, LAPTOP, 3600)["dropout"]


def test_a_model_too_small_to_learn_its_corpus_gets_less_noise_for_the_same_passes():
    narrow, wide = (plan(50_000, LAPTOP, 86_400, hidden_size=width, max_epochs=25) for width in (80, 256))
    assert narrow["dropout"] < wide["dropout"] and narrow["subword_dropout"] == 0 < wide["subword_dropout"]
