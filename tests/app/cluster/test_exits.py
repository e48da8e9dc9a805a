import subprocess
import sys

from tests.corpora import ROOT
from tests.processes import PATIENCE_SECONDS

SWALLOWS_THE_FIRST = """
import signal, time
from app.cluster.exits import Terminated, raise_on_stop_signals

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

raise_on_stop_signals()
try:
    Finalized()
    time.sleep(600)
except Terminated:
    signal.raise_signal(signal.SIGHUP)
    print("cleaned up")
"""


def test_a_swallowed_stop_signal_is_raised_again_and_a_second_does_not_end_the_clean_up():
    command = [sys.executable, "-c", SWALLOWS_THE_FIRST]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert (done.returncode, done.stdout) == (0, "cleaned up\n") and "Exception ignored" in done.stderr
