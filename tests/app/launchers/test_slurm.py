"""The batch script, run by bash. tests/benchmarks/slurm.py runs it under a real Slurm."""

import contextlib
import io
import os
import shlex
import subprocess

import pytest

from app import commands
from app.commands import slurm
from data_gen.base.errors import UserError
from tests.manifests import AWKWARD_TEXTS

# As srun does, it returns the highest code. A task's code is its argument, once the real command line is stored.
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
printf '%s\\0' "$PWD" "${@:5}" > "$NOTES/command"
worst=0
for code in $CODES; do "${@:1:4}" sh -c "exit $code"; code=$?; ((code > worst)) && worst=$code; done
[[ $CANCEL ]] && kill -TERM $PPID
exit $worst
"""


def script(*flags):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        slurm.run(commands.parser().parse(["--output_dir=run", "--train=text", *flags])[1])
    return printed.getvalue()


def directives(text):
    return [word for line in text.splitlines() if line.startswith("#SBATCH") for word in shlex.split(line[7:], True)]


@pytest.fixture
def submit(tmp_path):
    for name, text in (("srun", SRUN), ("scontrol", '#!/bin/sh\necho "$@"\n')):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def run(text, codes="0", **variables):
        variables |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "NOTES": str(tmp_path), "SLURM_JOB_ID": "7"}
        done = subprocess.run(["bash"], input=text.encode(), env=variables | {"CODES": codes}, capture_output=True)
        return done.returncode, done.stdout.decode().strip()

    return run


@pytest.mark.parametrize(
    ("codes", "variables", "outcome"),
    [
        ("0 0", {}, (0, "")),
        ("138 143", {}, (143, "requeue 7")),
        ("137 128", {}, (137, "requeue 7")),
        ("128 1", {}, (1, "")),
        ("2 143", {}, (2, "")),
        ("127", {}, (1, "")),
        ("143 143", {"CANCEL": "yes"}, (143, "")),
        ("138", {"SLURM_RESTART_COUNT": "3"}, (1, "")),
    ],
)
def test_only_an_interrupted_job_is_requeued(submit, codes, variables, outcome):
    assert submit(script("--max_requeues=3"), codes, **variables) == outcome


def test_flags_and_the_folder_reach_the_workers_as_they_were_typed(submit, tmp_path, monkeypatch):
    texts = [*AWKWARD_TEXTS, "a\r\n#SBATCH --hold", "caf\udce9", "100%j !! ~ *"]
    (folder := tmp_path / "it's $HOME\n{0}").mkdir()
    monkeypatch.chdir(folder)
    text = script("-j2", "--gpus=1", *(f"--dev={each}" for each in texts))
    assert "\r" not in text and "--hold" not in directives(text)
    assert submit(text) == (0, "")
    cwd, *command = os.fsdecode((tmp_path / "command").read_bytes()).split("\0")[:-1]
    words, settings = commands.parser().parse(command[command.index("app.main") + 1 :])
    assert (cwd, words) == (str(folder), ["train"])
    assert settings.given == {"output_dir": "run", "train": ("text",), "dev": tuple(texts)}


def test_the_directives_reserve_what_the_flags_ask_for_and_keep_their_text():
    name = 'it\'s "$USER" #1 \\ 5%'
    flags = ("-j4", "--workers_per_node=2", "--gpus=2", "--cpu=8", "--memory=1.5G", "--time_limit=1-0")
    text = script(*flags, f"--job_name={name}", "--log_file=100%j a.log", "--sbatch=--comment=a b", "--sbatch=--hold")
    assert directives(text) == [
        *(f"--job-name={name}", "--time=1-0", "--nodes=2", "--ntasks-per-node=2", "--cpus-per-task=8", "--mem=3072M"),
        *("--gres=gpu:4", "--signal=USR1@120", "--output=100%%j a.log", "--open-mode=append", "--requeue"),
        *("--comment=a b", "--hold"),
    ]
    assert "export LOCKSTEP_GPUS=4\n" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output_dir="], "--output_dir is missing"),
        (["--job_name=a\n#SBATCH --hold"], "control character"),
        (["--log_file=a\\b"], "drops a backslash"),
        (["--sbatch=-N 2"], "one long option"),
        (["--sbatch=--nodes=2"], "Give --num_workers and --workers_per_node"),
        (["--cpu=500m"], "whole cores"),
        (["--memory=16"], "--memory=16 is not allowed"),
        (["--time_limit=4h"], "write 240, 4:00:00"),
        (["--time_limit=2:00"], "leaves no time to train"),
        (["-j3", "--workers_per_node=2"], "must be a multiple"),
        (["--task_index=0"], "the job sets --worker_hosts and --task_index"),
        (["-j2", "--strategy=mirrored"], "does not fit"),
        (["--gpus=1", "--device=cpu"], "stay idle"),
        (["--dropout=2"], "--dropout=2.0 is not allowed"),
    ],
)
def test_what_would_fail_only_in_the_queue_is_refused(flags, message):
    with pytest.raises(UserError, match=message):
        script(*flags)
