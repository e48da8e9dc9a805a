"""The main pass: cleans and encodes a corpus into a spool, checks it, then stores it without its repeats."""

import dataclasses
import functools
import hashlib
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from data_gen import checks as alignment
from data_gen.build.cleaning import DUPLICATE, EMPTY, TOO_LONG, Cleaner
from data_gen.build.duplicates import DuplicateFinder
from data_gen.build.report import loss_warnings, nothing_left
from data_gen.build.tally import Tally, example
from data_gen.build.tokens import BulkEncoder
from data_gen.build.workers import Workers
from data_gen.corpora.batch import Batch
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset.writer import DatasetWriter, Tokens
from data_gen.errors import UserError
from data_gen.options import DataOptions
from data_gen.vocabulary import Vocabulary, add_tag

# The alignment check takes some 50 bytes of memory a row, so a larger corpus is checked in parts.
_ALIGNMENT_ROWS = 10_000_000
_SAMPLE_PAIRS = 2000
_SAMPLE_CHARACTERS = 1000


@dataclasses.dataclass
class Findings:
    """What the pass learnt about one corpus."""

    read: int = 0
    dropped: Tally = dataclasses.field(default_factory=Tally)
    repaired: Tally = dataclasses.field(default_factory=Tally)
    warnings: list[str] = dataclasses.field(default_factory=list)
    first_pairs: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    text_digest: str = ""


@dataclasses.dataclass
class _Encoded:
    # Of the kept pairs: source ids and lengths, target ids and lengths, and [pairs, 2] files and lines.
    arrays: list[np.ndarray]
    digests: np.ndarray
    # Of all pairs read.
    features: np.ndarray
    content: bytes
    findings: Findings


def encode_corpora(
    corpora: Sequence[CorpusFiles], cleaner: Cleaner, options: DataOptions, writer: DatasetWriter
) -> dict[str, Findings]:
    """Adds each corpus to the writer."""
    findings = {}
    with Workers(
        functools.partial(_encode, cleaner, BulkEncoder(writer.vocabulary), options), corpora, options
    ) as workers:
        for files in corpora:
            with tempfile.TemporaryDirectory(dir=writer.scratch) as folder:
                spool = _Spool(Path(folder))
                findings[files.name] = found = spool.fill(workers.run("Encoding", files))
                if found.read:
                    found.warnings += _check_alignment(files.name, spool, found.read, options)
                entry = writer.add_corpus(files.name, spool.drain(found, writer.vocabulary, options))
            found.warnings += loss_warnings(files.name, found.read, found.dropped)
            entry.update(
                tag=options.tags.get(files.name),
                read=found.read,
                dropped=dict(found.dropped.counts),
                repaired=dict(found.repaired.counts),
                examples=found.dropped.examples | found.repaired.examples,
            )
    if not any(entry["kept"] for entry in writer.corpora.values()):
        raise nothing_left({name: found.dropped for name, found in findings.items()})
    return findings


def _encode(cleaner: Cleaner, encoder: BulkEncoder, options: DataOptions, batch: Batch, tag: str | None) -> _Encoded:
    screened = cleaner.screen(batch)
    sources, targets = screened.kept_text()
    if tag:
        sources = [add_tag(tag, source) for source in sources]
    sides = [encoder.encode(sources), encoder.encode(targets)]
    lengths = np.stack([side[1] for side in sides])
    # A user's own model may normalise a sentence away.
    is_empty, is_long = lengths.min(axis=0) == 1, lengths.max(axis=0) > options.max_length
    screened.drop(EMPTY, is_empty)
    screened.drop(TOO_LONG, is_long[~is_empty])
    places = np.column_stack([np.full(len(batch), batch.file), np.fromiter(batch.lines, int)])[screened.kept]
    findings = Findings(len(batch), screened.dropped, screened.repaired)
    if batch.lines[0] <= 5 * _SAMPLE_PAIRS:  # Later batches would be sent back for nothing.
        pairs = itertools.islice(zip(screened.sources, screened.targets, strict=True), _SAMPLE_PAIRS)
        findings.first_pairs = [(s[:_SAMPLE_CHARACTERS], t[:_SAMPLE_CHARACTERS]) for s, t in pairs]
    return _Encoded(
        [*itertools.chain.from_iterable(_select(side, ~(is_empty | is_long)) for side in sides), places],
        screened.digests[screened.kept],
        alignment.measure(screened.sources, screened.targets),
        screened.content(),
        findings,
    )


def _select(tokens: Tokens, chosen: np.ndarray) -> Tokens:
    ids, lengths = tokens
    return tokens if chosen.all() else (ids[np.repeat(chosen, lengths)], lengths[chosen])


def _check_alignment(name: str, spool: "_Spool", rows: int, options: DataOptions) -> list[str]:
    count = -(-rows // _ALIGNMENT_ROWS)
    verdicts = []
    for start, stop in itertools.pairwise(rows * index // count for index in range(count + 1)):
        label = f"{name}, counting from its line {start + 1}" if start else name
        verdicts.append(alignment.check(label, spool.features(start, stop)))
    warnings = [warning for verdict in verdicts for warning in verdict.warnings]
    if 2 * sum(not verdict.parallel for verdict in verdicts) >= count and not options.allow_misaligned:
        raise UserError(
            " ".join([f"Corpus {name} is refused, because most of it is not parallel.", *warnings[:5]])
            + " Mend the files, or pass --allow_misaligned to train on them as they are."
        )
    return warnings


class _Spool:
    """Holds an encoded corpus on disk until its repeats are known."""

    def __init__(self, folder: Path) -> None:
        self._tokens, self._features = folder / "tokens", folder / "features"
        self._duplicates = DuplicateFinder(folder)
        self._chunks = 0

    def fill(self, chunks: Iterator[_Encoded]) -> Findings:
        total, digest = Findings(), hashlib.sha256()
        with self._tokens.open("wb") as tokens, self._features.open("wb") as features:
            for chunk in chunks:
                for array in chunk.arrays:
                    # np.save reports a full disk without its error number.
                    np.lib.format.write_array_header_1_0(tokens, np.lib.format.header_data_from_array_1_0(array))
                    tokens.write(array.tobytes())
                features.write(chunk.features.tobytes())
                self._feature_row = np.dtype((chunk.features.dtype, chunk.features.shape[1:]))
                self._duplicates.add(chunk.digests)
                self._chunks += 1
                digest.update(chunk.content)
                total.read += chunk.findings.read
                total.dropped.merge(chunk.findings.dropped)
                total.repaired.merge(chunk.findings.repaired)
                total.first_pairs += chunk.findings.first_pairs[: _SAMPLE_PAIRS - len(total.first_pairs)]
        total.text_digest = digest.hexdigest()
        return total

    def features(self, start: int, stop: int) -> np.ndarray:
        return np.memmap(self._features, self._feature_row, "r")[start:stop]

    def drain(self, found: Findings, vocabulary: Vocabulary, options: DataOptions) -> Iterator[list[Tokens]]:
        repeats = None if options.keep_duplicates else self._duplicates.repeats()
        with self._tokens.open("rb") as file:
            for _ in range(self._chunks):
                source_ids, source_lengths, target_ids, target_lengths, places = (np.load(file) for _ in range(5))
                sides = [(source_ids, source_lengths), (target_ids, target_lengths)]
                if repeats is not None:
                    here, repeats = np.array(repeats[: len(places)]), repeats[len(places) :]
                    show = functools.partial(_decoded_example, vocabulary, sides, places)
                    found.dropped.add(DUPLICATE, np.flatnonzero(here), show)
                    sides = [_select(side, ~here) for side in sides]
                yield sides


def _decoded_example(vocabulary: Vocabulary, sides: list[Tokens], places: np.ndarray, index: int) -> dict[str, str]:
    rows = [ids[lengths[:index].sum() :][: lengths[index] - 1].tolist() for ids, lengths in sides]
    source, target = vocabulary.decode(rows)
    return example(places[index, 0], places[index, 1], source, target)
