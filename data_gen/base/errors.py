"""The errors that end a command with one message: each kind has its exit code."""


class UserError(Exception):
    """Ends the command with exit code 2 and no traceback.

    The message names the flag, or the file and line, and gives the remedy.
    """


class TemporaryError(Exception):
    """Ends the command with exit code 128 and no traceback, so that a cluster runs it again.

    The message names what was waited for in vain.
    """


class RunFailure(Exception):
    """Divergence or a failed save: ends the command with exit code 1 and no traceback."""


class DamagedCheckpoint(UserError):
    """A checkpoint's files are missing, cut short or altered."""
