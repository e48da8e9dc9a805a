"""Reads the files of a --memory. The index of a large one is kept in the user's cache."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import logging
import math
import threading
import time
import zipfile
from collections.abc import Iterator, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from app.translation.memory.entries import Entries, Entry
from data_gen.base.errors import UserError
from data_gen.base.paths import cache_folder
from data_gen.corpora.batch import Fault
from data_gen.corpora.corpus import NOT_UNICODE, selection_for
from data_gen.corpora.parts import open_part
from data_gen.corpora.specs import CorpusFiles, locate
from data_gen.formats import State
from data_gen.options import DataOptions
from data_gen.storage import atomic
from data_gen.text.languages import Direction, Language

log = logging.getLogger(__name__)

MOST_ENTRIES = 5_000_000  # A memory is held in RAM, where a million entries take about a gigabyte.
_FORMAT = 1  # Of a cached index. Raise it when the same files would give another.
_FEWEST_CACHED, _UNUSED_SECONDS = 20_000, 30 * 86_400
_SAMPLED_CHARACTERS = 400, 2000
_LANGUAGE_MARGIN = 15  # In py3langid's score, over the root of the length. Close relatives differ by less.


class MemoryFiles:
    """The values of --memory. Making one reads them. Threads may share it."""

    def __init__(self, specs: Sequence[str], data: DataOptions) -> None:
        self._specs, self._data, self._lock = specs, data, threading.Lock()
        self._read: dict[Direction, list[_Files]] = {}
        self.entries(data.direction)

    def entries(self, direction: Direction) -> tuple[Entries, ...]:
        """Of each memory, in the direction of `data` or the opposite one."""
        with self._lock:
            if direction not in self._read:
                swapped = direction != self._data.direction
                self._read[direction] = [_Files(spec, self._data, swapped) for spec in self._specs]
            return tuple(each.entries() for each in self._read[direction])


class _Files:
    """One value of --memory. Making one reads it."""

    def __init__(self, spec: str, data: DataOptions, swapped: bool) -> None:
        """`data` has the languages and the flags for reading. `swapped` makes sources of the targets."""
        self._spec, self._data, self._swapped, self._flag = spec, data, swapped, f"--memory={spec}"
        (self._files,) = locate([spec], "memory", data)
        if self._files.machine_text:
            raise UserError(
                f"{self._flag} was written by a model. Give translations that a person has made or checked."
            )
        self._seen = _signature(self._files)
        self._entries = self._load()

    def entries(self) -> Entries:
        """As the files are now. While they are being written, or are damaged, the earlier entries hold."""
        if (signature := _signature(self._files)) != self._seen:
            self._seen = signature
            try:
                self._entries = self._load()
            except (UserError, OSError) as error:
                log.warning("%s has changed, and is used as it was before: %s", self._flag, error)
        return self._entries

    def _load(self) -> Entries:
        cache = self._cache_file()
        entries = cache and _cached(cache)
        if not entries:
            pairs = list(self._read())
            self._check_languages(pairs)
            entries = (
                Entries.of(Entry(b, a, context) for a, b, context in pairs) if self._swapped else Entries.of(pairs)
            )
            if cache and len(entries) >= _FEWEST_CACHED:
                _store(entries, cache)
        direction = self._data.direction.reversed if self._swapped else self._data.direction
        log.log(
            logging.INFO if entries else logging.WARNING,
            "%s has %s entries from %s.",
            self._flag,
            f"{len(entries):,}",
            direction,
        )
        return entries

    def _read(self) -> Iterator[Entry]:
        """What its file marks as unfinished, or lacks a language, is counted. A row that cannot be read is an error."""
        selection = dataclasses.replace(selection_for(self._files.name, self._data), with_codes=True)
        left_out, rows = collections.Counter[str](), 0
        for part in self._files.parts:
            reading = open_part(part, selection, self._data.encoding)
            for warning in reading.warnings:
                log.warning("%s: %s", self._flag, warning)
            for batch in reading.batches:
                if (rows := rows + len(batch)) > MOST_ENTRIES:
                    raise UserError(f"{self._flag} has more than {MOST_ENTRIES:,} rows, the limit. Give a part of it.")
                for line, row, context in batch.rows():
                    if isinstance(row, Fault) and row.reason != State.MALFORMED:
                        left_out[row.reason.replace("_", " ")] += 1
                    elif isinstance(row, Fault) or NOT_UNICODE.search(row[0] + row[1] + context):
                        raise UserError(
                            f"{self._flag}, {batch.place(line)} cannot be read as a pair. Mend or remove it."
                        )
                    elif row[0].strip() and row[1].strip():
                        yield Entry(row[0], row[1], context)
                    elif row[0].strip() or row[1].strip():
                        left_out["blank on one side"] += 1
        if left_out:
            log.info("%s: left out %s.", self._flag, ", ".join(f"{n:,} as {why}" for why, n in left_out.items()))

    def _check_languages(self, pairs: Sequence[Entry]) -> None:
        """By a sample of the sentences, since many files do not say what they are in."""
        sample = [each for each in pairs[:: 1 + len(pairs) // 1000] if each.source != each.target]
        for side, language in enumerate(self._data.direction):
            text = " ".join(each[side][:100] for each in sample if len(each[side]) > 20)
            if other := _other_language(text[: _SAMPLED_CHARACTERS[1]], language):
                raise UserError(
                    f"{self._flag}: its {Entry._fields[side]}s are in {other.english_name}, but the model translates "
                    f"{self._data.direction}. Give a memory of these languages, with the source first."
                )

    def _cache_file(self) -> Path | None:
        """Named for which files these are, then for what they hold. A pipe can be read only once, so it has none."""
        paths, data = self._files.paths, self._data
        if not all(path.is_file() for path in paths):
            return None
        which = [*(path.resolve() for path in paths), self._files.members, data.direction, self._swapped]
        content = [_FORMAT, _release(), data.encoding, data.columns, self._files.name]
        for path in paths:
            with path.open("rb") as file:
                content.append(hashlib.file_digest(file, "sha256").hexdigest())
        name = "-".join(hashlib.sha256(ascii(each).encode()).hexdigest()[:24] for each in (which, content))
        return cache_folder() / "memories" / f"{name}.npz"


def _signature(files: CorpusFiles) -> list[tuple[int, ...]]:
    with contextlib.suppress(OSError):
        return [(s.st_ino, s.st_size, s.st_ctime_ns) for s in (path.stat() for path in files.paths if path.is_file())]
    return []


def _release() -> str:
    with contextlib.suppress(PackageNotFoundError):
        return version("lockstep-mt")
    return ""


def _cached(file: Path) -> Entries | None:
    with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(file) as stored:
        entries = Entries(dict(stored))
        file.touch()
        return entries
    return None


def _store(entries: Entries, file: Path) -> None:
    """The folder holds the user's text. So it is private, and loses earlier versions and what is long unused."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for other in file.parent.iterdir():
            is_earlier = other.name.startswith(file.name.partition("-")[0])
            if is_earlier or time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                other.unlink(missing_ok=True)
        with atomic.atomic_file(file) as output:
            np.savez(output, allow_pickle=False, **entries.arrays)
    except OSError as error:
        log.info("The index cannot be kept in %s (%s), so it will be made again.", file.parent, error.strerror)


def _other_language(text: str, expected: Language) -> Language | None:
    """The language of a text, if that is clearly not the expected one."""
    if len(text) < _SAMPLED_CHARACTERS[0] or expected.script != Language(expected.base).script:
        return None
    scores = dict(reversed(_identifier().rank(text.lower())))  # A language with two scripts keeps its better score.
    best = max(scores, key=lambda code: scores[code] if code != "zxx" else -math.inf)
    margin = (scores[best] - scores.get(expected.base, math.inf)) / math.sqrt(len(text))
    return Language(best) if margin > _LANGUAGE_MARGIN else None


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)
