"""A real tensor2tensor model and dataset, against tensor2tensor's own outputs."""

import numpy as np
import pytest

from app.runs.directory import Run
from tests.processes import lockstep, refusal
from tests.runs_on_disk import events, weights
from tests.t2t_files import PROBLEM, copy_of, expected, lines, original, original_variables, write_checkpoint


@pytest.fixture(scope="module")
def imported(made_once):
    flags = f"--t2t_data_dir={original('data')}", f"--t2t_train_dir={original('train')}"
    return made_once("t2t", lambda path: lockstep("import_t2t", *flags, f"--output_dir={path}"))


def script_flags(output_dir):
    """What a tensor2tensor script gives to both its trainer and its decoder."""
    model = "--model=transformer", "--hparams_set=transformer_tiny", f"--hparams={expected()['hparams_overrides']}"
    return f"--problem={PROBLEM}", *model, f"--data_dir={original('data')}", f"--output_dir={output_dir}"


def test_evaluation_gives_its_metrics_and_its_bleu_on_two_replicas(imported):
    search = "--min_length=0", "--tokenize=intl", "--num_replicas=2", "--device=cpu"
    (event,) = lockstep("evaluate", f"--output_dir={imported}", *search).json
    for name in ("neg_log_perplexity", "accuracy", "accuracy_top5", "accuracy_per_sequence"):
        assert event[name] == pytest.approx(expected()["metrics"][name], abs=1e-4), name
    assert (event["step"], event["tokens"]) == (1500, expected()["dev_target_tokens"])
    assert round(event["bleu"], 2) == expected()["bleu"]["t2t_bleu"]["cased"]
    assert all(0 < event[name] < 1 for name in ("approx_bleu_score", "rouge_2_fscore", "rouge_L_fscore"))


def test_greedy_search_gives_its_200_lines(imported):
    bare = "--noprotect", "--nosplit_sentences"
    done = lockstep("translate", f"--output_dir={imported}", *bare, "--beam_size=1", f"--input={original('dev.en')}")
    assert done.stdout == original("decode.greedy.de").read_text(encoding="utf-8")


def test_its_decoder_command_gives_its_200_beam_lines_from_the_original_folders(tmp_path):
    train = copy_of("train", tmp_path)
    before = {file: file.read_bytes() for file in train.iterdir()}
    files = f"--decode_from_file={original('dev.en')}", f"--decode_to_file={tmp_path / 'out'}"
    done = lockstep(*script_flags(train), *files, "--decode_hparams=beam_size=4,alpha=0.6")
    assert lines(tmp_path / "out") == lines(original("decode.beam4.de"))
    assert "Running: lockstep translate " in done.stderr
    assert not done.stdout
    assert {file: file.read_bytes() for file in train.iterdir()} == before


def test_its_score_file_command_gives_its_scores(imported, tmp_path):
    pairs = zip(lines(original("dev.en")), lines(original("dev.de")), strict=True)
    (tmp_path / "pairs").write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    lockstep(*script_flags(imported), f"--score_file={tmp_path / 'pairs'}", f"--decode_to_file={tmp_path / 'out'}")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out"), np.loadtxt(original("scores.txt")), rtol=0, atol=1e-4)


def test_its_bleu_command_prints_its_figures_without_tensorflow():
    files = f"--translation={original('decode.beam4.de')}", f"--reference={original('dev.de')}"
    done = lockstep(*files, fresh=True, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.stdout == "BLEU_uncased = {uncased:6.2f}\nBLEU_cased = {cased:6.2f}\n".format(
        **expected()["bleu"]["t2t_bleu"]
    )
    assert "sacrebleu" in done.stderr
    assert "tensorflow" not in done.stderr


def test_its_trainer_command_trains_on_from_the_checkpoint_and_improves_on_it(tmp_path):
    rate = "learning_rate_warmup_steps=10,learning_rate_constant=0.02"
    hparams = f"--hparams=hidden_size=64,filter_size=128,batch_size=2048,{rate}"
    start = f"--warm_start_from={original('train')}", "--train_steps=20", "--beam_size=1"
    lockstep(*script_flags(tmp_path), hparams, *start)
    before, after = events(tmp_path, "eval")
    assert before["neg_log_perplexity"] == pytest.approx(expected()["metrics"]["neg_log_perplexity"], abs=1e-4)
    assert after["neg_log_perplexity"] > before["neg_log_perplexity"] + 0.02
    assert "already finished" in lockstep(*script_flags(tmp_path), hparams, *start).stderr


def test_an_imported_run_is_not_resumed(imported):
    assert "--warm_start_from" in refusal(f"--output_dir={imported}", "--train_steps=2000")


def test_its_averaging_command_makes_a_model_that_its_decoder_command_takes(imported, tmp_path):
    train, average = copy_of("train", tmp_path), tmp_path / "avg"
    scaled = {name: array * np.float32(1.02) for name, array in original_variables().items()}
    write_checkpoint(train / "model.ckpt-1600", scaled)
    lockstep(f"--model_dir={train}", f"--output_dir={average}", "--n=2", f"--data_dir={original('data')}")
    assert Run(average).steps() == [1600]
    for name, array in weights(imported).items():
        np.testing.assert_allclose(weights(average)[name], array * 1.01, rtol=1e-6, err_msg=name)
    assert "already holds a model" in refusal(f"--model_dir={average}", f"--output_dir={imported}")

    (tmp_path / "in").write_text("A man sleeps.\n")
    beams = "--decode_hparams=beam_size=2,return_beams=True,write_beam_scores=True"
    lockstep(*script_flags(average), beams, f"--decode_from_file={tmp_path / 'in'}")
    (line,) = lines(tmp_path / f"in.transformer.transformer_tiny.{PROBLEM}.beam2.alpha0.6.decodes")
    best, best_score, second, second_score = line.split("\t")
    assert best.startswith("Ein Mann") and second != best
    assert 0 > float(best_score) >= float(second_score)


def test_it_exports_to_ctranslate2_and_is_refused_as_a_saved_model(imported, tmp_path):
    pytest.importorskip("ctranslate2")
    flags = f"--output_dir={imported}", f"--export_dir={tmp_path / 'export'}", "--beam_size=1"
    assert "SentencePiece" in refusal("export", *flags, "--format=saved_model")
    (summary,) = lockstep("export", *flags, "--format=ctranslate2").json
    files = f"--hypotheses={original('decode.greedy.de')}", f"--references={original('dev.de')}"
    assert summary["scores"][0]["bleu"] == pytest.approx(lockstep("score", *files).json[0]["bleu"], abs=0.1)
