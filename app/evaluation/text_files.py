"""Reads files of translations and references that must match line for line."""

from pathlib import Path

from app.config.general import local_path
from app.config.scoring import TextFileOptions
from data_gen.base.lines import read_verbatim
from data_gen.errors import UserError


def read_aligned(files: TextFileOptions, encoding: str | None) -> tuple[list[list[str]], list[list[str]]]:
    """The lines of each file of hypotheses, and of each file of references."""
    if not files.references:
        raise UserError("--references is missing: give the file of reference translations.")
    systems = [local_path("hypotheses", value) for value in files.hypotheses]
    references = [local_path("references", part) for value in files.references for part in _listed(value)]
    texts = {path: read_verbatim(path, encoding) for path in (*references, *systems)}
    count = len(texts[references[0]])
    for path, lines in texts.items():
        if len(lines) != count:
            raise UserError(
                f"{path} has {len(lines)} lines, but {references[0]} has {count}. They must match line for line."
            )
    if not count:
        raise UserError(f"{references[0]} is empty, so there is nothing to score.")
    return [texts[path] for path in systems], [texts[path] for path in references]


def _listed(value: str) -> list[str]:
    """`a,b` is two files, unless a file has that very name."""
    return [value] if Path(value).exists() else value.split(",")
