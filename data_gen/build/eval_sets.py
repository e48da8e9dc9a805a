"""Reads dev and test sets, and adds them to a built dataset without changing its training pairs or fingerprint."""

import collections
import contextlib
import dataclasses
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from data_gen.base.errors import AccessDenied, UserError
from data_gen.build.cleaning import as_trained
from data_gen.checks import health
from data_gen.checks.languages import language_warnings
from data_gen.corpora.batch import Batch, Reading
from data_gen.corpora.corpus import ReadReport, read_strictly, selection_for
from data_gen.corpora.specs import CorpusFiles, locate
from data_gen.dataset import Dataset, EvalSet, TokenArray, check_set_name, mirror
from data_gen.dataset.arrays import EncodedText
from data_gen.dataset.manifest import MANIFEST, ROLES, read_manifest
from data_gen.dataset.writer import set_entry, store_set
from data_gen.options import DataOptions
from data_gen.storage import atomic
from data_gen.vocabulary import add_tag
from data_gen.vocabulary.sides import Side

_SCAN_SENTENCES = 1 << 16
_SAMPLE_PAIRS = 500

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class _SampledReport(ReadReport):
    sample: health.Sample = dataclasses.field(default_factory=health.Sample)

    def add(self, reading: Reading, within: str = "") -> Iterator[Batch]:
        for batch in super().add(reading, within):
            self.sample.add(batch)
            yield batch


def read_eval_sets(
    specs: Sequence[str],
    role: str,
    options: DataOptions,
    readings: dict[str, list[str]] | None = None,
    samples: dict[str, health.Sample] | None = None,
) -> list[EvalSet]:
    """The sets that the values of `--dev` or `--test` name. `role` is that flag's name.

    How each was read goes into `readings`, for a dataset's summary, or else into the log. So do `samples`, or
    else the damage that they show.
    """
    sets = []
    for files in locate(specs, role, options):
        sets += _read(files, role, options, account := _SampledReport())
        if readings is None:
            _log.info("Set %s: %s", files.name, "; ".join(account.lines()))
        else:
            readings[files.name] = account.lines()
        if samples is None:
            for warning in health.examine(files.name, account.sample, is_set=True).warnings:
                _log.warning("%s", warning)
        else:
            samples[files.name] = account.sample
    return sets


def _read(files: CorpusFiles, role: str, options: DataOptions, account: ReadReport) -> list[EvalSet]:
    """Nothing is dropped: a row that cannot be read is an error."""
    check_set_name(files.name)
    check_not_reserved(files.name, options)
    wanted = selection_for(files.name, options)
    rows = [
        row
        for part in files.parts
        for row in read_strictly(part, wanted, options.encoding, role, _log.warning, account)
    ]
    if len(counts := {len(row) - 1 for row in rows}) > 1:
        raise UserError(
            f"The files of the --{role} set {files.name} have from {min(counts)} to {max(counts)} references. "
            "Give each as a set of its own."
        )
    sets = EvalSet.in_each(options.directions, files.name, rows, options.tags.get(files.name))
    if not all(each.has_text() for each in sets):
        paths = ", ".join(map(str, files.parts[0]))
        raise UserError(f"The --{role} set {files.name} ({paths}) is empty. Give one with sentences to score.")
    return sets


def check_not_reserved(name: str, options: DataOptions) -> None:
    directions, tag = options.directions, options.tags.get(name)
    if directions.reserves(name):
        raise UserError(f"--both_directions makes such names itself. Give {name} another, as NAME=PATH.")
    if directions.task_of(tag).direction != options.direction:
        raise UserError(f"--both_directions gives the tag {tag} itself. Remove the --corpus_tag of {name}.")


def with_sets(
    dataset: Dataset,
    sets: Mapping[str, list[EvalSet]],
    readings: Mapping[str, list[str]],
    samples: Mapping[str, health.Sample],
    options: DataOptions,
) -> Dataset:
    """The dataset with exactly these sets in their roles. New ones are stored, where the folder allows it."""
    manifest = dataset.manifest
    new = [(role, each) for role in sets for each in sets[role] if set_entry(each)[0] not in manifest[role]]
    if new:
        warnings = _warnings(
            dataset, [each for _, each in new if each.direction == options.direction], samples, options
        )
        is_stored = False
        if os.access(dataset.path, os.W_OK):
            with contextlib.suppress(AccessDenied), mirror.writing(dataset.store), dataset.in_use():
                for _, each in new:
                    store_set(dataset.path, each)
                manifest = _amended(read_manifest(dataset.path), new, warnings, readings)
                atomic.write_json(dataset.path / MANIFEST, manifest)
                is_stored = True
        if not is_stored:
            _log.info("%s is read-only, so the new sets are used without being stored.", dataset.path)
            manifest = _amended(manifest, new, warnings, readings)
    return dataclasses.replace(dataset, manifest=manifest, sets={**dataset.sets, **sets})


def _amended(
    manifest: dict[str, Any],
    new: Sequence[tuple[str, EvalSet]],
    warnings: Mapping[str, list[str]],
    readings: Mapping[str, list[str]],
) -> dict[str, Any]:
    manifest = dict(manifest)
    for role, each in new:
        if any(entry["name"] == each.name for other in ROLES for entry in manifest[other]):
            _log.warning("The %s set %s replaces the stored one of that name.", role, each.name)
        entries = {entry["name"]: entry for entry in manifest[role]} | {each.name: set_entry(each)[0]}
        manifest |= {other: [entry for entry in manifest[other] if entry["name"] != each.name] for other in ROLES}
        manifest[role] = list(entries.values())
        label = set_label(each.name, manifest["corpora"])
        others = [text for text in manifest["warnings"] if not text.startswith((f"Set {each.name} ", f"{label}: "))]
        manifest["warnings"] = others + warnings.get(each.name, [])
        if each.name in readings:
            manifest["set_readings"] = manifest["set_readings"] | {each.name: readings[each.name]}
    return manifest


def set_label(name: str, corpora: Collection[str]) -> str:
    """What a warning about a set's languages calls it. A corpus may have the same name."""
    return f"Set {name}" if name in corpora else name


def health_warnings(
    eval_set: EvalSet, sample: health.Sample | None, corpora: Mapping[str, health.Health], tags: Mapping[str, str]
) -> list[str]:
    """`sample` is of the set's files. A set that was stored earlier has none, and its stored text is looked at."""
    if sample is None:
        sample, numbers = health.Sample(), range(1, len(eval_set.sources) + 1)
        sample.add(Batch(numbers, [eval_set.sources, *eval_set.references], unit="sentence"))
    found = health.examine(eval_set.name, sample, is_set=True)
    # Corpora with another tag may be meant to differ.
    alike = {name: each for name, each in corpora.items() if tags.get(name) == eval_set.tag} or corpora
    blanks = health.blank_warnings(eval_set.name, eval_set.references)
    return found.warnings + health.style_warnings(eval_set.name, found, alike) + blanks


def _warnings(
    dataset: Dataset, sets: Sequence[EvalSet], samples: Mapping[str, health.Sample], options: DataOptions
) -> dict[str, list[str]]:
    """By set. The training data is gone through once for all of them."""
    if not sets:
        return {}
    pairs, corpora, tags = {}, {}, dataset.tags
    for corpus in (each for each in dataset.corpora if dataset.task_of(each.name).direction == options.direction):
        spread = range(0, len(corpus), -(-len(corpus) // _SAMPLE_PAIRS))
        sources, targets = ([side[index][:-1].tolist() for index in spread] for side in (corpus.source, corpus.target))
        texts = [dataset.vocabulary.source.decode(sources), dataset.vocabulary.target.decode(targets)]
        sample = health.Sample()
        sample.add(Batch([index + 1 for index in spread], texts, unit="stored pair"))
        pairs[corpus.name] = list(zip(*texts, strict=True))
        corpora[corpus.name] = dataclasses.replace(health.examine(corpus.name, sample, is_set=False), rows=len(corpus))
    labels = {each.name: set_label(each.name, dataset.manifest["corpora"]) for each in sets}
    pairs |= {labels[each.name]: each.pairs()[:_SAMPLE_PAIRS] for each in sets}
    languages = language_warnings(pairs, judged={*labels.values()})
    return {
        each.name: _overlap_warnings(each.name, overlap)
        + health_warnings(each, samples.get(each.name), corpora, tags)
        + [text for text in languages if text.startswith(f"{labels[each.name]}: ")]
        for each, overlap in zip(sets, _overlaps(dataset, sets, options.repairs), strict=True)
    }


def _overlap_warnings(name: str, found: np.ndarray) -> list[str]:
    if not found.any():
        return []
    return [
        f"Set {name} overlaps the training data in {found.sum():,} of its {len(found):,} sentences "
        f"(first in sentence {found.argmax() + 1}), so it will score too well. `datagen --rebuild` removes them."
    ]


def _overlaps(dataset: Dataset, sets: Sequence[EvalSet], repairs: Collection[str]) -> Iterator[np.ndarray]:
    """For each set, which of its sentences have their source or a reference in the training data."""
    sources = [as_trained(each.sources, repairs) for each in sets]
    references = [[as_trained(lines, repairs) for lines in each.references] for each in sets]
    all_sources = {text for lines in sources for text in lines}
    all_references = {text for columns in references for lines in columns for text in lines}
    source_side, target_side, eos = dataset.vocabulary.source, dataset.vocabulary.target, dataset.vocabulary.eos_id
    targets = _occurring(all_references, None, [corpus.target for corpus in dataset.corpora], target_side, eos)
    by_tag = collections.defaultdict(list)
    for corpus in dataset.corpora:
        by_tag[dataset.directions.source_tag(dataset.task_of(corpus.name))].append(corpus.source)
    seen = {text for tag, sides in by_tag.items() for text in _occurring(all_sources, tag, sides, source_side, eos)}
    for lines, columns in zip(sources, references, strict=True):
        rows = zip(lines, *columns, strict=True)
        yield np.array([source in seen or not targets.isdisjoint(others) for source, *others in rows])


def _occurring(
    texts: Collection[str], tag: str | None, sides: Sequence[TokenArray], vocabulary: Side, eos_id: int
) -> set[str]:
    """The texts that are stored sentences. Only sentences with the same hash, a sum of random weights, are compared."""
    weights = np.random.default_rng(0).integers(0, 2**64, vocabulary.size, np.uint64)
    rows = [(*vocabulary.prefix, *ids, eos_id) for ids in vocabulary.encode([add_tag(tag, text) for text in texts])]
    ids, lengths = EncodedText.of(rows, np.dtype(np.int64))
    sums, present = np.unique(np.add.reduceat(weights[ids], np.cumsum(lengths) - lengths)), set()
    for stored in sides:
        for start in range(0, len(stored), _SCAN_SENTENCES):
            ids, lengths = stored.take(np.arange(start, min(start + _SCAN_SENTENCES, len(stored))))
            here = np.add.reduceat(weights[ids], np.cumsum(lengths) - lengths)
            for index in np.flatnonzero(sums.take(np.searchsorted(sums, here), mode="clip") == here).tolist():
                present.add(tuple(stored[start + index].tolist()))
    return {text for text, row in zip(texts, rows, strict=True) if row in present}
