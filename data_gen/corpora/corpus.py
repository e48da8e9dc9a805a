"""Reads a corpus in any format: leniently for training, and strictly where every row is scored."""

import collections
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from data_gen.base.charsets import decode
from data_gen.base.decompression import read_blocks
from data_gen.base.lines import split_lines
from data_gen.corpora import json_lines, side_by_side, tables, tmx
from data_gen.corpora.batch import TITLE, Batch, gather
from data_gen.corpora.columns import Wanted
from data_gen.corpora.specs import CorpusFiles, plain_name
from data_gen.errors import UserError
from data_gen.options import DataOptions

# Invalid bytes, or half a character written as a JSON escape.
NOT_UNICODE = re.compile("[\ud800-\udfff]")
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


def wanted_columns(name: str, options: DataOptions) -> Wanted:
    chosen = options.chosen_columns
    columns = chosen.get(name) or chosen.get(None)
    return Wanted(columns, explicit=True) if columns else Wanted([options.source_lang, options.target_lang])


def read_batches(
    files: CorpusFiles, options: DataOptions, on_read: Callable[[int], None] | None = None
) -> Iterator[Batch]:
    """The rows of a training corpus, up to `--limit`."""
    wanted, count = wanted_columns(files.name, options), 0
    for number, part in enumerate(files.parts, 1):
        batches = read_part(part, wanted, options.encoding, options.skip_undecodable, on_read)
        for batch in batches:
            batch.file = number if len(files.parts) > 1 else 0
            if options.limit is not None and count + len(batch) >= options.limit:
                yield batch.first(options.limit - count)
                if len(part) > 1:  # Read to the end, so that unequal line counts are still reported.
                    collections.deque(batches, maxlen=0)
                return
            count += len(batch)
            yield batch


def read_strictly(
    part: Sequence[Path], wanted: Wanted, encoding: str | None, flag: str, warn: Callable[[str], None]
) -> Iterator[tuple[str, ...]]:
    """The rows of files that are scored. A title is skipped with a warning, and any other bad row is an error."""
    for batch in read_part(part, wanted, encoding):
        for index, row in enumerate(zip(*batch.columns, strict=True)):
            fault, place = batch.faults.get(index), f"{part[0]}, line {batch.lines[index]}"
            if fault and fault.reason == TITLE:
                warn(f"{place} is taken for a title, and is not scored.")
            elif fault or any(map(NOT_UNICODE.search, row)):
                cause = fault.reason.replace("_", " ") if fault else "invalid Unicode"
                raise UserError(f"{place}: {cause}. Every row of --{flag} is scored, so mend or remove this one.")
            else:
                yield row
