"""The workers of one job as seen from one of them. A lone process is a team of one."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from app.cluster.exits import Interrupted, StopRequest
from app.cluster.local_workers import gpu_share
from app.cluster.topology import Topology
from app.config.cluster import ClusterOptions, DeviceOptions
from app.runs.errors import RunFailure
from app.runtime.process import load_tensorflow
from data_gen.errors import UserError

log = logging.getLogger(__name__)

T = TypeVar("T")


class WorkerGroup:
    """Every worker must make the same calls of `together`, `on_chief` and `require_same`, in the same order."""

    def __init__(
        self, devices: DeviceOptions, topology: Topology | None = None, options: ClusterOptions | None = None
    ) -> None:
        self.topology = topology or Topology()
        self.rank, self.size = self.topology.rank, self.topology.size
        self.is_chief = self.rank == 0
        self._devices, self._options = devices, options or ClusterOptions()
        self.stop = StopRequest()

    @functools.cached_property
    def strategy(self) -> Any:
        """Made on first use, so that a lone process reports bad input without waiting for TensorFlow."""
        load_tensorflow()
        from app.cluster import strategies
        from app.runtime import devices

        names = devices.configure_devices(self._devices, self.topology.on_this_host, gpu_share(self.topology))
        if self.size == 1:
            return strategies.mirrored(names)
        log.info("This is %s. Waiting for all %d workers.", self.topology.name, self.size)
        return strategies.multi_worker(self.topology, self._options, names)

    @property
    def devices(self) -> list[str]:
        return list(self.strategy.extended.worker_devices)

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """The time of working together. Losing a peer during it ends this worker with a retryable code."""
        if self.size == 1:
            yield
            return
        load_tensorflow()
        from app.cluster.messages import PEER_ERRORS

        try:
            _ = self.strategy
            yield
        except PEER_ERRORS as error:
            if not _about_peers(error.message):
                raise
            cause = next((line for line in error.message.splitlines() if "task" in line), "").strip()[:200]
            raise Interrupted(
                f"Error: a worker was lost, or silent for --peer_timeout={self._options.peer_timeout:g} s. "
                f"Run the same command again to continue from the last checkpoint. {cause}".strip()
            ) from None
        self._part()

    def together(self, work: Callable[[], T]) -> list[T]:
        """Runs `work` on every worker and returns the results, by rank. One worker's error is raised on all."""
        if self.size == 1:
            return [work()]
        from app.cluster.messages import all_gather

        failure: Exception | None = None
        try:
            report: dict[str, Any] = {"value": work()}
        except (UserError, RunFailure, Interrupted, OSError) as error:
            failure, report = error, {"error": type(error).__name__, "text": str(error)}
        reports = all_gather(report, self.topology)
        for name, report in zip(self.topology.tasks, reports, strict=True):
            if "error" in report:
                self._part()
                if report["error"] == "Interrupted":
                    raise failure or Interrupted(report["text"], self.stop.exit_code)
                kind = UserError if report["error"] in ("UserError", "DamagedCheckpoint") else RunFailure
                raise failure or kind(f"{name}: {report['text']}")
        return [report["value"] for report in reports]

    def on_chief(self, work: Callable[[], T]) -> T:
        """Runs `work` on the chief, while the others wait for its result."""
        result: Any = self.together(lambda: work() if self.is_chief else None)[0]
        return result

    def require_same(self, values: Mapping[str, Any], remedy: str) -> None:
        chief, *others = self.together(lambda: values)
        for name, theirs in zip(list(self.topology.tasks)[1:], others, strict=True):
            if differing := sorted(key for key in {*chief, *theirs} if chief.get(key) != theirs.get(key)):
                self._part()
                found = "; ".join(
                    f"{key} is {theirs.get(key, 'not set')} there and {chief.get(key, 'not set')} on the chief"
                    for key in differing
                )
                raise UserError(f"{name} differs from the chief: {found}. {remedy}")

    def fail_together(self, error: Exception) -> Exception:
        """Returns an error that every worker has met at the same point, once it is safe to leave."""
        if self.size > 1:
            self._part()
        return error

    def _part(self) -> None:
        """A last exchange, so that nobody leaves while another still needs its previous message."""
        from app.cluster.messages import PEER_ERRORS, all_gather

        with contextlib.suppress(*PEER_ERRORS):
            all_gather(None, self.topology)


def _about_peers(message: str) -> bool:
    """TensorFlow uses the same error classes for faults of its own, which a restart would not cure."""
    return any(word in message.lower() for word in ("collective", "coordination", "grpc", "nccl", "/job:"))
