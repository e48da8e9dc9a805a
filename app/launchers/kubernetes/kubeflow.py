"""A TFJob for Kubeflow's training operator, which gives each pod its TF_CONFIG and its Service."""

from app.launchers.kubernetes.pods import Manifest, metadata, pod_template
from app.launchers.kubernetes.workload import Workload


def tfjob(workload: Workload) -> list[Manifest]:
    """Worker 0 is the chief, so the job succeeds when training is complete."""
    job = workload.job
    replicas = {"Worker": workload.workers, **({"Evaluator": 1} if job.evaluator else {})}
    run_policy: Manifest = {"cleanPodPolicy": "Running"}  # Pods that have ended stay, with their logs.
    if job.restart_policy == "OnFailure":
        run_policy["backoffLimit"] = job.max_restarts * sum(replicas.values())
    specs = {
        role: {"replicas": count, "restartPolicy": job.restart_policy, "template": pod_template(workload, role.lower())}
        for role, count in replicas.items()
    }
    return [
        {
            "apiVersion": "kubeflow.org/v1",
            "kind": "TFJob",
            "metadata": metadata(workload, workload.name),
            "spec": {"runPolicy": run_policy, "tfReplicaSpecs": specs},
        }
    ]
