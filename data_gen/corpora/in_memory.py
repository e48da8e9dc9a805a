"""Corpora that a Python program holds. They are written to private files of JSON Lines for as long as a call lasts."""

import contextlib
import fcntl
import hashlib
import itertools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import IO, Any

from data_gen.base.errors import UserError
from data_gen.base.paths import cache_folder
from data_gen.storage.atomic import make_directory

_PAIR = "Give (source, target) pairs, or records such as {'en': ..., 'de': ...}."


@contextlib.contextmanager
def kept_files() -> Iterator[contextlib.ExitStack]:
    """Holds what `corpus_values` writes. Then deletes every file that no call holds, also those of killed calls."""
    try:
        with contextlib.ExitStack() as held:
            yield held
    finally:
        for path in _folder().glob("*"):
            with contextlib.suppress(OSError), path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _is_at(file, path):
                    path.unlink()


def with_keywords(message: str) -> str:
    """A message as the caller should read it, who gave text and knows nothing of its file."""
    file = rf"{re.escape(str(_folder()))}/(train|dev|test)-[0-9a-f]{{16}}\.jsonl"
    return re.sub(rf"(?:--\w+=(?:[\w.+-]+=)?)?{file}", r"the text given as \1=", message)


def _folder() -> Path:
    return cache_folder() / "corpora"


def _is_at(file: IO[bytes], path: Path) -> bool:
    return path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat())


def corpus_values(flag: str, given: Any, held: contextlib.ExitStack) -> list[str]:
    """The values of --train, --dev or --test for a path, a list of paths, records, or a dict of either by name."""
    if not isinstance(given, Mapping):
        return _paths(flag, given, held)
    if "train" in given and (held_out := given.keys() & {"dev", "validation", "test"}):
        raise UserError(f"{flag}= holds several splits, such as {min(held_out)!r}. Give one, as in dataset['train'].")
    values = []
    for name, corpus in given.items():
        if not re.fullmatch(r"\w[\w.+-]{0,99}", str(name)):
            raise UserError(f"{flag}=: {name!r} cannot be the name of a corpus. Use letters, digits and . _ + -")
        if len(paths := _paths(flag, corpus, held)) != 1:
            raise UserError(f"{flag}[{name!r}] is not one corpus. A dict names corpora, and not columns. {_PAIR}")
        values.append(f"{name}={paths[0]}")
    return values


def _paths(flag: str, corpus: Any, held: contextlib.ExitStack) -> list[str]:
    if corpus is None or (flag != "train" and isinstance(corpus, list | tuple) and not corpus):
        return []
    if isinstance(corpus, str | os.PathLike):
        return [os.fspath(corpus)]
    if hasattr(corpus, "itertuples"):  # A pandas DataFrame iterates over the names of its columns.
        corpus = corpus.to_dict("records")
    if isinstance(corpus, Set):
        raise UserError(f"{flag}= is a set, whose order differs from one process to the next. Give sorted(...) of it.")
    try:
        items = iter(corpus)
    except TypeError:
        raise UserError(f"{flag}= must be a path or an iterable, and not {type(corpus).__name__}. {_PAIR}") from None
    if not (first := list(itertools.islice(items, 1))):
        raise UserError(f"{flag}= is empty. A generator can be read only once, so make it anew for each call.")
    if not isinstance(first[0], str | os.PathLike):
        return [_written(flag, itertools.chain(first, items), held)]
    paths = [*first, *items]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UserError(f"{flag}= mixes paths and other items. For several corpora, give a dict of them by name.")
    return list(map(os.fspath, paths))


def _written(flag: str, items: Iterable[Any], held: contextlib.ExitStack) -> str:
    """The file is named by its content, so every worker and every later call gives the same flag."""
    folder, digest = _folder(), hashlib.sha256()
    try:
        make_directory(folder)
        folder.chmod(0o700)
    except OSError as error:
        raise UserError(
            f"{flag}= is kept in {folder}, which cannot be written: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that can."
        ) from None
    with tempfile.TemporaryFile(dir=folder) as text:
        for line in _lines(flag, items):
            digest.update(line)
            text.write(line)
        path = folder / f"{flag}-{digest.hexdigest()[:16]}.jsonl"
        while True:  # Another call may delete the file before this one has its lock.
            file = held.enter_context(os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b"))
            fcntl.flock(file, fcntl.LOCK_SH)
            if _is_at(file, path):
                break
        if os.fstat(file.fileno()).st_size != text.tell():  # Calls that write at once write the same bytes.
            text.seek(0)
            shutil.copyfileobj(text, file)
            file.flush()
    return str(path)


def _lines(flag: str, items: Iterable[Any]) -> Iterator[bytes]:
    """A line for each item, so that a message's line number counts items. What JSON cannot hold is not text."""
    encoder = json.JSONEncoder(ensure_ascii=False, default=lambda _: None)
    for number, item in enumerate(items):
        yield encoder.encode(_record(flag, number, item)).encode(errors="backslashreplace") + b"\n"


def _record(flag: str, number: int, item: Any) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return {str(key): _record(flag, number, v) if isinstance(v, Mapping) else v for key, v in item.items()}
    sides = list(item) if isinstance(item, Iterable) and not isinstance(item, str | bytes | Set) else []
    # None and NaN stand for a missing side, which is dropped and counted as in a file.
    if len(sides) != 2 or not all(isinstance(side, str | float | None) for side in sides):
        raise UserError(f"{flag}[{number}] is {item!r:.80}. {_PAIR}")
    return {"source": sides[0], "target": sides[1]}
