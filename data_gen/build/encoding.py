"""The main pass: cleans and encodes a corpus into a spool, then stores it without its repeats."""

import dataclasses
import functools
import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_gen.build import cleaning
from data_gen.build.cleaning import DUPLICATE, EMPTY, TOO_LONG, Cleaner, CorpusReport, Pairs, Survey, list_line
from data_gen.build.duplicates import DuplicateFinder
from data_gen.build.workers import workers
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset.arrays import EncodedText
from data_gen.dataset.writer import DatasetWriter, id_type
from data_gen.options import DataOptions
from data_gen.text.directions import Directions, Task
from data_gen.vocabulary import Vocabulary, add_tag
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary
from data_gen.vocabulary.sides import Side

_MOST_FILE_WARNINGS = 10
_CACHE_BYTES = 40_000_000
_BYTES_AN_ENTRY = 150
_END = "\n"  # Stands for EOS among the words. Normalised text never holds it.


class BulkEncoder:
    """Gives the ids of a side's `encode`, after its prefix and with EOS.

    Where no piece spans a space, each word is encoded once and then looked up, which is several times faster.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._type = id_type(vocabulary)
        self._by_word = isinstance(vocabulary, SentencePieceVocabulary) and vocabulary.encodes_words_apart()
        # The bytes of each word's ids, as Latin-1, because Python joins strings much faster than bytes.
        self._words: dict[str, str] = {}
        self._bytes = 0

    def encode(self, texts: list[str], side: Side | None = None) -> EncodedText:
        eos, side = self.vocabulary.eos_id, side or self.vocabulary.target
        words = f" {_END} ".join([*texts, ""]).split(" ") if self._by_word else []
        # In a language without spaces, few "words" would come again.
        if len(words) < 3 * len(texts) or not texts:
            rows = side.encode(texts)
            ids, lengths = EncodedText.of([[*side.prefix, *row] for row in rows] if side.prefix else rows, self._type)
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
class _Encoded:
    # Of the kept pairs: source ids and lengths, target ids and lengths, and their indices in the batch.
    # Then the indices of the dropped pairs, and the bytes of their lines in the list.
    arrays: list[np.ndarray]
    digests: np.ndarray
    read: int


def tasks_of(files: CorpusFiles, directions: Directions) -> list[Task]:
    """A corpus is used as it is read, and turned round if that is wanted and people wrote both its sides."""
    back = Task(files.direction.reversed, files.tag)
    is_turned = back != files.task and back.direction in directions and not files.is_synthetic
    return [files.task, back] if is_turned else [files.task]


def encode_corpora(
    corpora: Sequence[CorpusFiles],
    surveys: Mapping[str, Survey],
    cleaner: Cleaner,
    options: DataOptions,
    writer: DatasetWriter,
) -> dict[str, CorpusReport]:
    """Adds each corpus to the writer. Where the way back is wanted too, it is read again and added turned round."""
    reports: dict[str, CorpusReport] = {}
    directions = writer.directions
    job = functools.partial(_encode, cleaner, BulkEncoder(writer.vocabulary), directions, options.max_length)
    with workers("Encoding", corpora, options, job, surveys) as results:
        for files in corpora:
            name, survey = files.name, surveys[files.name]
            for task in tasks_of(files, directions):
                chunks = results(files, task, report := CorpusReport())
                entry = _store(directions.name(files.given_name, task.direction), task, chunks, report, options, writer)
                if task == files.task:  # The way back is not described again.
                    reports[name] = report
                    entry.update(reading=report.reading.lines(), notes=[*files.notes, *survey.notes])
            if files.direction.reversed in directions and len(directions) > 1 and files.is_synthetic:
                writer.corpora[name]["notes"].append("it is synthetic, so it is used only in its own direction")
            report = reports[name]
            report.warnings += survey.warnings
            report.warnings += [f"Corpus {name}: {text}" for text in report.reading.warnings[:_MOST_FILE_WARNINGS]]
            report.warnings += survey.health.warnings + cleaning.loss_warnings(name, report.read, report.dropped)
    for pair in directions.pairs:
        own = {files.name: reports[files.name] for files in corpora if {*files.direction} == {*pair}}
        if own and not any(writer.corpora[name]["kept"] for name in own):
            raise cleaning.nothing_left(own)
    return reports


def _store(
    name: str, task: Task, chunks: Iterator[_Encoded], report: CorpusReport, options: DataOptions, writer: DatasetWriter
) -> dict[str, Any]:
    """Holds an encoded corpus on disk until its repeats are known, then writes what is kept. Returns its entry."""
    with tempfile.TemporaryDirectory(dir=writer.scratch) as scratch:
        folder = Path(scratch)
        duplicates, starts = DuplicateFinder(folder), [1]  # Each chunk's first row.
        with (folder / "tokens").open("wb") as tokens:
            for chunk in chunks:
                for array in chunk.arrays:
                    # np.save reports a full disk without its error number.
                    np.lib.format.write_array_header_1_0(tokens, np.lib.format.header_data_from_array_1_0(array))
                    tokens.write(array.tobytes())
                duplicates.add(chunk.digests)
                starts.append(starts[-1] + chunk.read)
        repeats = None if options.keep_duplicates else duplicates.repeats()
        kept = _without_repeats(folder, starts[:-1], repeats, report, writer.vocabulary.towards(task.direction))
        entry = writer.add_corpus(name, task, kept)
        writer.add_dropped(entry, folder / "dropped")
    entry.update(
        read=report.read,
        dropped=dict(report.dropped.counts),
        repaired=dict(report.repaired.counts),
        examples=report.dropped.examples | report.repaired.examples,
    )
    return entry


def _encode(
    cleaner: Cleaner, encoder: BulkEncoder, directions: Directions, longest: int, pairs: Pairs, task: Task
) -> _Encoded:
    cleaner.clean(pairs)
    sources, targets = pairs.kept_text()
    if task.direction != pairs.languages:  # After cleaning, so that both directions lose the same pairs.
        sources, targets = targets, sources
    if tag := directions.source_tag(task):
        sources = [add_tag(tag, source) for source in sources]
    vocabulary = encoder.vocabulary.towards(task.direction)
    source, target = vocabulary.source, vocabulary.target
    sides = [encoder.encode(sources, source), encoder.encode(targets, target)]
    lengths = np.stack([side.lengths for side in sides])
    # A user's own model may normalise a sentence away.
    is_empty = (lengths[0] == len(source.prefix) + 1) | (lengths[1] == len(target.prefix) + 1)
    has_unknown = _holds(sides[0], source.unknown_id) | _holds(sides[1], target.unknown_id)
    fit = np.ones(len(sources), bool)
    rules = {EMPTY: is_empty, TOO_LONG: lengths.max(axis=0) > longest, "unknown_characters": has_unknown}
    for reason, breaks in rules.items():
        pairs.drop(reason, breaks[fit])
        fit &= ~breaks
    listed = pairs.listed()
    dropped = np.fromiter(listed, int), np.frombuffer("".join(listed.values()).encode(), np.uint8)
    arrays = [*itertools.chain.from_iterable(side.select(fit) for side in sides), pairs.kept, *dropped]
    return _Encoded(arrays, pairs.digests[pairs.kept], len(pairs.batch))


def _holds(text: EncodedText, token: int | None) -> np.ndarray:
    """Whether each sentence has that id."""
    holds = np.zeros(len(text.lengths), bool)
    if token is not None:
        holds[np.searchsorted(np.cumsum(text.lengths), np.flatnonzero(text.ids == token), "right")] = True
    return holds


def _without_repeats(
    folder: Path, starts: list[int], repeats: np.ndarray | None, report: CorpusReport, vocabulary: Vocabulary
) -> Iterator[list[EncodedText]]:
    """Also writes the list of dropped pairs, with the repeats in their places among the others."""
    with (folder / "tokens").open("rb") as file, (folder / "dropped").open("wb") as dropped:
        for start in starts:
            source_ids, source_lengths, target_ids, target_lengths, kept, lost, text = (np.load(file) for _ in range(7))
            sides = [EncodedText(source_ids, source_lengths), EncodedText(target_ids, target_lengths)]
            lines = dict(zip(lost.tolist(), text.tobytes().splitlines(keepends=True), strict=True))
            if repeats is not None:
                here, repeats = np.array(repeats[: len(kept)]), repeats[len(kept) :]
                texts = map(_decoded, (vocabulary.source, vocabulary.target), (side.select(here) for side in sides))
                rows = list(zip(map(report.places.at, (start + kept[here]).tolist()), *texts, strict=True))
                report.dropped.add(DUPLICATE, rows, lambda row: cleaning.example(*row))
                lines.update(zip(kept[here].tolist(), (list_line(DUPLICATE, *x).encode() for x in rows), strict=True))
                sides = [side.select(~here) for side in sides]
            dropped.writelines(lines[index] for index in sorted(lines))
            yield sides


def _decoded(side: Side, text: EncodedText) -> list[str]:
    ids, ends = text.ids.tolist(), np.cumsum(text.lengths).tolist()
    return side.decode([ids[start : end - 1] for start, end in itertools.pairwise([0, *ends])]) if ends else []
