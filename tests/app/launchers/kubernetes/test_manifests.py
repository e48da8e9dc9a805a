"""What the manifests say, and which flags are refused before any pod starts."""

import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from app import commands
from app.cluster.topology import Topology
from app.config.cluster import ClusterOptions
from data_gen.base.errors import UserError
from tests.corpora import ROOT
from tests.manifests import (
    AWKWARD_TEXTS,
    BUCKETS,
    CORPUS,
    REQUIRED,
    SHARDS,
    SITE,
    as_started,
    container,
    manifests,
    templates,
)
from tests.processes import TEST_FLAGS, lockstep, refusal


def received(template, index=0):
    """The command and the options that a pod ends up with."""
    (command,), settings = commands.parser().parse(as_started(template, index, TF_CONFIG="{}")[0])
    return command, settings.given


def test_pods_get_the_flags_that_train_locally_and_none_of_the_job():
    flags = (TEST_FLAGS, CORPUS, "--train=more=/mnt/a.en,/mnt/a.de", "--noxla", "--dev=", "--patience=", "--seed=7")
    ((template, pods),) = templates(manifests(*flags, "-j3", "--gpus=2", "--cpu=2500m", "--queue=team"))
    local = commands.parser().parse([*flags, "--output_dir=/mnt/run", "--data_processes=3"])[1]
    assert (pods, received(template)) == (3, ("train", local.given))


@pytest.mark.parametrize("kind", ["tfjob", "job"])
@pytest.mark.parametrize("text", AWKWARD_TEXTS)
def test_a_flag_reaches_the_pod_as_it_was_typed(text, kind):
    ((template, _),) = templates(manifests(CORPUS, f"--output_dir=/mnt/{text}", f"--kind={kind}"))
    assert received(template)[1]["output_dir"] == f"/mnt/{text}"


def test_a_tfjob_has_what_the_operator_looks_for():
    flags = ("-j4", "--evaluator", "--gpus=8", "--num_replicas=8", "--namespace=lab", "--queue=team", "--memory=64Gi")
    (job,) = manifests(CORPUS, *flags, "--grace_period=300", "--run_as_user=77", "--mount_path=/mnt/")
    assert job["metadata"]["namespace"] == "lab"
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team"
    roles = job["spec"]["tfReplicaSpecs"]
    assert {role: (spec["replicas"], spec["restartPolicy"]) for role, spec in roles.items()} == {
        "Worker": (4, "ExitCode"),
        "Evaluator": (1, "ExitCode"),
    }
    for spec, gpus, replicas in zip(roles.values(), (8, 1), (8, None), strict=True):
        pod, process = spec["template"]["spec"], container(spec["template"])
        assert (process["name"], process["ports"][0]["name"]) == ("tensorflow", "tfjob-port")
        assert process["resources"]["limits"] == {"memory": "64Gi", "nvidia.com/gpu": gpus}
        assert [mount["mountPath"] for mount in process["volumeMounts"]] == ["/mnt", "/dev/shm"]
        assert (pod["terminationGracePeriodSeconds"], pod["securityContext"]["runAsUser"]) == (300, 77)
        assert received(spec["template"])[1].get("num_replicas") == replicas


def test_pods_of_a_plain_job_learn_their_place_from_their_index(monkeypatch):
    service, *jobs = manifests(CORPUS, "--kind=job", "-j2", "--evaluator")
    found = []
    for template, pods in templates(jobs):
        assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()
        assert template["spec"]["subdomain"] == service["metadata"]["name"]
        for index in range(pods):
            monkeypatch.setenv("TF_CONFIG", as_started(template, index)[1]["TF_CONFIG"])
            found.append(Topology.detect(ClusterOptions()))
    assert [topology.name for topology in found] == ["worker 0", "worker 1", "evaluator 0"]
    assert all(each.has_evaluator and each.jobs == {"worker": ["mt-0.mt:2222", "mt-1.mt:2222"]} for each in found)


@pytest.mark.parametrize(("policy", "in_place", "limit"), [("OnFailure", "OnFailure", 15), ("Never", "Never", 0)])
def test_other_restart_policies_count_restarts_over_all_pods(policy, in_place, limit):
    flags = (CORPUS, "-j3", f"--restart_policy={policy}", "--max_restarts=5")
    assert manifests(*flags)[0]["spec"]["runPolicy"].get("backoffLimit", 0) == limit
    job = manifests(*flags, "--kind=job")[1]["spec"]
    assert (job["template"]["spec"]["restartPolicy"], job["backoffLimit"]) == (in_place, limit)
    assert "podFailurePolicy" not in job


def test_with_buckets_pods_need_no_claim_and_get_a_cache():
    for template, _ in templates(manifests(*BUCKETS, "-j2", "--evaluator", "--download=multi30k")):
        assert template["spec"]["volumes"] == [{"name": "cache", "emptyDir": {}}]
        assert as_started(template)[1]["XDG_CACHE_HOME"] == container(template)["volumeMounts"][0]["mountPath"]
        given = received(template)[1]
        assert (given["output_dir"], given["train"]) == ("s3://lab/run", ("news=gs://text/a.en,gs://text/a.de",))
        assert "download_dir" not in given


def test_pods_get_what_the_site_asks_for():
    ((template, _),) = templates(manifests(CORPUS, *SITE, "--env=TF_NUM_INTRAOP_THREADS=1", "--gpus=2"))
    pod, process = template["spec"], container(template)
    assert process["env"] == [
        {"name": "TF_NUM_INTRAOP_THREADS", "value": "1"},
        {"name": "LOCKSTEP_GPUS", "value": "2"},
        {"name": "AWS_ENDPOINT_URL", "value": "http://store:9000"},
        {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}},
    ]
    assert process["envFrom"] == [{"secretRef": {"name": "bucket-keys"}}]
    assert process["volumeMounts"][-1] == {"name": "secret-0", "mountPath": "/etc/google"}
    assert pod["volumes"][-1] == {"name": "secret-0", "secret": {"secretName": "google.key"}}
    assert (pod["serviceAccountName"], pod["nodeSelector"]) == (
        "trainer",
        {"nvidia.com/gpu.count": "8", "spot": "true"},
    )
    assert pod["tolerations"] == [
        {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
        {"key": "team", "operator": "Equal", "value": "mt"},
    ]


@pytest.mark.parametrize("text", AWKWARD_TEXTS)
def test_a_variable_reaches_the_pod_as_it_was_typed(text):
    ((template, _),) = templates(manifests(CORPUS, "--env=HOME=/a", f"--env=NOTE=={text}"))
    assert as_started(template)[1]["NOTE"] == f"={text}"


@pytest.mark.parametrize("name", ["AWS_SECRET_ACCESS_KEY=", "HF_TOKEN=", "https_proxy=http://me:", "http://me:"])
def test_a_credential_stays_out_of_the_manifest_and_of_the_message(name):
    with pytest.raises(UserError, match="Keep it in a Secret") as error:
        manifests(CORPUS, f"--env={name}swordfish@host")
    assert "swordfish" not in str(error.value)


def test_autoscalers_are_asked_not_to_evict_a_tfjob_which_would_not_survive_it():
    for kind, asked in (("tfjob", "false"), ("job", None)):
        ((template, _),) = templates(manifests(CORPUS, f"--kind={kind}"))
        assert template["metadata"]["annotations"].get("cluster-autoscaler.kubernetes.io/safe-to-evict") == asked


def test_the_image_pins_every_nvidia_package_that_tensorflow_asks_for():
    lines = (ROOT / "launch" / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for package, extras in (("tensorflow", ["and-cuda"]), ("sacrebleu", ["ja", "ko"])):
        needs = [Requirement(text) for text in importlib.metadata.requires(package)]
        needs = [need for need in needs if any(f'extra == "{extra}"' in str(need.marker) for extra in extras)]
        assert needs and all(pins[need.name] in need.specifier for need in needs)
    assert pins["nvidia-cudnn-cu12"] in Requirement("cudnn<9.11").specifier  # The last for a V100.


@pytest.mark.parametrize("kind", ["tfjob", "job"])
def test_only_a_jobs_own_pods_may_connect_to_its_workers(kind):
    def printed(name):
        flags = (f"--kind={kind}", "-j2", "--evaluator", "--namespace=lab", f"--job_name={name}")
        return list(yaml.safe_load_all(lockstep("tfjob", *REQUIRED, CORPUS, *flags).stdout))

    def selected(selector, documents):
        return [selector["matchLabels"].items() <= pod["metadata"]["labels"].items() for pod, _ in templates(documents)]

    (policy, *own), others = printed("mt"), printed("other")
    assert (policy["kind"], policy["metadata"]["namespace"]) == ("NetworkPolicy", "lab")
    selector = policy["spec"]["podSelector"]
    assert policy["spec"] == {
        "podSelector": selector,
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": selector}]}],
    }
    assert (selected(selector, own), selected(selector, others)) == ([True, True], [False, False])


def test_each_pod_of_a_back_translation_takes_its_own_shard():
    ((template, pods),) = templates(manifests(*SHARDS, "-j3", TEST_FLAGS, "--sampling"))
    options = [received(template, index) for index in range(pods)]
    assert [(command, given["shard"]) for command, given in options] == [("backtranslate", f"{i}/3") for i in range(3)]
    assert options[0][1]["sampling"] and "hidden_size" not in options[0][1]


def test_downloads_go_to_the_volume_and_inputs_may_come_from_the_image():
    ((template, _),) = templates(manifests("--download=multi30k", "--dev=/opt/sets/val", "--image_dir=/opt/sets"))
    assert received(template)[1]["download_dir"] == "/mnt/downloads"


@pytest.mark.parametrize(("flags", "longest"), [(["--evaluator"], 51), (["-j11"], 53), (["--kind=job"], 61)])
def test_a_job_name_must_leave_room_for_its_pods_host_names(flags, longest):
    assert manifests(CORPUS, *flags, f"--job_name={'a' * longest}")
    with pytest.raises(UserError, match=f"at most {longest}"):
        manifests(CORPUS, *flags, f"--job_name={'a' * (longest + 1)}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *(([f"--{flag}="], f"--{flag} is missing") for flag in ("job_name", "image", "volume_claim", "output_dir")),
        *(([f"--job_name={name}"], "not a Kubernetes name") for name in ("My_Job", "1st", "a.b", "a-", "a\n")),
        (["--namespace=a.b"], "--namespace=a.b is not"),
        (["--queue=a b"], "--queue=a b is not"),
        *(([f"--image={image}"], "not an image") for image in ("Lockstep", "a b", "https://host/a", "a:")),
        *(([f"--memory={size}"], "--memory=.* is not allowed") for size in ("16", "16GB", "512m", "-1Gi", "8 Gi")),
        *(([f"--cpu={cores}"], "--cpu=.* is not allowed") for cores in ("0", "two", "4Gi", "0.5m")),
        (["--run_as_user=0"], "at least 1"),
        (["--restart_policy=Always"], "one of ExitCode"),
        (["--mount_path=mnt"], "not an absolute path"),
        (["--mount_path=/"], "cannot hold a volume"),
        *(([f"--output_dir={path}"], "would end with it") for path in ("run", "/mnt2/run", "/mnt/../run", "~/run")),
        (["--data_dir=/opt/data", "--image_dir=/opt"], "would end with it"),
        (["--output_dir=hdfs://host/run"], "is a URL"),
        (["--vocab_file=s3://bucket/vocab.model"], "is a URL"),
        (["--data_dir=s3://key:word@bucket/data"], "must be s3://BUCKET/PATH"),
        (["--output_dir=s3://bucket/run", "--volume_claim="], "pods cannot reach --train"),
        *(([f"--env={text}"], "value 1 of --env is not allowed") for text in ("A", "1A=b", "a b=c", "A=\udce9")),
        *(([f"--secret={text}"], "value 1 of --secret") for text in ("A=b", "b/key", "Keys", "A=b/..", "a" * 254)),
        (["--env=TF_CONFIG={}"], "the job sets TF_CONFIG"),
        (["--env=A=1", "--secret=A=b/c"], "gives A twice"),
        (["--node_selector=a=b", "--node_selector=a=c"], "gives a twice"),
        *(([f"--node_selector={text}"], "write LABEL=VALUE") for text in ("gpu", "a=b c", "a/b/c=d", "a=b,c=d")),
        (["--toleration=gpu:noschedule"], "where EFFECT is"),
        (["--service_account=Trainer"], "--service_account=Trainer is not allowed"),
        *(([f"--secret_dir={folder}=keys"], "would hide") for folder in ("/mnt", "/etc/", "/var", "/a/..")),
        (["--dev=hdfs://host/dev"], "is a URL"),
        ([f"--vocab_file={__file__}"], "is on this machine, but not on the volume"),
        (["--test=news=/mnt/news.en,/home/news.de"], "/home/news.de is not on the volume"),
        (["--test=/mnt/news.en,news.de"], "news.de is not on the volume"),
        (["--warm_start_from=runs/old"], "not on the volume"),
        (["--output_dir=/mnt/caf\udce9"], "not valid text"),
        (["--task_index=0"], "the job sets --worker_hosts and --task_index"),
        (["-j2", "--strategy=mirrored"], "Remove --strategy"),
        (["--strategy=multi_worker"], "Remove --strategy"),
        (["--gpus=1", "--device=cpu"], "stay idle"),
        (["--gpus=2", "--device=2,3"], "numbers its own GPUs"),
        (["--gpus=2", "--num_replicas=4"], "Raise --gpus"),
        (["--dropout=2"], "--dropout=2.0 is not allowed"),
        (["--job_command=datagen", "-j2"], "work of one pod"),
        (["--job_command=distill"], "--input is missing"),
        ([*SHARDS, "--evaluator"], "is for training"),
        ([*SHARDS, "--shard=0/2"], "the job sets it"),
        ([*SHARDS, "--output=news.jsonl"], "would end with it"),
    ],
)
def test_what_would_fail_only_in_the_cluster_is_refused(flags, message):
    with pytest.raises(UserError, match=message):
        manifests(CORPUS, *flags)


def test_the_command_prints_only_the_manifest_and_warns_of_flags_that_the_pods_ignore():
    printed = lockstep("tfjob", *REQUIRED, CORPUS, "--train_steps=5", "--sampling")
    assert [each["kind"] for each in yaml.safe_load_all(printed.stdout)] == ["NetworkPolicy", "TFJob"]
    assert "--sampling" not in printed.stdout
    assert printed.stderr == "Warning: train does not use --sampling.\n"
    endless = lockstep("tfjob", *REQUIRED, CORPUS, "--schedule=linear", "--max_minutes=5")
    assert "not start one: --schedule=linear needs its length" in endless.stderr
    assert "not start one: there is no --train" in lockstep("tfjob", *REQUIRED).stderr
    assert "--job_name is missing" in refusal("tfjob")


@pytest.mark.parametrize(
    ("flags", "run"), [([], "/mnt/runs/mt"), (["--flagfile=configs/demo.flags", "--mount_path=/v"], "/v/runs/demo")]
)
def test_a_run_that_the_command_line_does_not_place_goes_to_the_volume(flags, run):
    printed = lockstep("tfjob", *REQUIRED[:3], "--num_workers=2", *flags)
    ((template, _),) = templates(yaml.safe_load_all(printed.stdout))
    assert received(template)[1]["output_dir"] == run
    assert f"The run will be in {run}." in printed.stderr


def test_job_flags_that_change_nothing_are_named():
    warnings = lockstep("tfjob", *REQUIRED, CORPUS, "--evaluator_gpus=1", "--max_restarts=3").stderr
    assert "--evaluator_gpus has no effect" in warnings and "--max_restarts has no effect" in warnings


def test_the_example_manifests_are_what_the_generator_writes(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", ROOT / "launch" / "generate", tmp_path], env=os.environ | {"PATH": path}, check=True)
    examples = {file.name: file.read_text() for file in (ROOT / "launch").glob("*.yaml")}
    del examples["volume-claim.yaml"], examples["serve.yaml"]
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == examples, "Run launch/generate."
