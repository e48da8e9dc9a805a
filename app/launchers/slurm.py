"""Writes a batch script that trains under Slurm, and requeues itself until training is done."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from app.config.cluster import GPUS_VARIABLE
from app.config.slurm import SlurmOptions
from data_gen.base.errors import UserError

_BODY = """
# srun returns the highest code of its tasks, and a failed worker's peers exit with 128. So each task runs under
# a shell that outlives the signals, and moves the codes that a retry would not cure above all others.
task='trap : TERM USR1 USR2 XCPU; "$@"; code=$?; exit $((code == 2 ? 202 : code > 0 && code < 128 ? 201 : code))'

# Only scancel, a requeue by Slurm itself and the time limit send this script SIGTERM. The workers get it too.
ended=
trap 'ended=yes' TERM

srun --export=ALL --kill-on-bad-exit=0 --wait=0 --cpus-per-task={cores} bash -c "$task" task "${{command[@]}}"
code=$?
if ((code == 201 || code == 202)); then
    exit $((code - 200))
elif ((code < 128)) || [[ $ended ]]; then
    exit $code
elif ((${{SLURM_RESTART_COUNT:-0}} >= {requeues})); then
    echo "Error: training is not done, and the job has used its --max_requeues={requeues}. Submit it again." >&2
    exit 1
fi
echo "Training is not done (exit code $code), so the job is requeued." >&2
scontrol requeue "$SLURM_JOB_ID"
exit $code
"""


def batch_script(options: SlurmOptions, workers: int, command: Sequence[str], folder: Path) -> str:
    """Each of `workers` tasks runs `command` in `folder`."""
    each = options.workers_per_node
    if workers % each:
        raise UserError(f"--num_workers={workers} must be a multiple of --workers_per_node={each}.")
    directives = {
        "job-name": options.job_name or "lockstep",
        "partition": options.partition,
        "account": options.account,
        "time": options.time_limit,
        "nodes": workers // each,
        "ntasks-per-node": each,
        "cpus-per-task": options.cpu,
        "mem": f"{options.mebibytes * each}M",
        # GPUs that Slurm binds to single tasks are hidden from the others, which keeps NCCL from linking them.
        "gres": options.gpus and f"gpu:{options.gpus * each}",
        "signal": f"USR1@{options.grace_period}",
        "output": options.log_file and options.log_file.replace("%", "%%"),
        "open-mode": "append",
    }
    given = [f"--{name}={value}" for name, value in directives.items() if value]
    lines = ["#!/bin/bash", *(f"#SBATCH {_directive(text)}" for text in (*given, "--requeue", *options.sbatch)), ""]
    lines.append(f"cd {_word(str(folder))} || exit 2")
    if options.gpus:
        lines.append(f"export {GPUS_VARIABLE}={options.gpus * each}")
    lines += ["command=(", *(f"    {_word(word)}" for word in command), ")"]
    return "\n".join(lines) + "\n" + _BODY.format(cores=options.cpu, requeues=options.max_requeues)


def _directive(text: str) -> str:
    """sbatch splits a line at spaces and ends it at `#`. It knows quotes and backslashes, but no variables."""
    name, equals, value = text.partition("=")
    if not equals or shlex.quote(value) == value:
        return text
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'{name}="{escaped}"'


def _word(text: str) -> str:
    """One word of bash, on one line: sbatch refuses a script that has a CR before a line's end."""
    if "\0" in text:
        raise UserError(f"{text!r} has a NUL, which no command line can hold. Correct that flag.")
    if text.isprintable():
        return shlex.quote(text)
    plain = set(range(32, 127)) - set(b"'\\")
    return "$'" + "".join(chr(byte) if byte in plain else f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"
