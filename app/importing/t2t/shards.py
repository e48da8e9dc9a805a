"""Turns a problem's TFRecord shards into a dataset. Every id stays as it is."""

import dataclasses
import hashlib
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from app.importing.t2t.folders import DataFolder, Problem
from app.runtime.startup import load_tensorflow
from data_gen.base.console import progress
from data_gen.base.errors import UserError
from data_gen.build.cleaning import TOO_LONG, Tally, example
from data_gen.dataset import Dataset, EvalSet
from data_gen.dataset.arrays import EncodedText
from data_gen.dataset.writer import DatasetWriter, id_type, workspace
from data_gen.storage.store import Store
from data_gen.text.directions import Directions, Task
from data_gen.text.languages import Direction
from data_gen.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_FRAME_BYTES = 16  # Around each record: its length, and two checksums.
_CHUNK_PAIRS = 10_000
_SAMPLED_PAIRS = 200


class _Pair(NamedTuple):
    source: list[int]
    target: list[int]
    shard: Path
    record: int


@dataclasses.dataclass(frozen=True)
class Shards:
    folder: DataFolder
    problem: Problem
    vocabulary: Vocabulary

    def import_to(self, store: Store, direction: Direction, max_length: int) -> Dataset:
        """A folder that holds the same import already is left as it is."""
        train, dev, test = (self.folder.shards(self.problem, split) for split in ("train", "dev", "test"))
        if not train:
            raise UserError(f"{self.folder.path} has no {self.problem.base}-train shards. Copy them there.")
        origin = {"problem": self.problem.name, "max_length": max_length, "sha256": self._digest(train + dev + test)}
        with workspace(store) as scratch:
            if Dataset.exists(store):
                dataset = Dataset.open(store)
                if dataset.manifest.get("imported") != origin or dataset.directions != (direction,):
                    raise UserError(f"{store} already holds another dataset. Remove it, or import elsewhere.")
                return dataset
            load_tensorflow()
            sets = {"dev": self._sets("dev", dev, direction), "test": self._sets("test", test, direction)}
            writer, dropped = DatasetWriter(store.path, scratch, self.vocabulary, Directions([direction])), Tally()
            with progress(f"Importing {self.problem.name}", sum(shard.stat().st_size for shard in train)) as advance:
                chunks = self._chunks(self._pairs(train, advance), max_length, dropped)
                entry = writer.add_corpus("train", Task(direction), chunks)
            if not entry["kept"]:
                raise UserError(
                    f"the train shards in {self.folder.path} have no pair within --max_length={max_length}. "
                    "Raise that, or generate them again."
                )
            entry.update(
                read=entry["kept"] + dropped.counts.total(), dropped=dict(dropped.counts), examples=dropped.examples
            )
            writer.publish(sets, imported=origin)
            return Dataset.open(store)

    def dev_sets(self) -> list[EvalSet]:
        load_tensorflow()
        return self._sets(
            "dev", self.folder.shards(self.problem, "dev"), Direction.of(*self.problem.languages().values())
        )

    def sample(self) -> list[tuple[str, ...]]:
        """The sources and the targets of the first pairs."""
        load_tensorflow()
        shards = self.folder.shards(self.problem, "train") or self.folder.shards(self.problem, "dev")
        pairs = itertools.islice(self._pairs(shards[:1], lambda _: None), _SAMPLED_PAIRS)
        return list(zip(*map(self._texts, pairs), strict=True))

    def _digest(self, shards: Sequence[Path]) -> str:
        digest = hashlib.sha256(self.vocabulary.content)
        for shard in shards:
            with shard.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _chunks(self, pairs: Iterable[_Pair], max_length: int, dropped: Tally) -> Iterator[list[EncodedText]]:
        """Shards hold pairs of any length, and tensor2tensor drops the long ones as it trains."""

        def fits(pair: _Pair) -> bool:
            if max(len(pair.source), len(pair.target)) <= max_length:
                return True
            place = {"where": f"record {pair.record} of {pair.shard.name}"}
            dropped.add(TOO_LONG, [0], lambda _: example("", *self._texts(pair)) | place)
            return False

        kept, dtype = filter(fits, pairs), id_type(self.vocabulary)
        while chunk := list(itertools.islice(kept, _CHUNK_PAIRS)):
            yield [EncodedText.of(rows, dtype) for rows in zip(*(pair[:2] for pair in chunk), strict=True)]

    def _sets(self, name: str, shards: Sequence[Path], direction: Direction) -> list[EvalSet]:
        if empty := next((shard for shard in shards if not shard.stat().st_size), None):
            raise UserError(f"the shard {empty} is empty, so there would be nothing to score. Restore or remove it.")
        found = EvalSet.of_rows(name, [self._texts(pair) for pair in self._pairs(shards, lambda _: None)], direction)
        if shards and not found.has_text():
            raise UserError(f"the shard {shards[0]} has only empty sentences. Restore or remove it.")
        return [found] if shards else []

    def _texts(self, pair: _Pair) -> list[str]:
        return self.vocabulary.decode([pair.source[:-1], pair.target[:-1]])

    def _pairs(self, shards: Sequence[Path], advance: Callable[[float], None]) -> Iterator[_Pair]:
        counts = dict.fromkeys(shards, 0)
        for shard in shards:
            for number, sides in enumerate(_records(shard), start=1):
                if self.problem.is_reversed:
                    sides.reverse()
                sources, targets = (self._sentences(ids, shard, number) for ids in sides)
                if len(sources) != len(targets):
                    raise UserError(f"{shard}, record {number}: its sides do not pair up. Generate the data again.")
                for source, target in zip(sources, targets, strict=True):
                    yield _Pair(source, target, shard, number)
                counts[shard] = number
            advance(shard.stat().st_size)
        _check_even(counts)

    def _sentences(self, ids: list[int], shard: Path, number: int) -> list[list[int]]:
        """One sentence, or several for a packed problem."""
        eos, size = self.vocabulary.eos_id, self.vocabulary.size
        if not ids or ids[-1] != eos:
            raise UserError(
                f"{shard}, record {number}: its `inputs` and `targets` are not token ids that end in EOS. "
                "Only text-to-text problems can be imported."
            )
        if min(ids) < 0 or max(ids) >= size:
            raise UserError(
                f"{shard}, record {number}: it has ids outside the vocabulary of {size:,} pieces. "
                "Give the one that it was encoded with as --vocab_file."
            )
        if ids.count(eos) == 1:
            return [ids]
        ends = [place for place, token in enumerate(ids, start=1) if token == eos]
        return [ids[start:end] for start, end in itertools.pairwise([0, *ends])]


def _records(shard: Path) -> Iterator[list[list[int]]]:
    """The `inputs` and `targets` of each record."""
    import tensorflow as tf
    from google.protobuf.message import DecodeError

    count = read = 0
    try:
        # Unlike tf.data, this reader does not start the runtime, so a command that follows can still choose devices.
        for record in tf.compat.v1.io.tf_record_iterator(str(shard.absolute())):
            features = tf.train.Example.FromString(record).features.feature
            yield [features[name].int64_list.value[:] for name in ("inputs", "targets")]
            count, read = count + 1, read + len(record) + _FRAME_BYTES
    except (tf.errors.DataLossError, DecodeError):
        pass  # Reported below. The size check also finds truncation that the reader takes for the end of the file.
    if read != shard.stat().st_size:
        raise UserError(f"{shard}, record {count + 1}: the shard is truncated or damaged. Copy or generate it again.")


def _check_even(counts: Mapping[Path, int]) -> None:
    """tensor2tensor fills shards evenly. A low count is the only sign of a shard truncated between two records."""
    most = max(counts.values(), default=0)
    for shard, count in counts.items():
        if count < most - 1:
            fault = f"the shard {shard} has {count:,} records where another has {most:,}"
            if not count:
                raise UserError(f"{fault}: it is truncated. Copy or generate it again.")
            log.warning("%s. Unless you made them uneven, it is truncated.", fault)
            return
