"""Test whether runs, or files of translations, really differ: sacreBLEU's paired bootstrap.

The first system is the baseline; runs come before files. Runs translate the sets that --test or --dev name,
or else the first run's own. Files alone are scored against --references. Prints one JSON line for each
system and set, and for each system's mean over the directions that all the runs have.
"""

import dataclasses
import functools
import itertools
import json
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from app.commands._choices import DECODING, RunListOptions, as_known_to, chosen_sets, listed_runs, scored_pipelines
from app.config.general import CheckpointOptions, LocationOptions
from app.config.hooks import MetricOptions
from app.config.scoring import ScoringOptions, TextFileOptions
from app.config.settings import Settings
from app.runs.history import MEAN, mean_score, prints_mean
from app.runs.trained_model import TrainedModel
from app.translation.directions import chosen_tasks, over_run
from app.translation.pipeline import Pipelines
from app.translation.results import Translation
from data_gen.base.console import console, progress
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions, direction_flags
from data_gen.text.directions import Directions, Task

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
    from app.evaluation.significance import add_metric, as_table, means_table, paired_bootstrap
    from app.evaluation.text_scores import TextScorer, read_aligned, read_matching
    from app.hooks.callbacks import users_metrics, value_of

    files = settings.section(TextFileOptions)
    names = listed_runs(settings, others_given=len(files.hypotheses) > 1)
    if len(names) + len(files.hypotheses) < 2:
        raise UserError("there must be two systems or more to compare. Give --runs=RUN or --hypotheses=FILE for each.")
    trained = [TrainedModel.named("runs", name, settings.section(CheckpointOptions).checkpoint) for name in names]
    as_first = over_run(settings, trained[0].run) if trained else settings
    data, scoring = as_first.section(DataOptions), as_first.section(ScoringOptions)
    TextScorer(scoring, data.direction.target)  # Checks the flags before any file is read.
    if trained:
        sets = _sets(settings, trained, files)
        data = dataclasses.replace(data, **direction_flags([sets[0].direction]))
        texts = read_matching(files, data, len(sets[0].sources), f"the set {sets[0].name}")
    elif flag := next((name for name in ("test", "dev") if name in settings.typed and settings.given[name]), None):
        raise UserError(f"--{flag} is for runs to translate. Score files alone against --references, without it.")
    else:
        texts, references = read_aligned(files, data)
        sets = [EvalSet(files.references[0], [""] * len(references[0]), references, data.direction)]
    models = [scored_pipelines(as_first, each, sets) for each in trained]
    known, resamples = [as_known_to(each.run, sets) for each in trained], settings.section(BootstrapOptions).resamples
    by_set = []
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
        by_set.append([{"set": each.name, **row} for row in rows])
    if means := [mean for rows in zip(*by_set, strict=True) if (mean := _mean(rows, sets))]:
        console.print(means_table(means))
        for row in means if prints_mean(sets) else ():
            print(json.dumps(row, ensure_ascii=False))


def _mean(rows: Sequence[dict[str, Any]], sets: Sequence[EvalSet]) -> dict[str, Any] | None:
    """One system's over the directions, in the shape of its rows."""
    metrics = [name for name, value in rows[0].items() if isinstance(value, dict)]
    if not (
        mean := mean_score([row | {"step": 0} | {name: row[name]["score"] for name in metrics} for row in rows], sets)
    ):
        return None
    head = {"set": MEAN, "system": rows[0]["system"], "of": mean["of"], "length_ratio": mean["length_ratio"]}
    return head | {name: {"score": mean[name]} for name in metrics}


def _sets(settings: Settings, trained: list[TrainedModel], files: TextFileOptions) -> list[EvalSet]:
    first = trained[0].run
    directions = [way for way in first.directions if all(way in each.run.directions for each in trained)]
    if not directions:
        listed = "; ".join(f"{each.run.path} translates {each.run.directions}" for each in trained)
        raise UserError(f"--runs: {listed}. Give runs of one direction.")
    if files.references:
        raise UserError("runs need a source to translate. Give --test=SOURCE,REFERENCE in place of --references.")
    # A fine-tuned run may know a tag that its parent does not.
    tag = first.directions.task_of(settings.given.get("source_tag")).tag
    knowing = next((each.run for each in trained if {*(tag or "").split()} <= {*each.run.record.source_tags}), first)
    tasks = chosen_tasks(knowing, settings, Directions(directions, knowing.directions.tagged))
    if relayed := [task.direction for task in tasks if task.direction not in directions]:
        raise UserError(f"the runs were not all trained from {relayed[0]}. Compare them on {Directions(directions)}.")
    sets = [each for own in chosen_sets(settings, first, tasks) for each in own]
    if not sets:
        raise UserError(f"there is nothing to compare on: {first.path} has no dev or test set. Give --test=CORPUS.")
    if files.hypotheses and len(sets) > 1:
        flags = "--test, --source_lang and --target_lang" if len(directions) > 1 else "--test"
        raise UserError(f"--hypotheses translate one set, but there are {len(sets)}. Name that one with {flags}.")
    return sets


def _translations(models: list[Pipelines], eval_set: EvalSet) -> Iterator[list[Translation[str]]]:
    # A tag that no run knows is a mistake.
    knows = [model.runs[0].knows_tag(eval_set.tag) for model in models]
    for model, is_known in zip(models, knows, strict=True):
        task, path = eval_set.task, model.runs[0].path
        if any(knows) and not is_known:
            log.warning("%s does not know the tag %s, and translates without it.", path, task.tag)
            task = Task(task.direction)
        with progress(f"Translating with {path}", len(eval_set.sources)) as advance:
            found = model.of(task).n_best(eval_set.sources, advance=advance)
        yield [best for best, *_ in found]
