"""A mirror on loopback. Every test here uses it, so none can reach a real host."""

import hashlib
import http.server
import threading

import pytest

from data_gen.download import transfer


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        mirror.requests.append((self.path, self.headers.get("Range")))
        mishap = mirror.mishaps.pop(0) if mirror.mishaps else None
        content = mirror.files.get(self.path)
        if mishap == "hang up":
            return None
        if isinstance(mishap, tuple):
            self.send_response(mishap[0])
            self.send_header("Retry-After", mishap[1])
            return self.end_headers()
        if content is None or isinstance(mishap, int):
            return self.send_error(mishap or 404)
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        ranged = "Range" in self.headers and mishap != "no range" and self.headers.get("If-Range", tag) == tag
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if ranged else 0
        if ranged and start >= len(content):
            return self.send_error(416)
        self.send_response(206 if ranged else 200)
        if ranged:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        if mirror.tags:
            self.send_header("ETag", tag)
        if mishap == "labelled as encoded":
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start : start + 100_000] if mishap == "cut" else content[start:])
        return None

    def log_message(self, *arguments):
        pass


class Mirror(http.server.ThreadingHTTPServer):
    """Serves `files`. Each request first suffers the next of `mishaps`: a status, (status, Retry-After) or a word."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.mishaps, self.tags = {}, [], [], True

    def put(self, url, content):
        self.files["/" + url.partition("://")[2]] = content


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv(transfer.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(transfer, "_RETRY", transfer._RETRY.new(total=2, backoff_factor=0))
        yield server
        server.shutdown()
