"""A warm start that meets a new language, for each pretrained family. Transformers judges the exports."""

import numpy as np
import pytest

from app import commands
from app.config.decoding import SearchOptions
from app.config.pretrained import PrefixOptions
from app.config.settings import Settings
from app.export.ctranslate2_model import CTranslate2Export
from app.export.exporting import write_export
from app.export.huggingface_tokenizer import write_tokenizer
from app.export.source import Source
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.importing import read_model
from app.jobs import setup
from app.planning.machine import Machine
from app.planning.planner import Planner
from app.runs.directory import Run
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset, EvalSet
from data_gen.text.directions import Task
from tests import huggingface_models
from tests.huggingface_models import Judge

# German in other letters, some of which no model has seen.
PAIRS = [(source, target.translate(str.maketrans("enrsia", "ëkжtui"))) for source, target in huggingface_models.PAIRS]
GREEDY = SearchOptions(beam_size=1, min_length=0)
TOKENS = {"madlad": "<2bzd>", "marian": ">>bzd<<", "marian_separate": None, "m2m_100": "__bzd__", "nllb": "bzd_Latn"}


def flags_for(model, folder, target_lang="bzd", source_lang="en", time_budget=None, **flags):
    corpus = folder / "text"
    for language, lines in zip((source_lang, target_lang), zip(*PAIRS, strict=True), strict=True):
        corpus.with_suffix(f".{language}").write_text("\n".join(lines), encoding="utf-8")
    data = {"train": (str(corpus),), "source_lang": source_lang, "target_lang": target_lang, "data_processes": 1}
    return Settings({**data, "warm_start_from": str(model), "time_budget": time_budget, **flags})


def started(model, folder, *languages, **flags):
    """Makes a run up to its step 0."""
    run = Run(folder / "run")
    setup.commit(setup.set_up(flags_for(model, folder, *languages, **flags), run), run)
    return TrainedModel.open(run.path, "0")


@pytest.fixture(scope="module", params=TOKENS)
def case(request, published, tmp_path_factory):
    kind, folder = request.param, tmp_path_factory.mktemp("adapted")
    flags = {"extend_vocabulary": ("60", "bzd:de") if TOKENS[kind] else ("60",), "trim_vocabulary": True}
    parent = read_model(ModelFiles(str(published(kind))), {}, PrefixOptions())
    return kind, parent, started(published(kind), folder, **flags), flags


@pytest.mark.parametrize("kind", ["t5", "marian", "marian_separate", "nllb"])
def test_letters_that_the_model_lacks_are_added_unasked_and_a_second_run_shares_the_dataset(published, kind, tmp_path):
    flags = {"target_lang": "fr", "data_dir": str(tmp_path / "data")}
    model = started(published(kind), tmp_path, **flags)
    vocabulary, targets = model.run.vocabulary, [target for _, target in PAIRS]
    assert vocabulary.decode(vocabulary.encode(targets)) == targets
    assert len(model.weights["embedding/table"]) == vocabulary.target.size
    (corpus,) = Dataset.open(tmp_path / "data").corpora
    assert vocabulary.target.unknown_id not in corpus.target.ids and len(corpus.target.ids) > 10 * len(PAIRS)
    (tmp_path / "again").mkdir()
    again = started(published(kind), tmp_path / "again", **flags, train=())
    assert again.checkpoint.weights_sha256 == model.checkpoint.weights_sha256


def rows(vocabulary, model, side):
    table = model.weights.get(f"embedding/{side}_table", model.weights["embedding/table"])
    return dict(zip(getattr(vocabulary, side).pieces(), table, strict=True))


def test_old_pieces_keep_their_rows_and_new_ones_start_from_related_rows(case):
    kind, parent, model, _ = case
    for side in ("source", "target"):
        old, new = rows(parent.vocabulary, parent, side), rows(model.run.vocabulary, model, side)
        assert all(np.array_equal(old[piece], new[piece]) for piece in old.keys() & new.keys())
    assert old.keys() - new.keys() and {"ë", "ж"} <= new.keys() - old.keys()
    assert np.linalg.norm(new["ë"] - old["e"]) < 0.6 * np.linalg.norm(old["e"])
    joined = [piece for piece in new.keys() - old.keys() if len(piece) == 2 and {*piece} <= old.keys()]
    assert joined and all(np.allclose(new[piece], (old[piece[0]] + old[piece[1]]) / 2) for piece in joined)
    if token := TOKENS[kind]:
        before, after = (each.vocabulary.definition for each in (parent, model.run))
        assert token == (after.target_prefix or after.source_prefix)
        assert np.array_equal(new[token], old[before.target_prefix or before.source_prefix])
    assert not [warning for warning in model.run.record.data_warnings if "lacks" in warning]


def test_the_same_command_gives_the_same_vocabulary_and_weights(case, published, tmp_path):
    kind, _, model, flags = case
    again = started(published(kind), tmp_path, **flags).checkpoint
    assert again.vocabulary_sha256 == model.checkpoint.vocabulary_sha256
    assert again.weights_sha256 == model.checkpoint.weights_sha256


def test_transformers_and_ctranslate2_give_our_text(case, tmp_path):
    _, _, model, _ = case
    sources, targets = map(list, zip(*PAIRS[:5], strict=True))
    (direction,) = model.run.directions
    source = Source(model, {direction: GREEDY}, Task(direction), [EvalSet("dev", sources, [targets], direction)])
    translator, vocabulary = source.translator(), model.run.vocabulary
    ours = [best.text for best, *_ in translator.translate(sources)]

    write_export(
        source,
        "huggingface",
        "float32",
        tmp_path / "hf",
        lambda *_: {"bleu": 0, "chrf": 0, "length_ratio": 1, "signature": ""},
    )
    judge = Judge(
        tmp_path / "hf", "" if vocabulary.target.prefix else f"{vocabulary.definition.source_prefix} ".lstrip()
    )
    judge.forced = dict.fromkeys(judge.forced, judge.model.generation_config.forced_bos_token_id)
    assert judge.greedy(sources) == ours and len(set(ours)) > 1
    # The new pieces split the whole corpus in the same way there.
    texts, pieces = [target for _, target in PAIRS], vocabulary.target.pieces()
    theirs = judge.tokenizer(text_target=texts, add_special_tokens=False)["input_ids"]
    assert [[pieces[n] for n in row] for row in theirs] == [
        [pieces[n] for n in row] for row in vocabulary.target.encode(texts)
    ]

    (tmp_path / "ct2").mkdir()
    found = CTranslate2Export(source, tmp_path / "ct2", "float32").agreement()
    assert found.largest_gap < 1e-3 and found.same_text == found.pairs == len(sources)


@pytest.mark.parametrize(
    ("kind", "target_lang", "entry", "message"),
    [
        ("nllb", "bzd", "100", "--extend_vocabulary=bzd:RELATED adds a token"),
        ("nllb", "de", "de:fr", "has the token deu_Latn already"),
        ("nllb", "de", "bzd:de", "bzd_Latn, which a model from en to de would never read"),
        ("marian", "bzd", "bzd:es", "no token for es. Name a language that it has: deu, fra"),
        ("marian", "mylanguage", "mylanguage:de", "not a language code"),
        ("t5", "bzd", "bzd:de", "has no language tokens"),
        ("t5", "bzd", "0", "a number of pieces from 1"),
    ],
)
def test_a_language_token_that_cannot_serve_is_refused(kind, target_lang, entry, message, published, tmp_path):
    with pytest.raises(UserError, match=message):
        started(published(kind), tmp_path, target_lang, extend_vocabulary=(entry,))


def test_flags_that_would_adapt_nothing_are_refused(published, tmp_path):
    with pytest.raises(UserError, match="what --extend_vocabulary adds cannot be learnt"):
        started(published("t5"), tmp_path, extend_vocabulary=("9",), freeze=("embedding",))
    with pytest.raises(UserError, match="change that of --warm_start_from"):
        started("", tmp_path, trim_vocabulary=True)


def test_m2m_100s_tokenizer_cannot_hold_a_new_source_language(published, tmp_path):
    model = started(published("m2m_100"), tmp_path, "de", "bzd", extend_vocabulary=("bzd:en",))
    assert model.run.vocabulary.definition.source_prefix == "__bzd__"
    with pytest.raises(UserError, match="fixed list of source languages, which lacks __bzd__"):
        write_tokenizer(tmp_path, model.run.vocabulary, model.run.directions[0])


@pytest.mark.parametrize(("endings", "warns"), [([""], True), (["", " a", " a a"], False)])
def test_trimming_warns_when_the_corpus_shows_too_few_of_its_words(published, tmp_path, caplog, endings, warns):
    flags = flags_for(published("t5"), tmp_path, "de", trim_vocabulary=True)
    for file in tmp_path.glob("text.*"):
        lines = file.read_text(encoding="utf-8").splitlines()[:3]
        file.write_text("".join(f"{line}{ending}\n" for line in lines for ending in endings), encoding="utf-8")
    setup.set_up(flags, Run(tmp_path / "run"))
    assert ("small for --trim_vocabulary" in caplog.text) == warns


def chosen(model, folder, **flags):
    return started(model, folder, "de", **flags).run.options.flags()


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("t5", {}, {"optimizer": "adam", "relative_learning_rate": 0.004, "label_smoothing": 0, "dropout": 0.1}),
        ("t5", {}, {"train_steps": 100, "schedule": "linear", "decay_steps": 100, "warmup_steps": 10}),
        ("marian", {}, {"relative_learning_rate": 0.001, "label_smoothing": 0.1, "batch_tokens": 1024}),
        ("t5", {"learning_rate": 3e-4, "dropout": 0.3}, {"relative_learning_rate": None, "eval_every": 20}),
        ("t5", {"train_steps": 4000}, {"decay_steps": 4000, "warmup_steps": 400, "eval_every": 800}),
        ("t5", {"max_epochs": 1}, {"train_steps": None, "schedule": "linear", "dropout": 0}),
        ("t5", {"max_minutes": 5.0}, {"train_steps": None, "schedule": "inverse_sqrt", "decay_steps": None}),
    ],
)
def test_pretrained_weights_get_defaults_of_their_own_and_a_given_flag_wins(
    kind, given, expected, published, tmp_path, caplog
):
    caplog.set_level("INFO")
    assert (given | expected).items() <= chosen(published(kind), tmp_path, **given).items()
    (stated,) = [line for line in caplog.messages if line.startswith("Chosen for pretrained weights")]
    assert "--optimizer=adam" in stated and not any(f"--{name}=" in stated for name in given)


def test_the_plan_of_a_time_budget_repeats_the_defaults_for_pretrained_weights(published, tmp_path):
    flags = flags_for(published("t5"), tmp_path, "de", time_budget="1m", schedule="linear", max_minutes=5.0)
    planner = Planner(flags, 60, Machine(2e11, bfloat16=False, gpu=False, replicas=1, memory=8 << 30))
    made = setup.with_schedule(setup.set_up(flags, Run(tmp_path / "run"), planner), planner, 1.0, (1.0, 0.01))
    (tmp_path / "plan.flags").write_text(made.plan)
    _, settings = commands.parser().parse([f"--flagfile={tmp_path}/plan.flags"])
    planned = made.record.options.flags()
    assert planned["relative_learning_rate"] == 0.004 and 20 < planned["train_steps"] < 60
    assert settings.given["dropout"] == planned["dropout"] and planned["decay_steps"] == planned["train_steps"]
    assert setup.set_up(settings, Run(tmp_path / "again")).record.options.flags() == planned


def test_a_run_of_our_own_passes_on_its_options_with_lower_rates(trained, tmp_path):
    options, parent = chosen(trained, tmp_path), Run(trained).options
    assert (vars(parent.model) | vars(parent.regularization)).items() <= options.items()
    assert options["learning_rate"] == pytest.approx(0.3 * parent.optimizer.learning_rate)
    assert (options["schedule"], options["decay_steps"]) == ("linear", options["train_steps"])


def test_an_unset_length_leaves_pretrained_weights_their_default(published, tmp_path):
    unset = flags_for(published("t5"), tmp_path, "de", train_steps=None)
    options = setup.set_up(unset, Run(tmp_path / "run")).record.options
    assert options.limits.train_steps == options.schedule.decay_steps == 100
