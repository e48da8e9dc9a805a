"""Starts the tasks of a cluster on loopback, each with the TF_CONFIG that an operator would give it."""

import json

from app.cluster.local_workers import free_ports
from tests.corpora import ROOT
from tests.processes import Running


def addresses(**counts):
    """For example addresses(chief=1, worker=2)."""
    ports = iter(free_ports(sum(counts.values())))
    return {role: [f"127.0.0.1:{next(ports)}" for _ in range(count)] for role, count in counts.items()}


def start_task(cluster, role, index, *flags, env=None, **how):
    config = {"cluster": cluster, "task": {"type": role, "index": index}}
    return Running(*flags, env={"TF_CONFIG": json.dumps(config), **(env or {})}, **how)


def start_cluster(*flags, cwd=ROOT, **counts):
    """Every task, in the order of the roles given."""
    cluster = addresses(**counts)
    return [
        start_task(cluster, role, index, *flags, cwd=cwd) for role, count in counts.items() for index in range(count)
    ]


def finish(tasks, code=0):
    return [task.wait(code) for task in tasks]
