import pytest

from app import commands
from app.api import Model
from app.commands import translate
from app.engines.engine import Hypothesis
from app.runs.trained_model import TrainedModel
from app.serving.models import Models
from app.translation import pipeline as pipelines
from app.translation.directions import chosen_task
from app.translation.pipeline import Pipelines
from data_gen.base.errors import UserError
from data_gen.text.directions import Task
from data_gen.text.languages import Direction
from data_gen.text.segment import Segment
from data_gen.vocabulary.sentence_piece import learn
from tests.corpora import EN_DE
from tests.fake_engines import DogsToCats
from tests.untrained_runs import empty_run


@pytest.fixture(scope="module")
def vocabulary():
    return learn(["a b dog Hund chien"] * 9, 300, ["<2en>", "<2de>", "<2fr>"], threads=1)


def flags(*arguments):
    return commands.parser().parse(arguments)[1]


@pytest.mark.parametrize("flag", ["--target_lang=fr", "--source_lang=German", "--target_lang=zho_Hans"])
def test_a_language_that_the_run_lacks_is_refused(vocabulary, tmp_path, flag):
    run = empty_run(tmp_path, vocabulary)
    (tmp_path / "my.flags").write_text(flag)
    for asked in (flag, f"--flagfile={tmp_path}/my.flags"):
        with pytest.raises(UserError, match="translates only en to de"):
            Pipelines([TrainedModel(run, None, {})], flags(asked))


def test_the_languages_of_a_flagfile_for_training_ask_for_nothing(vocabulary, tmp_path):
    (tmp_path / "my.flags").write_text("--train=corpus\n--target_lang=fr")
    assert chosen_task(empty_run(tmp_path, vocabulary), flags(f"--flagfile={tmp_path}/my.flags")) == Task(EN_DE)


@pytest.mark.parametrize("flag", ["--target_lang=en", "--source_lang=German", "--source_tag=<2en>"])
def test_a_language_or_the_tag_chooses_the_way_back(vocabulary, tmp_path, flag):
    run = empty_run(tmp_path, vocabulary, {"both_directions": True})
    pipeline = Pipelines([TrainedModel(run, None, {})], flags(flag)).chosen()
    assert (pipeline.direction, pipeline.source_tag) == (EN_DE.reversed, "2en")
    with pytest.raises(UserError, match="--source_tag=2en translates de to en"):
        chosen_task(run, flags("--source_tag=2en", "--target_lang=de"))


class Dogs(DogsToCats):
    """Knows one word, from and into English only."""

    WORDS = (("<2de> dog", "Hund"), ("<2fr> dog", "chien"), ("<2en> Hund", "dog"), ("<2en> chien", "dog"))

    def search(self, sources, seeds, advance):
        texts = [dict(self.WORDS).get(text, text.partition(" ")[2]) for text in self.vocabulary.decode(sources)]
        return [[Hypothesis(ids, -1.0, -1.0, True)] for ids in self.vocabulary.encode(texts)]


@pytest.fixture
def many(vocabulary, tmp_path, monkeypatch):
    """`many(*flags)` opens a run from English to German and French, and back. So does any command."""
    run = empty_run(tmp_path / "run", vocabulary, {"target_lang": "de,fr", "both_directions": True})
    monkeypatch.setattr(pipelines, "load_engine", lambda *_: Dogs(vocabulary))
    monkeypatch.setattr(TrainedModel, "open", lambda *_: TrainedModel(run, None, {}))
    monkeypatch.chdir(tmp_path)
    return lambda *given: Pipelines.open(flags("--output_dir=run", *given))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", "en-de en-fr de-en fr-en"),
        ("--target_lang=French,de", "en-fr en-de"),
        ("--source_lang=fr", "fr-en"),
        ("--source_tag=2en", "de-en fr-en"),
        ("--source_tag=2en --source_lang=fr", "fr-en"),
        ("--source_lang=de --target_lang=en,fr", "de-en de-fr"),
    ],
)
def test_languages_and_tags_narrow_the_directions(many, given, expected):
    assert ["-".join(task.direction) for task in many(*given.split()).tasks] == expected.split()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "can translate en to de, fr; de to en; fr to en. Choose one"),
        ("--target_lang=en", "can translate de to en and fr to en. Choose one"),
        ("--target_lang=de,es", "translates only en to de, fr; de to en; fr to en"),
        ("--source_lang=de --target_lang=de", "translates only"),
    ],
)
def test_no_direction_is_guessed(many, given, message):
    with pytest.raises(UserError, match=message):
        many(*given.split()).chosen()


def test_each_call_from_python_chooses_a_direction_and_an_untrained_one_says_its_way(many, caplog):
    model = Model(many())
    assert [model.translate(["dog"], target_lang=each) for each in ("de", "fr")] == [["Hund"], ["chien"]]
    assert model.translate(["chien"], source_lang="fr") == ["dog"] and "through" not in caplog.text
    assert model.translate(["Hund", ""], source_lang="de", target_lang="fr") == ["chien", ""]
    assert "not trained from de to fr, so it translates through en" in caplog.text


def test_each_target_gets_a_file_and_none_replaces_the_input_of_another(many, tmp_path):
    def run(*given):
        translate.run(flags("--output_dir=run", "--source_lang=en", *given))

    (tmp_path / "in.txt").write_text("dog\n")
    run("--input=in.txt", "--output={lang}.txt")
    assert [(tmp_path / f"{each}.txt").read_text() for each in ("de", "fr")] == ["Hund\n", "chien\n"]
    with pytest.raises(UserError, match="would replace the input"):
        run("--input=de.txt", "--output={lang}.txt")
    with pytest.raises(UserError, match="a file for each"):
        run("--input=in.txt", "--output=out.txt", "--target_lang=de,fr")
    for each in ("de", "fr"):
        (tmp_path / f"{each}.po").write_text(f'msgid ""\nmsgstr "Language: {each}\\n"\n\nmsgid "dog"\nmsgstr ""\n')
    run("--input={lang}.po", "--output={lang}.po")
    assert 'msgstr "Hund"' in (tmp_path / "de.po").read_text() and 'msgstr "chien"' in (tmp_path / "fr.po").read_text()


@pytest.mark.parametrize("flag", ["memory", "glossary"])
@pytest.mark.parametrize("path", ["own.{lang}.tsv", "all.csv"])
def test_a_memory_or_glossary_follows_the_direction(many, tmp_path, flag, path):
    (tmp_path / "own.de.tsv").write_text("dog\twauwau\n")
    (tmp_path / "own.fr.tsv").write_text("dog\ttoutou\n")
    (tmp_path / "all.csv").write_text("fr,en,de\ntoutou,dog,wauwau\n")
    served, words = Models(["run"], flags(f"--{flag}={path}")).served, {"en": "dog", "de": "wauwau", "fr": "toutou"}
    assert len(served) == 4
    for (source, target), each in served.items():
        ((best,),) = each.translate([Segment(words[source])], lambda _: None)
        assert str(best.text) == words[target]
    assert many(f"--{flag}={path}", "--source_lang=fr").chosen().translate(["toutou"]) == ["dog"]


@pytest.mark.parametrize("flag", ["memory", "glossary"])
def test_a_file_that_names_no_languages_serves_one_direction_only(many, tmp_path, flag, caplog):
    for name in ("own.tsv", "own.de.tsv"):
        (tmp_path / name).write_text("dog\twauwau\n")
    assert many(f"--{flag}=own.tsv", "--target_lang=de").chosen().translate(["dog"]) == ["wauwau"]
    with pytest.raises(UserError, match="says which of the languages"):
        many(f"--{flag}=own.tsv").of(Task(Direction.of("en", "fr")))
    with pytest.raises(UserError, match="has nothing from en to fr"):
        many(f"--{flag}=own.{{lang}}.tsv", "--target_lang=fr").chosen()
    assert many(f"--{flag}=own.{{lang}}.tsv").of(Task(Direction.of("en", "fr"))).translate(["dog"]) == ["chien"]
    assert "has nothing from en to fr" in caplog.text
