"""One chunk: a stretch of input lines, and the file that holds their records under a header of their origin."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from data_gen.base.atomic import write_bytes
from data_gen.base.stored import INVALID

# A chunk of very long lines ends early, so that memory is bounded whatever the input.
_MOST_CHARACTERS = 4_000_000


@dataclasses.dataclass(frozen=True)
class Origin:
    """All that a chunk's records depend on. No path or time is part of it."""

    first_line: int  # From 0.
    lines: int
    input_sha256: str
    model_sha256: str
    settings: dict[str, Any]  # Keyed by the names that messages use, such as --beam_size.


@dataclasses.dataclass(frozen=True)
class _Header:
    origin: Origin
    records_sha256: str


@dataclasses.dataclass(frozen=True)
class Fault:
    kind: Literal["missing", "damaged", "stale", "foreign"]
    cause: str


def cut(lines: Iterable[str], most_lines: int) -> Iterator[tuple[int, list[str]]]:
    """Yields the number of each chunk's first line, and its lines."""
    first, characters = 0, 0
    held: list[str] = []
    for line in lines:
        held.append(line)
        characters += len(line)
        if len(held) == most_lines or characters >= _MOST_CHARACTERS:
            yield first, held
            first, held, characters = first + len(held), [], 0
    if held:
        yield first, held


def text_sha256(lines: Sequence[str]) -> str:
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()


@dataclasses.dataclass(frozen=True)
class Chunk:
    """The file at `path`, which should have come from `origin`."""

    path: Path
    origin: Origin

    def write(self, pairs: Sequence[Mapping[str, str]]) -> None:
        records = "".join(json.dumps({"translation": pair}, ensure_ascii=False) + "\n" for pair in pairs).encode()
        header = _Header(self.origin, hashlib.sha256(records).hexdigest())
        write_bytes(self.path, json.dumps(dataclasses.asdict(header)).encode() + b"\n" + records)

    def fault(self) -> Fault | None:
        """What the header alone shows to be wrong."""
        found = self._open(whole=False)
        return found if isinstance(found, Fault) else None

    def read(self) -> bytes | Fault:
        """The records as JSON Lines, or why they must not be used."""
        return self._open(whole=True)

    def _open(self, whole: bool) -> bytes | Fault:
        try:
            with self.path.open("rb") as file:
                header = msgspec.json.decode(file.readline(), type=_Header)
                fault = self._compare(header.origin)
                records = file.read() if whole and not fault else b""
        except FileNotFoundError:
            return Fault("missing", "it has not been translated")
        except INVALID:
            return Fault("damaged", "its header cannot be read")
        if whole and not fault and hashlib.sha256(records).hexdigest() != header.records_sha256:
            return Fault("damaged", "its records do not match their checksum")
        return fault or records

    def _compare(self, found: Origin) -> Fault | None:
        wanted = self.origin
        if found.model_sha256 != wanted.model_sha256:
            return Fault("foreign", "another model or checkpoint made it")
        for name in (*wanted.settings, *found.settings):
            if (then := found.settings.get(name)) != (now := wanted.settings.get(name)):
                return Fault("foreign", f"{name} was {json.dumps(then)} then and is {json.dumps(now)} now")
        if found != wanted:
            span = f"{wanted.first_line + 1:,} to {wanted.first_line + wanted.lines:,}"
            return Fault("stale", f"it was not made from what are now lines {span} of --input")
        return None
