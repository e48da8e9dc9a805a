"""System programs that judge Lockstep's output. `.ci/run` installs them."""

import os
import shutil
import subprocess

import pytest


def program(name):
    if not (found := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {name}")
    return found


def chromium(scratch):
    """The command line of a browser that can reach nothing but loopback."""
    flags = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={scratch}/profile"]
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    offline.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    return [program("chromium"), *flags, *offline, *(["--no-sandbox"] if os.geteuid() == 0 else [])]


def msgfmt_faults(text):
    """What gettext objects to in a PO file. It passes over fuzzy entries unless it is told to use them."""
    command = [program("msgfmt"), "--check-format", "--use-fuzzy", "--output-file=-", "-"]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    return done.stderr.decode() or done.returncode or ""
