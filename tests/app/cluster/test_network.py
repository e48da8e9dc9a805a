import errno
import socket
import types

import pytest

from app.cluster import network
from app.cluster.topology import Topology
from data_gen.base.errors import UserError
from tests.processes import TEST_FLAGS, refusal


def on_macos():
    network.sys = types.SimpleNamespace(platform="darwin")


def test_local_workers_are_refused_where_their_ports_would_be_open_to_other_machines(corpus, tmp_path):
    message = refusal(TEST_FLAGS, f"--train={corpus}/train", f"--output_dir={tmp_path}/run", "-j2", before=on_macos)
    assert "every interface" in message and "--num_replicas" in message
    assert not (tmp_path / "run").exists()


def test_a_kernel_that_cannot_filter_a_port_is_refused_too(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOPROTOOPT, "Protocol not available")

    monkeypatch.setattr(socket.socket, "setsockopt", refuse)
    monkeypatch.setattr(network.os, "environ", {})
    with pytest.raises(UserError, match=r"every interface.*Protocol not available"):
        network.prepare_network(Topology({"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}))
