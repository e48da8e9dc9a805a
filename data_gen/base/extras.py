"""Libraries that only some commands need."""

import contextlib
import importlib.util
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from data_gen.base.errors import UserError

# launch/runtime/setup.py leaves these out.
_TRAINING = ("keras", "matplotlib", "tensorboard", "tensorflow", "tensorflow_text")


def how_to_install(extra: str) -> str:
    """A sentence with the command. An installation from a wheel or a git URL has no folder to run it in."""
    if (Path(__file__).parents[2] / "constraints.txt").is_file():
        return f"In Lockstep's folder, run `pip install '.[{extra}]'`."
    # Lockstep is not on PyPI, so this must be the pip that has it already.
    return f"Run `{shlex.quote(sys.executable)} -m pip install 'lockstep-mt[{extra}]'`."


def require(module: str, extra: str, purpose: str) -> None:
    """Refuses `purpose` unless `module`, which the extra installs, can be imported."""
    if not importlib.util.find_spec(module):
        raise UserError(f"{purpose} needs {module}. {how_to_install(extra)}")


@contextlib.contextmanager
def needing_the_trainer() -> Iterator[None]:
    """Explains a failure to import what an installation for exports lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING:
            raise
        raise UserError(
            f"this needs {error.name}, and this installation only runs exports (`export --format=ctranslate2`). "
            "For the whole of Lockstep, run `pip install .` in its folder."
        ) from None
