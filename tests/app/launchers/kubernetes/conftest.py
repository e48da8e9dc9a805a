"""A real Kubernetes control plane on loopback. It has no nodes, so no pod ever starts."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import time

import pytest

from app.cluster.local_workers import free_ports
from tests.corpora import ROOT, shared_data
from tests.processes import PATIENCE_SECONDS


def _program(name):
    found = shutil.which(name, path=f"{ROOT / '.tools' / 'kubernetes' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    if not found:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"needs {name}: run .ci/install-kubernetes")
    return found


class ControlPlane:
    def __init__(self, folder, stack):
        self._folder, self._stack, self._servers = folder, stack, {}
        self.kubeconfig = f"--kubeconfig={folder / 'kubeconfig'}"

    def start(self, name, *flags):
        log = self._stack.enter_context((self._folder / f"{name}.log").open("w"))
        self._servers[name] = server = subprocess.Popen([_program(name), *flags], stdout=log, stderr=log)
        self._stack.callback(server.wait)
        self._stack.callback(server.kill)

    def attempt(self, *arguments, stdin=""):
        command = [_program("kubectl"), self.kubeconfig, f"--cache-dir={self._folder / 'cache'}", *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=PATIENCE_SECONDS)

    def kubectl(self, *arguments, stdin=""):
        """Fails on a warning too, which is how the server objects to a pod template's security or names."""
        done = self.attempt(*arguments, stdin=stdin)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            for name, server in self._servers.items():
                assert server.poll() is None, (self._folder / f"{name}.log").read_text()[-3000:]
            assert time.monotonic() < deadline
            time.sleep(1)
        return result


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """With the TFJob's real definition, and the strictest standard of pod security in the default namespace."""
    definition = shared_data("kubeflow") / "kubeflow.org_tfjobs.yaml"
    folder, token, (client, peer, port) = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(), free_ports(3)
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    key, store, peers = folder / "key.pem", f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    subprocess.run([_program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    with contextlib.ExitStack() as stack:
        plane = ControlPlane(folder, stack)
        plane.start(
            "etcd",
            *(f"--data-dir={folder / 'etcd'}", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            f"--initial-cluster=default={peers}",
        )
        plane.start(
            "kube-apiserver",
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
            *(f"--etcd-servers={store}", f"--cert-dir={folder}", f"--token-auth-file={folder / 'tokens'}"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            *("--service-account-issuer=test", "--endpoint-reconciler-type=none", "--authorization-mode=RBAC"),
        )
        plane.until(lambda: plane.attempt("get", "--raw=/readyz").returncode == 0)
        plane.until(lambda: plane.attempt("create", "serviceaccount", "default").returncode == 0)
        standards = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        plane.kubectl("label", "namespace", "default", *standards)
        assert plane.attempt("apply", "--server-side", f"--filename={definition}").returncode == 0
        plane.until(lambda: plane.attempt("get", "tfjobs").returncode == 0)
        yield plane
