"""Reads dev and test sets, and adds them to a built dataset without changing its training pairs or fingerprint."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from data_gen.base import atomic
from data_gen.base.lines import normalise
from data_gen.buckets.folder import AccessDenied
from data_gen.checks.languages import language_warnings
from data_gen.corpora.corpus import Account, read_strictly, wanted_columns
from data_gen.corpora.specs import CorpusFiles, locate
from data_gen.dataset import Dataset, EvalSet, TokenArray, check_set_name, mirror
from data_gen.dataset.manifest import MANIFEST, ROLES, read_manifest
from data_gen.dataset.writer import set_entry, store_set
from data_gen.errors import UserError
from data_gen.options import DataOptions
from data_gen.vocabulary import Vocabulary, add_tag

_SCAN_SENTENCES = 1 << 16
_LANGUAGE_PAIRS = 500

_log = logging.getLogger(__name__)


def read_eval_sets(
    specs: Sequence[str], role: str, options: DataOptions, readings: dict[str, list[str]] | None = None
) -> list[EvalSet]:
    """The sets that the values of `--dev` or `--test` name. `role` is that flag's name.

    How each was read goes into `readings`, for a dataset's summary, or else into the log.
    """
    sets = []
    for files in locate(specs, role, options):
        sets.append(_read(files, role, options, account := Account()))
        if readings is None:
            _log.info("Set %s: %s", files.name, "; ".join(account.lines()))
        else:
            readings[files.name] = account.lines()
    return sets


def _read(files: CorpusFiles, role: str, options: DataOptions, account: Account) -> EvalSet:
    """Nothing is dropped: a row that cannot be read is an error."""
    check_set_name(files.name)
    wanted = wanted_columns(files.name, options)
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
    eval_set = EvalSet.of_rows(files.name, rows, options.tags.get(files.name))
    if not eval_set.has_text():
        paths = ", ".join(map(str, files.parts[0]))
        raise UserError(f"The --{role} set {files.name} ({paths}) is empty. Give one with sentences to score.")
    return eval_set


def with_sets(dataset: Dataset, sets: Mapping[str, list[EvalSet]], readings: Mapping[str, list[str]]) -> Dataset:
    """The dataset with exactly these sets in their roles. New ones are stored, where the folder allows it."""
    manifest = dataset.manifest
    new = [(role, each) for role in sets for each in sets[role] if set_entry(each)[0] not in manifest[role]]
    if new:
        warnings = {each.name: _overlap_warnings(dataset, each) + _language_warnings(dataset, each) for _, each in new}
        is_stored = False
        if os.access(dataset.path, os.W_OK):
            with contextlib.suppress(AccessDenied), mirror.writing(dataset.path), dataset.in_use():
                for _, each in new:
                    store_set(dataset.path, each)
                manifest = _amended(read_manifest(dataset.path), new, warnings, readings)
                atomic.write_json(dataset.path / MANIFEST, manifest)
                is_stored = True
        if not is_stored:
            _log.info("%s is read-only, so the new sets are used without being stored.", dataset.path)
            manifest = _amended(manifest, new, warnings, readings)
    dev, test = sets.get("dev", dataset.dev_sets), sets.get("test", dataset.test_sets)
    return dataclasses.replace(dataset, manifest=manifest, dev_sets=dev, test_sets=test)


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
        manifest["warnings"] = others + warnings[each.name]
        if each.name in readings:
            manifest["set_readings"] = manifest.get("set_readings", {}) | {each.name: readings[each.name]}
    return manifest


def set_label(name: str, corpora: Collection[str]) -> str:
    """What a warning about a set's languages calls it. A corpus may have the same name."""
    return f"Set {name}" if name in corpora else name


def _language_warnings(dataset: Dataset, eval_set: EvalSet) -> list[str]:
    samples = {}
    for corpus in dataset.corpora:
        first = range(min(len(corpus), _LANGUAGE_PAIRS))
        sides = ([side[index][:-1].tolist() for index in first] for side in (corpus.source, corpus.target))
        samples[corpus.name] = list(zip(*map(dataset.vocabulary.decode, sides), strict=True))
    label = set_label(eval_set.name, dataset.manifest["corpora"])
    samples[label] = eval_set.pairs()[:_LANGUAGE_PAIRS]
    return [text for text in language_warnings(samples) if text.startswith(f"{label}: ")]


def _overlap_warnings(dataset: Dataset, eval_set: EvalSet) -> list[str]:
    found = np.zeros(len(eval_set.sources), bool)
    for corpus in dataset.corpora:
        sources = [add_tag(dataset.tags.get(corpus.name), text) for text in eval_set.sources]
        found |= _occurring(sources, corpus.source, dataset.vocabulary)
        for references in eval_set.references:
            found |= _occurring(list(map(normalise, references)), corpus.target, dataset.vocabulary)
    if not found.any():
        return []
    return [
        f"Set {eval_set.name} overlaps the training data in {found.sum():,} of its {len(found):,} sentences "
        f"(first in sentence {found.argmax() + 1}), so it will score too well. `datagen --rebuild` removes them."
    ]


def _occurring(texts: Sequence[str], stored: TokenArray, vocabulary: Vocabulary) -> np.ndarray:
    """Which texts are stored sentences. Only sentences with the same hash, a sum of random weights, are compared."""
    weights = np.random.default_rng(0).integers(0, 2**64, vocabulary.size, np.uint64)
    rows = [(*ids, vocabulary.eos_id) for ids in vocabulary.encode(texts)]
    sums = np.unique([weights[list(row)].sum() for row in rows])
    wanted, present = set(rows), set()
    for start in range(0, len(stored), _SCAN_SENTENCES):
        ids, lengths = stored.take(np.arange(start, min(start + _SCAN_SENTENCES, len(stored))))
        here = np.add.reduceat(weights[ids], np.cumsum(lengths) - lengths)
        for index in np.flatnonzero(sums.take(np.searchsorted(sums, here), mode="clip") == here).tolist():
            present |= wanted & {tuple(stored[start + index].tolist())}
    return np.array([row in present for row in rows])
