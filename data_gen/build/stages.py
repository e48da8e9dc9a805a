"""Builds a dataset or its vocabulary, unless the data folder holds the same already."""

import dataclasses
import logging
from collections.abc import Collection
from pathlib import Path

from data_gen.base.errors import NewerFormatError, UserError
from data_gen.build import holding_out, vocabulary_stage
from data_gen.build.encoding import SAMPLE_PAIRS, encode_corpora
from data_gen.build.eval_sets import health_warnings, set_label, with_sets
from data_gen.build.request import Request, Stored
from data_gen.checks.languages import language_warnings
from data_gen.checks.vocabulary_fit import fit_warnings
from data_gen.dataset import Dataset, EvalSet
from data_gen.dataset.manifest import MANIFEST, ROLES
from data_gen.dataset.writer import DatasetWriter, has_dataset_files, workspace
from data_gen.options import DataOptions, direction_flags
from data_gen.storage import locks
from data_gen.storage.store import Store
from data_gen.text.directions import Directions
from data_gen.vocabulary import Vocabulary

_log = logging.getLogger(__name__)


def ensure_dataset(
    options: DataOptions,
    given: Collection[str],
    location: Store | Path,
    *,
    replace: bool = False,
    vocabulary: Vocabulary | None = None,
) -> Dataset:
    """Opens the dataset that the options describe, building it first if need be, with `vocabulary` if there is one.

    `given` names the options that the user set; the others come from what is stored. A stored dataset that
    differs is an error. With `replace`, the dataset is built anew whether it differs or not.
    """
    store = Store.at(location)
    if replace or (not Dataset.exists(store) and (options.train or options.download)):
        with workspace(store) as scratch:
            # Another job may have built it while this one waited.
            if replace or not Dataset.exists(store):
                old = _replaceable(store) if Dataset.exists(store) else None
                stored = _stored(old) if old else vocabulary_stage.stored_alone(store.path)
                _build(Request(options, given, stored, vocabulary), old, store.path, scratch, replace)
                return Dataset.open(store)
    return _reuse(Dataset.open(store), options, given)


def ensure_vocabulary(
    options: DataOptions, given: Collection[str], location: Store | Path, *, replace: bool = False
) -> Path:
    """As `ensure_dataset`, for the vocabulary alone. Returns its file."""
    store = Store.at(location)
    with workspace(store):
        data_dir, has_dataset = store.path, Dataset.exists(store)
        stored = _stored(Dataset.open(store)) if has_dataset else vocabulary_stage.stored_alone(data_dir)
        if has_dataset and replace:
            raise UserError(f"The dataset in {data_dir} needs its vocabulary. Replace both: `datagen --rebuild`.")
        request = Request(options, given, stored)
        vocabulary_stage.refuse_overwriting(data_dir, request)
        reusable = None if replace else stored
        request.find_files(building=not (reusable or request.own_vocabulary))
        cleaner = request.cleaner(request.sets)
        if reusable:
            _refuse_changes(request, data_dir)
            if not vocabulary_stage.is_outdated(request, cleaner):
                _log.info("The vocabulary is up to date, with %d pieces.", reusable.vocabulary.size)
                if not (path := data_dir / reusable.vocabulary.filename).exists():
                    vocabulary_stage.copy_beside_dataset(data_dir, reusable.vocabulary)
                return path
        request.check_names([files.name for files in request.corpora], request.sets)
        request.hash_files()
        own = request.own_vocabulary
        vocabulary, text_digests, sampled = (own, {}, False) if own else vocabulary_stage.learn(request, cleaner)
        vocabulary_stage.store(data_dir, vocabulary, request.provenance(text_digests, sampled), cleaner)
        _log.info("The vocabulary has %d pieces.", vocabulary.size)
        return data_dir / vocabulary.filename


def sample_text(options: DataOptions, given: Collection[str]) -> tuple[list[str], list[str]]:
    """The sources and the targets that a vocabulary would be learnt from."""
    request = Request(options, given, None)
    request.find_files(building=True)
    return _sampled(request)


def survey_text(options: DataOptions, given: Collection[str]) -> tuple[list[str], list[str], int]:
    """As `sample_text`, and how many different sources --hold_out could draw from: none if there is a dev set."""
    request = Request(options, given, None)
    request.find_files(building=True)
    sources, targets = _sampled(request)
    eligible = [] if request.sets.get("dev") else holding_out.eligible(request.corpora, options.tags)
    if len(eligible) == len(request.corpora):
        return sources, targets, len(set(sources))
    request.corpora = eligible
    return sources, targets, len(set(_sampled(request)[0])) if eligible else 0


def _sampled(request: Request) -> tuple[list[str], list[str]]:
    sample, _ = vocabulary_stage.draw_sample(request, request.cleaner(request.sets))
    sentences = list(sample.sentences())
    return sentences[::2], sentences[1::2]


def _stored(dataset: Dataset) -> Stored:
    return Stored(dataset.vocabulary, dataset.provenance, is_dataset=True)


def _retagged(sets: dict[str, list[EvalSet]], tags: dict[str, str], options: DataOptions) -> dict[str, list[EvalSet]]:
    def retagged(each: EvalSet) -> EvalSet:
        return dataclasses.replace(each, tag=tags.get(each.name)) if each.direction == options.direction else each

    return {role: list(map(retagged, sets[role])) for role in sets}


def _carried_over(old: Dataset, role: str, directions: Directions) -> list[EvalSet]:
    """The stored sets that a rebuild keeps, in the directions that it has."""
    held_out = old.provenance and old.provenance.options.hold_out
    sets = [each for each in old.sets[role] if not (held_out and holding_out.is_held_out(each.name))]
    if set(directions) <= set(old.directions):
        return [each for each in sets if each.direction in directions]
    return [
        directed
        for each in sets
        for directed in EvalSet.in_each(
            directions, each.name, [*zip(each.sources, *each.references, strict=True)], each.tag
        )
    ]


def _refuse_changes(request: Request, data_dir: Path) -> None:
    assert request.stored
    if changes := request.changes():
        kind = "dataset" if request.stored.is_dataset else "vocabulary"
        model = data_dir / request.stored.vocabulary.filename
        raise UserError(
            f"The {kind} in {data_dir} was made from other input: "
            f"{'; '.join(changes)}. Pass another --data_dir, or replace it with `datagen --rebuild`."
            + ("" if request.stored.is_dataset else f" To keep it all the same, pass --vocab_file={model}.")
        )


def _reuse(dataset: Dataset, options: DataOptions, given: Collection[str]) -> Dataset:
    languages = {name: value for name, value in direction_flags(dataset.directions).items() if name not in given}
    request = Request(dataclasses.replace(options, **languages), given, _stored(dataset))
    request.find_files(building=False)
    _refuse_changes(request, dataset.path)
    if "corpus_tag" in given:
        sets = _retagged(dataset.sets, dataset.tags | options.tags, request.options) | request.sets
    else:
        sets = _retagged(dataset.sets | request.sets, dataset.tags, request.options)
    request.check_names(list(dataset.manifest["corpora"]), sets)
    return with_sets(dataset, sets, request.readings, request.samples, request.options)


def _replaceable(store: Store) -> Dataset | None:
    """The dataset to be replaced, or None if it is damaged."""
    data_dir = store.path
    try:
        dataset = Dataset.open(store)
    except NewerFormatError:
        raise
    except UserError:
        if not has_dataset_files(data_dir):
            raise UserError(f"{data_dir} has a manifest.json but no dataset. Pass another --data_dir.") from None
        dataset = None
    with locks.using(data_dir, exclusive=True):  # Refuses a dataset in use now, not after the whole build.
        return dataset


def _build(request: Request, old: Dataset | None, data_dir: Path, scratch: Path, replace: bool) -> None:
    if not (data_dir / MANIFEST).is_file():
        vocabulary_stage.refuse_overwriting(data_dir, request)
    request.log_inherited()
    request.find_files(building=True)
    options, stored = request.options, request.stored
    sets: dict[str, list[EvalSet]] = {role: [] for role in ROLES}
    if old and old.directions[0] == options.direction:
        sets = {role: _carried_over(old, role, options.directions) for role in ROLES}
        sets = _retagged(sets, options.tags if "corpus_tag" in request.given else old.tags, options)
    sets |= request.sets
    request.hash_files()
    cleaner = request.cleaner(sets)
    request.check_names([files.name for files in request.corpora], sets)

    vocabulary, sampled = request.own_vocabulary, False
    if stored and stored.provenance and not replace:
        _refuse_changes(request, data_dir)
        if not vocabulary_stage.is_outdated(request, cleaner):
            vocabulary, sampled = stored.vocabulary, stored.provenance.sampled and not vocabulary
    if not vocabulary:
        vocabulary, _, sampled = vocabulary_stage.learn(request, cleaner)

    writer = DatasetWriter(data_dir, scratch, vocabulary, options.directions)
    findings = encode_corpora(request.corpora, cleaner, options, writer)
    samples = {name: found.first_pairs for name, found in findings.items()}
    warnings = [warning for found in findings.values() for warning in found.warnings]
    warnings += vocabulary_stage.own_warnings(request, [pair for pairs in samples.values() for pair in pairs])
    if request.own_vocabulary:
        warnings += fit_warnings(vocabulary, samples, options.direction)
    corpora = {name: found.health for name, found in findings.items()}
    for each in (each for role in ROLES for each in sets[role] if each.direction == options.direction):
        warnings += health_warnings(each, request.samples.get(each.name), corpora, options.tags)
        samples[set_label(each.name, findings)] = each.pairs()[:SAMPLE_PAIRS]
    provenance = request.provenance({name: found.text_digest for name, found in findings.items()}, sampled)
    readings = (old.manifest["set_readings"] if old else {}) | request.readings
    writer.publish(
        sets,
        recipe=provenance.to_json(),
        set_readings={each.name: readings.get(each.name, []) for members in sets.values() for each in members},
        warnings=warnings + language_warnings(samples),
    )
    vocabulary_stage.copy_beside_dataset(data_dir, vocabulary)
