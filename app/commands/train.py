"""Build the dataset if needed, train, evaluate, and score --test at the end.

Run the same command again to resume. The test scores go to stdout, one JSON line for each set.
"""

import logging
import sys
from collections.abc import Sequence

from app.cluster.group import WorkerGroup
from app.cluster.local_workers import follow_launcher, run_local_workers
from app.cluster.topology import Topology
from app.config import cluster, training
from app.config.fine_tuning import ReplayOptions
from app.config.general import CheckpointOptions, GeneralOptions, LocationOptions
from app.config.hooks import HookOptions, named_function
from app.config.pretrained import PrefixOptions
from app.config.run_options import RUN_SECTIONS, RunOptions
from app.config.settings import Settings, names_of
from data_gen.base.errors import UserError
from data_gen.options import DataOptions

log = logging.getLogger(__name__)

SECTIONS = (
    LocationOptions,
    DataOptions,
    *RUN_SECTIONS,
    training.StartOptions,
    ReplayOptions,
    PrefixOptions,
    CheckpointOptions,
    HookOptions,
    cluster.DeviceOptions,
    cluster.ClusterOptions,
    cluster.EvaluatorOptions,
)
MAIN_FLAGS = """
    output_dir train dev test source_lang target_lang download time_budget train_steps warm_start_from
    both_directions stop_metric batch_tokens num_workers
"""


def run(settings: Settings) -> None:
    from app.evaluation.evaluator import Evaluator
    from app.hooks.callbacks import Hooks
    from app.hooks.caller import Caller
    from app.jobs.job import TrainingJob

    options, devices = settings.section(cluster.ClusterOptions), settings.section(cluster.DeviceOptions)
    store, evaluator = settings.section(LocationOptions).run, settings.section(cluster.EvaluatorOptions)
    topology, caller = Topology.detect(options), Caller.find()
    if caller:
        caller.follow()
    check_metrics(settings, caller.metrics if caller else ())
    if "checkpoint" in settings.typed and "warm_start_from" not in settings.given:
        newest = "--checkpoint has no effect without --warm_start_from: a run resumes from its newest one."
        if settings.given["checkpoint"].isdecimal():
            raise UserError(f"{newest} Remove it, or fine-tune that step into a new --output_dir.")
        log.warning("%s", newest)  # A launcher passes on that of a flagfile, which is meant for other commands.
    if topology.role == "evaluator":
        limits = settings.section(training.LimitOptions) if settings.given_of(training.LimitOptions) else None
        Evaluator(store, devices, evaluator).watch(None if settings.given.get("time_budget") else limits)
    elif options.num_workers > 1 and not topology.tasks and options.strategy != "mirrored":
        shared = [caller.descriptor] if caller else []
        own = Settings(settings.given_of(GeneralOptions, *SECTIONS))
        sys.exit(run_local_workers(own.arguments(), options.num_workers, options.peer_timeout, shared))
    else:
        follow_launcher()
        if topology.rank:
            log.info("This is %s. The chief's log shows the progress.", topology.name)
        # Where and on what the run is trained does not change it, and nothing stored may name code to import.
        flags = Settings(settings.given_of(*SECTIONS)).without(
            "output_dir", *names_of(cluster.ClusterOptions, cluster.DeviceOptions, HookOptions)
        )
        hooks = Hooks(settings.section(HookOptions), caller.add_to if caller else None)
        TrainingJob(flags, store, WorkerGroup(topology, options), devices, options, evaluator, hooks).run()


def check_metrics(flags: Settings, others: Sequence[str] = ()) -> None:
    """Checks the names of the user's metrics, and of those in --stop_metric, without importing any."""
    from app.hooks.callbacks import check_metric_names

    names = [name for name, _ in map(named_function, flags.section(HookOptions).metrics)]
    check_metric_names([*names, *others], flags.given.get("stop_metric"))


def warn_if_only_resumable(flags: Settings) -> None:
    """For a job that will run elsewhere. Its folder may hold a run that supplies what the flags lack."""
    check_metrics(flags)
    try:
        if not flags.given.get("time_budget"):
            RunOptions.of(flags.given).with_length()
        if not any(flags.given.get(name) for name in ("train", "download", "data_dir")):
            raise UserError("there is no --train, --download or --data_dir.")
    except UserError as lack:
        log.warning("this job can resume a run, but not start one: %s", lack)
