import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.corpora import ROOT
from tests.processes import Running, lockstep, refusal
from tests.runs_on_disk import events


def lines_of(path):
    return path.read_text(encoding="utf-8").splitlines()


def stored_translations(run):
    (path,) = (run / "eval" / "test").glob("step-*.txt")
    return lines_of(path)


def test_a_file_is_translated_in_place_line_for_line(trained, corpus, tmp_path):
    sources, expected = lines_of(corpus / "test.en"), stored_translations(trained)
    file = tmp_path / "text"
    file.write_text(
        "\n".join(["", *sources, " \t", " ".join(sources * 3).replace(".", ","), sources[0]]), encoding="utf-8"
    )
    file.chmod(0o600)
    done = lockstep("translate", f"--output_dir={trained}", f"--input={file}", f"--output={file}")
    *short, long, last = lines_of(file)
    assert (short, last) == (["", *expected, ""], expected[0])
    assert long and "1 long lines were translated in pieces" in done.stderr
    assert (done.stdout, list(tmp_path.iterdir()), file.stat().st_mode & 0o777) == ("", [file], 0o600)


def test_each_line_of_a_pipe_is_answered_before_the_next_is_sent(trained, corpus, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    flags = (f"--output_dir={trained}", f"--input={pipe}", "--output=/dev/stdout", "--n_best=3")
    running = Running("translate", *flags, f"--ensemble={trained}:best")
    with os.fdopen(os.open(pipe, os.O_RDWR), "wb", buffering=0) as writer:
        for count, line in enumerate([*lines_of(corpus / "test.en")[:2], ""], 1):
            writer.write(f"{line}\n".encode())
            running.until(lambda count=count: running.text("stdout").count("\n") == count)
    *records, blank = running.wait().json
    assert [each["text"] for each in blank["translations"]] == [""]
    for record, expected in zip(records, stored_translations(trained), strict=False):
        scores = [each["score"] for each in record["translations"]]
        assert len(scores) == 3 and scores == sorted(scores, reverse=True)
        assert record["translations"][0]["text"] == expected


def test_pair_scores_add_up_to_the_loss_that_evaluation_reports(trained, corpus, tmp_path):
    pairs = list(zip(lines_of(corpus / "test.en"), lines_of(corpus / "test.de"), strict=True))
    file = tmp_path / "pairs"
    file.write_text("".join(f"{source}\t{target}\n" for source, target in [("", ""), *pairs]), encoding="utf-8")
    flags = ("translate", f"--output_dir={trained}")
    records = lockstep(*flags, f"--score_pairs={corpus}/test", "--output_format=jsonl").json
    (event,) = [event for event in events(trained, "eval") if event["set"] == "test"]
    assert sum(record["tokens"] for record in records) == event["tokens"]
    total = sum(record["log_probability"] for record in records)
    assert total / event["tokens"] == pytest.approx(event["neg_log_perplexity"], abs=1e-5)
    _blank, *losses = lockstep(*flags, f"--score_pairs={file}").json
    assert losses == pytest.approx([-record["log_probability"] / record["tokens"] for record in records], abs=1e-5)


def test_bad_input_is_refused_without_tensorflow_and_spares_the_output(trained, tmp_path):
    (tmp_path / "in").write_bytes(b"ok\ncaf\xe9\n")
    (tmp_path / "out").write_text("earlier work")
    script = "import sys; from app.main import run; print(run(sys.argv[1:]), 'tensorflow' in sys.modules)"
    flags = ["translate", f"--output_dir={trained}", f"--output={tmp_path}/out"]
    with (tmp_path / "in").open() as stdin:
        done = subprocess.run([sys.executable, "-c", script, *flags], stdin=stdin, capture_output=True, cwd=ROOT)
    assert done.stdout == b"2 False\n" and b"stdin, line 2" in done.stderr
    assert (tmp_path / "out").read_text() == "earlier work"


def test_an_empty_input_gives_an_empty_file(trained, tmp_path):
    lockstep("translate", f"--output_dir={trained}", f"--output={tmp_path}/out")
    assert (tmp_path / "out").read_bytes() == b""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--n_best=3", "--beam_size=2"], "--beam_size of at least 3"),
        (["--score_pairs=x", "--sampling"], "takes no --sampling"),
        (["--input=missing.txt"], "missing.txt"),
        (["--output=tests"], "is a folder"),
        (["--output=pyproject.toml/x"], "cannot be written"),
        (["--ensemble=tests"], "not a run"),
        (["--source_tag=bt"], "without tags"),
    ],
)
def test_a_bad_flag_is_named(trained, flags, message):
    assert message in refusal("translate", f"--output_dir={trained}", *flags, stdin="A dog.\n")


def test_an_ensemble_needs_one_direction(trained, tmp_path):
    other = shutil.copytree(trained, tmp_path / "other")
    record = json.loads((other / "run.json").read_bytes())
    record |= {"directions": [["de", "en"]], "tasks": [[["de", "en"], None]]}
    (other / "run.json").write_text(json.dumps(record))
    assert "translates de to en" in refusal("translate", f"--output_dir={trained}", f"--ensemble={other}")
