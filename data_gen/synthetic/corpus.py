"""A synthetic corpus in the making: which chunks are still to do, doing them, and joining them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from data_gen.base.atomic import is_descriptor, output_file
from data_gen.base.lines import read_lines
from data_gen.errors import UserError
from data_gen.synthetic.chunks import Chunk, Fault, Origin, cut, text_sha256

log = logging.getLogger(__name__)

# Gets a chunk's lines and the number of the first, and returns a pair, by language, for each that is not blank.
MakePairs = Callable[[list[str], int], Sequence[dict[str, str]]]

_TRANSLATE = "Wait for the other shards, or run the command without --join and --shard to translate what is left."
_REDO = "Undo that change, give another --output, or add --redo_chunks (without --join) to replace such chunks."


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
        self._model_sha256, self._settings = model_sha256, {"--chunk_lines": chunk_lines, **settings}
        self.chunks: list[Chunk] = []
        has_text = False
        for chunk, lines in self._read_input():
            self.chunks.append(chunk)
            has_text = has_text or any(lines)
        if not has_text:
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
            origin = Origin(first, len(lines), text_sha256(lines), self._model_sha256, self._settings)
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
