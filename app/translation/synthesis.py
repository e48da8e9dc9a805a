"""Monolingual text and a trained run to a synthetic corpus. TensorFlow is loaded only if a chunk is left to do."""

import dataclasses
import hashlib
import json
import logging
from typing import Any

from app.cluster.group import WorkerGroup
from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions, TagOptions
from app.config.general import CheckpointOptions, LocationOptions, StreamOptions
from app.config.settings import Settings
from app.config.synthetic import ChunkOptions, text_and_corpus
from app.config.translating import warn_of_idle_flags
from app.runs.checkpoints import weights_sha256
from app.runs.trained_model import TrainedModel
from data_gen.base.console import progress
from data_gen.options import DataOptions
from data_gen.synthetic.chunks import Chunk
from data_gen.synthetic.corpus import SyntheticCorpus

log = logging.getLogger(__name__)


class Synthesis:
    """With `backward`, the input is the target side of the corpus; otherwise it is the source side."""

    def __init__(self, settings: Settings, backward: bool) -> None:
        self._settings, self._backward = settings, backward
        text, output = text_and_corpus(settings.section(StreamOptions))
        location, choice = settings.section(LocationOptions).run, settings.section(CheckpointOptions).checkpoint
        self._snapshot = TrainedModel.open(location, choice)
        self._run = run = self._snapshot.run
        self._search = settings.section(SearchOptions, run.record.options)
        self._sampling, data = settings.section(SamplingOptions), settings.section(DataOptions)
        self._seed, self._tag = data.seed, run.check_tag(settings.section(TagOptions).source_tag)
        self._reads, self._writes = run.languages
        self._chunks = settings.section(ChunkOptions)
        warn_of_idle_flags(settings)
        self.corpus = SyntheticCorpus(
            text, data.encoding, output, self._chunks.chunk_lines, self._model_sha256(), self._decoding()
        )

    def complete(self) -> None:
        """Does this job's share. The job that finds every chunk done joins them, and prints a summary."""
        corpus, options = self.corpus, self._chunks
        if not options.join:
            left = corpus.to_do(*options.share(), options.redo_chunks)
            log.info(
                "Translating %d of %d chunks from %s into %s, with step %d.",
                *(len(left), len(corpus.chunks), self._reads, self._writes, self._snapshot.checkpoint.step),
            )
            if left:
                self._translate(left)
            if options.shard and (unfinished := corpus.unfinished()):
                log.info("This shard is done. The last to finish joins the corpus; %d chunks are left.", unfinished)
                return
        pairs = corpus.join()
        print(json.dumps({"output": str(corpus.output), "pairs": pairs, "chunks": len(corpus.chunks)}))

    def _model_sha256(self) -> str:
        # The checkpoint's own hash is of the live weights, but a run with EMA translates with their average.
        weights = weights_sha256(self._snapshot.weights)
        return hashlib.sha256(f"{weights}/{self._run.record.vocabulary_sha256}".encode()).hexdigest()

    def _decoding(self) -> dict[str, Any]:
        """The settings that shape the records, and no others: jobs may differ in their devices and batches."""
        flags = {"sampling": self._sampling.sampling, **dataclasses.asdict(self._search), "source_tag": self._tag}
        del flags["decode_batch_size"]
        if self._sampling.sampling:
            del flags["beam_size"], flags["alpha"]
            flags |= {**dataclasses.asdict(self._sampling), "seed": self._seed}
        return {
            "the command": "backtranslate" if self._backward else "distill",
            "the direction": f"{self._reads} to {self._writes}",
            **{f"--{name}": value for name, value in flags.items()},
        }

    def _pair(self, line: str, translation: str) -> dict[str, str]:
        languages, sides = [self._reads, self._writes], [line, translation]
        if self._backward:
            languages, sides = languages[::-1], sides[::-1]
        return dict(zip(languages if self._reads != self._writes else ["source", "target"], sides, strict=True))

    def _translate(self, chunks: list[Chunk]) -> None:
        team, batches = WorkerGroup(), chunks[0].origin.lines / self._search.decode_batch_size
        team.start(self._settings.section(DeviceOptions), decoding_batches=batches)
        from app.decoding.decoder import Decoder
        from app.translation.loading import load_model
        from app.translation.translator import Translator, warn_of_limits

        model = load_model(self._run, self._snapshot.weights, team.strategy)
        decoder = Decoder([model], self._run.vocabulary, self._search, self._sampling)
        translator = Translator(decoder, team.devices, self._run.record.longest_source)
        split = cut_off = 0
        with progress("Translating", sum(chunk.origin.lines for chunk in chunks)) as advance:

            def make_pairs(lines: list[str], first: int) -> list[dict[str, str]]:
                nonlocal split, cut_off
                found = translator.translate(lines, tag=self._tag, seed=self._seed, first_line=first, advance=advance)
                split += sum(best.pieces > 1 for best, *_ in found)
                cut_off += sum(best.cut_off for best, *_ in found)
                return [self._pair(line, best.text) for line, (best, *_) in zip(lines, found, strict=True) if line]

            self.corpus.translate(chunks, make_pairs)
        warn_of_limits(split, cut_off, "--input")
