"""The manifests before a real API server, and the plain Job before the real Job controller."""

import json
import time

import pytest
import yaml

from app import commands
from app.commands import serve
from app.config.serving import KEY_VARIABLE
from tests.corpora import ROOT
from tests.manifests import (
    AWKWARD_TEXTS,
    BUCKETS,
    CORPUS,
    SHARDS,
    SITE,
    as_started,
    container,
    manifest_text,
    templates,
)

DRY_RUN = ("create", "--dry-run=server", "--validate=strict", "--filename=-")
EVERYTHING = ("-j12", "--evaluator", "--gpus=8", "--cpu=500m", "--memory=1.5G", "--image_pull_secret=a.b", "--queue=q")


def variants():
    texts = [file.read_text() for file in sorted((ROOT / "launch").glob("*.yaml"))]
    for kind in ("--kind=tfjob", "--kind=job"):
        texts += [manifest_text(CORPUS, kind), manifest_text(CORPUS, kind, *EVERYTHING, f"--job_name={'a' * 51}")]
        texts += [manifest_text(*BUCKETS, *SITE, kind, "-j2")]
        texts += [manifest_text(CORPUS, kind, "-j2", f"--restart_policy={policy}") for policy in ("OnFailure", "Never")]
    return [*texts, manifest_text(*SHARDS, "--join", "--namespace=default")]


def test_the_api_server_accepts_every_manifest_and_every_pod_template(control_plane):
    text = "---\n".join(variants())
    documents = list(yaml.safe_load_all(text))
    assert len(control_plane.kubectl(*DRY_RUN, stdin=text).splitlines()) == len(documents)
    # The TFJob's definition lets through templates that could never become pods.
    alone = [
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "pod"}, "template": template}
        for template, _ in templates(documents)
    ]
    assert len(control_plane.kubectl(*DRY_RUN, stdin="\n".join(map(json.dumps, alone))).splitlines()) == len(alone)

    misspelt = control_plane.attempt(*DRY_RUN, stdin=manifest_text(CORPUS).replace("volumeMounts", "volumeMount"))
    assert "unknown field" in misspelt.stderr
    privileged = json.dumps(alone[0]).replace('"runAsNonRoot": true', '"runAsNonRoot": false')
    assert "violate PodSecurity" in control_plane.attempt(*DRY_RUN, stdin=privileged).stderr


def test_kubectl_reads_awkward_text_as_it_was_meant(control_plane):
    folder = "/mnt/" + "".join(AWKWARD_TEXTS)
    names = ("--job_name=y", "--volume_claim=1e3", "--queue=0o17", "--image_pull_secret=n", "--image=null")
    text = manifest_text(CORPUS, f"--output_dir={folder}", *names)
    stored = json.loads(control_plane.kubectl(*DRY_RUN, "--output=json", stdin=text.partition("---\n")[2]))
    ((template, _),) = templates([stored])
    assert f"--output_dir={folder}" in as_started(template)[0]
    assert (stored["metadata"]["name"], stored["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]) == ("y", "0o17")
    assert template["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == "1e3"
    assert (template["spec"]["imagePullSecrets"], container(template)["image"]) == ([{"name": "n"}], "null")


@pytest.fixture(scope="module")
def kubelet(control_plane):
    """Starts the Job controller. Returns functions that list a Job's new pods, end one, and say why a Job ended."""

    def waiting_pods(job, count=2):
        selectors = (f"--selector=job-name={job}", "--field-selector=status.phase=Pending")
        pods = json.loads(control_plane.kubectl("get", "pods", *selectors, "--output=json"))["items"]
        return len(pods) == count and sorted(pods, key=lambda pod: pod["spec"]["hostname"])

    def end(pod, code, **details):
        state = {"name": "tensorflow", "state": {"terminated": {"exitCode": code, **details}}}
        status = {"status": {"phase": "Failed" if code else "Succeeded", "containerStatuses": [state]}}
        control_plane.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "-p", json.dumps(status))

    def verdict(job):
        return control_plane.kubectl("get", "job", job, "--output=jsonpath={.status.conditions[0].reason}")

    only_jobs = ("--controllers=job-controller", "--secure-port=0", "--leader-elect=false")
    control_plane.start("kube-controller-manager", control_plane.kubeconfig, *only_jobs)
    return waiting_pods, end, verdict


def test_all_eight_pods_come_back_after_one_interruption_without_a_long_pause(control_plane, kubelet):
    """Eight failures under one limit would give a pause of 600 s, which is more than the test's patience."""
    waiting_pods, end, verdict = kubelet
    text = manifest_text(CORPUS, "--kind=job", "-j8", "--job_name=eight", "--max_restarts=1")
    control_plane.kubectl("create", "--filename=-", stdin=text)
    for number, pod in enumerate(control_plane.until(lambda: waiting_pods("eight", 8))):
        end(pod, 128 if number else 137, finishedAt=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
    pods = control_plane.until(lambda: waiting_pods("eight", 8))
    assert {pod["metadata"]["annotations"]["batch.kubernetes.io/job-index-failure-count"] for pod in pods} == {"1"}
    end(pods[3], 137)
    assert control_plane.until(lambda: verdict("eight")) == "MaxFailedIndexesExceeded"


def test_an_evicted_pod_is_replaced_even_when_no_restart_is_allowed(control_plane, kubelet):
    waiting_pods, end, verdict = kubelet
    text = manifest_text(CORPUS, "--kind=job", "-j2", "--job_name=evicted", "--max_restarts=0")
    control_plane.kubectl("create", "--filename=-", stdin=text)
    _, pod = control_plane.until(lambda: waiting_pods("evicted"))
    name = pod["metadata"]["name"]
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    control_plane.kubectl("create", f"--raw=/api/v1/namespaces/default/pods/{name}/eviction", "-f", "-", stdin=eviction)
    end(pod, 143)
    assert control_plane.until(lambda: waiting_pods("evicted"))[1]["metadata"]["name"] != name
    assert not verdict("evicted")


def test_the_job_controller_retries_interruptions_but_not_errors(control_plane, kubelet):
    waiting_pods, end, verdict = kubelet
    text = "---\n".join(manifest_text(CORPUS, "--kind=job", "-j2", f"--job_name={job}") for job in ("killed", "wrong"))
    control_plane.kubectl("create", "--filename=-", stdin=text)
    pods = control_plane.until(lambda: waiting_pods("killed"))
    addresses = [f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}:2222" for pod in pods]
    assert json.loads(as_started(pods[0])[1]["TF_CONFIG"])["cluster"] == {"worker": addresses}
    assert pods[1]["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"] == "1"

    end(pods[1], 137)
    end(control_plane.until(lambda: waiting_pods("wrong"))[1], 2)
    assert control_plane.until(lambda: verdict("wrong")) == "PodFailurePolicy"
    chief, replacement = control_plane.until(lambda: waiting_pods("killed"))
    assert replacement["metadata"]["uid"] != pods[1]["metadata"]["uid"]
    end(chief, 0)
    assert control_plane.until(lambda: verdict("killed")) == "SuccessPolicy"


def test_the_service_finds_the_port_of_the_server_and_the_key_comes_from_a_secret(control_plane):
    text = (ROOT / "launch" / "serve.yaml").read_text()
    control_plane.kubectl("create", "--filename=-", stdin=text)
    stored = control_plane.kubectl("get", "deployment,service", "lockstep-serve", "--output=json")
    deployment, service = (each["spec"] for each in json.loads(stored)["items"])
    server = container(deployment["template"])
    words, settings = commands.parser().parse(server["args"])
    assert (words, settings.typed <= commands.flags_of(serve)) == (["serve"], True)
    assert service["selector"].items() <= deployment["template"]["metadata"]["labels"].items()
    ports = {each["name"]: each["containerPort"] for each in server["ports"]}
    probes = [server[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]
    assert {(probe["path"], ports[probe["port"]]) for probe in probes} == {("/healthz", settings.given["port"])}
    assert ports[service["ports"][0]["targetPort"]] == settings.given["port"]
    assert [each["name"] for each in server["env"] if "secretKeyRef" in each.get("valueFrom", {})] == [KEY_VARIABLE]
