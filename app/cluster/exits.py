"""Ways of ending that running the same command again will continue from."""

import signal

# The first code of the range that Kubernetes retries which no signal is known by.
PEER_LOST = 128


class Interrupted(Exception):
    """Ends the command with a code of 128 or above."""

    def __init__(self, message: str, code: int = PEER_LOST) -> None:
        super().__init__(message)
        self.code = code


class StopRequest:
    """Notes SIGTERM and SIGINT, so that work can end at a safe point. A second Ctrl-C ends it at once."""

    def __init__(self) -> None:
        self.signal_number = 0

    def listen(self) -> None:
        """TensorFlow takes SIGTERM over when it joins a cluster, so call this after the strategy is made."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note)

    def _note(self, number: int, _frame: object) -> None:
        self.signal_number = number
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    @property
    def exit_code(self) -> int:
        return 128 + (self.signal_number or signal.SIGTERM)

    def check(self) -> None:
        if self.signal_number:
            raise Interrupted("Interrupted.", self.exit_code)
