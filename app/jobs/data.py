"""The dataset and the sets that a job trains and scores on."""

import logging
from pathlib import Path
from typing import NamedTuple

from app.config.run_options import RunOptions
from app.config.settings import Layer, Settings, names_of
from app.config.stop_metric import PARENT_PREFIX, parse_stop_metric
from app.config.training import SelectionOptions
from app.evaluation.text_scores import TextScorer
from app.runs.directory import Run
from app.runs.history import first_of_each
from app.runs.record import Record
from app.runs.training_data import marked
from data_gen.base.errors import UserError
from data_gen.build.stages import ensure_dataset
from data_gen.checks.stated_languages import LANGUAGE_FLAGS
from data_gen.dataset import Dataset, EvalSet
from data_gen.matching.pairs import matches_of
from data_gen.options import DataOptions
from data_gen.storage.store import Store
from data_gen.text.directions import Directions
from data_gen.vocabulary import Vocabulary

log = logging.getLogger(__name__)


class RunData(NamedTuple):
    dataset: Dataset
    dev: list[EvalSet]
    test: list[EvalSet]


def store_of(settings: Settings, run: Run) -> Store:
    return run.data_store(settings.values.get("data_dir"))


def chosen_flags(settings: Settings) -> set[str]:
    """The data options that a stored dataset must agree with. For the others, its own values hold."""
    return {name for name in names_of(DataOptions) if settings.layer_of(name) in (Layer.PLAN, Layer.GIVEN)}


def prepare(
    settings: Settings, run: Run, vocabulary: Vocabulary | None = None, directions: Directions | None = None
) -> RunData:
    """Opens the dataset, or builds it, with the `vocabulary` and the `directions` of weights that exist already."""
    store, options = store_of(settings, run), settings.section(DataOptions)
    exists = Dataset.exists(store)
    if not (exists or options.train or options.download):
        raise UserError(f"there is no dataset in {store}. Give --train=CORPUS, --download=NAME or a built --data_dir.")
    chosen = chosen_flags(settings)
    if Layer.STORED in settings.beneath and not exists:  # The run knows the languages of a dataset that is built again.
        chosen |= {*LANGUAGE_FLAGS}
    dataset = ensure_dataset(options, chosen, store, vocabulary=None if exists else vocabulary, directions=directions)
    continues = Layer.STORED in settings.beneath and run.has_sets() and run.directions == dataset.directions

    def sets(role: str) -> list[EvalSet]:
        if role not in settings.given:
            return run.sets(role) if continues else dataset.sets[role]
        # `--dev=` only unsets a flagfile's value where --hold_out makes the set.
        has_sets = settings.given[role] or (role == "dev" and settings.given.get("hold_out"))
        return dataset.sets[role] if has_sets else []

    dev = sets("dev")
    if continues and dev and "dev" in settings.given:  # The flag replaces only the sets that it could have named.
        dev = dev + [each for each in run.sets("dev") if each.name.startswith(PARENT_PREFIX)]
    return RunData(dataset, dev, sets("test"))


def require_vocabulary(dataset: Dataset, vocabulary: Vocabulary, owner: str, file: Path | None) -> None:
    """`file` holds the vocabulary of the weights in `owner`, unless it was changed for this run."""
    if dataset.vocabulary.sha256 == vocabulary.sha256:
        return
    if not file:
        raise UserError(
            f"the dataset in {dataset.store} has another vocabulary or other prefixes than {owner} needs. "
            "Give the corpus and a new --data_dir."
        )
    raise UserError(
        f"the dataset in {dataset.store} has another vocabulary than the run in {owner}: their content hashes differ. "
        f"Build a dataset with --vocab_file={file}, or start a new run."
    )


def record_of(options: RunOptions, dataset: Dataset, run: Run) -> Record:
    return Record(
        options,
        dataset.directions,
        dataset.tasks,
        dataset.vocabulary.filename,
        dataset.vocabulary.sha256,
        longest_source=max(corpus.source.longest for corpus in dataset.corpora),
        data_dir=run.data_dir_for(dataset.store),
        data_fingerprint=dataset.fingerprint,
        matches_sha256=matches_of(dataset).sha256 if options.matches.with_matches else "",
        data_summary=dataset.summary(),
        data_warnings=dataset.manifest["warnings"],
    )


def with_overlap(data: RunData, record: Record, run: Run) -> RunData:
    """Marks the sentences of the sets that the weights are trained on, here or in a run before."""
    if not (sets := data.dev + data.test):
        return data
    is_marked = all(each.trained_on is not None for each in sets)
    if not (is_marked and run.record.data_fingerprint == record.data_fingerprint):
        sets = marked(sets, data.dataset, record.parent)
    for each in (each for each in sets if each.trained_on):
        counts = len(each.trained_on or ()), len(each.sources)
        log.info("Set %s: %d of its %d sentences are in the training data, and choose nothing.", each.name, *counts)
    return RunData(data.dataset, sets[: len(data.dev)], sets[len(data.dev) :])


def check_scoring(record: Record, data: RunData) -> None:
    """Refuses a stopping rule that no evaluation would feed, and sets that cannot be scored."""
    options, own = record.options, [each for each in data.dev if not each.name.startswith(PARENT_PREFIX)]
    stop_metric, patience = options.selection.stop_metric, options.limits.patience
    names = [each.name for each in data.dev]
    if patience and not options.intervals.eval_every:
        raise UserError("--patience counts evaluations, and --eval_every=0 makes none. Give an interval.")
    terms = parse_stop_metric(stop_metric)
    can_choose = any(each.unseen for each in first_of_each(own)) or (names and all(term.set_name for term in terms))
    if not can_choose and (patience or (not names and stop_metric != SelectionOptions.stop_metric)):
        flag = "--patience" if patience else "--stop_metric"
        raise UserError(f"{flag} needs a dev set that is not trained on. Give --dev, or remove it.")
    for term in terms:
        if term.set_name and term.set_name not in names:
            raise UserError(f"--stop_metric names the set {term.set_name!r}. The dev sets are {', '.join(names)}.")
        if term.metric == "ter" and not options.scoring.ter:
            raise UserError("--stop_metric names ter, which is not computed. Add --ter.")
    for each in data.dev + data.test:
        tags = sorted({task.tag for task in record.tasks if task.tag and task.direction == each.direction})
        if tags and not each.tag and each.task not in record.tasks:
            raise UserError(
                f"the set {each.name} has no tag, but every corpus has one, so the model never reads such text. "
                f"Give --corpus_tag={record.directions.given_name(each.name, each.direction)}:TAG "
                f"with one of the tags: {', '.join(tags)}."
            )
        scorer = TextScorer(options.scoring, each.direction.target)
        scorer.check_references(each.name, each.references, record.data_warnings)
    if not can_choose:
        log.info("There is no --dev set that could choose a checkpoint, so the last one counts as best.")
