"""Runs the script of `lockstep slurm` under a real one-node Slurm, in a network namespace of its own.

python -m tests.benchmarks.slurm     # As root, with Debian's slurmctld, slurmd, slurm-client and munge.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from app.runs.directory import Run
from tests.clusters import finish, start_cluster
from tests.corpora import ROOT
from tests.namespaces import joined_hosts
from tests.processes import STARTED, TEST_FLAGS, lockstep
from tests.runs_on_disk import events, weights_hash

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=30
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MessageTimeout=30
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SlurmctldDebug=debug
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000
PartitionName=all Nodes=ALL Default=YES State=UP
"""
AWKWARD = 'it\'s "$HOME" #1 `id` 5%j'


def slurm(*command, stdin=None):
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout.rstrip("\n")


def until(condition, what):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, f"no {what}"
        time.sleep(0.5)


@contextlib.contextmanager
def cluster(folder):
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, host=socket.gethostname().split(".")[0]))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # No plugin uses it, but v2 would call systemd.
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    os.environ |= {"SLURM_CONF": str(folder / "slurm.conf"), "PYTHONPATH": str(ROOT)}
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with contextlib.ExitStack() as stack:

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).terminate)

        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        until((folder / "munge.socket").exists, "munged")
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node1")
        until(lambda: slurm("sinfo", "--noheader", "--format=%t") == "idle", "idle node")
        stack.callback(until, lambda: not slurm("squeue", "--noheader"), "empty queue")
        stack.callback(slurm, "scancel", "--partition=all")
        yield


class Job:
    def __init__(self, folder, name, *flags):
        self._log = folder / f"{name} {AWKWARD}.log"
        own = ("--cpu=1", "--memory=2G", "--time_limit=60", f"--job_name={AWKWARD}\\", f"--log_file={self._log}")
        script = lockstep("slurm", *own, *flags, cwd=folder).stdout
        self.id = slurm("sbatch", "--parsable", stdin=script)
        assert slurm("squeue", "--noheader", f"--jobs={self.id}", "--format=%j") == f"{AWKWARD}\\"

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def field(self, name):
        return re.search(rf"\b{name}=(\S+)", slurm("scontrol", "show", "job", self.id))[1]

    def outcome(self):
        until(lambda: self.field("JobState") not in ("PENDING", "RUNNING", "COMPLETING"), "end of the job")
        return self.field("JobState"), self.field("ExitCode"), int(self.field("Restarts"))

    def workers(self):
        pids = [int(line.split()[0]) for line in slurm("scontrol", "listpids", f"{self.id}.0").splitlines()[1:]]
        return [pid for pid in pids if Path(f"/proc/{pid}/exe").samefile(sys.executable)]


def requeue(folder, flags, two):
    run = folder / f"run {AWKWARD}\r\n"
    job = Job(folder, "requeued", *flags, *two, f"--output_dir={run}")
    until(lambda: Run(run).steps() or job.field("JobState") == "FAILED", "checkpoint")
    # The workers pause while the time limit is brought near, so the machine's speed does not matter.
    # Slurm wakes them: it sends SIGCONT before its warning.
    workers = job.workers()
    assert len(workers) == 2, job.log()
    for pid in workers:
        os.kill(pid, signal.SIGSTOP)
    hours, minutes, _ = map(int, job.field("RunTime").split(":"))
    slurm("scontrol", "update", f"JobId={job.id}", f"TimeLimit={60 * hours + minutes + 3}")
    until(lambda: "warning signal" in (folder / "slurmctld.log").read_text(), "warning signal")
    until(lambda: job.field("JobState") != "RUNNING", "end of the first attempt")
    until(lambda: job.field("JobState") != "COMPLETING", "requeue")
    slurm("scontrol", "update", f"JobId={job.id}", "TimeLimit=60")
    assert job.outcome() == ("COMPLETED", "0:0", 1), job.log()
    saved = re.search(r"Stopped and saved at step (\d+)", job.log())[1]
    assert "exit code 138" in job.log() and f"Resuming from step {saved}" in job.log(), job.log()
    finish(start_cluster(*flags, f"--output_dir={folder}/straight", worker=2))
    assert weights_hash(run) == weights_hash(folder / "straight"), "the weights differ"
    assert events(run) == events(folder / "straight"), "the histories differ"
    print(f"Warned at step {saved}, requeued, and ended with the bits and history of an uninterrupted run.", flush=True)


def check(folder):
    lockstep("datagen", TEST_FLAGS, "--download=demo", "--limit=2000", f"--data_dir={folder}/data")
    flags = [TEST_FLAGS, f"--data_dir={folder}/data", "--dev=", "--test=", "--peer_timeout=600"]
    flags += ["--train_steps=200", "--checkpoint_every=10"]
    two = ("--num_workers=2", "--workers_per_node=2")
    with cluster(folder):
        print(slurm("sinfo", "--version"), flush=True)
        wrong = Job(folder, "wrong", "--train=absent", "--output_dir=wrong")
        assert wrong.outcome() == ("FAILED", "2:0", 0), wrong.log()
        print("Bad input fails the job with code 2, and is not requeued.", flush=True)

        cancelled = Job(folder, "cancelled", *flags, *two, "--output_dir=cancelled")
        until(lambda: f"{cancelled.id}.0" in slurm("squeue", "--steps"), "srun")
        time.sleep(3)
        slurm("scancel", cancelled.id)
        assert cancelled.outcome()[::2] == ("CANCELLED", 0), cancelled.log()
        print("A cancelled job is not requeued.", flush=True)

        requeue(folder, flags, two)


if __name__ == "__main__":
    # Slurm resolves no address on a host that has only loopback, so this one has a cable that leads nowhere else.
    with joined_hosts() as (host, _), tempfile.TemporaryDirectory() as scratch:
        host.enter()
        try:
            check(Path(scratch))
        except BaseException:
            for log in Path(scratch).glob("*.log"):
                print(f"{log.name}:\n{log.read_text()[-2000:]}")
            raise
        finally:
            for process in STARTED:
                process.send()
