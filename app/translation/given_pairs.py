"""Reads the pairs of `--score_pairs`. Scores are matched to pairs by position, so none may be dropped."""

import contextlib
import functools
import logging
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from data_gen.corpora.corpus import ReadReport, read_strictly, selection_for
from data_gen.corpora.files import InputFile, Source
from data_gen.corpora.pairs import check_name
from data_gen.corpora.parts import format_of
from data_gen.corpora.specs import locate
from data_gen.options import DataOptions
from data_gen.text.lines import normalise

log = logging.getLogger(__name__)

_Part = tuple[Source, ...]


class GivenPairs:
    """The constructor reads the whole corpus once, so that a bad row is reported before any work.

    A pipe cannot be read twice, so it is copied to a temporary file that lasts as long as `stack`.
    """

    def __init__(self, spec: str, options: DataOptions, stack: contextlib.ExitStack) -> None:
        (corpus,) = locate([spec], "score_pairs", options)
        self._selection, self._encoding = selection_for(corpus.name, options), options.encoding
        parts = [tuple(_rereadable(source, stack) for source in part) for part in corpus.parts]
        self._parts = [(part, self._is_plain(part)) for part in parts]
        self._warn_once, self._report = functools.cache(log.warning), ReadReport()
        self.count = sum(1 for _ in self)
        if lines := self._report.lines():
            log.info("The pairs are %s", "; ".join(lines))

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for part, plain in self._parts:
            rows = (
                (line.partition("\t")[::2] for _, line in InputFile(part[0], self._encoding).lines())
                if plain
                else read_strictly(part, self._selection, self._encoding, "score_pairs", self._warn_once, self._report)
            )
            yield from ((normalise(row[0]), normalise(row[1])) for row in rows)

    def _is_plain(self, part: _Part) -> bool:
        """Whether each line is SOURCE<TAB>TARGET or blank. The reader of tables would pass over blank rows."""
        if len(part) > 1 or self._selection.columns or format_of(file := InputFile(part[0], self._encoding)):
            return False
        for number, line in file.lines():
            if line.count("\t") != 1 and normalise(line):
                return False
            if number == 1 and self._selection.find(line.split("\t"), f"{part[0]}, line 1"):
                return False
        check_name(file, self._selection, [1, 2])
        return True


def _rereadable(source: Source, stack: contextlib.ExitStack) -> Source:
    if not isinstance(source, Path) or source.is_file():
        return source
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), source.name)
    with source.open("rb") as stream, copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return copy
