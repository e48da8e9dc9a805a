import pytest

from app import commands
from app.runs.trained_model import TrainedModel
from app.translation.directions import chosen_task
from app.translation.pipeline import Pipeline
from data_gen.base.errors import UserError
from data_gen.text.directions import Task
from data_gen.vocabulary.sentence_piece import learn
from tests.corpora import EN_DE
from tests.untrained_runs import empty_run


@pytest.fixture(scope="module")
def vocabulary():
    return learn(["a b"] * 9, 300, [], threads=1)


def flags(*arguments):
    return commands.parser().parse(arguments)[1]


def test_another_language_is_called_idle_only_where_text_is_translated(vocabulary, tmp_path, caplog):
    run, chinese = empty_run(tmp_path, vocabulary), flags("--target_lang=zh")
    assert chosen_task(run, chinese) == Task(EN_DE)
    assert not caplog.text  # In `export` it chooses BLEU's tokenizer.
    assert Pipeline([TrainedModel(run, None, {})], chinese).direction == EN_DE
    assert "--target_lang=zh has no effect" in caplog.text


@pytest.mark.parametrize("flag", ["--target_lang=en", "--source_lang=German", "--source_tag=<2en>"])
def test_a_language_or_the_tag_chooses_the_way_back(vocabulary, tmp_path, flag):
    run = empty_run(tmp_path, vocabulary, {"both_directions": True})
    pipeline = Pipeline([TrainedModel(run, None, {})], flags(flag))
    assert (pipeline.direction, pipeline.tag()) == (EN_DE.reversed, "2en")
    with pytest.raises(UserError, match="--source_tag=2en translates de to en"):
        chosen_task(run, flags("--source_tag=2en", "--target_lang=de"))
