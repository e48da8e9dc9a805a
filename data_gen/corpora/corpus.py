"""Reads a corpus in any format: leniently for training, and strictly where every row is scored."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora.batch import TITLE, UNFINISHED, Batch, Fault, Reading
from data_gen.corpora.columns import Selection
from data_gen.corpora.files import Source
from data_gen.corpora.parts import open_part
from data_gen.corpora.specs import CorpusFiles
from data_gen.options import DataOptions
from data_gen.text.languages import Direction
from data_gen.text.lines import normalise

# Invalid bytes, or half a character written as a JSON escape.
NOT_UNICODE = re.compile("[\ud800-\udfff]")
_MOST_DESCRIBED = 5
_SAMPLE_CHARACTERS = 60

# The texts of a row, or none if it is left out, and its key.
ScoredRow = tuple[tuple[str, ...], str]


@dataclasses.dataclass
class ReadReport:
    """How the files of a corpus or a set were read, for its summary. Files that were read alike share an entry."""

    samples: dict[str, str] = dataclasses.field(default_factory=dict)  # A pair, by how it was read.
    warnings: list[str] = dataclasses.field(default_factory=list)

    def add(self, reading: Reading, within: str = "") -> Iterator[Batch]:
        """Passes the batches on, and takes a sample from them."""
        self.warnings += [f"in file {within.split()[-1]}, {text}" if within else text for text in reading.warnings]
        for batch in reading.batches:
            batch.within += within
            if reading.how not in self.samples:
                for line, row, _ in batch.rows():
                    if not isinstance(row, Fault) and all(pair := [_shortened(text) for text in row[:2]]):
                        self.samples[reading.how] = f"{batch.place(line)}: {' -> '.join(pair)}"
                        break
            yield batch

    def lines(self) -> list[str]:
        shown = itertools.islice(self.samples.items(), _MOST_DESCRIBED)
        lines = [line for how, sample in shown for line in (f"read as {printable(how)}", sample)]
        if len(self.samples) > _MOST_DESCRIBED:
            lines.append(f"and in {len(self.samples) - _MOST_DESCRIBED} more ways")
        return lines


def printable(text: str) -> str:
    return NOT_UNICODE.sub("\ufffd", text)


def _shortened(text: str) -> str:
    text = printable(normalise(text[: 10 * _SAMPLE_CHARACTERS]))
    return text if len(text) <= _SAMPLE_CHARACTERS else f"{text[: _SAMPLE_CHARACTERS - 3]}..."


def selection_for(name: str, options: DataOptions, direction: Direction | None = None) -> Selection:
    chosen = options.chosen_columns
    return Selection(direction or options.direction, chosen.get(name) or chosen.get(None) or (), corpus=name)


def read_batches(
    files: CorpusFiles,
    options: DataOptions,
    on_read: Callable[[int], None] | None = None,
    report: ReadReport | None = None,
) -> Iterator[Batch]:
    """The rows of a training corpus, up to `--limit`."""
    selection, count, report = selection_for(files.given_name, options, files.direction), 0, report or ReadReport()
    for number, part in enumerate(files.parts, 1):
        reading = open_part(part, selection, options.encoding, options.skip_undecodable, on_read)
        for batch in report.add(reading, f" of file {number}" if len(files.parts) > 1 else ""):
            if options.limit is not None and count + len(batch) >= options.limit:
                yield batch.part(0, options.limit - count)
                if len(part) > 1:  # Read to the end, so that unequal line counts are still reported.
                    collections.deque(reading.batches, maxlen=0)
                return
            count += len(batch)
            yield batch


def read_strictly(
    part: Sequence[Source],
    selection: Selection,
    encoding: str | None,
    flag: str,
    warn: Callable[[str], None],
    report: ReadReport | None = None,
) -> Iterator[tuple[str, ...]]:
    """The rows of files that are scored, as `rows_to_score` gives them."""
    reading = open_part(part, dataclasses.replace(selection, scored=True), encoding)
    reading.batches = (report or ReadReport()).add(dataclasses.replace(reading, warnings=[]))
    return (texts for texts, _ in rows_to_score(reading, " and ".join(map(str, part)), flag, warn) if texts)


def rows_to_score(reading: Reading, name: str, flag: str, warn: Callable[[str], None]) -> Iterator[ScoredRow]:
    """A bad row is an error. A title, or a unit that its file marks as unfinished, is left out with a warning."""
    for text in reading.warnings:
        warn(f"{name}: {text}")
    unfinished: dict[str, list[str]] = {}
    for batch in reading.batches:
        for line, row, key in batch.rows():
            if not isinstance(row, Fault) and not any(map(NOT_UNICODE.search, row)):
                yield tuple(row), key
                continue
            reason = row.reason if isinstance(row, Fault) else "invalid_Unicode"
            if reason == TITLE:
                warn(f"{name}, {batch.place(line)} is taken for a title, and is not scored.")
            elif reason in UNFINISHED:
                unfinished.setdefault(reason, []).append(batch.place(line))
            else:
                raise UserError(
                    f"{name}, {batch.place(line)}: {reason.replace('_', ' ')}. "
                    f"Every row of --{flag} is scored, so mend or remove this one."
                )
            yield (), key
    for reason, places in unfinished.items():
        warn(f"{name}: left out {len(places):,} as {reason.replace('_', ' ')}, the first at {places[0]}.")
