import json

import pytest

from app.cluster.topology import Topology
from app.config.cluster import ClusterOptions
from data_gen.base.errors import UserError


@pytest.fixture
def detect(monkeypatch):
    def with_config(cluster, role="worker", index=0, **options):
        config = (
            cluster
            if isinstance(cluster, str)
            else json.dumps({"cluster": cluster, "task": {"type": role, "index": index}})
        )
        monkeypatch.setenv("TF_CONFIG", config)
        return Topology.detect(ClusterOptions(**options))

    return with_config


def test_the_chief_or_else_worker_zero_comes_first(detect):
    cluster = {"worker": ["a:1", "b:1"], "chief": ["a:2"], "evaluator": ["c:1"]}
    assert [detect(cluster, *task).rank for task in (("chief", 0), ("worker", 0), ("worker", 1))] == [0, 1, 2]
    assert (detect(cluster).size, detect(cluster).on_this_host, detect(cluster).has_evaluator) == (3, 2, True)
    assert detect({"worker": ["a:1", "b:1"]}).rank == 0


def test_flags_describe_or_override_the_cluster(detect):
    assert detect("").size == detect("{}").size == 1
    assert detect("", worker_hosts="a:1, b:1", task_index=1) == Topology({"worker": ["a:1", "b:1"]}, "worker", 1)
    assert detect({"worker": ["a:1", "b:1"]}, index=1, strategy="mirrored").size == 1


@pytest.mark.parametrize(
    ("cluster", "options", "message"),
    [
        ({"worker": ["a:1"], "ps": ["b:1"]}, {}, "Remove the ps tasks"),
        ({"master": ["a:1"]}, {"role": "master"}, "Rename it to chief"),
        ({"Worker": ["a:1"]}, {}, "The roles are"),
        ({"worker": ["a:1"]}, {"index": 1}, "lists no worker 1"),
        ({"worker": ["a:1", "a:1"]}, {}, "HOST:PORT of its own"),
        ({"worker": ["a"]}, {}, "HOST:PORT of its own"),
        ({"chief": ["a:1", "b:1"]}, {"role": "chief"}, "more than one chief"),
        ({"worker": ["a:1"]}, {"worker_hosts": "a:1"}, "Remove one of them"),
        ("{'cluster'", {}, "JSON is malformed"),
        ('["worker"]', {}, "Expected `object`"),
        ('{"cluster": {}}', {}, "missing required field `task`"),
        ("", {"worker_hosts": "a:1,b:1"}, "needs --task_index"),
        ("", {"strategy": "multi_worker"}, "needs a cluster"),
    ],
)
def test_a_cluster_that_cannot_work_is_refused_with_a_remedy(detect, cluster, options, message):
    with pytest.raises(UserError, match=message):
        detect(cluster, **options)
