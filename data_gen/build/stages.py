"""Builds a dataset or its vocabulary, unless the data folder holds the same already."""

import dataclasses
import logging
from collections.abc import Collection
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.base.paths import refuse_url
from data_gen.build import holding_out, vocabulary_stage
from data_gen.build.encoding import SAMPLE_PAIRS, encode_corpora
from data_gen.build.eval_sets import health_warnings, set_label, with_sets
from data_gen.build.request import Request, Stored
from data_gen.checks.languages import language_warnings
from data_gen.checks.vocabulary_fit import fit_warnings
from data_gen.dataset import Dataset, EvalSet
from data_gen.dataset.manifest import ROLES, NewerFormatError
from data_gen.dataset.provenance import Provenance
from data_gen.dataset.writer import DatasetWriter, has_dataset_files, workspace
from data_gen.options import DataOptions
from data_gen.storage import locks

_log = logging.getLogger(__name__)


def ensure_dataset(options: DataOptions, given: Collection[str], data_dir: Path, *, replace: bool = False) -> Dataset:
    """Opens the dataset that the options describe, building it first if need be.

    `given` names the options that the user set; the others come from what is stored. A stored dataset that
    differs is an error. With `replace`, the dataset is built anew whether it differs or not.
    """
    refuse_url("data_dir", str(data_dir))
    if replace or (not Dataset.exists(data_dir) and (options.train or options.download)):
        with workspace(data_dir) as scratch:
            # Another job may have built it while this one waited.
            if replace or not Dataset.exists(data_dir):
                return _build(options, given, data_dir, scratch, replace)
    return _reuse(Dataset.open(data_dir), options, given)


def ensure_vocabulary(options: DataOptions, given: Collection[str], data_dir: Path, *, replace: bool = False) -> Path:
    """As `ensure_dataset`, for the vocabulary alone. Returns its file."""
    refuse_url("data_dir", str(data_dir))
    with workspace(data_dir):
        has_dataset = Dataset.exists(data_dir)
        stored = _stored(Dataset.open(data_dir)) if has_dataset else vocabulary_stage.stored_alone(data_dir)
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
    record = dataset.manifest.get("recipe")
    return Stored(dataset.vocabulary, Provenance.from_json(record) if record else None, is_dataset=True)


def _retagged(sets: dict[str, list[EvalSet]], tags: dict[str, str], options: DataOptions) -> dict[str, list[EvalSet]]:
    def retagged(each: EvalSet) -> EvalSet:
        return each if options.is_reversed(each.name) else dataclasses.replace(each, tag=tags.get(each.name))

    return {role: list(map(retagged, sets[role])) for role in sets}


def _carried_over(sets: list[EvalSet], old: DataOptions, new: DataOptions) -> list[EvalSet]:
    """The stored sets that a rebuild keeps, in the directions that it has."""
    sets = [each for each in sets if not (old.hold_out and holding_out.is_held_out(each.name))]
    if old.both_directions or not new.both_directions:
        return [each for each in sets if new.both_directions or not old.is_reversed(each.name)]
    rows = ([*zip(each.sources, *each.references, strict=True)] for each in sets)
    pairs = zip(sets, rows, strict=True)
    return [way for each, own in pairs for way in EvalSet.each_way(each.name, own, each.tag, new.reverse_tag)]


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
    languages = {name: dataset.manifest[name] for name in ("source_lang", "target_lang") if name not in given}
    request = Request(dataclasses.replace(options, **languages), given, _stored(dataset))
    request.find_files(building=False)
    _refuse_changes(request, dataset.path)
    if "corpus_tag" in given:
        sets = _retagged(dataset.sets, dataset.tags | options.tags, request.options) | request.sets
    else:
        sets = _retagged(dataset.sets | request.sets, dataset.tags, request.options)
    request.check_names(list(dataset.manifest["corpora"]), sets)
    return with_sets(dataset, sets, request.readings, request.samples, request.options)


def _replaceable(data_dir: Path) -> Dataset | None:
    """The dataset to be replaced, or None if it is damaged."""
    try:
        dataset = Dataset.open(data_dir)
    except NewerFormatError:
        raise
    except UserError:
        if not has_dataset_files(data_dir):
            raise UserError(f"{data_dir} has a manifest.json but no dataset. Pass another --data_dir.") from None
        dataset = None
    with locks.using(data_dir, exclusive=True):  # Refuses a dataset in use now, not after the whole build.
        return dataset


def _build(options: DataOptions, given: Collection[str], data_dir: Path, scratch: Path, replace: bool) -> Dataset:
    if Dataset.exists(data_dir):
        old = _replaceable(data_dir)
        request = Request(options, given, _stored(old) if old else None)
    else:
        old, request = None, Request(options, given, vocabulary_stage.stored_alone(data_dir))
        vocabulary_stage.refuse_overwriting(data_dir, request)
    request.log_inherited()
    request.find_files(building=True)
    options, stored = request.options, request.stored
    sets: dict[str, list[EvalSet]] = {role: [] for role in ROLES}
    if old and (old.source_lang, old.target_lang) == (options.source_lang, options.target_lang):
        before = request.earlier.options if request.earlier else DataOptions()
        sets = {role: _carried_over(old.sets[role], before, options) for role in ROLES}
        sets = _retagged(sets, options.tags if "corpus_tag" in given else old.tags, options)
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

    writer = DatasetWriter(data_dir, scratch, vocabulary)
    findings = encode_corpora(request.corpora, cleaner, options, writer)
    samples = {name: found.first_pairs for name, found in findings.items()}
    warnings = [warning for found in findings.values() for warning in found.warnings]
    warnings += vocabulary_stage.own_warnings(request, [pair for pairs in samples.values() for pair in pairs])
    if request.own_vocabulary:
        warnings += fit_warnings(vocabulary, samples, (options.source_lang, options.target_lang))
    corpora = {name: found.health for name, found in findings.items()}
    for each in (each for role in ROLES for each in sets[role] if not options.is_reversed(each.name)):
        warnings += health_warnings(each, request.samples.get(each.name), corpora, options.tags)
        samples[set_label(each.name, findings)] = each.pairs()[:SAMPLE_PAIRS]
    provenance = request.provenance({name: found.text_digest for name, found in findings.items()}, sampled)
    readings = (old.manifest.get("set_readings", {}) if old else {}) | request.readings
    writer.publish(
        sets,
        source_lang=options.source_lang,
        target_lang=options.target_lang,
        recipe=provenance.to_json(),
        set_readings={each.name: readings.get(each.name, []) for members in sets.values() for each in members},
        warnings=warnings + language_warnings(samples),
    )
    vocabulary_stage.copy_beside_dataset(data_dir, vocabulary)
    return Dataset.open(data_dir)
