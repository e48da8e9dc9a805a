"""Builds a dataset or its vocabulary, unless the data folder holds the same already."""

import dataclasses
import logging
from collections.abc import Collection, Iterable
from pathlib import Path

from data_gen.base.errors import NewerFormatError, UserError
from data_gen.build import holding_out, reuse, vocabulary_stage
from data_gen.build.cleaning import Survey
from data_gen.build.encoding import encode_corpora
from data_gen.build.eval_sets import check_sets, one_way, with_sets
from data_gen.build.request import Previous, Request
from data_gen.build.workers import size_of
from data_gen.checks.health import Health
from data_gen.checks.vocabulary_fit import fit_warnings, spelling_warnings
from data_gen.dataset import Dataset
from data_gen.dataset.manifest import MANIFEST
from data_gen.dataset.writer import DatasetWriter, has_dataset_files, workspace
from data_gen.options import DataOptions, direction_flags
from data_gen.storage import atomic
from data_gen.storage.store import Store
from data_gen.text.directions import Directions
from data_gen.vocabulary import Vocabulary
from data_gen.vocabulary.sentence_piece import SentencePieceVocabulary

_log = logging.getLogger(__name__)


def ensure_dataset(
    options: DataOptions,
    given: Collection[str],
    location: Store | Path,
    *,
    replace: bool = False,
    vocabulary: Vocabulary | None = None,
    directions: Directions | None = None,
) -> Dataset:
    """Opens the dataset that the options describe, building it first if need be, with `vocabulary` if there is one.

    `given` names the options that the user set; the others come from what is stored. A stored dataset that
    differs is an error. With `replace`, the dataset is built anew whether it differs or not.
    A new dataset has the `directions`, if they are given, even those that no corpus has.
    """
    store = Store.at(location)
    if replace or (not Dataset.exists(store) and (options.train or options.download)):
        with workspace(store) as scratch:
            # Another job may have built it while this one waited.
            if replace or not Dataset.exists(store):
                previous = _replaceable(store) if Dataset.exists(store) else vocabulary_stage.stored_alone(store.path)
                request = Request(options, given, previous, vocabulary, directions=directions)
                _build(request, previous, store.path, scratch, replace)
                return Dataset.open(store)

    dataset = Dataset.open(store)
    languages = {name: value for name, value in direction_flags(dataset.directions).items() if name not in given}
    previous = Previous.of(dataset)
    request = Request(dataclasses.replace(options, **languages), given, previous, needs_text=False)
    reuse.serves(previous, request, dataset.path)  # A dataset does, or is refused.
    request.carry_over(dataset, dataset.tags | options.tags)
    request.check_names({name: dataset.task_of(name) for name in dataset.manifest["corpora"]})
    return with_sets(dataset, request.sets, request.reports, request.options)


def ensure_vocabulary(
    options: DataOptions, given: Collection[str], location: Store | Path, *, replace: bool = False
) -> Path:
    """As `ensure_dataset`, for the vocabulary alone. Returns its file."""
    store = Store.at(location)
    with workspace(store):
        data_dir = store.path
        previous = (
            Previous.of(Dataset.open(store)) if Dataset.exists(store) else vocabulary_stage.stored_alone(data_dir)
        )
        if previous and previous.dataset and replace:
            raise UserError(f"The dataset in {data_dir} needs its vocabulary. Replace both: `datagen --rebuild`.")
        reusable = None if replace else previous
        request = Request(options, given, previous, needs_text=not (reusable or options.vocab_file))
        if not previous:
            _refuse_overwriting(data_dir, request.own_vocabulary)
        if reusable and reuse.serves(reusable, request, data_dir):
            vocabulary = reusable.vocabulary
            atomic.write_bytes(data_dir / vocabulary.filename, vocabulary.content)  # A dataset may lack this copy.
            _log.info("The vocabulary is up to date, with %d pieces.", vocabulary.size)
        else:
            cleaning = request.cleaner.digest()
            request.check_names(request.tasks)
            vocabulary, sampled, reports = vocabulary_stage.vocabulary_for(request)
            vocabulary_stage.store_alone(data_dir, vocabulary, request.provenance(reports, sampled), cleaning)
            _log.info("The vocabulary has %d pieces.", vocabulary.size)
        return data_dir / vocabulary.filename


def sample_text(options: DataOptions, given: Collection[str]) -> tuple[list[str], list[str]]:
    """The sources and the targets that a vocabulary would be learnt from."""
    request = Request(options, given, directions=options.directions)
    return _sides(vocabulary_stage.draw_samples(request, request.corpora)[0].values())


def survey_text(options: DataOptions, given: Collection[str]) -> tuple[list[str], list[str], int]:
    """About what `sample_text` gives, and how many different sources --hold_out could draw from: none with a dev set.

    It reads the text once, and neither repairs nor filters it.
    """
    request = Request(options, given, directions=options.directions)
    # The samples' shares need only the proportions of the corpora.
    request.surveys = {files.name: Survey(health=Health(size_of(files))) for files in request.corpora}
    samples, _ = vocabulary_stage.draw_samples(request, request.corpora)
    eligible = [] if request.sets.get("dev") else holding_out.eligible(request.corpora)
    drawn_from = (
        samples
        if eligible == request.corpora
        else vocabulary_stage.draw_samples(request, eligible)[0]
        if eligible
        else {}
    )
    pairs = (zip(*_sides([each]), strict=True) for each in drawn_from.values())
    counts = (len({source for source, target in own if source != target or options.keep_copies}) for own in pairs)
    return *_sides(samples.values()), max(counts, default=0)


def _sides(samples: Iterable[vocabulary_stage.Sample]) -> tuple[list[str], list[str]]:
    sentences = [sentence for each in samples for sentence in each.sentences()]
    return sentences[::2], sentences[1::2]


def _replaceable(store: Store) -> Previous | None:
    """The dataset to be replaced, or None if it is damaged."""
    try:
        previous = Previous.of(Dataset.open(store))
    except NewerFormatError:
        raise
    except UserError:
        if not has_dataset_files(store.path):
            raise UserError(f"{store} has a manifest.json but no dataset. Pass another --data_dir.") from None
        previous = None
    store.require_unused()  # Now, and not after the whole build.
    return previous


def _refuse_overwriting(data_dir: Path, own: Vocabulary | None) -> None:
    path = data_dir / (own or SentencePieceVocabulary).filename
    if path.exists() and not (own and path.is_file() and path.read_bytes() == own.content):
        raise UserError(
            f"{path} was not made by Lockstep, and would be overwritten. "
            f"Use it with --vocab_file={path}, or pass another --data_dir."
        )


def _build(request: Request, previous: Previous | None, data_dir: Path, scratch: Path, replace: bool) -> None:
    options, own, old = request.options, request.own_vocabulary, previous.dataset if previous else None
    if not previous and not (data_dir / MANIFEST).is_file():
        _refuse_overwriting(data_dir, own)
    if old:
        if old.provenance and old.provenance.options.hold_out:  # Those pairs go back into the training text.
            dev = [each for each in old.sets["dev"] if not holding_out.is_held_out(each.name)]
            old = dataclasses.replace(old, sets=old.sets | {"dev": dev})
        request.carry_over(old, options.tags)
    cleaner = request.cleaner
    request.check_names(request.tasks)
    corpora = {name: survey.health for name, survey in request.surveys.items()}
    sets = one_way(request.all_sets(), request.directions, request.reports)
    set_warnings = check_sets(corpora, request.tasks, sets, request.reports, options, corpora_too=True)

    if previous and previous.provenance and not replace and reuse.serves(previous, request, data_dir):
        vocabulary, sampled = previous.vocabulary, previous.provenance.sampled and not own
    else:
        vocabulary, sampled, _ = vocabulary_stage.vocabulary_for(request)

    writer = DatasetWriter(data_dir, scratch, vocabulary, request.directions)
    reports = encode_corpora(request.corpora, request.surveys, cleaner, options, writer)
    warnings = [warning for report in reports.values() for warning in report.warnings]
    if own:
        samples = {name: corpus.pairs for name, corpus in corpora.items()}
        warnings += spelling_warnings(own, samples, vocabulary_stage.tag_tokens(request))
        for pair in dict.fromkeys(files.direction for files in request.corpora):
            of_pair = {name: samples[name] for name, task in request.tasks.items() if task.direction == pair}
            warnings += fit_warnings(own, of_pair, pair)
    warnings += set_warnings

    readings = old.manifest["set_readings"] if old else {}
    readings = readings | {name: report.reading for name, report in request.reports.items()}
    writer.publish(
        request.sets,
        recipe=request.provenance(reports, sampled).to_json(),
        set_readings={each.name: readings.get(each.name, []) for each in request.all_sets()},
        warnings=warnings,
    )
    atomic.write_bytes(data_dir / vocabulary.filename, vocabulary.content)  # A copy for other tools.
    (data_dir / vocabulary_stage.RECORD).unlink(missing_ok=True)  # The manifest now holds the provenance.
