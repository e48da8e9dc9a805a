"""The errors that end a command with one message: each kind has its exit code."""

# Kubernetes retries the codes from 128 up, and 128 itself stands for no signal.
RETRY = 128


class UserError(Exception):
    """Ends the command with exit code 2 and no traceback.

    The message names the flag, or the file and line, and gives the remedy.
    """


class TemporaryError(Exception):
    """Ends the command with exit code 128 and no traceback, so that a cluster runs it again.

    The message names what was waited for in vain.
    """


class Interrupted(Exception):
    """A stop that was asked for: ends the command with a code of 128 or above."""

    def __init__(self, message: str, code: int = RETRY) -> None:
        super().__init__(message)
        self.code = code


class RunFailure(Exception):
    """Divergence or a failed save: ends the command with exit code 1 and no traceback."""


class DamagedCheckpoint(UserError):
    """A checkpoint's files are missing, cut short or altered."""


class AccessDenied(UserError):
    """A bucket's credentials are absent or wrong, or they do not allow the request."""


class NotFound(UserError):
    """A path has no files in the languages that are looked for."""


class NewerFormatError(UserError):
    """The dataset is whole, but this version cannot read it."""


class Unranked(UserError):
    """A user's metric that the stop metric needs has failed. The step stays pending."""
