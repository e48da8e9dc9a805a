"""The workers of one job as seen from one of them. A lone process is a group of one."""

import contextlib
import logging
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from app.cluster.exits import StopRequest, Watchdog, cause_of
from app.cluster.local_workers import is_local_worker
from app.cluster.topology import Topology
from app.config.cluster import ClusterOptions, DeviceOptions
from app.runs.directory import Run
from app.runtime.startup import start_tensorflow
from data_gen.base.errors import Interrupted, RunFailure, TemporaryError, UserError
from data_gen.storage.copies import with_urls
from data_gen.storage.mounts import outages_as_temporary

log = logging.getLogger(__name__)

T = TypeVar("T")

_SHARED_ERRORS = (UserError, TemporaryError, RunFailure)  # One for each exit code. Workers name them by index.


class WorkerGroup:
    """Every worker must make the same calls of `all_gather`, `on_chief` and `require_same`, in the same order.

    Several workers must call `start` before those. A lone worker need not, so it reports bad input at once.
    """

    def __init__(self, topology: Topology | None = None, options: ClusterOptions | None = None) -> None:
        self.topology, self._options = topology or Topology(), options or ClusterOptions()
        self.rank, self.size = self.topology.rank, self.topology.size
        self.is_chief = self.rank == 0
        self.stop = StopRequest()
        self.watchdog = Watchdog(self._options.step_timeout)
        self.strategy: Any = None
        self.devices: list[str] = []

    def start(self, devices: DeviceOptions, *, decoding_batches: float | None = None) -> None:
        """Starts TensorFlow, joins the cluster, and sets `strategy` and `devices`. A second call does nothing."""
        if self.devices:
            return
        names = start_tensorflow(
            devices,
            decoding_batches=decoding_batches,
            sharing_cores=self.topology.sharing_cores,
            gpu_share=(self.rank, self.size) if is_local_worker() else self.topology.gpu_share,
        )
        from app.cluster import collectives

        if self.size == 1:
            self.strategy = collectives.mirrored(names)
        else:
            log.info("This is %s. Waiting for all %d workers.", self.topology.name, self.size)
            self.strategy = collectives.multi_worker(self.topology, self._options, names)
        self.devices = list(self.strategy.extended.worker_devices)

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        """Tells the loss of a peer from a fault of this worker, and waits for the other workers on leaving."""
        try:
            yield
        except Exception as error:
            if self.size == 1 or "tensorflow" not in sys.modules:
                raise
            from app.cluster.collectives import PEER_ERRORS, is_lost_peer

            if not isinstance(error, PEER_ERRORS):
                raise
            if not is_lost_peer(error, self.topology):
                raise RunFailure(
                    f"{self.topology.name}, on {socket.gethostname()}, has a fault of its own, so it is not retried: "
                    f"{cause_of(error)}. Check its devices and drivers. --verbose shows TensorFlow's log."
                ) from None
            raise TemporaryError(
                f"a worker was lost, or silent for --peer_timeout={self._options.peer_timeout:g} s. "
                f"Run the same command again to continue from the last checkpoint. The cause: {cause_of(error)}."
            ) from None
        self._last_exchange()

    def all_gather(self, work: Callable[[], T]) -> list[T]:
        """Runs `work` on every worker and returns the results, by rank. One worker's error is raised on all."""
        if self.size == 1:
            return [work()]
        from app.cluster.collectives import all_gather

        failure: Exception | None = None
        try:
            with outages_as_temporary():
                report: dict[str, Any] = {"value": work()}
        except Interrupted as error:
            failure, report = error, {"error": str(error), "code": error.code}
        except (*_SHARED_ERRORS, OSError) as error:
            failure, report = error, {"error": with_urls(str(error)), "kind": _SHARED_ERRORS.index(_kind_of(error))}
        reports = all_gather(report, self.topology)
        for name, report in zip(self.topology.tasks, reports, strict=True):
            if "code" in report:
                raise self.fail_together(failure or Interrupted(report["error"], report["code"]))
            if "error" in report:
                kind = _SHARED_ERRORS[report["kind"]]
                raise self.fail_together(failure or kind(f"{name}: {report['error']}"))
        return [report["value"] for report in reports]

    def on_chief(self, work: Callable[[], T]) -> T:
        """Runs `work` on the chief, while the others wait for its result."""
        result: Any = self.all_gather(lambda: work() if self.is_chief else None)[0]
        return result

    def share(self, run: Run) -> None:
        """Lets every worker see what the chief has written to a run in a bucket."""
        if run.mirror and self.size > 1:
            self.on_chief(lambda: run.upload(wait=True))
            self.all_gather(run.refresh)

    def require_same(self, values: Mapping[str, Any], remedy: str) -> None:
        chief, *others = self.all_gather(lambda: values)
        for name, theirs in zip(list(self.topology.tasks)[1:], others, strict=True):
            if differing := sorted(key for key in {*chief, *theirs} if chief.get(key) != theirs.get(key)):
                found = "; ".join(
                    f"{key} is {theirs.get(key, 'not set')} there and {chief.get(key, 'not set')} on the chief"
                    for key in differing
                )
                raise self.fail_together(UserError(f"{name} differs from the chief: {found}. {remedy}"))

    def fail_together(self, error: Exception) -> Exception:
        """Returns an error that every worker has met at the same point, once it is safe to leave."""
        self._last_exchange()
        return error

    def _last_exchange(self) -> None:
        """Keeps a worker from leaving while another still needs its previous message."""
        if self.size > 1 and self.devices:
            from app.cluster.collectives import PEER_ERRORS, all_gather

            with contextlib.suppress(*PEER_ERRORS):
                all_gather(None, self.topology)


def _kind_of(error: Exception) -> type[Exception]:
    if isinstance(error, OSError):
        return UserError if isinstance(error, PermissionError) else RunFailure
    return next(kind for kind in _SHARED_ERRORS if isinstance(error, kind))
