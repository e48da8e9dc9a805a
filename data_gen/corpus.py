"""Reads a corpus."""

from collections.abc import Iterator

from data_gen.errors import UserError
from data_gen.lines import read_lines
from data_gen.options import DataOptions
from data_gen.specs import locate


def read_pairs(spec: str, options: DataOptions) -> Iterator[tuple[str, str]]:
    for source, target in locate([spec], "train", options)[0].parts:
        sources, targets = (
            list(read_lines(source, options.encoding)),
            list(read_lines(target, options.encoding)),
        )
        if len(sources) != len(targets):
            raise UserError(f"{source} has {len(sources)} lines but {target} has {len(targets)}.")
        yield from zip(sources, targets, strict=True)
