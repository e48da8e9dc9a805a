"""The pod template that every kind of job shares."""

import re
from collections.abc import Sequence
from typing import Any

from app.launchers.kubernetes.workload import Workload

Manifest = dict[str, Any]

# The operator finds the container and its port by these names.
CONTAINER, PORT_NAME, PORT = "tensorflow", "tfjob-port", 2222

# Istio's proxy would get between the workers, and would outlive them. Older versions read the annotation.
_NO_SIDECAR = {"sidecar.istio.io/inject": "false"}


def labels(workload: Workload) -> dict[str, str]:
    return {"app.kubernetes.io/name": "lockstep", "app.kubernetes.io/instance": workload.name}


def metadata(workload: Workload, name: str, queued: bool = True) -> Manifest:
    job = workload.job
    queue = {"kueue.x-k8s.io/queue-name": job.queue} if job.queue and queued else {}
    return {"name": name, **({"namespace": job.namespace} if job.namespace else {}), "labels": labels(workload) | queue}


def literal(text: str) -> str:
    """Kubernetes turns `$(NAME)` in an argument into that variable's value, and `$$` into `$`."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def pod_template(
    workload: Workload, role: str, variables: Sequence[Manifest] = (), expanded: Sequence[str] = (), **spec: Any
) -> Manifest:
    """`expanded` are further arguments, in which Kubernetes is meant to fill in `variables`."""
    job, pod, gpus = workload.job, workload.pod, workload.gpus(role)
    mounts = [{"name": "storage", "mountPath": str(job.mount)}]
    volumes: list[Manifest] = [{"name": "storage", "persistentVolumeClaim": {"claimName": job.volume_claim}}]
    if gpus:
        # NCCL passes data between GPUs through shared memory, of which a container has only 64 MB.
        mounts.append({"name": "shared-memory", "mountPath": "/dev/shm"})
        volumes.append({"name": "shared-memory", "emptyDir": {"medium": "Memory"}})
    container = {
        "name": CONTAINER,
        "image": job.image,
        "command": ["python", "-m", "app.main"],
        "args": [*map(literal, workload.arguments(role)), *expanded],
        # TensorFlow would otherwise start a thread for each of the node's cores.
        "env": [{"name": "TF_NUM_INTRAOP_THREADS", "value": str(workload.threads)}, *variables],
        **({"ports": [{"name": PORT_NAME, "containerPort": PORT}]} if job.job_command == "train" else {}),
        "resources": {
            "requests": {"cpu": pod.cpu, "memory": pod.memory},
            # No limit on CPU, since one throttled worker holds up all the others.
            "limits": {"memory": pod.memory, **({"nvidia.com/gpu": gpus} if gpus else {})},
        },
        "volumeMounts": mounts,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",  # `kubectl describe` then shows the error.
    }
    return {
        "metadata": {"labels": labels(workload) | _NO_SIDECAR, "annotations": _NO_SIDECAR},
        "spec": {
            **spec,
            "terminationGracePeriodSeconds": pod.grace_period,
            # As process 1, the command would ignore SIGTERM whenever it has no handler, as while it builds data.
            "shareProcessNamespace": True,
            "automountServiceAccountToken": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": pod.run_as_user,
                "runAsGroup": pod.run_as_user,
                "fsGroup": pod.run_as_user,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            **({"imagePullSecrets": [{"name": job.image_pull_secret}]} if job.image_pull_secret else {}),
            "containers": [container],
            "volumes": volumes,
        },
    }
