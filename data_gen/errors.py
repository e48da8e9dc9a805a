"""The error that a user can fix."""


class UserError(Exception):
    """Ends the command with exit code 2 and no traceback.

    The message names the flag, or the file and line, and gives the remedy.
    """
