"""The programs that follow training: `t2t-decoder`, `t2t-avg-all` and `t2t-bleu`."""

import contextlib
import io
import json
import logging
import tempfile
from pathlib import Path
from typing import Any

from app.config.general import store_at
from app.importing.t2t.folders import step_of
from app.importing.t2t.hparams import Hparams, parse_pairs, typed
from app.importing.t2t.models import LENGTH_LIMIT
from app.importing.t2t.programs.command_line import CommandLine
from app.importing.t2t.programs.originals import as_run, original_model
from app.importing.writing import write_average
from app.runs.averaging import AVERAGED_STEPS, last_steps
from app.runs.checkpoints import Checkpoint
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.storage.atomic import output_file
from data_gen.storage.store import Store

log = logging.getLogger(__name__)

_DECODE_HPARAMS = {
    "beam_size": 4,
    "alpha": 0.6,
    "extra_length": LENGTH_LIMIT["extra_length"],
    "batch_size": 0,
    "return_beams": False,
    "write_beam_scores": False,
    "log_results": True,
}
_VARIANTS = {"both": ("uncased", "cased"), "uncased": ("uncased",), "cased": ("cased",)}


def decoder(line: CommandLine) -> None:
    decoding = _decode_hparams(line["decode_hparams"])
    Hparams().updated(parse_pairs("hparams", line["hparams"]), "--hparams").require("--hparams", training=False)
    task = _task(line, decoding)
    model, checkpoint = _model(line)
    with as_run(line, model) as run:
        options = {"output_dir": run, "checkpoint": checkpoint, **task, **line.device_options()}
        if task.get("output_format") == "jsonl" and task["output"]:
            _translate_with_scores(line, options)
        else:
            line.run("translate", options)


def _decode_hparams(text: str) -> dict[str, Any]:
    pairs = parse_pairs("decode_hparams", text)
    if lacking := [name for name in pairs if name not in _DECODE_HPARAMS]:
        raise UserError(
            f"--decode_hparams: {', '.join(lacking)} is not supported. Choose from {', '.join(_DECODE_HPARAMS)}."
        )
    given = {name: typed(f"--decode_hparams: {name}", pairs[name], _DECODE_HPARAMS[name]) for name in pairs}
    return _DECODE_HPARAMS | given


def _task(line: CommandLine, decoding: dict[str, Any]) -> dict[str, Any]:
    output = line.path("decode_to_file", "a file") if line["decode_to_file"] else None
    if line["score_file"]:
        return {"score_pairs": line["score_file"], "output": output}
    if line["decode_interactive"]:
        source = output = None
    elif line["decode_from_file"]:
        source = line.path("decode_from_file", "the text to translate")
        # The output's default name is the one that tensor2tensor gives it.
        labels = [line["model"], line["hparams_set"], line["problem"], f"beam{decoding['beam_size']}"]
        output = output or Path(".".join([str(source), *filter(None, labels), f"alpha{decoding['alpha']}.decodes"]))
    else:
        raise UserError(
            "there is nothing to decode. Give --decode_from_file, --decode_interactive or --score_file. "
            "`lockstep inspect --split=dev` prints the dev set as text."
        )
    task = {
        "input": source,
        "output": output,
        **{name: decoding[name] for name in ("beam_size", "alpha", "extra_length")},
        "max_length_ratio": LENGTH_LIMIT["max_length_ratio"],
        "min_length": 0,
        "split_sentences": False,
        "protect": False,
        "decode_batch_size": decoding["batch_size"] or None,
    }
    if decoding["return_beams"]:
        task |= {"n_best": decoding["beam_size"], "output_format": "jsonl" if decoding["write_beam_scores"] else "text"}
    return task


def _model(line: CommandLine) -> tuple[Store, str]:
    """The run or the tensor2tensor model, and the `--checkpoint` to take from it."""
    if not line["checkpoint_path"]:
        return line.store("output_dir", "the folder of the model"), "last"
    store = line.store("checkpoint_path", "a checkpoint")
    if original_model(store):
        return store, "last"
    # A script may go on naming a run's checkpoints as tensor2tensor did: RUN/model.ckpt-STEP.
    folders = (store.location.rsplit("/", depth)[0] for depth in (1, 2))
    run = next((folder for folder in map(Store.at, folders) if Run(folder).exists()), None)
    if not run or (step := step_of(store.path.name)) is None:
        raise UserError(f"--checkpoint_path={store} is not a checkpoint. Give FOLDER/model.ckpt-STEP.")
    return run, str(step)


def _translate_with_scores(line: CommandLine, options: dict[str, Any]) -> None:
    """Writes each line's beams as TEXT<TAB>SCORE<TAB>TEXT<TAB>SCORE..."""
    with (
        tempfile.TemporaryDirectory(prefix="lockstep-") as scratch,
        output_file(options["output"], "decode_to_file") as output,
    ):
        beams = Path(scratch, "beams.jsonl")
        line.run("translate", {**options, "output": beams})
        with beams.open("rb") as rows:
            for row in map(json.loads, rows):
                cells = (f"{each['text']}\t{each['score']:.2f}" for each in row["translations"])
                output.write("\t".join(cells).encode() + b"\n")


def averager(line: CommandLine) -> None:
    """Its result is a model folder of its own."""
    target = Run(store_at("output_dir", line["output_dir"] or "avg"))
    if line["n"] < 1:
        raise UserError("--n=0 is not allowed: it must be at least 1.")
    holds_averages = all(AVERAGED_STEPS in Checkpoint.open(target.checkpoint_path(n)).progress for n in target.steps())
    if original_model(target.store) or not holds_averages or (target.exists() and target.record.data_fingerprint):
        raise UserError(f"--output_dir={target.path} already holds a model. Give a new folder for the average.")
    with as_run(line, line.store("model_dir", "the folder of the model"), line["n"]) as store:
        source = Run.open(store)
        steps = last_steps(source, line["n"])
        write_average(target, source, steps)
    log.info("%s now holds the average of steps %s.", target.path, ", ".join(map(str, steps)))


def bleu(line: CommandLine) -> None:
    """sacreBLEU with its international tokenizer. Prints the lines that scripts look for."""
    if line["bleu_variant"] not in _VARIANTS:
        raise UserError(f"--bleu_variant={line['bleu_variant']} is not allowed. Choose from {', '.join(_VARIANTS)}.")
    files = {
        "hypotheses": line.path("translation", "the file of translations"),
        "references": line.path("reference", "the file of reference translations"),
    }
    for variant in _VARIANTS[line["bleu_variant"]]:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            line.run("score", {**files, "tokenize": "intl", "lowercase": variant == "uncased" or None})
        print(f"BLEU_{variant} = {json.loads(printed.getvalue())['bleu']:6.2f}")
