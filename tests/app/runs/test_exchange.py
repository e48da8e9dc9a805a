import subprocess
import sys

from app.runs.directory import Run
from app.runs.exchange import Exchange, Notice
from app.runs.history import Result
from data_gen.storage.store import Store
from tests.corpora import ROOT
from tests.processes import wait_for


def converse(url):
    """Each `Run` has a copy of its own, as on two machines."""
    chief, evaluator = (Exchange(Run(Store.at(url))) for _ in range(2))
    results = [Result({"step": 5}, ["a line"])]
    with chief.alive("chief"):
        with evaluator.alive("evaluator"):
            chief.post(Notice([5]))
            wait_for(lambda: evaluator.notice() == Notice([5]))
            evaluator.publish(5, "subject", results)
            wait_for(lambda: chief.results(5, "subject") == results)
            wait_for(lambda: chief.silence("evaluator", listener="chief") is not None)
        wait_for(lambda: chief.silence("evaluator", listener="chief") is None)


def test_the_chief_and_the_evaluator_talk_through_a_bucket(bucket):
    program = f"from tests.app.runs.test_exchange import converse; converse({bucket.url!r})"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT, env=bucket.machine()
    )
    assert done.returncode == 0, done.stderr
