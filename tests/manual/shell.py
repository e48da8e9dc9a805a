"""Runs an example in bash, with its pipes, redirections and variables, but hands its programs to the test."""

import shutil
import subprocess
import tempfile
from pathlib import Path

# Only these are on the PATH, so an example cannot install, push or fetch anything.
_TOOLS = ("cat", "gzip", "head", "sed", "tail", "zcat")

# Each call has a folder of its own, since those of a pipeline start together.
_PRELUDE = """
set -euo pipefail
exec 3>&1 4<&0 >/dev/null </dev/null
command_not_found_handle() {
    local call="$CALLS/$BASHPID" code
    printf '%s\\0' "$@" > "$call.words"
    cat > "$call.stdin"
    echo "$call" >&3
    read -r code <&4
    cat "$call.stdout"
    return "$code"
}
"""


def run_script(script, folder, variables, answer):
    """`answer(words, stdin)` stands in for each program. It returns the program's stdout, or raises."""
    with tempfile.TemporaryDirectory() as calls:
        for tool in _TOOLS:
            Path(calls, tool).symlink_to(shutil.which(tool))
        environment = {"PATH": calls, "CALLS": calls, **variables}
        command = [shutil.which("bash"), "-c", _PRELUDE + script]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as bash:
            for call in map(str.strip, bash.stdout):
                words = Path(f"{call}.words").read_text(encoding="utf-8").split("\0")[:-1]
                stdout = answer(words, Path(f"{call}.stdin").read_bytes())
                Path(f"{call}.stdout").write_text(stdout, encoding="utf-8")
                print(0, file=bash.stdin, flush=True)
    assert bash.returncode == 0, f"bash ended with {bash.returncode} in:\n{script}"
