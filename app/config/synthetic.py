"""The options of making a synthetic corpus."""

import dataclasses
import re
from pathlib import Path

from app.config.general import StreamOptions, local_path
from data_gen.base.decompression import SUFFIXES
from data_gen.base.schema import Section, option
from data_gen.errors import UserError


@dataclasses.dataclass(frozen=True)
class ChunkOptions(Section):
    """Chunks, which are kept in the folder OUTPUT.chunks."""

    chunk_lines: int = option(
        5000, "Input lines in a chunk. A kill loses at most one chunk's work.", minimum=1, maximum=1_000_000
    )
    shard: str | None = option(None, "I/N: of N jobs, this is job I, from 0. It takes every Nth chunk.")
    join: bool = option(False, "Translate nothing: only check the chunks and join them.")
    redo_chunks: bool = option(False, "Replace chunks that were made from other text, weights or settings.")

    def check(self) -> None:
        self.share()
        if self.join and (self.shard or self.redo_chunks):
            raise UserError("--join translates nothing, so it takes no --shard or --redo_chunks. Remove one of them.")

    def share(self) -> tuple[int, int]:
        """This job's number, and the number of jobs."""
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", self.shard or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise UserError(f"--shard={self.shard} is not allowed: write I/N with I from 0 to N-1, as in 0/4 to 3/4.")
        return int(match[1]), int(match[2])


def text_and_corpus(streams: StreamOptions) -> tuple[Path, Path]:
    """The file to translate and the file to write."""
    text = local_path("input", streams.input, "the text to translate, one sentence a line")
    corpus = local_path("output", streams.output, "the corpus to write, such as synthetic.jsonl")
    if corpus.suffix.lower() in (".tsv", ".tab", ".csv", ".tmx", *SUFFIXES):
        raise UserError(f"--output={corpus} will hold plain JSON Lines, not {corpus.suffix}. End its name in .jsonl.")
    return text, corpus
