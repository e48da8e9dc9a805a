"""The main pass: cleans and encodes a corpus into a spool, checks it, then stores it without its repeats."""

import dataclasses
import functools
import hashlib
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from data_gen.build.cleaning import DUPLICATE, EMPTY, TOO_LONG, Cleaner, Tally, example, loss_warnings, nothing_left
from data_gen.build.duplicates import DuplicateFinder
from data_gen.build.workers import workers
from data_gen.checks import alignment
from data_gen.corpora.batch import Batch
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset.arrays import EncodedText
from data_gen.dataset.writer import DatasetWriter, id_type
from data_gen.options import DataOptions
from data_gen.vocabulary import Vocabulary, add_tag
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary

SAMPLE_PAIRS = 2000  # The first pairs of each corpus, for the checks that need text.
_SAMPLE_CHARACTERS = 1000
_CACHE_BYTES = 40_000_000
_BYTES_AN_ENTRY = 150
_END = "\n"  # Stands for EOS among the words. Normalised text never holds it.


class BulkEncoder:
    """Gives the ids of `Vocabulary.encode`, with EOS.

    Where no piece spans a space, each word is encoded once and then looked up, which is several times faster.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._type = id_type(vocabulary)
        self._by_word = isinstance(vocabulary, SentencePieceVocabulary) and vocabulary.encodes_words_apart()
        # The bytes of each word's ids, as Latin-1, because Python joins strings much faster than bytes.
        self._words: dict[str, str] = {}
        self._bytes = 0

    def encode(self, texts: list[str]) -> EncodedText:
        eos = self.vocabulary.eos_id
        words = f" {_END} ".join([*texts, ""]).split(" ") if self._by_word else []
        # In a language without spaces, few "words" would come again.
        if len(words) < 3 * len(texts) or not texts:
            ids, lengths = EncodedText.of(self.vocabulary.encode(texts), self._type)
            return EncodedText(np.insert(ids, np.cumsum(lengths), eos), lengths + 1)
        self._remember(set(words))
        ids = np.frombuffer("".join(map(self._words.__getitem__, words)).encode("latin-1"), self._type)
        return EncodedText(ids, np.diff(np.flatnonzero(ids == eos), prepend=-1).astype(np.int32))

    def _remember(self, words: set[str]) -> None:
        if not self._words or self._bytes > _CACHE_BYTES:
            eos = np.array(self.vocabulary.eos_id, self._type)
            self._words, self._bytes = {_END: eos.tobytes().decode("latin-1")}, 0
        new = list(words.difference(self._words))
        ids, lengths = EncodedText.of(self.vocabulary.encode(new), self._type)
        content, ends = ids.tobytes().decode("latin-1"), (np.cumsum(lengths) * self._type.itemsize).tolist()
        self._words.update(zip(new, map(content.__getitem__, map(slice, [0, *ends], ends)), strict=True))
        self._bytes += _BYTES_AN_ENTRY * len(new) + len(content) + 2 * sum(map(len, new))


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
    job = functools.partial(_encode, cleaner, BulkEncoder(writer.vocabulary), options)
    with workers(job, "Encoding", corpora, options) as results:
        for files in corpora:
            with tempfile.TemporaryDirectory(dir=writer.scratch) as folder:
                spool = _Spool(Path(folder))
                findings[files.name] = found = spool.fill(results(files))
                if found.read:
                    found.warnings += alignment.check_corpus(files.name, found.read, spool.features, options)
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
    lengths = np.stack([side.lengths for side in sides])
    # A user's own model may normalise a sentence away.
    is_empty, is_long = lengths.min(axis=0) == 1, lengths.max(axis=0) > options.max_length
    screened.drop(EMPTY, is_empty)
    screened.drop(TOO_LONG, is_long[~is_empty])
    places = np.column_stack([np.full(len(batch), batch.file), np.fromiter(batch.lines, int)])[screened.kept]
    findings = Findings(len(batch), screened.dropped, screened.repaired)
    if batch.lines[0] <= 5 * SAMPLE_PAIRS:  # Only the first pairs of a corpus are sampled.
        pairs = itertools.islice(zip(screened.sources, screened.targets, strict=True), SAMPLE_PAIRS)
        findings.first_pairs = [(s[:_SAMPLE_CHARACTERS], t[:_SAMPLE_CHARACTERS]) for s, t in pairs]
    return _Encoded(
        [*itertools.chain.from_iterable(side.select(~(is_empty | is_long)) for side in sides), places],
        screened.digests[screened.kept],
        alignment.measure(screened.sources, screened.targets),
        screened.content(),
        findings,
    )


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
                self._duplicates.add(chunk.digests)
                self._chunks += 1
                digest.update(chunk.content)
                total.read += chunk.findings.read
                total.dropped.merge(chunk.findings.dropped)
                total.repaired.merge(chunk.findings.repaired)
                total.first_pairs += chunk.findings.first_pairs[: SAMPLE_PAIRS - len(total.first_pairs)]
        total.text_digest = digest.hexdigest()
        return total

    def features(self, start: int, stop: int) -> np.ndarray:
        return np.memmap(self._features, alignment.FEATURES, "r")[start:stop]

    def drain(self, found: Findings, vocabulary: Vocabulary, options: DataOptions) -> Iterator[list[EncodedText]]:
        repeats = None if options.keep_duplicates else self._duplicates.repeats()
        with self._tokens.open("rb") as file:
            for _ in range(self._chunks):
                source_ids, source_lengths, target_ids, target_lengths, places = (np.load(file) for _ in range(5))
                sides = [EncodedText(source_ids, source_lengths), EncodedText(target_ids, target_lengths)]
                if repeats is not None:
                    here, repeats = np.array(repeats[: len(places)]), repeats[len(places) :]
                    show = functools.partial(_decoded_example, vocabulary, sides, places)
                    found.dropped.add(DUPLICATE, np.flatnonzero(here), show)
                    sides = [side.select(~here) for side in sides]
                yield sides


def _decoded_example(vocabulary: Vocabulary, sides: list[EncodedText], places: np.ndarray, row: int) -> dict[str, str]:
    rows = [ids[lengths[:row].sum() :][: lengths[row] - 1].tolist() for ids, lengths in sides]
    source, target = vocabulary.decode(rows)
    return example(places[row, 0], places[row, 1], source, target)
