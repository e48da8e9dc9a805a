"""Plays the operator and the kubelet: a manifest's pods are processes on loopback, restarted by its policy."""

import json
import signal
import time

import numpy as np
import pytest

from app.cluster.local_workers import free_ports
from app.runs.directory import Run
from tests.manifests import as_started, manifests, templates
from tests.processes import PATIENCE_SECONDS, TEST_FLAGS, Running, lockstep
from tests.runs_on_disk import assert_same_events, events, weights

STEPS = 60


def training_flags(dataset):
    return TEST_FLAGS, f"--data_dir={dataset}", f"--train_steps={STEPS}", "--checkpoint_every=10", "--eval_every=30"


class Pod:
    def __init__(self, arguments, variables, retries):
        self._start = lambda: Running(*arguments, env=variables)
        self._retries, self.process, self.exits = retries, self._start(), []

    def succeeded(self):
        """Restarts the pod if it has failed. A failure that the policy does not retry fails the test."""
        if (code := self.process.poll()) not in (None, 0):
            self.exits.append(code if code > 0 else 128 - code)
            assert self._retries(self.exits[-1]) and len(self.exits) < 5, f"{self.exits}\n{self.process.text()}"
            self.process = self._start()
        return code == 0


def tfjob_pods(documents):
    (job,) = documents
    roles = {role.lower(): spec for role, spec in job["spec"]["tfReplicaSpecs"].items()}
    ports = iter(free_ports(sum(spec["replicas"] for spec in roles.values())))
    cluster = {role: [f"127.0.0.1:{next(ports)}" for _ in range(spec["replicas"])] for role, spec in roles.items()}
    for role, spec in roles.items():
        assert spec["restartPolicy"] == "ExitCode"
        for index in range(spec["replicas"]):
            config = {"cluster": cluster, "task": {"type": role, "index": index}, "environment": "cloud"}
            yield Pod(*as_started(spec["template"], index, TF_CONFIG=json.dumps(config)), lambda code: code >= 128)


def job_pods(documents):
    _service, job = documents
    ((template, count),) = templates([job])
    (fatal,) = (rule for rule in job["spec"]["podFailurePolicy"]["rules"] if rule["action"] == "FailJob")
    ports = free_ports(count)
    for index in range(count):
        arguments, variables = as_started(template, index)
        for peer, port in enumerate(ports):
            variables["TF_CONFIG"] = variables["TF_CONFIG"].replace(f"mt-{peer}.mt:2222", f"127.0.0.1:{port}")
        yield Pod(arguments, variables, lambda code: code not in fatal["onExitCodes"]["values"])


@pytest.mark.parametrize(
    ("start", "flag", "victim"), [(tfjob_pods, "--evaluator", 1), (job_pods, "--kind=job", 0)], ids=["tfjob", "job"]
)
@pytest.mark.slow
def test_a_job_that_loses_a_pod_ends_with_the_model_of_one_process(start, flag, victim, dataset, made_once, tmp_path):
    run, volume = tmp_path / "run: $(TF_CONFIG) $$", tmp_path.parent.parent
    placement = (f"--mount_path={volume}", f"--output_dir={run}", "--num_workers=2", "--cpu=1", "--peer_timeout=20")
    pods = list(start(manifests(*training_flags(dataset), *placement, flag)))
    pods[victim].process.until(Run(run).steps)
    pods[victim].process.send(signal.SIGKILL)
    assert Run(run).steps()[-1] < STEPS

    deadline = time.monotonic() + PATIENCE_SECONDS
    while not all([pod.succeeded() for pod in pods]):  # noqa: C419 (every pod must be looked after)
        assert time.monotonic() < deadline, [pod.process.text() for pod in pods]
        time.sleep(0.1)
    assert pods[victim].exits[0] == 137
    assert "Resuming from step" in pods[0].process.text()
    if flag == "--evaluator":
        assert [event["step"] for event in pods[2].process.wait().json][-1] == STEPS
    alone = made_once("trained_alone", lambda path: lockstep(*training_flags(dataset), f"--output_dir={path}"))
    ours = weights(run)
    for name, expected in weights(alone).items():
        np.testing.assert_allclose(ours[name], expected, rtol=0, atol=2e-4, err_msg=name)
    for kind in ("train", "eval"):  # Apart, since an evaluator's scores enter the history when they are ready.
        assert_same_events(events(run, kind), events(alone, kind))
