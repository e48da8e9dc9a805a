"""Reads a tensor2tensor model: its hparams, and its checkpoints as Lockstep's weights."""

import logging
from collections.abc import Iterator
from typing import Any

from app.config.model import ModelOptions, RegularizationOptions
from app.config.settings import section_of
from app.importing.t2t.folders import ImportOptions, TrainFolder
from app.importing.t2t.hparam_tables import FIXED_IN_TRAINING
from app.importing.t2t.hparams import Hparams
from app.runs.checkpoints import Arrays
from app.runtime.startup import load_tensorflow
from data_gen.base.errors import UserError

log = logging.getLogger(__name__)

# How long tensor2tensor lets a translation grow.
LENGTH_LIMIT = {"max_length_ratio": 1.0, "extra_length": 100}


def require_transformer(where: str, model: str) -> None:
    if model != "transformer":
        raise UserError(f"{where}--model={model} is not supported. Lockstep has only --model=transformer.")


def read_hparams(folder: TrainFolder, options: ImportOptions) -> Hparams:
    """As tensor2tensor's decoder does: hparams.json over the set, and the user's own over both."""
    require_transformer(f"{folder.path}: ", folder.flags.get("model", "transformer"))
    if (stored := folder.stored_hparams()) is not None:
        where, unused = str(folder.hparams_file), (options.t2t_unused_hparams or "").replace(" ", "").split(",")
        remedy = "If the Transformer never read it, name it in `import_t2t --t2t_unused_hparams`."
        hparams = Hparams().updated({name: stored[name] for name in stored if name not in unused}, where, remedy)
    elif name := options.t2t_hparams_set or folder.flags.get("hparams_set"):
        where = str(folder.path)
        hparams = Hparams.of_set(name, "t2t_hparams_set").overridden("hparams", folder.flags.get("hparams", ""))
    else:
        raise UserError(f"{folder.path} has no hparams.json. Give --t2t_hparams_set, and --t2t_hparams if it had any.")
    hparams = hparams.overridden("t2t_hparams", options.t2t_hparams or "")
    hparams.require(where, training=False)
    if lacking := hparams.lacking(FIXED_IN_TRAINING):
        log.warning("the model translates as it did, but training on will differ: %s.", "; ".join(lacking))
    return hparams


def stored_options(hparams: Hparams) -> dict[str, Any]:
    """What the run's record says of the model and its search. Its scores are the bare model's, as they were."""
    own = {"source_bias": hparams.values["use_target_space_embedding"], "text_path": False}
    return {**hparams.model_options(), **own, **LENGTH_LIMIT}


def read_checkpoints(
    folder: TrainFolder, hparams: Hparams, vocab_size: int, options: ImportOptions
) -> Iterator[tuple[int, Arrays]]:
    """Each step that `options` ask for with its weights, oldest first."""
    model = section_of(ModelOptions, stored_options(hparams))
    section_of(RegularizationOptions, stored_options(hparams))  # Checks them.
    load_tensorflow()
    from app.importing.t2t.weights import read_weights

    for step, prefix in list(folder.checkpoints.items())[-(options.t2t_checkpoints or 0) :]:
        yield step, read_weights(prefix, model, vocab_size, options.t2t_target_space)
