"""Where the real corpora are. They are read in place, from a folder beside the project."""

import os
from pathlib import Path

import pytest

from data_gen.text.languages import Direction

ROOT = Path(__file__).resolve().parent.parent
SHARED_DATA = (ROOT.parent / "shared" / "data").resolve()
EN_DE = Direction.of("en", "de")


def shared_data(folder):
    """The path of one folder of real data. Without it the test is skipped, or fails in CI."""
    path = SHARED_DATA / folder
    if not path.is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"needs ../shared/data/{folder}")
    return path
