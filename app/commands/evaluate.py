"""Score a run on test sets, and print one JSON line for each.

Scores the sets that --test and --dev name, or else those that the run was trained with. With --watch,
follows a run as its evaluator: the chief then leaves the dev sets to this process.
"""

import dataclasses
import json

from app.cluster.group import WorkerGroup
from app.commands._choices import PathChoice, chosen_sets, named_sets, scored_path, trained_model
from app.config.cluster import DeviceOptions, EvaluatorOptions
from app.config.decoding import BARE_MODEL, SearchOptions, TagOptions, TextOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings, section_of
from app.runs.directory import Run
from app.translation.directions import over_run
from app.translation.text.path import TextPath
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions, direction_flags


@dataclasses.dataclass(frozen=True)
class WatchOptions(Section):
    """Following a run."""

    watch: bool = option(False, "Score each checkpoint that the chief offers, until the run has finished.")


_SCORING = (SearchOptions, ScoringOptions, PathChoice, TextOptions, TagOptions, DeviceOptions)
SECTIONS = (LocationOptions, CheckpointOptions, *_SCORING, WatchOptions, EvaluatorOptions)
BORROWED = ("test", "dev", "source_lang", "target_lang", "encoding", "columns", "corpus_tag")
MAIN_FLAGS = "output_dir test dev checkpoint beam_size text_path watch"


def run(settings: Settings) -> None:
    from app.evaluation.evaluator import Evaluator
    from app.evaluation.text_scores import TextScorer

    store, group, devices = settings.section(LocationOptions).run, WorkerGroup(), settings.section(DeviceOptions)
    text = scored_path(settings)
    if settings.section(WatchOptions).watch:
        if text != BARE_MODEL:
            raise UserError("--watch scores the bare model, as training does. Remove --text_path and --glossary.")
        evaluator = Evaluator(store, devices, settings.section(EvaluatorOptions))
        evaluator.follow(lambda run: _checked(run, named_sets(settings, run, ["test"])))
        return
    trained = trained_model(settings)
    settings = over_run(settings, trained.run)
    search, scoring = settings.section(SearchOptions), settings.section(ScoringOptions)
    sets = _checked(trained.run, chosen_sets(settings, trained.run, ["dev", "test"]))
    if not sets:
        raise UserError(f"there is nothing to evaluate: the run in {store} has no dev or test set. Give --test=CORPUS.")
    for each in sets:
        TextScorer(scoring, each.direction.target).check_references(each.name, each.references)
    # --columns is about the sets here, and not about the glossary.
    glossary_flags = settings.without("columns").values | direction_flags([sets[0].direction])
    text_path = TextPath(text, section_of(DataOptions, glossary_flags))

    group.start(devices)
    from app.engines.tensorflow_engine import load_model
    from app.evaluation.evaluation import Evaluation

    model = load_model(trained.run, trained.weights, group.strategy)
    evaluation = Evaluation(model, trained.run, group, search, scoring, text_path)
    for each in sets:
        print(json.dumps(evaluation.score(each, trained.checkpoint.step).event, ensure_ascii=False), flush=True)


def _checked(run: Run, sets: list[EvalSet]) -> list[EvalSet]:
    own = [each.sources for role in ("dev", "test") for each in run.sets(role)]
    for each in sets:
        if each.tag or each.sources not in own:  # A run's own sets are scored as training scored them.
            run.require_task(each.task)
    return sets
