"""Test whether runs, or files of translations, really differ: sacreBLEU's paired bootstrap.

The first system is the baseline; runs come before files. Runs translate the sets that --test or --dev name,
or else the first run's own. Files alone are scored against --references. Prints one JSON line for each
system and set.
"""

import dataclasses
import functools
import itertools
import json
import logging
from collections.abc import Iterator

from app.commands._choices import DECODING, RunListOptions, as_known_to, chosen_sets, listed_runs, scored_pipeline
from app.config.general import CheckpointOptions, LocationOptions
from app.config.hooks import MetricOptions
from app.config.scoring import ScoringOptions, TextFileOptions
from app.config.settings import Settings
from app.runs.trained_model import TrainedModel
from app.translation.directions import over_run
from app.translation.pipeline import Pipeline
from app.translation.results import Translation
from data_gen.base.console import console, progress
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions, direction_flags

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class BootstrapOptions(Section):
    """The test."""

    resamples: int = option(1000, "How often the sentences are drawn anew.", minimum=100, maximum=10_000)


SECTIONS = (
    RunListOptions,
    LocationOptions,
    TextFileOptions,
    BootstrapOptions,
    ScoringOptions,
    MetricOptions,
    CheckpointOptions,
    *DECODING,
)
BORROWED = ("test", "dev", "source_lang", "target_lang", "encoding", "columns", "corpus_tag")
MAIN_FLAGS = "runs test hypotheses references checkpoint"


def run(settings: Settings) -> None:
    from app.evaluation.bands import scores_by_band
    from app.evaluation.set_scores import trained_share
    from app.evaluation.significance import add_metric, as_table, paired_bootstrap
    from app.evaluation.text_scores import TextScorer, read_aligned, read_matching
    from app.hooks.callbacks import users_metrics, value_of

    files = settings.section(TextFileOptions)
    names = listed_runs(settings, others_given=len(files.hypotheses) > 1)
    if len(names) + len(files.hypotheses) < 2:
        raise UserError("there must be two systems or more to compare. Give --runs=RUN or --hypotheses=FILE for each.")
    trained = [TrainedModel.named("runs", name, settings.section(CheckpointOptions).checkpoint) for name in names]
    as_first = over_run(settings, trained[0].run) if trained else settings
    data, scoring = as_first.section(DataOptions), as_first.section(ScoringOptions)
    TextScorer(scoring, data.target_lang)  # Checks the flags before any file is read.
    if trained:
        sets = _sets(settings, trained, files)
        data = dataclasses.replace(data, **direction_flags([sets[0].direction]))
        texts = read_matching(files, data, len(sets[0].sources), f"the set {sets[0].name}")
    elif flag := next((name for name in ("test", "dev") if name in settings.typed and settings.given[name]), None):
        raise UserError(f"--{flag} is for runs to translate. Score files alone against --references, without it.")
    else:
        texts, references = read_aligned(files, data)
        sets = [EvalSet(files.references[0], [""] * len(references[0]), references, data.direction)]
    models = [scored_pipeline(as_first, each) for each in trained]
    known, resamples = [as_known_to(each.run, sets) for each in trained], settings.section(BootstrapOptions).resamples
    for number, each in enumerate(sets):
        scorer = TextScorer(scoring, each.direction.target)
        scorer.check_references(each.name, each.references)
        found = list(_translations(models, each)) if models else []
        translations = [*([best.text for best in own] for own in found), *texts]
        systems = list(zip([*names, *files.hypotheses], translations, strict=True))
        rows = paired_bootstrap(scorer, systems, each.references, resamples)
        metrics = users_metrics(settings.section(MetricOptions))
        for name, metric in metrics.items():
            add_metric(rows, name, systems, each, functools.partial(value_of, name, metric), resamples)
        for row, own in itertools.zip_longest(rows, known):
            row["trained_on"] = own and trained_share(own[number])
        for row, own, lines in zip(rows, found if models and models[0].memories else (), translations, strict=False):
            similarities = [best.match.similarity if best.match else None for best in own]
            row["bands"] = scores_by_band(scorer, similarities, lines, each.references)
        console.print(as_table(f"{each.name}: {len(each.references[0]):,} sentences", rows, metrics))
        for row in rows:
            print(json.dumps({"set": each.name, **row}, ensure_ascii=False), flush=True)


def _sets(settings: Settings, trained: list[TrainedModel], files: TextFileOptions) -> list[EvalSet]:
    first = trained[0].run
    directions = set(first.directions).intersection(*(each.run.directions for each in trained))
    if not directions:
        listed = "; ".join(f"{each.run.path} translates {each.run.directions}" for each in trained)
        raise UserError(f"--runs: {listed}. Give runs of one direction.")
    if files.references:
        raise UserError("runs need a source to translate. Give --test=SOURCE,REFERENCE in place of --references.")
    sets = [each for each in chosen_sets(settings, first) if each.direction in directions]
    if not sets:
        raise UserError(f"there is nothing to compare on: {first.path} has no dev or test set. Give --test=CORPUS.")
    if files.hypotheses and len(sets) > 1:
        flags = "--test and --source_lang" if len(directions) > 1 else "--test"
        raise UserError(f"--hypotheses translate one set, but there are {len(sets)}. Name that one with {flags}.")
    return sets


def _translations(models: list[Pipeline], eval_set: EvalSet) -> Iterator[list[Translation[str]]]:
    runs = [model.trained[0].run for model in models]
    task = eval_set.task
    # A fine-tuned run may know a tag that its parent does not. A tag that no run knows is a mistake.
    is_known = any(task.tag in each.record.source_tags for each in runs)
    for model, each in zip(models, runs, strict=True):
        tag = each.directions.source_tag(task)
        if is_known and tag not in each.record.source_tags:
            log.warning("%s does not know the tag %s, and translates without it.", each.path, tag)
            tag = None
        with progress(f"Translating with {each.path}", len(eval_set.sources)) as advance:
            found = model.n_best(eval_set.sources, tag, advance=advance)
        yield [best for best, *_ in found]
