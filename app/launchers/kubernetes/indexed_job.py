"""Plain Indexed Jobs, for clusters without Kubeflow and for work that needs no operator."""

import json

from app.launchers.kubernetes.pods import CONTAINER, PORT, PORT_NAME, Manifest, labels, metadata, pod_template
from app.launchers.kubernetes.workload import Workload

_INDEX = "$(JOB_COMPLETION_INDEX)"
# Kubernetes would add this variable itself, but last, and a variable can only refer to earlier ones.
_INDEX_VARIABLE = {
    "name": "JOB_COMPLETION_INDEX",
    "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}},
}
_FAILURE_POLICY = {
    "rules": [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "FailJob", "onExitCodes": {"containerName": CONTAINER, "operator": "In", "values": [1, 2]}},
    ]
}
# An evaluator whose training has failed times out with a retryable code, and should not do so all day.
_EVALUATOR_RESTARTS = 2


def indexed_jobs(workload: Workload) -> list[Manifest]:
    if workload.job.job_command == "train":
        return _training(workload)
    variables, shard = (
        ([_INDEX_VARIABLE], [f"--shard={_INDEX}/{workload.workers}"]) if workload.workers > 1 else ([], [])
    )
    template = pod_template(workload, "worker", variables, shard)
    return [_job(workload, workload.name, workload.workers, workload.job.max_restarts, template)]


def _training(workload: Workload) -> list[Manifest]:
    """The evaluator is a Job of its own: it has other resources, and its failure need not end training."""
    name, evaluator, restarts = workload.name, f"{workload.name}-evaluator", workload.job.max_restarts
    # A pod of an Indexed Job has the host name JOB-INDEX, which the headless Service publishes under its own name.
    cluster = {"worker": [f"{name}-{index}.{name}:{PORT}" for index in range(workload.workers)]}
    if workload.job.evaluator:
        cluster["evaluator"] = [f"{evaluator}-0.{name}:{PORT}"]

    def template(role: str) -> Manifest:
        config = f'{{"cluster": {json.dumps(cluster)}, "task": {{"type": "{role}", "index": {_INDEX}}}}}'
        return pod_template(workload, role, [_INDEX_VARIABLE, {"name": "TF_CONFIG", "value": config}], subdomain=name)

    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata(workload, name, queued=False),
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": labels(workload),
            "ports": [{"name": PORT_NAME, "port": PORT}],
        },
    }
    # Once the chief is done, a worker that was lost at the last moment must not come back and wait for it.
    chief_decides = {"rules": [{"succeededIndexes": "0"}]}
    jobs = [_job(workload, name, workload.workers, restarts, template("worker"), successPolicy=chief_decides)]
    if workload.job.evaluator:
        jobs.append(_job(workload, evaluator, 1, min(restarts, _EVALUATOR_RESTARTS), template("evaluator")))
    return [service, *jobs]


def _job(workload: Workload, name: str, pods: int, restarts: int, template: Manifest, **spec: Manifest) -> Manifest:
    policy = workload.job.restart_policy
    in_place = {"restartPolicy": "OnFailure" if policy == "OnFailure" else "Never"}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata(workload, name),
        "spec": {
            "completionMode": "Indexed",
            "completions": pods,
            "parallelism": pods,
            "backoffLimit": 0 if policy == "Never" else restarts * pods,
            "podReplacementPolicy": "Failed",  # A new chief must not start while the old one is still saving.
            **({"podFailurePolicy": _FAILURE_POLICY} if policy == "ExitCode" else {}),
            **spec,
            "template": template | {"spec": in_place | template["spec"]},
        },
    }
