"""tensor2tensor's flags, one command line of them, and the way to run the Lockstep commands that it stands for."""

import contextlib
import dataclasses
import logging
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from app.config.flagfiles import split_arguments
from app.config.general import local_path, store_at
from app.config.settings import Parser, Settings, names_of
from app.importing.t2t.folders import DATA_FLAGS, ImportOptions, Problem
from app.importing.t2t.hparams import typed
from data_gen.base.errors import UserError
from data_gen.storage.store import Store

log = logging.getLogger(__name__)

Dispatch = Callable[[Sequence[str]], None]

# One of these makes a command line tensor2tensor's. None is a flag of Lockstep, or a likely slip for one.
MARKERS = {
    *("problem", "problems", "hparams_set", "hparams", "registry_help"),
    *("decode_from_file", "decode_interactive", "decode_hparams", "score_file"),
    *("translation", "translations_dir", "model_dir"),
}

# Each flag has its default, which also gives its type.
TRANSLATED: dict[str, Any] = {
    **dict.fromkeys(("problem", "problems", "hparams_set", "hparams", "data_dir", "output_dir", "tmp_dir"), ""),
    **dict.fromkeys(("decode_from_file", "decode_to_file", "decode_hparams", "score_file", "checkpoint_path"), ""),
    **dict.fromkeys(("warm_start_from", "translation", "reference", "model_dir"), ""),
    "model": "transformer",
    "registry_help": False,
    "generate_data": False,
    "random_seed": 0,
    "schedule": "continuous_train_and_eval",
    "train_steps": 250_000,
    "worker_gpu": 1,
    "local_eval_frequency": 1000,
    "log_step_count_steps": 100,
    "keep_checkpoint_max": 20,
    "save_checkpoints_secs": 0,
    "eval_early_stopping_steps": 0,
    "eval_early_stopping_metric": "loss",
    "eval_early_stopping_metric_delta": 0.1,
    "eval_early_stopping_metric_minimize": True,
    "xla_compile": False,
    "decode_interactive": False,
    "bleu_variant": "both",
    "n": 8,
}

# These change no result here. Every dev sentence is always scored, whatever --eval_steps says.
IDLE: dict[str, Any] = {
    **dict.fromkeys(("eval_steps", "eval_throttle_seconds", "eval_timeout_mins", "iterations_per_loop"), ""),
    **dict.fromkeys(("inter_op_parallelism_threads", "intra_op_parallelism_threads", "xla_jit_level"), ""),
    **dict.fromkeys(("t2t_usr_dir", "worker_gpu_memory_fraction", "worker_job", "ps_job", "std_server_protocol"), ""),
    **dict.fromkeys(("num_shards", "num_concurrent_processes", "verbosity", "stderrthreshold", "source"), ""),
    **dict.fromkeys(("logtostderr", "alsologtostderr", "log_device_placement", "sync", "keep_timestamp"), False),
    **dict.fromkeys(("enable_graph_rewriter", "disable_grappler_optimizations", "decode_in_memory"), False),
}

_CLUSTER = "Lockstep has no parameter servers. Use --num_workers, or TF_CONFIG with workers"

# Accepted only at their defaults. The text is the remedy.
UNSUPPORTED: dict[str, tuple[Any, str]] = {
    "worker_replicas": (1, _CLUSTER),
    "worker_id": (0, _CLUSTER),
    "ps_replicas": (0, _CLUSTER),
    "ps_gpu": (0, _CLUSTER),
    "master": ("", _CLUSTER),
    "gpu_order": ("", "Choose GPUs with --device"),
    "use_tpu": (False, "Lockstep runs on CPUs and GPUs"),
    "cloud_mlengine": (False, "`lockstep tfjob` writes a job for Kubernetes"),
    "hparams_range": ("", "Start one run for each setting"),
    "gpu_automatic_mixed_precision": (False, "Give --precision=bfloat16"),
    "profile": (False, "Give --profile_steps"),
    "dbgprofile": (False, "Give --profile_steps"),
    "tfdbg": (False, "TensorFlow 2 has no such debugger"),
    "export_saved_model": (False, "Run `lockstep export` after training"),
    "keep_checkpoint_every_n_hours": (10_000, "Raise --keep_checkpoint_max"),
    "eval_run_autoregressive": (False, "Remove it: bleu and chrf are always scored on decoded text"),
    "eval_use_test_set": (False, "Remove it: `lockstep evaluate` scores the test set too"),
    "decode_shards": (1, "Remove it: one process uses every device"),
    "decode_reference": ("", "Score the translations with `lockstep score`"),
    "translations_dir": ("", "Give one file as --translation, or several to `lockstep score`"),
    "event_dir": ("", "Remove it: training writes its own BLEU for TensorBoard"),
    "min_steps": (0, "Remove it, and choose the number of checkpoints with --n"),
    "wait_minutes": (0, "Remove it, and run the command again when there is more"),
    "max_cases": (0, "Give --limit"),
}

DEFAULTS = TRANSLATED | IDLE | {name: default for name, (default, _) in UNSUPPORTED.items()}


def spell(command: str, options: Mapping[str, Any]) -> list[str]:
    """The arguments of a Lockstep command. An option that is None is left out."""
    given = Settings({name: value for name, value in options.items() if value is not None})
    return [command, *given.arguments()]


def _is_meant_for(command: str, flag: str) -> bool:
    if flag in DATA_FLAGS:
        return command in ("import_t2t", "train", "datagen")
    return (flag in names_of(ImportOptions)) == (command == "import_t2t")


@dataclasses.dataclass(frozen=True)
class CommandLine:
    given: Mapping[str, Any]  # tensor2tensor's flags.
    native: Mapping[str, Any]  # Lockstep's own flags on the same line, which override the translated ones.
    dispatch: Dispatch

    @classmethod
    def parse(cls, arguments: Sequence[str], parser: Parser, dispatch: Dispatch) -> "CommandLine":
        def takes_value(name: str) -> bool:
            return not isinstance(DEFAULTS[name], bool) if name in DEFAULTS else parser.takes_value(name)

        words, assignments = split_arguments(arguments, takes_value)
        given, others = {}, []
        for each in assignments:
            name, value = each.name, each.value
            if value is None and name not in DEFAULTS and isinstance(DEFAULTS.get(name.removeprefix("no")), bool):
                name, value = name.removeprefix("no"), "false"
            if name not in DEFAULTS:
                others.append(f"--{name}" if value is None else f"--{name}={value}")
            elif value is None and takes_value(name):
                raise UserError(f"{each.place}--{name} needs a value: --{name}=VALUE.")
            elif value not in ("", "None"):  # As flags_t2t.txt writes a flag that is not set.
                flag = f"{each.place}--{name}"
                given["problem" if name == "problems" else name] = typed(flag, value or "true", DEFAULTS[name])
        native = parser.parse(others)[1].given
        if words:
            raise UserError(f"unexpected argument {words[0]!r}. Write flags as --name=value.")
        for name, (default, remedy) in UNSUPPORTED.items():
            if given.get(name, default) != default:
                raise UserError(f"--{name}={given[name]} is not supported. {remedy}.")
        return cls(given, native, dispatch)

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, DEFAULTS[name])

    def path(self, name: str, purpose: str) -> Path:
        return local_path(name, self[name], purpose)

    def store(self, name: str, purpose: str) -> Store:
        return store_at(name, self[name], purpose)

    @property
    def problem(self) -> Problem | None:
        return Problem(self["problem"]) if self["problem"] else None

    def device_options(self) -> dict[str, Any]:
        return {"device": "cpu"} if self["worker_gpu"] == 0 else {"num_replicas": self.given.get("worker_gpu")}

    def run(self, command: str, options: Mapping[str, Any]) -> None:
        """Prints a Lockstep command and runs it, with those of Lockstep's own flags that are meant for it."""
        own = {name: value for name, value in self.native.items() if _is_meant_for(command, name)}
        rest = {name: value for name, value in options.items() if name not in own}
        arguments = [*spell(command, rest), *Settings(own).arguments()]
        log.info("Running: lockstep %s", shlex.join(arguments))
        # An import's summary goes to stderr, so that stdout holds only the results of the command that follows.
        with contextlib.redirect_stdout(sys.stderr if command == "import_t2t" else sys.stdout):
            self.dispatch(arguments)
