"""A synthetic corpus in the making: which chunks are still to do, doing them, and joining them."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from data_gen.base.errors import UserError
from data_gen.corpora.files import SYNTHETIC
from data_gen.storage.atomic import is_descriptor, output_file, write_bytes
from data_gen.storage.stored import INVALID
from data_gen.text.lines import read_lines

log = logging.getLogger(__name__)

# Gets a chunk's lines and the number of the first, and returns a pair, by language, for each that it translated.
MakePairs = Callable[[list[str], int], Sequence[dict[str, str]]]

# A chunk of very long lines ends early, so that memory is bounded whatever the input.
_MOST_CHARACTERS = 4_000_000
_TRANSLATE = "Wait for the other shards, or run the command without --join and --shard to translate what is left."
_REDO = "Undo that change, give another --output, or add --redo_chunks (without --join) to replace such chunks."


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


@dataclasses.dataclass(frozen=True)
class Chunk:
    """The records of a stretch of input lines, in a file whose header must name this `origin`."""

    path: Path
    origin: Origin

    def write(self, pairs: Sequence[Mapping[str, str]]) -> None:
        marked = ({"translation": pair, "made_by": SYNTHETIC} for pair in pairs)
        records = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in marked).encode()
        header = _Header(self.origin, hashlib.sha256(records).hexdigest())
        write_bytes(self.path, json.dumps(dataclasses.asdict(header)).encode() + b"\n" + records)

    def fault(self) -> Fault | None:
        """What the header alone shows to be wrong."""
        found = self.read(whole=False)
        return found if isinstance(found, Fault) else None

    def read(self, whole: bool = True) -> bytes | Fault:
        """The records as JSON Lines, or why they must not be used. Without `whole`, only the header is read."""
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
        expected = self.origin
        if found.model_sha256 != expected.model_sha256:
            return Fault("foreign", "another model or checkpoint made it")
        for name in (*expected.settings, *found.settings):
            if (then := found.settings.get(name)) != (now := expected.settings.get(name)):
                return Fault("foreign", f"{name} was {json.dumps(then)} then and is {json.dumps(now)} now")
        if (found.first_line, found.input_sha256) != (expected.first_line, expected.input_sha256):
            span = f"{expected.first_line + 1:,} to {expected.first_line + expected.lines:,}"
            return Fault("stale", f"it was not made from what are now lines {span} of --input")
        return None


class SyntheticCorpus:
    """Reads the input once to learn which chunks there must be. It never holds more than one chunk's text."""

    def __init__(
        self,
        source: Path,
        encoding: str | None,
        output: Path,
        chunk_lines: int,
        model_sha256: str,
        settings: dict[str, Any],
    ) -> None:
        if not source.is_file():
            raise UserError(f"--input={source} is not a file. Give one that can be read again, not a pipe or a folder.")
        if output.is_dir() or (output.exists() and output.samefile(source)):
            raise UserError(f"--output={output} is a folder, or the input itself. Give a new file.")
        if is_descriptor(output) or output.is_char_device():
            raise UserError(
                f"--output={output} has no folder in which to keep the chunks. Give a file or a named pipe."
            )
        self.output, self.folder = output, output.with_name(f"{output.name}.chunks")
        self._source, self._encoding, self._chunk_lines = source, encoding, chunk_lines
        as_stored = json.loads(json.dumps(settings))  # A header has lists for tuples.
        self._model_sha256, self._settings = model_sha256, {"--chunk_lines": chunk_lines, **as_stored}
        self.chunks: list[Chunk] = []
        self.sentences = 0  # The lines that are not blank.
        for chunk, lines in self._read_input():
            self.chunks.append(chunk)
            self.sentences += sum(map(bool, lines))
        if not self.sentences:
            raise UserError(f"--input={source} holds no text. Give one sentence a line.")

    def to_do(self, shard: int, shards: int, redo: bool) -> list[Chunk]:
        """The chunks that one job must translate. Chunks of another model or input are refused before any work."""
        if redo:
            for path in self._surplus():
                path.unlink(missing_ok=True)
        else:
            self._refuse(["stale", "foreign"])
        left = []
        for chunk in self.chunks[shard::shards]:
            if isinstance(found := chunk.read(), Fault):
                left.append(chunk)
                if found.kind != "missing":
                    log.warning("%s is %s, and is translated again: %s.", chunk.path, found.kind, found.cause)
        return left

    def translate(self, chunks: Sequence[Chunk], make_pairs: MakePairs) -> None:
        left = {chunk.path: chunk for chunk in chunks}
        for chunk, lines in self._read_input():
            if left.get(chunk.path) == chunk:
                chunk.write(make_pairs(lines, chunk.origin.first_line))
                del left[chunk.path]
            if not left:
                return
        raise UserError(f"--input={self._source} changed while it was being translated. Run the command again.")

    def unfinished(self) -> int:
        return sum(chunk.fault() is not None for chunk in self.chunks)

    def join(self) -> int:
        """Writes the corpus, whole or not at all, and returns its number of pairs."""
        self._refuse(["stale", "foreign", "damaged", "missing"])
        pairs = 0
        with output_file(self.output) as file:
            for chunk in self.chunks:
                if isinstance(records := chunk.read(), Fault):
                    raise _refusal([(chunk.path, records)])
                file.write(records)
                pairs += records.count(b"\n")
        return pairs

    def _read_input(self) -> Iterator[tuple[Chunk, list[str]]]:
        for index, (first, lines) in enumerate(cut(read_lines(self._source, self._encoding), self._chunk_lines)):
            text_sha256 = hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()
            origin = Origin(first, len(lines), text_sha256, self._model_sha256, self._settings)
            yield Chunk(self.folder / f"{index:06}.chunk", origin), lines

    def _surplus(self) -> list[Path]:
        return sorted(set(self.folder.glob("[0-9]*.chunk")) - {chunk.path for chunk in self.chunks})

    def _refuse(self, kinds: Sequence[str]) -> None:
        faults = [(chunk.path, fault) for chunk in self.chunks if (fault := chunk.fault())]
        faults += [(path, Fault("foreign", "--input has no such chunk")) for path in self._surplus()]
        for kind in kinds:
            if found := [(path, fault) for path, fault in faults if fault.kind == kind]:
                raise _refusal(found)


def _refusal(faults: Sequence[tuple[Path, Fault]]) -> UserError:
    path, fault = faults[0]
    more = f" So are {len(faults) - 1} more." if len(faults) > 1 else ""
    remedy = _REDO if fault.kind in ("stale", "foreign") else _TRANSLATE
    return UserError(f"the chunk {path} is {fault.kind}: {fault.cause}.{more} {remedy}")
