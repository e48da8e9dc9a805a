"""The flags of tensor2tensor's programs, each with its default, which also gives its type."""

from typing import Any

# One of these makes a command line tensor2tensor's. None is a flag of Lockstep, or a likely slip for one.
MARKERS = {
    *("problem", "problems", "hparams_set", "hparams", "registry_help"),
    *("decode_from_file", "decode_interactive", "decode_hparams", "score_file"),
    *("translation", "translations_dir", "model_dir"),
}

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
