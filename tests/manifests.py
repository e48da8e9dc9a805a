"""Makes manifests, and reads them as Kubernetes does."""

import contextlib
import io
import re

import yaml

from app import commands
from app.commands import tfjob

REQUIRED = ("--job_name=mt", "--image=lockstep:1", "--volume_claim=shared", "--output_dir=/mnt/run")
CORPUS = "--train=/mnt/text/train"
SHARDS = ("--job_command=backtranslate", "--input=/mnt/news.de", "--output=/mnt/news.jsonl")
BUCKETS = ("--volume_claim=", "--output_dir=s3://lab/run", "--train=news=gs://text/a.en,gs://text/a.de")
SITE = (
    *("--env=AWS_ENDPOINT_URL=http://store:9000", "--secret=bucket-keys", "--secret=HF_TOKEN=hub/token"),
    *("--secret_dir=/etc/google=google.key", "--service_account=trainer"),
    *("--node_selector=nvidia.com/gpu.count=8", "--node_selector=spot=true"),
    *("--toleration=nvidia.com/gpu:NoSchedule", "--toleration=team=mt"),
)
# Each would change under YAML, under Kubernetes' own expansion or in a shell.
AWKWARD_TEXTS = (
    *("a: b #c", "'\"", "{x}, [y]", "*a &b !c %d", "tab\tand space ", "one\n---\ntwo", "\\n\x1b\x7f"),
    *("$(TF_CONFIG)", "$$(HOME) $$$ $", "$(", "`id`; ${HOME}", "ü 你好 😀", "\x85\u2028\ufeff\xa0"),
)


def manifest_text(*flags):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        tfjob.run(commands.parser().parse([*REQUIRED, *flags])[1])
    return printed.getvalue()


def without_policy(text):
    return [document for document in yaml.safe_load_all(text) if document["kind"] != "NetworkPolicy"]


def manifests(*flags):
    return without_policy(manifest_text(*flags))


def templates(documents):
    """Each pod template, with its number of pods."""
    found = []
    for spec in (document.get("spec", {}) for document in documents):
        found += [(each["template"], each["replicas"]) for each in spec.get("tfReplicaSpecs", {}).values()]
        found += [(spec["template"], spec.get("replicas") or spec["completions"])] if "template" in spec else []
    return found


def container(template):
    (only,) = template["spec"]["containers"]
    return only


def _expand(text, variables):
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text)


def as_started(template, index=0, **added):
    """The arguments and variables of one pod, after the kubelet's expansion. `added` come from the operator."""
    assert container(template)["command"] == ["python", "-m", "app.main"]
    variables = {}
    for entry in container(template)["env"]:
        if "valueFrom" in entry:
            assert "job-completion-index" in entry["valueFrom"]["fieldRef"]["fieldPath"]
        variables[entry["name"]] = _expand(entry.get("value", str(index)), variables)
    variables |= added
    return [_expand(argument, variables) for argument in container(template)["args"]], variables
