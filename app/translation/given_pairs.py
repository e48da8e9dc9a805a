"""Reads the pairs of `--score_pairs`. Scores are matched to pairs by position, so none may be dropped."""

import contextlib
import functools
import logging
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from data_gen.base.lines import normalise, raw_lines
from data_gen.corpora.corpus import read_strictly, wanted_columns
from data_gen.corpora.specs import locate
from data_gen.options import DataOptions

log = logging.getLogger(__name__)

_Part = tuple[Path, ...]


class GivenPairs:
    """The constructor reads the whole corpus once, so that a bad row is reported before any work.

    A pipe cannot be read twice, so it is copied to a temporary file that lasts as long as `stack`.
    """

    def __init__(self, spec: str, options: DataOptions, stack: contextlib.ExitStack) -> None:
        (corpus,) = locate([spec], "score_pairs", options)
        self._wanted, self._encoding = wanted_columns(corpus.name, options), options.encoding
        parts = [tuple(_rereadable(path, stack) for path in part) for part in corpus.parts]
        self._parts = [(part, self._is_plain(part)) for part in parts]
        self._warn_once = functools.cache(log.warning)
        self.count = sum(1 for _ in self)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for part, plain in self._parts:
            rows = (
                (line.partition("\t")[::2] for line in raw_lines(part[0], self._encoding))
                if plain
                else read_strictly(part, self._wanted, self._encoding, "score_pairs", self._warn_once)
            )
            yield from ((normalise(row[0]), normalise(row[1])) for row in rows)

    def _is_plain(self, part: _Part) -> bool:
        """Whether each line is SOURCE<TAB>TARGET or blank. The reader of tables would pass over blank rows."""
        if len(part) > 1 or self._wanted.explicit:
            return False
        for number, line in enumerate(raw_lines(part[0], self._encoding), 1):
            if line.count("\t") != 1 and normalise(line):
                return False
            if number == 1 and self._wanted.find(line.split("\t"), f"{part[0]}, line 1"):
                return False
        return True


def _rereadable(path: Path, stack: contextlib.ExitStack) -> Path:
    if path.is_file():
        return path
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name)
    with path.open("rb") as stream, copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return copy
