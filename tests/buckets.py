"""A real S3 server on loopback, and a link to it that a test can hold up or cut."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

from app.cluster.local_workers import free_ports
from tests.clusters import addresses, start_task
from tests.corpora import ROOT
from tests.processes import wait_for

WEED = shutil.which("weed", path=f"{ROOT / '.tools' / 'seaweedfs' / 'bin'}{os.pathsep}{os.environ['PATH']}")
NAME = "lockstep"
_PARTS = ("s3", "master", "volume", "filer")


def hide_s3fs():
    sys.modules["s3fs"] = None


class Server:
    """SeaweedFS, with one bucket, and keys for a `writer` and a `reader`."""

    def __init__(self, folder):
        self._folder, self._ports = folder, free_ports(8)
        self.port = self._ports[0]
        self.keys = {who: (f"{who}{secrets.token_hex(6)}", secrets.token_hex(16)) for who in ("writer", "reader")}
        rights = {"writer": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}
        identities = [
            {"name": who, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": rights[who]}
            for who, (key, secret) in self.keys.items()
        ]
        (folder / "keys.json").write_text(json.dumps({"identities": identities}))

    def __enter__(self):
        import s3fs

        key, secret = self.keys["writer"]
        endpoint = {"endpoint_url": f"http://127.0.0.1:{self.port}", "client_kwargs": {"region_name": "us-east-1"}}
        self.files = s3fs.S3FileSystem(key=key, secret=secret, use_listings_cache=False, **endpoint)
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        names = [f"{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]
        flags = [f"-{name}={port}" for name, port in zip(names, self._ports, strict=True)]
        # By default it listens on the machine's outward address, and has a ninth port for Iceberg.
        flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"]
        flags += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock", "-s3.config=keys.json", "-dir=."]
        flags += ["-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0"]
        environment = {"HOME": str(self._folder), "TMPDIR": str(self._folder)}
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [WEED, "server", "-s3", *flags], cwd=self._folder, env=environment, stdout=log, stderr=log
            )
        wait_for(self._takes_files, (self._folder / "log").read_text)

    def _takes_files(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()
        with contextlib.suppress(OSError):
            socket.create_connection(("127.0.0.1", self.port)).close()
            if not self.files.exists(NAME):
                self.files.call_s3("create_bucket", Bucket=NAME)
            self.files.pipe_file(f"{NAME}/ready", b"ready")
            return True

    def kill(self):
        self.process.kill()
        self.process.wait()
        for part, port in zip(_PARTS, self._ports[1::2], strict=True):  # No flag moves these into the folder.
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def environment(self, machine, port=None, who="writer"):
        """All that a client needs, so that it reads no file of the user's and asks no other host."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port or self.port}",
            "AWS_ACCESS_KEY_ID": self.keys[who][0],
            "AWS_SECRET_ACCESS_KEY": self.keys[who][1],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
            "XDG_CACHE_HOME": str(machine),
        }


class Link:
    """Passes connections on to the server. `requests` has the first line of each request."""

    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.requests, self.is_cut = [], False
        self._pattern, self.holding, self._released = None, threading.Event(), threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def hold(self, pattern, body_only=False):
        """Keeps the requests that match from the server. `drop` then breaks their connections."""
        self._body_only = body_only
        self._pattern, self.holding, self._released = re.compile(pattern), threading.Event(), threading.Event()

    def drop(self):
        self._pattern = None
        self._released.set()

    def close(self):
        self.drop()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_on, args=(server, client), daemon=True).start()
            self._pass_on(client, server)

    def _pass_on(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and not self.is_cut:
                if line := re.match(rb"([A-Z]+ /\S*) HTTP/1", data):
                    self.requests.append(request := line[1].decode())
                    if (pattern := self._pattern) and pattern.search(request):
                        if self._body_only:
                            sink.sendall(data.partition(b"\r\n\r\n")[0] + b"\r\n\r\n")
                        self.holding.set()
                        self._released.wait()
                        break
                sink.sendall(data)
        for each in (source, sink):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


class Bucket:
    """A new folder at `url`. Commands reach it through `link`, and the test through the methods."""

    def __init__(self, server, scratch):
        self.server, self.scratch, self.link = server, scratch, Link(server.port)
        self.url = f"s3://{NAME}/{secrets.token_hex(4)}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.link.close()

    def machine(self, name="one", who="writer", **variables):
        """The environment of a machine with a disk of its own."""
        own = self.server.environment(self.scratch / "machines" / name, self.link.port, who)
        return own | {"LOCKSTEP_LEASE_SECONDS": "2"} | variables

    def names(self, folder=""):
        root = f"{self.url}/{folder}".removeprefix("s3://").rstrip("/")
        return [name.removeprefix(f"{root}/") for name in self.server.files.find(root)]

    def put(self, path, folder):
        for file in filter(Path.is_file, path.rglob("[!.]*")):
            self.server.files.pipe_file(f"{self.url}/{folder}/{file.relative_to(path)}", file.read_bytes())
        return f"{self.url}/{folder}"

    def get(self, folder):
        """A new copy on the disk, as any S3 client would make it."""
        copy = self.scratch / f"copy-{secrets.token_hex(4)}"
        for name in self.names(folder):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(self.server.files.cat_file(f"{self.url}/{folder}/{name}"))
        return copy

    def start_cluster(self, *flags, variables=None, **counts):
        """As `tests.clusters.start_cluster`, with each task on a machine of its own."""
        cluster = addresses(**counts)
        return [
            start_task(cluster, role, index, *flags, env=self.machine(f"{role}-{index}", **variables or {}))
            for role, count in counts.items()
            for index in range(count)
        ]
