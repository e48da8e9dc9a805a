"""Build the dataset if needed, train, evaluate, and score --test at the end.

Run the same command again to resume. The test scores go to stdout, one JSON line for each set.
"""

import logging
import sys

from app.cluster.group import WorkerGroup
from app.cluster.local_workers import follow_launcher, run_local_workers
from app.cluster.topology import Topology
from app.config import cluster, training
from app.config.decoding import SearchOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.model import ModelOptions, RegularizationOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings
from data_gen.options import DataOptions

NAME = "train"
SECTIONS = (
    LocationOptions,
    DataOptions,
    ModelOptions,
    RegularizationOptions,
    training.BatchOptions,
    training.OptimizerOptions,
    training.ScheduleOptions,
    training.LimitOptions,
    training.SelectionOptions,
    training.IntervalOptions,
    training.StartOptions,
    CheckpointOptions,
    SearchOptions,
    ScoringOptions,
    cluster.DeviceOptions,
    cluster.ExecutionOptions,
    cluster.ClusterOptions,
    cluster.EvaluatorOptions,
)


def run(settings: Settings) -> None:
    from app.evaluation.evaluator import Watcher
    from app.training.job import train

    options = settings.section(cluster.ClusterOptions)
    location, topology = settings.section(LocationOptions).run, Topology.detect(options)
    if topology.role == "evaluator":
        Watcher(location, settings, WorkerGroup(Topology(role="evaluator")), lambda _: ()).watch()
    elif options.num_workers > 1 and not topology.tasks and options.strategy != "mirrored":
        sys.exit(run_local_workers(settings.arguments(), options.num_workers, options.peer_timeout))
    else:
        follow_launcher()
        if topology.rank:
            logging.getLogger("app").info("This is %s. The chief's log shows the progress.", topology.name)
        train(settings, WorkerGroup(topology, options))
