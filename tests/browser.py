"""Drives Chromium through the DevTools protocol, over a pair of pipes."""

import contextlib
import json
import os
import signal
import subprocess

from tests.programs import chromium


class Tab:
    def __init__(self, process):
        self._process, self._sent, self._session = process, 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")

    def _receive(self):
        message = bytearray()
        while (byte := self._process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has ended"
            message += byte
        return json.loads(message)

    def _send(self, method, parameters):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()

    def call(self, method, **parameters):
        self._send(method, parameters)
        return next(each for each in iter(self._receive, None) if each.get("id") == self._sent)["result"]

    def load(self, method, **parameters):
        """A call that leads to another page. Returns when that has loaded."""
        self._send(method, parameters)
        navigated = False
        for message in iter(self._receive, None):
            navigated |= message.get("params", {}).get("frame", {}).get("url", "").startswith("http")
            if navigated and message.get("method") == "Page.loadEventFired":
                return

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def type(self, selector, text):
        self.value(f"document.querySelector({selector!r}).select(); document.querySelector({selector!r}).focus()")
        self.call("Input.insertText", text=text)

    def click(self, selector):
        self.load("Runtime.evaluate", expression=f"document.querySelector({selector!r}).click()")


@contextlib.contextmanager
def tab(scratch):
    # Chromium reads descriptor 3 and writes descriptor 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *chromium(scratch), "--remote-debugging-pipe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield Tab(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
