"""Reads dev and test sets."""

from collections.abc import Sequence

from data_gen.dataset import EvalSet
from data_gen.lines import read_lines, read_verbatim
from data_gen.options import DataOptions
from data_gen.specs import locate


def read_eval_sets(specs: Sequence[str], role: str, options: DataOptions) -> list[EvalSet]:
    return [
        EvalSet(
            each.name,
            list(read_lines(each.parts[0][0], options.encoding)),
            [read_verbatim(path, options.encoding) for path in each.parts[0][1:]],
            options.tags.get(each.name),
        )
        for each in locate(specs, role, options)
    ]
