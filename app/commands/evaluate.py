"""Score a run on test sets, and print one JSON line for each.

Scores the sets that --test and --dev name, or else those that the run was trained with. With --watch,
follows a run as its evaluator: the chief then leaves the dev sets to this process.
"""

import dataclasses
import json

from app.commands._choices import DECODING, chosen_sets, named_sets, scored_path, scored_pipeline, trained_model
from app.config.cluster import DeviceOptions, EvaluatorOptions
from app.config.decoding import BARE_MODEL
from app.config.general import CheckpointOptions, LocationOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings
from app.runs.directory import Run
from app.translation.directions import over_run
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.dataset import EvalSet


@dataclasses.dataclass(frozen=True)
class WatchOptions(Section):
    """Following a run."""

    watch: bool = option(False, "Score each checkpoint that the chief offers, until the run has finished.")


SECTIONS = (LocationOptions, CheckpointOptions, *DECODING, ScoringOptions, WatchOptions, EvaluatorOptions)
BORROWED = ("test", "dev", "source_lang", "target_lang", "encoding", "columns", "corpus_tag")
MAIN_FLAGS = "output_dir test dev checkpoint beam_size text_path watch"


def run(settings: Settings) -> None:
    from app.evaluation.evaluator import Evaluator
    from app.evaluation.set_scores import SetScorer
    from app.evaluation.text_scores import TextScorer

    store = settings.section(LocationOptions).run
    if settings.section(WatchOptions).watch:
        if scored_path(settings) != BARE_MODEL:
            raise UserError("--watch scores the bare model, as training does. Remove --text_path and --glossary.")
        evaluator = Evaluator(store, settings.section(DeviceOptions), settings.section(EvaluatorOptions))
        evaluator.follow(lambda run: _checked(run, named_sets(settings, run, ["test"])))
        return
    trained = trained_model(settings)
    scoring = over_run(settings, trained.run).section(ScoringOptions)
    sets = _checked(trained.run, chosen_sets(settings, trained.run, ["dev", "test"]))
    if not sets:
        raise UserError(f"there is nothing to evaluate: the run in {store} has no dev or test set. Give --test=CORPUS.")
    for each in sets:
        TextScorer(scoring, each.direction.target).check_references(each.name, each.references)
    scorer = SetScorer.of(scored_pipeline(settings, trained), scoring)
    for each in sets:
        print(json.dumps(scorer.score(each, trained.checkpoint.step).event, ensure_ascii=False), flush=True)


def _checked(run: Run, sets: list[EvalSet]) -> list[EvalSet]:
    for each in sets:
        run.require_task(each.task)
    return sets
