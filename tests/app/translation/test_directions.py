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


@pytest.mark.parametrize("flag", ["--target_lang=fr", "--source_lang=German", "--target_lang=zho_Hans"])
def test_a_language_that_the_run_lacks_is_refused(vocabulary, tmp_path, flag):
    run = empty_run(tmp_path, vocabulary)
    (tmp_path / "my.flags").write_text(flag)
    for asked in (flag, f"--flagfile={tmp_path}/my.flags"):
        with pytest.raises(UserError, match="translates only en to de"):
            Pipeline([TrainedModel(run, None, {})], flags(asked))


def test_the_languages_of_a_flagfile_for_training_ask_for_nothing(vocabulary, tmp_path):
    (tmp_path / "my.flags").write_text("--train=corpus\n--target_lang=fr")
    assert chosen_task(empty_run(tmp_path, vocabulary), flags(f"--flagfile={tmp_path}/my.flags")) == Task(EN_DE)


@pytest.mark.parametrize("flag", ["--target_lang=en", "--source_lang=German", "--source_tag=<2en>"])
def test_a_language_or_the_tag_chooses_the_way_back(vocabulary, tmp_path, flag):
    run = empty_run(tmp_path, vocabulary, {"both_directions": True})
    pipeline = Pipeline([TrainedModel(run, None, {})], flags(flag))
    assert (pipeline.direction, pipeline.tag()) == (EN_DE.reversed, "2en")
    with pytest.raises(UserError, match="--source_tag=2en translates de to en"):
        chosen_task(run, flags("--source_tag=2en", "--target_lang=de"))
