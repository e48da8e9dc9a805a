"""The readers of parallel text. Each turns files into batches of rows, as yet unnormalised."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from data_gen.base.charsets import decode
from data_gen.base.decompression import read_blocks
from data_gen.base.lines import split_lines
from data_gen.corpora import json_lines, side_by_side, tables, tmx
from data_gen.corpora.batch import Batch, gather
from data_gen.corpora.columns import Wanted
from data_gen.corpora.specs import plain_name

_TABLES = (".tsv", ".tab", ".csv")
_JSON = (".jsonl", ".ndjson", ".json")


def read_part(
    paths: Sequence[Path],
    wanted: Wanted,
    encoding: str | None,
    lenient: bool = False,
    on_read: Callable[[int], None] | None = None,
) -> Iterator[Batch]:
    """Reads one bilingual file, or several files line by line. `lenient` marks invalid bytes and goes on."""
    if len(paths) > 1:
        texts = [decode(read_blocks(path, on_read), str(path), encoding, lenient) for path in paths]
        return side_by_side.read(paths, [split_lines(*each) for each in zip(texts, map(str, paths), strict=True)])
    name, suffix = str(paths[0]), plain_name(paths[0]).suffix.lower()
    blocks = read_blocks(paths[0], on_read)
    head = next(blocks, b"")
    text = decode(itertools.chain([head], blocks), name, tmx.declared_encoding(head) or encoding, lenient)
    start = next(text, "")
    text = itertools.chain([start], text)
    if suffix == ".tmx" or (suffix not in _TABLES and re.match(r"\s*<(\?xml|!DOCTYPE|tmx)", start)):
        return gather(tmx.read(text, name, wanted, lenient))
    lines = enumerate(itertools.chain.from_iterable(split_lines(text, name)), 1)
    if suffix in _JSON or (suffix not in _TABLES and re.match(r'[\s\[]*\{\s*"', start)):
        return gather(json_lines.read(lines, name, wanted))
    return gather(tables.read(lines, name, wanted, suffix))
