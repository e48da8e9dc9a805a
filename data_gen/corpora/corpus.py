"""Reads a corpus in any format."""

import collections
import re
from collections.abc import Callable, Iterator

from data_gen.corpora import read_part
from data_gen.corpora.batch import Batch
from data_gen.corpora.columns import Wanted
from data_gen.corpora.specs import CorpusFiles
from data_gen.options import DataOptions

# Invalid bytes, or half a character written as a JSON escape.
NOT_UNICODE = re.compile("[\ud800-\udfff]")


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
                if len(part) > 1:  # Only their ends can show that two files are out of step.
                    collections.deque(batches, maxlen=0)
                return
            count += len(batch)
            yield batch
