"""`t2t-bleu`, which is sacreBLEU with its international tokenizer."""

import contextlib
import io
import json

from app.importing.t2t.programs.command_line import CommandLine
from data_gen.errors import UserError

_VARIANTS = {"both": ("uncased", "cased"), "uncased": ("uncased",), "cased": ("cased",)}


def bleu(line: CommandLine) -> None:
    """Prints the lines that scripts look for."""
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
