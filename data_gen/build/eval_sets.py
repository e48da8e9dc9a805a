"""Reads dev and test sets, and adds them to a built dataset without changing its training pairs or fingerprint."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from data_gen.base.errors import AccessDenied, UserError
from data_gen.build.lookup import trained_sentences
from data_gen.checks import health
from data_gen.checks.languages import check_agreement, copy_warnings
from data_gen.corpora.batch import Batch
from data_gen.corpora.by_direction import find_corpora
from data_gen.corpora.corpus import read_strictly, selection_for
from data_gen.corpora.files import machine_reference
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset import Dataset, EvalSet, check_set_name, mirror
from data_gen.dataset.manifest import MANIFEST, ROLES, read_manifest
from data_gen.dataset.writer import set_entry, store_set
from data_gen.options import DataOptions
from data_gen.storage import atomic
from data_gen.text.directions import Directions, Task

_STORED_SAMPLE = 500  # Pairs of each corpus.

_log = logging.getLogger(__name__)


class SetReport(NamedTuple):
    reading: list[str]  # Where it came from, as lines of the summary.
    sample: health.Sample | None = None  # Of its files' text, before that was normalised.


def read_eval_sets(specs: Sequence[str], role: str, options: DataOptions) -> list[EvalSet]:
    """The sets that the values of `--dev` or `--test` name. The log says how each was read, and what damage it has."""
    reports: dict[str, SetReport] = {}
    sets = read_sets(specs, role, options, options.directions, reports)
    for each in (each for each in sets if each.name in reports):
        _log.info("Set %s: %s", each.name, "; ".join(reports[each.name].reading))
        for warning in _examine(each, reports).warnings:
            _log.warning("%s", warning)
    return sets


def read_sets(
    specs: Sequence[str], role: str, options: DataOptions, directions: Directions, reports: dict[str, SetReport]
) -> list[EvalSet]:
    """Adds each set's report to `reports`. Nothing is dropped: a row that cannot be read is an error."""
    sets = []
    for files in find_corpora(specs, role, options):
        check_not_reserved(files, options)
        if {files.direction, files.direction.reversed}.isdisjoint(directions):
            _log.info("No corpus is %s, so the set %s is left out.", files.direction, files.name)
            continue
        if files.machine_text:
            raise machine_reference(files.machine_text, role)
        selection, reading = selection_for(files.given_name, options, files.direction), health.SampledReading()
        parts = (read_strictly(part, selection, options.encoding, role, _log.warning, reading) for part in files.parts)
        rows = [row for part in parts for row in part]
        if len(counts := {len(row) - 1 for row in rows}) > 1:
            raise UserError(
                f"The files of the --{role} set {files.name} have from {min(counts)} to {max(counts)} references. "
                "Give each as a set of its own."
            )
        sets += (own := EvalSet.in_each(directions, files.given_name, rows, files.task))
        check_set_name(own[-1].name)
        if not all(each.has_text() for each in own):
            paths = ", ".join(map(str, files.parts[0]))
            raise UserError(f"The --{role} set {files.name} ({paths}) is empty. Give one with sentences to score.")
        reports[files.name] = SetReport([*reading.lines(), *files.notes], reading.sample)
    if sets and (lacking := [way for way in directions if all(each.direction != way for each in sets)]):
        _log.info("--%s has no set from %s.", role, Directions(lacking))
    return sets


def check_not_reserved(files: CorpusFiles, options: DataOptions) -> None:
    directions, name = options.directions, files.given_name
    if directions.reserves(name):
        raise UserError(f"Each direction gets such a name by itself. Give {name} another, as NAME=PATH.")
    if files.tag and directions.task_of(files.tag).tag != files.tag:
        raise UserError(f"A direction gives the tag {files.tag} itself. Remove the --corpus_tag of {name}.")


def one_way(sets: Sequence[EvalSet], directions: Directions, reports: Mapping[str, SetReport]) -> list[EvalSet]:
    """The sets without their ways back, which have the same text."""
    found: dict[tuple[str, frozenset[str]], EvalSet] = {}
    for each in sorted(sets, key=lambda each: each.name not in reports):
        found.setdefault((directions.given_name(each.name, each.direction), frozenset(each.direction)), each)
    return list(found.values())


def check_sets(
    corpora: Mapping[str, health.Health],
    tasks: Mapping[str, Task],
    sets: Sequence[EvalSet],
    reports: Mapping[str, SetReport],
    options: DataOptions,
    corpora_too: bool = False,
) -> list[str]:
    """Warns of what is wrong with each set, alone or beside the corpora, and refuses one whose languages are swapped.

    `tasks` are those of the corpora. `corpora_too` compares the languages of those with each other as well.
    """
    warnings, found = [], {each.name: _examine(each, reports) for each in sets}
    for each in sets:
        own, alike = (
            found[each.name],
            {name: corpora[name] for name in corpora if tasks[name].direction == each.direction},
        )
        # Corpora with another tag may be meant to differ.
        alike = {name: corpus for name, corpus in alike.items() if tasks[name].tag == each.tag} or alike
        warnings += own.warnings + (health.style_warnings(each.name, own, alike) if alike else [])
        warnings += health.blank_warnings(each.name, each.references) + copy_warnings(f"Set {each.name}", own.pairs)
    for task in () if options.allow_misaligned else dict.fromkeys(map(tasks.get, corpora)):
        samples = {f"Corpus {name}": corpus.pairs for name, corpus in corpora.items() if tasks[name] == task}
        of_sets = {f"Set {each.name}": found[each.name].pairs for each in sets if each.task == task}
        if corpora_too or of_sets:
            check_agreement(samples | of_sets, judged=() if corpora_too else of_sets)
    return warnings


def _examine(eval_set: EvalSet, reports: Mapping[str, SetReport]) -> health.Health:
    """Where a set's own files were not read, its stored text is looked at."""
    if eval_set.name in reports and (sample := reports[eval_set.name].sample):
        return health.examine(eval_set.name, sample, is_set=True)
    return health.of_set(eval_set.name, eval_set.sources, eval_set.references)


def with_sets(
    dataset: Dataset, sets: dict[str, list[EvalSet]], reports: Mapping[str, SetReport], options: DataOptions
) -> Dataset:
    """The dataset with exactly these sets in their roles. New ones are stored, where the folder allows it."""
    dataset = dataclasses.replace(dataset, sets={role: sets[role] for role in ROLES})
    new = [(role, each) for role in ROLES for each in sets[role] if set_entry(each)[0] not in dataset.manifest[role]]
    if not new:
        return dataset
    as_read = one_way([each for _, each in new], dataset.directions, reports)
    warnings = _warnings(dataset, as_read, reports, options) if as_read else []
    if os.access(dataset.path, os.W_OK):
        with contextlib.suppress(AccessDenied):
            with mirror.writing(dataset.store), dataset.in_use():
                for _, each in new:
                    store_set(dataset.path, each)
                manifest = _amended(read_manifest(dataset.path), new, reports, warnings)
                atomic.write_json(dataset.path / MANIFEST, manifest)
            return dataclasses.replace(dataset, manifest=manifest)
    _log.info("%s is read-only, so the new sets are used without being stored.", dataset.path)
    return dataclasses.replace(dataset, manifest=_amended(dataset.manifest, new, reports, warnings))


def _amended(
    manifest: dict[str, Any], new: Sequence[tuple[str, EvalSet]], reports: Mapping[str, SetReport], warnings: list[str]
) -> dict[str, Any]:
    manifest = dict(manifest)
    for role, each in new:
        if any(entry["name"] == each.name for other in ROLES for entry in manifest[other]):
            _log.info("The %s set %s replaces the stored one of that name.", role, each.name)
        entries = {entry["name"]: entry for entry in manifest[role]} | {each.name: set_entry(each)[0]}
        manifest |= {other: [entry for entry in manifest[other] if entry["name"] != each.name] for other in ROLES}
        manifest[role] = list(entries.values())
        # The format stores warnings as bare text, so those of the replaced set are known by how they start.
        starts = (f"Set {each.name} ", f"Set {each.name}: ", f"{each.name}: its languages")
        manifest["warnings"] = [text for text in manifest["warnings"] if not text.startswith(starts)]
        if each.name in reports:
            manifest["set_readings"] = manifest["set_readings"] | {each.name: reports[each.name].reading}
    return manifest | {"warnings": manifest["warnings"] + warnings}


def _warnings(
    dataset: Dataset, sets: Sequence[EvalSet], reports: Mapping[str, SetReport], options: DataOptions
) -> list[str]:
    """Of sets that are added later."""
    corpora = {}
    tasks, wanted = (
        {each.name: dataset.task_of(each.name) for each in dataset.corpora},
        {each.direction for each in sets},
    )
    for corpus in (each for each in dataset.corpora if tasks[each.name].direction in wanted):
        vocabulary = dataset.vocabulary.towards(tasks[corpus.name].direction)
        spread = range(0, len(corpus), -(-len(corpus) // _STORED_SAMPLE))
        sources, targets = ([side[index][:-1].tolist() for index in spread] for side in (corpus.source, corpus.target))
        texts = [vocabulary.source.decode(sources), vocabulary.target.decode(targets)]
        sample = health.Sample(Batch([index + 1 for index in spread], texts, unit="stored pair"))
        corpora[corpus.name] = dataclasses.replace(health.examine(corpus.name, sample, is_set=False), rows=len(corpus))
    overlaps = [
        f"Set {each.name} overlaps the training data in {len(found):,} of its {len(each.sources):,} sentences "
        f"(first in sentence {min(found) + 1}). They choose no checkpoint, and `datagen --rebuild` removes them."
        for each, found in zip(sets, trained_sentences(dataset, sets), strict=True)
        if found
    ]
    return overlaps + check_sets(corpora, tasks, sets, reports, options)
