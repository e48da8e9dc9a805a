"""Reads the files of a --memory. The index of a large one is kept in the user's cache."""

import collections
import contextlib
import dataclasses
import hashlib
import logging
import math
import threading
import time
import zipfile
from collections.abc import Iterator, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from app.translation.given_files import files_for
from app.translation.memory.entries import Entries, Entry
from data_gen.base.errors import UserError
from data_gen.base.paths import cache_folder
from data_gen.checks.languages import identifier
from data_gen.corpora.batch import Fault
from data_gen.corpora.corpus import NOT_UNICODE, selection_for
from data_gen.corpora.parts import open_part
from data_gen.formats import State
from data_gen.options import DataOptions
from data_gen.storage import atomic
from data_gen.text.languages import Direction, Language

log = logging.getLogger(__name__)

MOST_ENTRIES = 5_000_000  # A memory is held in RAM, where a million entries take about a gigabyte.
_FORMAT = 2  # Of a cached index. Raise it when the same files would give another.
_FEWEST_CACHED, _UNUSED_SECONDS = 20_000, 30 * 86_400
_SAMPLED_CHARACTERS = 400, 2000
_LANGUAGE_ODDS = math.exp(15)  # Those between close relatives are lower.


class MemoryFiles:
    """One value of --memory, for one direction. Making one reads it. Threads may share it."""

    def __init__(self, spec: str, data: DataOptions, direction: Direction) -> None:
        """`data` has the languages that the files may be in, and the flags for reading them."""
        self._spec, self._data, self._direction, self._flag = spec, data, direction, f"--memory={spec}"
        self._lock = threading.Lock()
        self._paths: Sequence[Path] = ()
        self._seen: list[tuple[int, ...]] = []
        self._entries: Entries | str | None = self._load()  # Or why the files cannot be read.

    def entries(self) -> Entries | None:
        """As the files are now. The earlier entries never stand in for them, since the change may be a correction."""
        with self._lock:
            if (signature := _signature(self._paths)) != self._seen:
                try:
                    self._entries = self._load()
                except UserError as error:
                    self._entries, self._seen = f"a memory has changed, and cannot be used now: {error}", signature
            if isinstance(self._entries, str):
                raise UserError(self._entries)
            return self._entries

    def _load(self) -> Entries | None:
        if not (files := files_for(self._spec, "memory", self._data, self._direction)):
            self._seen = _signature(self._paths)
            return None
        if files.machine_text:
            raise UserError(
                f"{self._flag} was written by a model. Give translations that a person has made or checked."
            )
        self._files, self._paths = files, files.paths
        signature = _signature(self._paths)
        cache = self._cache_file()
        entries = cache and _cached(cache)
        if not entries:
            pairs = list(self._read())
            self._check_languages(pairs)
            is_swapped = files.direction != self._direction
            entries = Entries.of(Entry(b, a, context) for a, b, context in pairs) if is_swapped else Entries.of(pairs)
            if cache and len(entries) >= _FEWEST_CACHED:
                _store(entries, cache)
        level = logging.INFO if entries else logging.WARNING
        log.log(level, "%s has %s entries from %s.", self._flag, f"{len(entries):,}", self._direction)
        self._seen = signature
        return entries

    def _read(self) -> Iterator[Entry]:
        """What its file marks as unfinished, or lacks a language, is counted. A row that cannot be read is an error."""
        selection = selection_for(self._files.given_name, self._data, self._files.direction)
        selection = dataclasses.replace(selection, with_codes=True)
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
                        # A space that the source lacks is the file's layout, as after the comma of a typed CSV.
                        yield Entry(row[0], row[1].strip(" ") if row[0] == row[0].strip() else row[1], context)
                    elif row[0].strip() or row[1].strip():
                        left_out["blank on one side"] += 1
        if left_out:
            log.info("%s: left out %s.", self._flag, ", ".join(f"{n:,} as {why}" for why, n in left_out.items()))

    def _check_languages(self, pairs: Sequence[Entry]) -> None:
        """By a sample of the sentences, since many files do not say what they are in."""
        sample = [each for each in pairs[:: 1 + len(pairs) // 1000] if each.source != each.target]
        for side, language in enumerate(self._files.direction):
            text = " ".join(each[side][:100] for each in sample if len(each[side]) > 20)
            if other := _other_language(text[: _SAMPLED_CHARACTERS[1]], language):
                raise UserError(
                    f"{self._flag}: its {Entry._fields[side]}s are in {other.english_name}, but the model translates "
                    f"{self._files.direction}. Give a memory of these languages, with the source first."
                )

    def _cache_file(self) -> Path | None:
        """Named for which files these are, then for what they hold. A pipe can be read only once, so it has none."""
        paths, data = self._files.paths, self._data
        if not all(path.is_file() for path in paths):
            return None
        which = [*(path.resolve() for path in paths), self._files.members, self._files.direction, self._direction]
        content = [_FORMAT, _release(), data.encoding, data.columns, self._files.name]
        for path in paths:
            with path.open("rb") as file:
                content.append(hashlib.file_digest(file, "sha256").hexdigest())
        name = "-".join(hashlib.sha256(ascii(each).encode()).hexdigest()[:24] for each in (which, content))
        return cache_folder() / "memories" / f"{name}.npz"


def _signature(paths: Sequence[Path]) -> list[tuple[int, ...]]:
    with contextlib.suppress(OSError):
        return [(s.st_ino, s.st_size, s.st_ctime_ns) for s in (path.stat() for path in paths if path.is_file())]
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
    chances = {code: chance for code, chance in identifier().rank(text.lower()) if code != "zxx"}
    best = max(chances, key=chances.__getitem__)
    return Language(best) if chances[best] > _LANGUAGE_ODDS * chances.get(expected.base, 1) else None
