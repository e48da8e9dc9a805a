"""Writes a workload as Kubernetes manifests: a Kubeflow TFJob, or plain Indexed Jobs."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import yaml

from app.config.cluster import GPUS_VARIABLE
from app.launchers.kubernetes.workload import CACHE, Workload

Manifest = dict[str, Any]

# The operator finds the container and its port by these names.
CONTAINER, PORT_NAME, PORT = "tensorflow", "tfjob-port", 2222

# Istio's proxy would get between the workers, and would outlive them. Older versions read the annotation.
_NO_SIDECAR = {"sidecar.istio.io/inject": "false"}
# Kubeflow's operator fails a job one of whose pods is being deleted, so autoscalers are asked to leave them alone.
_NO_EVICTION = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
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
# PyYAML quotes what it would misread itself. kubectl also takes y and n for booleans, and 1e3 or 0o7 for numbers.
_PLAIN = re.compile(r"(?![yYnN]$)([A-Za-z/]|--?[a-z])[\w./=,-]*", re.ASCII)


def manifests(workload: Workload) -> str:
    """YAML for `kubectl apply`, in which every string stays that string."""
    write = _tfjob if workload.job.is_tfjob else _training if workload.job.job_command == "train" else _shards
    documents = [_network_policy(workload)] if workload.job.job_command == "train" else []
    return yaml.dump_all(
        documents + write(workload), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf
    )


def _network_policy(workload: Workload) -> Manifest:
    """TensorFlow's port has no authentication, so only the job's own pods may reach it. It is applied before them."""
    own = {"podSelector": {"matchLabels": _labels(workload)}}
    ingress = [{"from": [own]}]  # On any port, since NCCL chooses its own.
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": _metadata(workload, workload.name, queued=False),
        "spec": {**own, "policyTypes": ["Ingress"], "ingress": ingress},
    }


def _tfjob(workload: Workload) -> list[Manifest]:
    """Kubeflow's operator gives each pod its TF_CONFIG and its Service. The job succeeds when worker 0 does."""
    job = workload.job
    replicas = {"Worker": workload.workers, **({"Evaluator": 1} if job.evaluator else {})}
    run_policy: Manifest = {"cleanPodPolicy": "Running"}  # Pods that have ended stay, with their logs.
    if job.restart_policy == "OnFailure":
        run_policy["backoffLimit"] = job.max_restarts * sum(replicas.values())
    specs = {
        role: {
            "replicas": count,
            "restartPolicy": job.restart_policy,
            "template": _pod_template(workload, role.lower()),
        }
        for role, count in replicas.items()
    }
    return [
        {
            "apiVersion": "kubeflow.org/v1",
            "kind": "TFJob",
            "metadata": _metadata(workload, workload.name),
            "spec": {"runPolicy": run_policy, "tfReplicaSpecs": specs},
        }
    ]


def _shards(workload: Workload) -> list[Manifest]:
    """For work whose pods do not talk to each other, and so need no operator."""
    variables, shard = (
        ([_INDEX_VARIABLE], [f"--shard={_INDEX}/{workload.workers}"]) if workload.workers > 1 else ([], [])
    )
    template = _pod_template(workload, "worker", variables, shard)
    return [_job(workload, workload.name, workload.workers, workload.job.max_restarts, template)]


def _training(workload: Workload) -> list[Manifest]:
    """Without Kubeflow. The evaluator is a Job apart: it has other resources, and may fail while training goes on."""
    name, evaluator, restarts = workload.name, f"{workload.name}-evaluator", workload.job.max_restarts
    # A pod of an Indexed Job has the host name JOB-INDEX, which the headless Service publishes under its own name.
    cluster = {"worker": [f"{name}-{index}.{name}:{PORT}" for index in range(workload.workers)]}
    if workload.job.evaluator:
        cluster["evaluator"] = [f"{evaluator}-0.{name}:{PORT}"]

    def template(role: str) -> Manifest:
        config = f'{{"cluster": {json.dumps(cluster)}, "task": {{"type": "{role}", "index": {_INDEX}}}}}'
        return _pod_template(workload, role, [_INDEX_VARIABLE, {"name": "TF_CONFIG", "value": config}], subdomain=name)

    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _metadata(workload, name, queued=False),
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": _labels(workload),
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
    retries: Manifest = {"backoffLimit": 0 if policy == "Never" else restarts * pods}
    if policy == "ExitCode":
        # One interruption fails every pod. Under a shared limit, each of them would double the pause of all.
        retries = {"backoffLimitPerIndex": restarts, "maxFailedIndexes": 0, "podFailurePolicy": _FAILURE_POLICY}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": _metadata(workload, name),
        "spec": {
            "completionMode": "Indexed",
            "completions": pods,
            "parallelism": pods,
            **retries,
            "podReplacementPolicy": "Failed",  # A new chief must not start while the old one is still saving.
            **spec,
            "template": template | {"spec": in_place | template["spec"]},
        },
    }


def _labels(workload: Workload) -> dict[str, str]:
    return {"app.kubernetes.io/name": "lockstep", "app.kubernetes.io/instance": workload.name}


def _metadata(workload: Workload, name: str, queued: bool = True) -> Manifest:
    queue = _present({"kueue.x-k8s.io/queue-name": workload.job.queue}) if queued else {}
    return _present({"name": name, "namespace": workload.job.namespace, "labels": _labels(workload) | queue})


def _present(fields: Manifest) -> Manifest:
    """Without the fields that are not set, or are empty."""
    return {name: value for name, value in fields.items() if value or value is False}


def _literal(text: str) -> str:
    """Kubernetes turns `$(NAME)` in an argument into that variable's value, and `$$` into `$`."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _pod_template(
    workload: Workload, role: str, variables: Sequence[Manifest] = (), expanded: Sequence[str] = (), **spec: Any
) -> Manifest:
    """`expanded` are further arguments, in which Kubernetes is meant to fill in `variables`."""
    job, pod, site, gpus = workload.job, workload.pod, workload.site, workload.gpus(role)
    volumes = _volumes(workload, gpus)
    container = {
        "name": CONTAINER,
        "image": job.image,
        "command": ["python", "-m", "app.main"],
        "args": [*map(_literal, workload.arguments[role]), *expanded],
        "env": [*_environment(workload, gpus), *variables],
        "envFrom": [{"secretRef": {"name": each["secret"]}} for each in site.parts("secret") if "key" not in each],
        "ports": [{"name": PORT_NAME, "containerPort": PORT}] if job.job_command == "train" else [],
        "resources": {
            "requests": {"cpu": pod.cpu, "memory": pod.memory},
            # No limit on CPU, since one throttled worker holds up all the others.
            "limits": _present({"memory": pod.memory, "nvidia.com/gpu": gpus}),
        },
        "volumeMounts": [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",  # `kubectl describe` then shows the error.
    }
    spec |= {
        "terminationGracePeriodSeconds": pod.grace_period,
        # As process 1, the command would ignore SIGTERM whenever it has no handler, as while it starts.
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
        "imagePullSecrets": [{"name": job.image_pull_secret}] if job.image_pull_secret else [],
        "serviceAccountName": site.service_account,
        "nodeSelector": {each["key"]: each["value"] for each in site.parts("node_selector")},
        "tolerations": [
            each | {"operator": "Equal" if "value" in each else "Exists"} for each in site.parts("toleration")
        ],
        "containers": [_present(container)],
        "volumes": list(volumes.values()),
    }
    annotations = _NO_SIDECAR | (_NO_EVICTION if job.is_tfjob else {})
    return {"metadata": {"labels": _labels(workload) | _NO_SIDECAR, "annotations": annotations}, "spec": _present(spec)}


def _volumes(workload: Workload, gpus: int) -> dict[str, Manifest]:
    """By the path at which each is mounted."""
    job, volumes = workload.job, dict[str, Manifest]()
    if workload.needs_cache:
        volumes[CACHE] = {"name": "cache", "emptyDir": {}}
    if job.volume_claim:
        volumes[str(job.mount)] = {"name": "storage", "persistentVolumeClaim": {"claimName": job.volume_claim}}
    if gpus:
        # NCCL passes data between GPUs through shared memory, of which a container has only 64 MB.
        volumes["/dev/shm"] = {"name": "shared-memory", "emptyDir": {"medium": "Memory"}}
    for number, each in enumerate(workload.site.parts("secret_dir")):
        volumes[each["folder"]] = {"name": f"secret-{number}", "secret": {"secretName": each["secret"]}}
    return volumes


def _environment(workload: Workload, gpus: int) -> list[Manifest]:
    """The user's variables replace the job's own."""
    values = {
        # TensorFlow would otherwise start a thread for each of the node's cores.
        "TF_NUM_INTRAOP_THREADS": str(workload.pod.threads),
        **({GPUS_VARIABLE: str(gpus)} if gpus else {}),
        **({"XDG_CACHE_HOME": CACHE} if workload.needs_cache else {}),
        **{each["name"]: _literal(each["value"]) for each in workload.site.parts("env")},
    }
    sources: dict[str, Manifest] = {name: {"value": value} for name, value in values.items()}
    for each in workload.site.parts("secret"):
        if "key" in each:
            sources[each["name"]] = {"valueFrom": {"secretKeyRef": {"name": each["secret"], "key": each["key"]}}}
    return [{"name": name, **source} for name, source in sources.items()]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _string(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # Only double quotes can escape line breaks and control characters.
    style = None if _PLAIN.fullmatch(text) else "'" if '"' in text and text.isprintable() else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _string)
