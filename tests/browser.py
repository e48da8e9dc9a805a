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
            navigated |= message.get("params", {}).get("frame", {}).get("url", "").startswith(("http", "file"))
            if navigated and message.get("method") == "Page.loadEventFired":
                return

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def type(self, selector, text):
        self.value(f"document.querySelector({selector!r}).select(); document.querySelector({selector!r}).focus()")
        self.call("Input.insertText", text=text)

    def click(self, selector):
        self.value(f"document.querySelector({selector!r}).click()")

    def text(self, selector):
        """What the first such element shows. It is empty for a hidden one."""
        return self.value(f"((e) => e?.checkVisibility() ? e.innerText : '')(document.querySelector({selector!r}))")

    def narrow(self):
        """To a phone's width."""
        self.call("Emulation.setDeviceMetricsOverride", width=390, height=844, deviceScaleFactor=1, mobile=False)

    def cut_off(self, selector):
        """The text of those elements that reach beyond the window, or beyond their own box."""
        wide = "e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1"
        return self.value(f"[...document.querySelectorAll({selector!r})].filter((e) => {wide}).map((e) => e.innerText)")


@contextlib.contextmanager
def tab(scratch):
    # Chromium reads descriptor 3 and writes descriptor 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *chromium(scratch), "--remote-debugging-pipe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield Tab(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
