import pytest
import tensorflow as tf

from app.cluster.collectives import is_lost_peer
from app.cluster.exits import cause_of
from app.cluster.topology import Topology

WORKER_1 = Topology({"worker": ["a:1", "b:1"]}, index=1)


@pytest.mark.parametrize(
    ("kind", "text", "lost"),
    [
        (
            "Unavailable",
            "Reset\nAdditional GRPC error information from remote target /job:worker/task:0",
            True,
        ),
        ("DeadlineExceeded", "Deadline Exceeded\n\nRPC: /tensorflow.CoordinationService/Heartbeat", True),
        (
            "Unavailable",
            "Error reported from /job:worker/task:1: unhealthy (stopped sending heartbeats)",
            True,
        ),
        ("Internal", "Error reported from /job:worker/task:0: CUDA_ERROR_ECC_UNCORRECTABLE", True),
        ("Unknown", "NCCL: remote process exited or there was a network error", True),
        ("Internal", "Error reported from /job:worker/task:1: CUDA_ERROR_ECC_UNCORRECTABLE", False),
        ("Unknown", "NCCL: unhandled system error", False),
        ("Internal", "Failed copying input tensor from /job:worker/replica:0/task:1/device:CPU:0", False),
        ("Unavailable", "cuDNN could not be loaded", False),
    ],
)
def test_only_an_error_that_began_elsewhere_is_a_lost_peer(kind, text, lost):
    wrapped = f"Collective ops is aborted by: {text}\nThe error could be from a previous operation. Restart it."
    graph = 'Graph execution error:\n\nDetected at node A defined at:\n  File "step.py", line 9, in run\n\n'
    error = getattr(tf.errors, f"{kind}Error")(None, None, graph + wrapped)
    assert is_lost_peer(error, WORKER_1) == lost
    assert cause_of(error) == f"Collective ops is aborted by: {' '.join(text.split())}"
