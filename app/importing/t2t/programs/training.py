"""`t2t-trainer` and `t2t-datagen`, which find their data by `--problem` and `--data_dir`."""

import logging
import math
import tempfile
from pathlib import Path
from typing import Any

from app.config.metrics import METRIC_SIGNS
from app.importing.t2t.folders import LANGUAGE_FLAGS, DataFolder, Problem, read_vocabulary
from app.importing.t2t.hparams import Hparams
from app.importing.t2t.programs.command_line import TRANSLATED, CommandLine
from app.importing.t2t.programs.originals import as_run, import_command, original_model, vocabulary_options
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.dataset import Dataset
from data_gen.dataset.manifest import read_manifest
from data_gen.storage.store import Store
from data_gen.text.languages import Direction

log = logging.getLogger(__name__)

_TRAINING = ("continuous_train_and_eval", "train_and_evaluate", "train")
_EVALUATING = ("evaluate", "continuous_eval")
_EVERY_CHECKPOINT = 1_000_000


def trainer(line: CommandLine) -> None:
    """`--schedule` says whether it trains, or scores a model on the dev shard of `--problem`."""
    output_dir, schedule = line.store("output_dir", "the folder of the run"), line["schedule"]
    if idle := [name for name in line.given if name.startswith("decode_") and name in TRANSLATED and line[name]]:
        log.warning("the trainer does not use --%s. To decode, start with `lockstep translate`.", ", --".join(idle))
    if schedule in _TRAINING:
        _train(line, output_dir)
    elif schedule == "continuous_eval" and not original_model(output_dir):
        line.run("evaluate", {"output_dir": output_dir, "watch": True, **line.device_options()})
    elif schedule in _EVALUATING:
        with as_run(line, output_dir) as run, tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
            dev = _dev_text(line, Path(scratch))
            line.run("evaluate", {"output_dir": run, "checkpoint": "last", "dev": dev, **line.device_options()})
    else:
        raise UserError(f"--schedule={schedule} is not supported. Choose from {', '.join(_TRAINING + _EVALUATING)}.")


def _train(line: CommandLine, output_dir: Store) -> None:
    if original_model(output_dir):
        raise UserError(
            f"--output_dir={output_dir} holds a tensor2tensor model, which is only read. To train on from it, give a "
            f"new --output_dir and --warm_start_from={output_dir}; steps then count from 0. "
            f"To import it: {import_command(output_dir.path, line['data_dir'], line.given.get('problem'))}"
        )
    if not line["hparams_set"]:
        raise UserError("--hparams_set is missing: give one such as transformer_base.")
    hparams = Hparams.of_set(line["hparams_set"]).overridden("hparams", line["hparams"])
    hparams.require("--hparams", training=True)
    options = {
        **hparams.model_options(),
        **hparams.training_options(line["worker_gpu"]),
        **_intervals(line),
        **_early_stopping(line),
        **line.device_options(),
        "train_steps": line["train_steps"],
        "xla": line["xla_compile"] or None,
        "text_path": False,
    }
    store, problem = _problem_data(line)
    if problem.base in DataFolder(store.path).problems():
        data: dict[str, Any] = {"data_dir": output_dir / "data"}
        shards = {"t2t_data_dir": store, "t2t_problem": problem.name, "max_length": hparams.max_length}
        line.run("import_t2t", {**shards, **data})
    else:
        data = _dataset_options(line, store, problem)
        if "max_length=" in line["hparams"].replace(" ", ""):
            data["max_length"] = hparams.max_length
    start = {"seed": line.given.get("random_seed"), **_warm_start(line, output_dir)}
    line.run("train", {"output_dir": output_dir, **data, **options, **start})


def _intervals(line: CommandLine) -> dict[str, Any]:
    every, seconds = line["local_eval_frequency"], line["save_checkpoints_secs"]
    scores_on_the_way = line["schedule"] != "train" or line["eval_early_stopping_steps"]
    return {
        "log_every": line.given.get("log_step_count_steps"),
        "eval_every": every if scores_on_the_way else 0,
        "checkpoint_every": 0 if seconds else every,
        "checkpoint_minutes": seconds / 60,
        "keep_checkpoints": line["keep_checkpoint_max"] or _EVERY_CHECKPOINT,
    }


def _early_stopping(line: CommandLine) -> dict[str, Any]:
    if not (steps := line["eval_early_stopping_steps"]):
        return {}
    if not line["local_eval_frequency"]:
        raise UserError("--eval_early_stopping_steps needs evaluations. Give --local_eval_frequency above 0.")
    metric = line["eval_early_stopping_metric"].rpartition("/")[2]  # It may be a whole TensorBoard tag.
    if metric not in METRIC_SIGNS:
        raise UserError(
            f"--eval_early_stopping_metric={metric} is not computed. Choose from {', '.join(METRIC_SIGNS)}."
        )
    minimized = METRIC_SIGNS[metric] < 0
    if line.given.get("eval_early_stopping_metric_minimize", minimized) != minimized:
        better = "lower" if minimized else "higher"
        raise UserError(
            f"--eval_early_stopping_metric_minimize contradicts {metric}, where {better} is better. Remove it."
        )
    return {
        "patience": math.ceil(steps / line["local_eval_frequency"]),
        "stop_metric": metric,
        "min_gain": line["eval_early_stopping_metric_delta"],
    }


def _warm_start(line: CommandLine, output_dir: Store) -> dict[str, Any]:
    if not line["warm_start_from"] or Run(output_dir).steps():
        return {}
    parent = line.store("warm_start_from", "the model to start from")
    if folder := original_model(parent):
        # Not a temporary folder: the printed commands should work again.
        model, parent = {"t2t_train_dir": parent, "t2t_checkpoints": 1}, output_dir / "warm_start"
        if not (folder.hparams_file.exists() or folder.flags.get("hparams_set")):  # Bare checkpoint files.
            model |= {"t2t_hparams_set": line["hparams_set"], "t2t_hparams": line.given.get("hparams")}
        line.run("import_t2t", {**model, **vocabulary_options(line), "output_dir": parent})
    return {"warm_start_from": parent, "checkpoint": "last"}


def _dev_text(line: CommandLine, scratch: Path) -> str | None:
    """The dev shard as a corpus in `scratch`. Without one, `evaluate` takes the run's own sets."""
    if not (line["data_dir"] and line.problem) or line.native.keys() & {"dev", "test"}:
        return None
    folder = DataFolder(line.store("data_dir", "the folder of the dev shard").path)
    if not folder.problems():
        return None
    if not folder.shards(line.problem, "dev"):
        raise UserError(f"{folder.path} has no {line.problem.base}-dev shard. Check --problem and --data_dir.")
    _, vocabulary = read_vocabulary(line.native.get("vocab_file"), [folder], line.problem)
    from app.importing.t2t.shards import Shards  # Every command imports this module, and few read shards.

    (dev,) = Shards(folder, line.problem, vocabulary).dev_sets()
    sides = {scratch / "source": dev.sources, scratch / "reference": dev.references[0]}
    for path, lines in sides.items():
        path.write_bytes("".join(f"{text}\n" for text in lines).encode())
    return ",".join(map(str, sides))


def datagen(line: CommandLine) -> None:
    store, problem = _problem_data(line)
    if problem.base in DataFolder(store.path).problems():
        log.info("%s has the shards of %s already, and the trainer reads them.", store, problem.base)
    else:
        line.run("datagen", {**_dataset_options(line, store, problem), "seed": line.given.get("random_seed")})


def _problem_data(line: CommandLine) -> tuple[Store, Problem]:
    if not line.problem:
        raise UserError("--problem is missing: give the name of the data in --data_dir.")
    return line.store("data_dir", "the folder of the data"), line.problem


def _dataset_options(line: CommandLine, data_dir: Store, problem: Problem) -> dict[str, Any]:
    """For a problem without shards: a dataset that is there, or the text to build one from."""
    if line.native.get("train") or line.native.get("download"):
        if problem.is_reversed and not problem.names_languages and not line.native.keys() >= {*LANGUAGE_FLAGS}:
            raise UserError(
                f"--problem={problem.name} does not name its languages. Give --source_lang and --target_lang "
                "in the direction to train."
            )
        # Otherwise the corpus gives its own languages.
        return {"data_dir": data_dir, **(problem.languages() if problem.names_languages else {})}
    manifest = read_manifest(data_dir.path) if Dataset.exists(data_dir) else None
    # Given the download's flags again, `datagen` checks that the existing dataset was built from them.
    was_downloaded = manifest and manifest.get("recipe", {}).get("download")
    if (was_downloaded or not manifest) and (download := problem.download_options()):
        return {"data_dir": data_dir, **download, "download_dir": line.given.get("tmp_dir")}
    if not manifest:
        found = ", ".join(DataFolder(data_dir.path).problems()) or "none"
        raise UserError(
            f"--problem={problem.name} has no shards in {data_dir} (problems there: {found}), and is not a corpus "
            "that `download` knows. Check both flags, or add --train=CORPUS and --dev=CORPUS with its text."
        )
    if "imported" in manifest:
        held = manifest["imported"]["problem"]
        fits = held == problem.name
    else:
        held = Direction.of(*manifest["directions"][0])
        fits = held.closeness(*problem.languages().values()) or not (problem.names_languages or problem.is_reversed)
    if not fits:
        raise UserError(f"the dataset in {data_dir} is {held}, not --problem={problem.name}. Give another --data_dir.")
    return {"data_dir": data_dir}
