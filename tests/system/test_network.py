"""Workers on hosts of their own, joined by a cable that can be cut."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.runs.directory import Run
from tests.clusters import finish, start_task
from tests.namespaces import joined_hosts
from tests.processes import Running
from tests.runs_on_disk import events, logged_step, weights_hash

# Nothing listens there, so whatever goes to the proxy fails.
PROXIES = dict.fromkeys(("https_proxy", "http_proxy", "grpc_proxy"), "http://127.0.0.1:9") | {"no_proxy": ""}


@pytest.fixture
def hosts():
    with joined_hosts() as pair:
        yield pair


@pytest.mark.slow
def test_workers_behind_a_proxy_meet_end_when_their_link_is_cut_and_resume_unchanged(hosts, long_flags, tmp_path):
    flags = [*long_flags, "--dev=", "--log_every=1", "--checkpoint_every=3", "--peer_timeout=5"]
    run, cluster = tmp_path / "run", {"worker": [f"{host.address}:2222" for host in hosts]}

    def start(steps, folder=run):
        configs = (json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in (0, 1))
        own = (f"--output_dir={folder}", f"--train_steps={steps}")
        return [
            Running(*flags, *own, env=PROXIES | {"TF_CONFIG": config}, before=host.enter)
            for host, config in zip(hosts, configs, strict=True)
        ]

    workers = start(100_000)
    workers[0].until(Run(run).steps)
    hosts[1].run("ip link set link0 down")
    for finished in finish(workers, code=128):
        assert "a worker was lost" in finished.stderr
        assert "heartbeat" in finished.stderr.partition("The cause: ")[2].lower()
    hosts[1].run("ip link set link0 up")
    steps = logged_step(run) + 5
    assert "Resuming from step" in finish(start(steps))[0].stderr
    finish(start(steps, tmp_path / "straight"))
    assert weights_hash(run) == weights_hash(tmp_path / "straight")
    assert events(run) == events(tmp_path / "straight")


@pytest.mark.parametrize("ipv6", [True, False], ids=["ipv6", "no ipv6"])
@pytest.mark.slow
def test_workers_on_loopback_cannot_be_reached_from_another_host(hosts, short_flags, tmp_path, ipv6):
    here, there = hosts
    if not ipv6:
        here.run("ip address flush dev lo to ::1")
    cluster = {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}  # As `-j 2` makes it.
    flags = [*short_flags, "--dev=", "--train_steps=100000", f"--output_dir={tmp_path}"]
    workers = [start_task(cluster, "worker", index, *flags, before=here.enter) for index in (0, 1)]
    workers[0].until(lambda: "tokens/s" in workers[0].text())

    def answers(port):
        with socket.socket() as caller:
            caller.settimeout(2)
            return caller.connect_ex((here.address, port)) == 0

    with ThreadPoolExecutor(initializer=here.enter) as local, ThreadPoolExecutor(initializer=there.enter) as remote:
        with local.submit(socket.create_server, ("", 2224)).result():  # An ordinary server, for comparison.
            assert list(remote.map(answers, (2222, 2223, 2224))) == [False, False, True]
        assert list(local.map(answers, (2222, 2223))) == [True, True]
