"""Translates monolingual text into a synthetic corpus. TensorFlow starts only if a chunk is left to do."""

import dataclasses
import hashlib
import logging
import re
from pathlib import Path
from typing import Any

from app.config.decoding import TUNED
from app.translation.pipeline import LimitCounts, Pipeline
from data_gen.base.console import progress
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.synthetic.corpus import Chunk, SyntheticCorpus

log = logging.getLogger(__name__)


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


def synthesize(
    pipeline: Pipeline, text: Path, encoding: str | None, output: Path, options: ChunkOptions, *, backward: bool
) -> dict[str, Any] | None:
    """Does this job's share. The job that finds every chunk done joins them, and returns a summary.

    With `backward`, the text is the target side of the corpus; otherwise it is the source side.
    """
    (trained,) = pipeline.trained
    # The checkpoint's own hash is of the live weights, but a run with EMA translates with their average.
    model = hashlib.sha256(f"{trained.sha256}/{trained.run.record.vocabulary_sha256}".encode())
    corpus = SyntheticCorpus(text, encoding, output, options.chunk_lines, model.hexdigest(), _flags(pipeline, backward))
    if not options.join:
        left = corpus.to_do(*options.share(), options.redo_chunks)
        log.info(
            "Translating %d of %d chunks from %s, with step %d.",
            *(len(left), len(corpus.chunks), pipeline.direction, trained.checkpoint.step),
        )
        if left:
            _translate(pipeline, corpus, left, backward)
        if options.shard and (unfinished := corpus.unfinished()):
            log.info("This shard is done. The last to finish joins the corpus; %d chunks are left.", unfinished)
            return None
    pairs = corpus.join()
    if failed := corpus.sentences - pairs:
        log.info("%d lines could not be translated whole, and are left out of the corpus.", failed)
    return {"output": str(corpus.output), "pairs": pairs, "failed": failed, "chunks": len(corpus.chunks)}


def _flags(pipeline: Pipeline, backward: bool) -> dict[str, Any]:
    """The flags that change the translations. Jobs may differ in the others, such as devices and batch size."""
    sampling = pipeline.sampling
    flags = {"sampling": sampling.sampling, **dataclasses.asdict(pipeline.search), "source_tag": pipeline.source_tag}
    del flags["decode_batch_size"]
    path = pipeline.text_path
    flags |= dataclasses.asdict(path.options) | {"glossary": path.glossary and f"SHA-256 {path.glossary.sha256[:16]}"}
    if sampling.sampling:
        flags = {name: value for name, value in flags.items() if name not in ("beam_size", *TUNED)}
        flags |= {**dataclasses.asdict(sampling), "seed": pipeline.seed}
    return {
        "the command": "backtranslate" if backward else "distill",
        "the direction": str(pipeline.direction),
        **{f"--{name}": value for name, value in flags.items()},
    }


def _translate(pipeline: Pipeline, corpus: SyntheticCorpus, chunks: list[Chunk], backward: bool) -> None:
    pipeline.start(chunks[0].origin.lines)
    order, limits = -1 if backward else 1, LimitCounts()
    languages = pipeline.direction[::order]
    keys = languages if languages[0] != languages[1] else ["source", "target"]
    with progress("Translating", sum(chunk.origin.lines for chunk in chunks)) as advance:

        def make_pairs(lines: list[str], first: int) -> list[dict[str, str]]:
            limits.add(found := pipeline.n_best(lines, first_line=first, advance=advance))
            pairs = (
                (line, best.text) for line, (best, *_) in zip(lines, found, strict=True) if line and not best.failed
            )
            return [dict(zip(keys, pair[::order], strict=True)) for pair in pairs]

        corpus.translate(chunks, make_pairs)
    limits.warn("--input")
