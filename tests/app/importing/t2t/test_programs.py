"""What tensor2tensor's command lines become. tests/system/test_tensor2tensor.py runs them."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from app import commands
from app.config.settings import names_of
from app.importing.t2t.programs import command_line
from app.importing.t2t.programs import dispatch as programs
from app.importing.t2t.programs.originals import refuse_originals
from app.runs.averaging import write_average
from app.runs.checkpoints import WEIGHTS, Checkpoint
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.data_gen.samples import contents
from tests.t2t_files import VOCABULARY, lines, original
from tests.untrained_runs import empty_run

TRAINER = "--problem=translate_ende_wmt32k --model=transformer --data_dir=data --output_dir=run"
BASE = f"{TRAINER} --hparams_set=transformer_base"


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_logging_untouched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(programs, "prepare_process", lambda verbose: None)


def native(command_line):
    """The (command, options) that a command line stands for, each checked as that command would check it."""
    arguments, parser, found = shlex.split(command_line), commands.parser(), []

    def record(arguments):
        (name,), settings = parser.parse(arguments)
        command = commands.all_commands()[name]
        for section in command.SECTIONS:
            settings.section(section)
        assert settings.given.keys() <= {*names_of(*command.SECTIONS), *getattr(command, "BORROWED", ())}
        found.append((name, settings.given))

    assert programs.is_tensor2tensor(arguments)
    programs.run_program(arguments, parser, record)
    return found


def assert_becomes(command_line, command, **options):
    ((name, given),) = native(command_line)
    assert (name, {key: given.get(key) for key in options}) == (command, options)


def test_lockstep_shares_only_the_flags_that_mean_the_same_or_are_translated():
    shared = {name for name in command_line.DEFAULTS if name in commands.parser().flags}
    assert shared == {"data_dir", "model", "output_dir", "schedule", "train_steps", "warm_start_from"}
    for arguments in (
        [],
        ["--output_dir=run", "--schedule=linear"],
        ["import_t2t", "--problem=x"],
        ["import_model", "--model=a/b"],
    ):
        assert not programs.is_tensor2tensor(arguments)


@pytest.mark.parametrize(
    ("name", "sizes", "batch", "dropout", "warmup", "peak"),
    [
        ("tiny", (2, 128, 512, 4), 4096, 0.1, 8000, 2.0e-3),
        ("base", (6, 512, 2048, 8), 4096, 0.1, 8000, 9.9e-4),
        ("base_v2", (6, 512, 2048, 8), 4096, 0.1, 8000, 9.9e-4),
        ("big", (6, 1024, 4096, 16), 2048, 0.3, 8000, 7.0e-4),
        ("base_single_gpu", (6, 512, 2048, 8), 1024, 0.1, 16000, 7.9e-4),
        ("big_single_gpu", (6, 1024, 4096, 16), 2048, 0.1, 16000, 4.9e-4),
    ],
)
def test_each_hparams_set_has_its_sizes_and_peak_rate(name, sizes, batch, dropout, warmup, peak):
    assert_becomes(
        f"{TRAINER} --hparams_set=transformer_{name}",
        "train",
        **dict(zip(("decoder_layers", "hidden_size", "filter_size", "num_heads"), sizes, strict=True)),
        batch_tokens=batch,
        dropout=dropout,
        warmup_steps=warmup,
        learning_rate=pytest.approx(peak, rel=0.015),
        optimizer="adam",
        clip_norm=0,
        train_steps=250_000,
    )


def test_the_batch_is_per_gpu():
    assert_becomes(f"{BASE} --hparams batch_size=1000 --worker_gpu 8", "train", batch_tokens=8000, num_replicas=8)
    assert_becomes(f"{BASE} --worker_gpu=0", "train", batch_tokens=4096, device="cpu")


def test_intervals_and_early_stopping_are_translated():
    flags = "--local_eval_frequency=500 --keep_checkpoint_max=3 --eval_early_stopping_steps=1200"
    metric = "--eval_early_stopping_metric=metrics-x/targets/rouge_L_fscore --noeval_early_stopping_metric_minimize"
    options = {"eval_every": 500, "checkpoint_every": 500, "keep_checkpoints": 3, "patience": 3, "min_gain": 0.1}
    assert_becomes(f"{BASE} {flags} {metric}", "train", stop_metric="rouge_L_fscore", **options)
    assert_becomes(f"{BASE} --schedule=train", "train", eval_every=0, schedule="inverse_sqrt")
    assert_becomes(f"{BASE} --schedule=evaluate", "evaluate", checkpoint="last")
    assert_becomes(f"{BASE} --schedule=continuous_eval", "evaluate", watch=True)


def test_a_problem_without_data_is_downloaded():
    flags = "--data_dir=data --tmp_dir=tmp --problem"
    options = {"download": "wmt14", "vocab_size": 32768, "source_lang": "de", "download_dir": "tmp"}
    assert_becomes(f"{flags}=translate_ende_wmt32k_rev", "datagen", **options)
    assert_becomes(f"{flags}=translate_enfr_multi30k", "datagen", download="multi30k", target_lang="fr")
    assert_becomes(f"{flags}s=demo", "datagen", download="demo")


def test_locksteps_own_flags_may_be_mixed_in_and_win(tmp_path):
    (tmp_path / "old.flags").write_text("--hparams=num_encoder_layers=4, hidden_size=256\n--warm_start_from=None\n")
    options = {"optimizer": "muon", "train": ("a", "b"), "download": None, "num_workers": 2, "encoder_layers": 4}
    assert_becomes(f"train {BASE} --flagfile=old.flags --optimizer=muon --train=a --train b -j2", "train", **options)


def test_shards_and_a_warm_start_are_imported_into_the_new_run():
    flags = f"--problem=translate_m30k --data_dir={original('data')} --warm_start_from={original('train')}"
    (_, data), (_, model), (name, train) = native(f"{BASE} {flags}")
    assert (data["t2t_data_dir"], model["t2t_train_dir"]) == (str(original("data")), str(original("train")))
    assert (name, train["data_dir"], train["warm_start_from"]) == ("train", data["data_dir"], model["output_dir"])
    assert (train["data_dir"], train["warm_start_from"]) == ("run/data", "run/warm_start")


def test_bare_checkpoint_files_are_read_with_the_trainers_hparams(tmp_path):
    (tmp_path / "model.ckpt-5.index").touch()
    flags = f"--problem=translate_m30k --data_dir={original('data')} --warm_start_from=model.ckpt-5"
    _, (_, model), _ = native(f"{BASE} {flags} --hparams=num_heads=4")
    assert (model["t2t_hparams_set"], model["t2t_hparams"]) == ("transformer_base", "num_heads=4")


def test_evaluation_scores_the_dev_shard_of_the_problem_and_not_the_runs_own_set():
    def check(arguments):
        (corpus,) = commands.parser().parse(arguments)[1].given["dev"]
        found.extend(zip(*(lines(Path(file)) for file in corpus.split(",")), strict=True))

    found, flags = [], f"{BASE} --schedule=evaluate --data_dir={original('data')}"
    programs.run_program(shlex.split(f"{flags} --problem=translate_m30k_rev"), commands.parser(), check)
    assert sorted(found) == sorted(zip(lines(original("dev.de")), lines(original("dev.en")), strict=True))
    with pytest.raises(UserError, match="no translate_ende_wmt32k-dev shard"):
        native(flags)


def test_the_flags_that_it_stored_train_the_same_model_again():
    flags = f"--flagfile={original('train/flags_t2t.txt')} --problem=translate_m30k --data_dir={original('data')}"
    _, (name, train) = native(f"{flags} --output_dir=run")
    assert (name, train["hidden_size"], train["train_steps"], train["eval_every"]) == ("train", 64, 3000, 250)


def test_the_decoder_searches_as_tensor2tensor_did():
    search = {"beam_size": 5, "alpha": 1.0, "min_length": 0, "max_length_ratio": 1, "extra_length": 100}
    output = "in.txt.transformer.transformer_base.translate_ende_wmt32k.beam5.alpha1.0.decodes"
    flags = "--decode_from_file=in.txt --decode_hparams=beam_size=5,alpha=1"
    assert_becomes(f"{BASE} {flags}", "translate", checkpoint="last", input="in.txt", output=output, **search)
    assert_becomes(f"{BASE} {flags},return_beams=True", "translate", n_best=5, output_format="text")
    assert_becomes(f"{BASE} --decode_interactive", "translate", input=None, output=None)
    assert_becomes(f"{BASE} --score_file=pairs --decode_to_file=out", "translate", score_pairs="pairs", output="out")


def test_a_checkpoint_path_names_an_original_or_a_step_of_a_run(tmp_path):
    flags = f"--problem=translate_m30k --data_dir={original('data')} --decode_interactive --checkpoint_path"
    (_, imported), (_, translate) = native(f"{flags}={original('train/model.ckpt-1500')}")
    assert imported["output_dir"] == translate["output_dir"]
    assert imported["vocab_file"] == str(original(f"data/{VOCABULARY}"))
    (tmp_path / "run.json").touch()
    assert_becomes(f"{flags}={tmp_path}/model.ckpt-700", "translate", output_dir=str(tmp_path), checkpoint="700")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model=lstm_seq2seq", "--model=lstm_seq2seq is not supported"),
        ("--hparams_set=transformer_relative", "--hparams_set=transformer_relative is not supported"),
        ("--hparams=pos=emb", "pos=emb"),
        ("--hparams=symbol_dropout=0.1", "symbol_dropout=0.1"),
        ("--hparams=learning_rate_schedule=constant*cosdecay", "learning_rate_schedule=constant*cosdecay"),
        ("--hparams=hiden_size=8", "Did you mean hidden_size?"),
        ("--hparams=hidden_size=0", "hidden_size=0 is not allowed"),
        (f"--hparams=hidden_size={10**400}", "below 2^63"),
        ("--hparams=batch_size", "Write NAME=VALUE"),
        ("--problem=image_mnist", "--problem=image_mnist has no shards in data"),
        ("--problem=translate_ende_wmt_characters", "is not supported"),
        ("--schedule=run_std_server", "--schedule=run_std_server is not supported"),
        ("--ps_replicas=2", "no parameter servers"),
        ("--use_tpu", "--use_tpu=True is not supported"),
        ("--worker_gpu=two", "--worker_gpu=two is not allowed: it must be a whole number"),
        ("--eval_early_stopping_steps=9 --eval_early_stopping_metric_minimize=False", "contradicts loss"),
        ("--decode_interactive --decode_hparams=eos_penalty=1", "eos_penalty is not supported"),
        ("--decode_interactive --hparams=sampling_method=random", "sampling_method=random"),
        ("--beem_size=2", "unknown flag --beem_size"),
    ],
)
def test_what_we_lack_is_refused_by_name(flags, message):
    with pytest.raises(UserError, match=re.escape(message)):
        native(f"{BASE} {flags}")


def test_averaging_a_run_leaves_it_and_its_own_average_as_they_are(tmp_path):
    run = empty_run(tmp_path / "run", TokenListVocabulary(["<pad>", "<EOS>"]))
    for step in (200, 400, 600):
        Checkpoint.write(run.checkpoint_path(step), step, run.vocabulary.sha256, {WEIGHTS: {"w": np.full(2, step)}}, {})
    write_average(run, [200, 400])
    before = contents(run.path)
    native("--model_dir=run --output_dir=avg --n=2")
    assert contents(run.path) == before
    assert Run(tmp_path / "avg").checkpoint("last").read(WEIGHTS)["w"].tolist() == [500, 500]


def test_what_changes_nothing_is_named(caplog):
    caplog.set_level("INFO", "app")
    native(f"{BASE} --eval_steps=10 --hparams=learning_rate=0.05,dropout=0.3 --train_steps=9 --decode_from_file=a")
    assert "the trainer does not use --decode_from_file" in caplog.text
    assert "passed over: --eval_steps" in caplog.text
    assert "no effect on this model: dropout, learning_rate" in caplog.text


def test_originals_that_cannot_be_used_in_place_get_the_import_command():
    data, train = original("data"), original("train")
    command = f"lockstep import_t2t --t2t_data_dir={data} --t2t_train_dir={train} --output_dir={train}-lockstep"
    with pytest.raises(UserError, match=re.escape(command)):
        refuse_originals({"output_dir": str(train), "data_dir": str(data)})
    with pytest.raises(UserError, match=re.escape(f"import_t2t --t2t_data_dir={data} --data_dir={data}-lockstep")):
        refuse_originals({"data_dir": str(data)})
    with pytest.raises(UserError, match=f"--warm_start_from={train}; .* lockstep import_t2t"):
        native(f"{BASE} --output_dir={train}")
