"""Tells whether a command line is tensor2tensor's, and which of its programs it was for."""

import logging
from collections.abc import Callable, Sequence

from app.config.settings import Parser
from app.importing.t2t.hparam_tables import SETS
from app.importing.t2t.models import require_transformer
from app.importing.t2t.programs.command_line import IDLE, MARKERS, CommandLine, Dispatch
from app.importing.t2t.programs.inference import averager, bleu, decoder
from app.importing.t2t.programs.training import datagen, trainer
from app.runtime.process import prepare_process

log = logging.getLogger(__name__)

_Program = Callable[[CommandLine], None]

# A script may also put Lockstep's nearest command in place of the program's name.
_BY_COMMAND: dict[str, _Program] = {
    "train": trainer,
    "datagen": datagen,
    "translate": decoder,
    "score": bleu,
    "average": averager,
}
# The first that matches wins: trainer and decoder share their flags, and scripts often give both the same.
_BY_FLAGS: list[tuple[set[str], _Program]] = [
    ({"translation"}, bleu),
    ({"model_dir"}, averager),
    ({"decode_interactive", "score_file", "checkpoint_path"}, decoder),
    ({"schedule", "train_steps", "generate_data"}, trainer),
    ({"decode_from_file", "decode_to_file", "decode_hparams"}, decoder),
    ({"output_dir", "model", "hparams_set", "hparams"}, trainer),
]


def is_tensor2tensor(arguments: Sequence[str]) -> bool:
    names = {argument.lstrip("-").partition("=")[0] for argument in arguments if argument.startswith("-")}
    return bool(names & MARKERS) and (arguments[0].startswith("-") or arguments[0] in _BY_COMMAND)


def run_program(arguments: Sequence[str], parser: Parser, dispatch: Dispatch) -> None:
    """Has `dispatch` run each Lockstep command that the command line stands for."""
    named = _BY_COMMAND.get(arguments[0])
    line = CommandLine.parse(arguments[1:] if named else arguments, parser, dispatch)
    prepare_process(line.native.get("verbose", False))
    if line["registry_help"] or line.native.get("help") or line.native.get("helpfull"):
        print("Models: transformer")
        print("Hparams sets:", ", ".join(SETS))
        print("Problems: any translation problem with data in --data_dir, translate_ende_wmt32k, translate_ende_wmt8k,")
        print("  or a name that --download takes. `lockstep --help` lists Lockstep's own commands.")
        return
    require_transformer("", line["model"])
    if idle := [name for name in line.given if name in IDLE]:
        log.info("Not needed here, and passed over: --%s.", ", --".join(idle))
    given = {name for name, value in line.given.items() if value is not False}
    program = named or next((each for flags, each in _BY_FLAGS if flags & given), datagen)
    program(line)
