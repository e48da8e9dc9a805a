"""Libraries that only some commands need."""

import importlib.util

from data_gen.errors import UserError


def require(module: str, extra: str, purpose: str) -> None:
    """Refuses `purpose` unless `module`, which the extra installs, can be imported."""
    if not importlib.util.find_spec(module):
        raise UserError(f"{purpose} needs {module}. In Lockstep's folder, run `pip install '.[{extra}]'`.")
