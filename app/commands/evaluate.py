"""Score a run on test sets, and print one JSON line for each, and one for the mean of several directions.

Scores the sets that --test and --dev name, or else those that the run was trained with. With --watch,
follows a run as its evaluator: the chief then leaves the dev sets to this process.
"""

import dataclasses
import itertools
import json
import logging

from app.commands._choices import (
    DECODING,
    as_known_to,
    chosen_sets,
    named_sets,
    scored_pipelines,
    trained_model,
)
from app.config.cluster import DeviceOptions, EvaluatorOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.hooks import MetricOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings
from app.runs.directory import Run
from app.runs.history import mean_score, prints_mean
from app.translation.directions import chosen_tasks, over_run
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.dataset import EvalSet


@dataclasses.dataclass(frozen=True)
class WatchOptions(Section):
    """Following a run."""

    watch: bool = option(False, "Score each checkpoint that the chief offers, until the run has finished.")


log = logging.getLogger(__name__)

SECTIONS = (
    LocationOptions,
    CheckpointOptions,
    *DECODING,
    ScoringOptions,
    MetricOptions,
    WatchOptions,
    EvaluatorOptions,
)
BORROWED = ("test", "dev", "source_lang", "target_lang", "encoding", "columns", "corpus_tag")
MAIN_FLAGS = "output_dir test dev checkpoint beam_size text_path watch"


def run(settings: Settings) -> None:
    from app.evaluation.evaluator import Evaluator
    from app.evaluation.set_scores import SetScorer
    from app.evaluation.text_scores import TextScorer
    from app.hooks.callbacks import users_metrics, value_of

    store = settings.section(LocationOptions).run
    if settings.section(WatchOptions).watch:
        if flags := sorted(settings.typed & {"text_path", "glossary", "memory", "metrics"}):
            raise UserError(f"--watch scores as the run's training does. Remove --{', --'.join(flags)}.")
        evaluator = Evaluator(store, settings.section(DeviceOptions), settings.section(EvaluatorOptions))
        evaluator.follow(lambda run: _checked(run, named_sets(settings, chosen_tasks(run, settings), "test")))
        return
    trained = trained_model(settings)
    settings = over_run(settings, trained.run)
    scoring = settings.section(ScoringOptions)
    by_role = chosen_sets(settings, trained.run, chosen_tasks(trained.run, settings), ["dev", "test"])
    if not (sets := _checked(trained.run, [each for own in by_role for each in own])):
        raise UserError(f"there is nothing to evaluate: the run in {store} has no dev or test set. Give --test=CORPUS.")
    for each in sets:
        TextScorer(scoring, each.direction.target).check_references(each.name, each.references)
    pipelines, metrics = scored_pipelines(settings, trained, sets), users_metrics(settings.section(MetricOptions))
    left = iter([(each, pipelines.of(each.task)) for each in sets])
    for own in by_role:
        events = []
        for each, pipeline in itertools.islice(left, len(own)):
            event, hypotheses = SetScorer.of(pipeline, scoring).score(each, trained.checkpoint.step)
            events.append(event | {name: value_of(name, metric, each, hypotheses) for name, metric in metrics.items()})
            print(json.dumps(events[-1], ensure_ascii=False), flush=True)
        if mean := mean_score(events, own):
            log.info("The mean over the directions is %.2f BLEU and %.2f chrF.", mean["bleu"], mean["chrf"])
            if prints_mean(own):
                print(json.dumps(mean, ensure_ascii=False), flush=True)


def _checked(run: Run, sets: list[EvalSet]) -> list[EvalSet]:
    for each in sets:
        run.require_task(each.task)
    return as_known_to(run, sets)
