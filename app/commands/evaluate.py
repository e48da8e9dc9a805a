"""Score a run on test sets, and print one JSON line for each.

Scores the sets that --test and --dev name, or else those that the run was trained with. With --watch,
follows a run as its evaluator: the chief then leaves the dev sets to this process.
"""

import dataclasses
import json

from app.cluster.group import WorkerGroup
from app.config.cluster import DeviceOptions, EvaluatorOptions
from app.config.decoding import SearchOptions, TagOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.scoring import ScoringOptions
from app.config.settings import Settings
from app.evaluation.chosen_sets import chosen_sets, named_sets, with_checked_tags
from app.runs.trained_model import TrainedModel
from data_gen.base.schema import Section, option
from data_gen.errors import UserError
from data_gen.options import DataOptions


@dataclasses.dataclass(frozen=True)
class WatchOptions(Section):
    """Following a run."""

    watch: bool = option(False, "Score each checkpoint that the chief offers, until the run has finished.")


NAME = "evaluate"
SECTIONS = (
    LocationOptions,
    CheckpointOptions,
    SearchOptions,
    ScoringOptions,
    TagOptions,
    DeviceOptions,
    WatchOptions,
    EvaluatorOptions,
)
BORROWED = ("test", "dev", "source_lang", "target_lang", "encoding", "columns", "corpus_tag")


def run(settings: Settings) -> None:
    from app.evaluation.evaluator import Watcher
    from app.evaluation.text_scores import TextScorer

    path, team = settings.section(LocationOptions).run, WorkerGroup()
    if settings.section(WatchOptions).watch:
        Watcher(path, settings, team, lambda run: with_checked_tags(run, named_sets(settings, run, ["test"]))).watch()
        return
    snapshot = TrainedModel.open(path, settings.section(CheckpointOptions).checkpoint)
    trained = snapshot.run
    sets = with_checked_tags(trained, chosen_sets(settings, trained, ["dev", "test"]))
    if not sets:
        raise UserError(f"there is nothing to evaluate: the run in {path} has no dev or test set. Give --test=CORPUS.")
    stored = trained.record.options
    scorer = TextScorer(settings.section(ScoringOptions, stored), settings.section(DataOptions, stored).target_lang)
    for each in sets:
        scorer.check_references(each.name, each.references)

    batches = max(len(each.references) for each in sets) / settings.section(SearchOptions, stored).decode_batch_size
    team.start(settings.section(DeviceOptions), decoding_batches=batches)
    from app.evaluation.evaluation import Evaluation
    from app.translation.loading import load_model

    evaluation = Evaluation(load_model(trained, snapshot.weights, team.strategy), trained, settings, team)
    for each in sets:
        print(json.dumps(evaluation.score(each, snapshot.checkpoint.step).event, ensure_ascii=False), flush=True)
