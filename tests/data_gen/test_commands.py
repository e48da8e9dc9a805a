"""`vocab` and `datagen`, run as a user runs them."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.corpora import ROOT
from tests.data_gen.samples import build, contents, make_pairs, write_corpus


def start(*arguments, **environment):
    command = [sys.executable, "-m", "app.main", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, encoding="utf-8", **pipes)


def test_the_bytes_do_not_depend_on_processes_locale_hash_seed_or_path(tmp_path):
    pairs = make_pairs(11_000) + make_pairs(50)
    build(tmp_path / "here", train=write_corpus(tmp_path / "a", pairs), vocab_sample=999, data_processes=1)
    flags = f"--data_dir={tmp_path}/thère", f"--train={write_corpus(tmp_path / 'b c/d', pairs)}"
    job = start("datagen", *flags, "--vocab_sample=999", "--data_processes=2", LC_ALL="C", PYTHONHASHSEED="7")
    assert "11,050 pairs read, 11,000 kept" in job.communicate()[0]
    assert contents(tmp_path / "here") == contents(tmp_path / "thère")


def test_vocab_prints_its_file_and_datagen_replaces_it_only_when_told(tmp_path):
    flags = f"--data_dir={tmp_path}/data", f"--train={write_corpus(tmp_path / 'c', make_pairs(30))}"
    assert start("vocab", *flags).communicate()[0] == f"{tmp_path}/data/vocab.model\n"
    refused = start("datagen", *flags, "--vocab_size=300")
    assert "--rebuild" in refused.communicate()[1]
    assert refused.returncode == 2
    assert "300 pieces" in start("datagen", *flags, "--vocab_size=300", "--rebuild").communicate()[0]


@pytest.mark.skipif(sys.platform != "linux", reason="finds child processes in /proc")
def test_a_killed_build_leaves_no_process_and_no_obstacle(tmp_path):
    train = write_corpus(tmp_path / "c", make_pairs(11_000))
    job = start("datagen", f"--data_dir={tmp_path}/data", f"--train={train}", "--data_processes=2")
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children")
    while job.poll() is None and len(children.read_text().split()) < 3:
        time.sleep(0.005)
    job.kill()
    job.communicate(timeout=60)  # Every child holds these pipes, so they close only when all have gone.
    assert job.returncode == -9
    assert len(build(tmp_path / "data", train=train, limit=9).corpora[0]) == 9
    assert not list((tmp_path / "data").glob(".partial*"))
