"""Ends a job whose restarts get nowhere. A cluster retries a killed worker or a lost peer without asking why."""

import contextlib
import dataclasses
import logging
import uuid
from collections.abc import Iterator
from pathlib import Path

import msgspec

from app.cluster.exits import StopRequest, cause_of
from app.runs.directory import Run
from data_gen.base.errors import RETRY, Interrupted, RunFailure, TemporaryError, UserError
from data_gen.storage.atomic import write_json
from data_gen.storage.stored import INVALID

log = logging.getLogger(__name__)

_UNEXPLAINED = "the chief was killed, crashed or hung. A lack of memory is the usual reason for a kill"


@dataclasses.dataclass(frozen=True)
class _Failures:
    """The attempts in a row that began at the checkpoint of `step`, and failed."""

    step: int | None
    count: int = 0
    cause: str = ""  # Of the last.


@contextlib.contextmanager
def counted(run: Run, file: Path, most_restarts: int, stop: StopRequest) -> Iterator[None]:
    """Keeps the count in `file`, with a token that is new for each attempt. The caller must hold the run's lock.

    An attempt is counted before it starts, since a killed process writes nothing. That is taken back if it ends
    by a stop signal, or in a way that is not retried.
    """
    step = max(run.steps(), default=None)
    try:
        earlier = msgspec.json.decode(file.read_bytes(), type=_Failures)
    except (*INVALID, FileNotFoundError):
        earlier = _Failures(step)

    def write(failures: _Failures) -> None:
        write_json(file, {**dataclasses.asdict(failures), "token": uuid.uuid4().hex})

    if earlier.count:
        log.info("An earlier attempt failed: %s.", earlier.cause)  # An operator may have deleted its log.
    if earlier.step != step:
        earlier = _Failures(step)
    if earlier.count > most_restarts:
        file.unlink()
        raise RunFailure(
            f"{earlier.count} attempts in a row failed before they saved a checkpoint"
            f"{'' if step is None else f' after step {step}'}, so the job ends "
            f"(--max_futile_restarts={most_restarts}). The last cause: {earlier.cause}. "
            "Mend that, or save more often with --checkpoint_minutes. Then run the same command again."
        )
    write(_Failures(step, earlier.count + 1, _UNEXPLAINED))
    run.upload()
    outcome = earlier
    try:
        yield
        outcome = _Failures(step)
    except Exception as error:
        signalled = stop.signal_number or (isinstance(error, Interrupted) and error.code != RETRY)
        if not (signalled or isinstance(error, UserError | RunFailure)):
            outcome = _Failures(step, earlier.count + 1, cause_of(error))
        raise
    finally:
        # The error that ended the attempt is the one to report.
        with contextlib.suppress(OSError, TemporaryError, UserError):
            if outcome.count and (outcome is not earlier or max(run.steps(), default=None) == step):
                write(outcome)
            else:
                file.unlink()
            run.upload(wait=True)
