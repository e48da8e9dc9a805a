"""The errors of a run that no flag can prevent."""

from data_gen.errors import UserError


class RunFailure(Exception):
    """Divergence or a failed save: ends the command with exit code 1 and no traceback."""


class DamagedCheckpoint(UserError):
    """A checkpoint's files are missing, cut short or altered."""
