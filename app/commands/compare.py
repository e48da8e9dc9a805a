"""Test whether runs, or files of translations, really differ: sacreBLEU's paired bootstrap.

The first system is the baseline; runs come before files. Runs translate the sets that --test or --dev name,
or else the first run's own. Files alone are scored against --references. Prints one JSON line for each
system and set.
"""

import dataclasses
import json
import logging
from collections.abc import Iterator

from app.commands._choices import (
    PathChoice,
    RunListOptions,
    chosen_sets,
    directed,
    listed_runs,
    scored_path,
    text_scorer,
)
from app.config.cluster import DeviceOptions
from app.config.decoding import SearchOptions, TagOptions, TextOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.scoring import ScoringOptions, TextFileOptions
from app.config.settings import Settings
from app.runs.trained_model import TrainedModel, shared_directions
from app.translation.pipeline import Pipeline
from data_gen.base.console import console, progress
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.dataset import EvalSet
from data_gen.options import DataOptions

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class BootstrapOptions(Section):
    """The test."""

    resamples: int = option(1000, "How often the sentences are drawn anew.", minimum=100, maximum=10_000)


_DECODING = (CheckpointOptions, SearchOptions, PathChoice, TextOptions, TagOptions, DeviceOptions)
SECTIONS = (RunListOptions, LocationOptions, TextFileOptions, BootstrapOptions, ScoringOptions, *_DECODING)
BORROWED = ("test", "dev", "source_lang", "target_lang", "encoding", "columns", "corpus_tag")


def run(settings: Settings) -> None:
    from app.evaluation.significance import as_table, paired_bootstrap
    from app.evaluation.text_scores import read_aligned, read_matching

    files = settings.section(TextFileOptions)
    names = listed_runs(settings, others_given=len(files.hypotheses) > 1)
    if len(names) + len(files.hypotheses) < 2:
        raise UserError("there must be two systems or more to compare. Give --runs=RUN or --hypotheses=FILE for each.")
    trained = [TrainedModel.named("runs", name, settings.section(CheckpointOptions).checkpoint) for name in names]
    first = trained[0].run if trained else None
    settings = directed(settings, first) if first else settings
    text_scorer(settings, first)  # Checks the flags before any file is read.
    data = settings.section(DataOptions, first.record.options if first else None)
    if trained:
        sets = _sets(settings, trained, files)
        texts = read_matching(files, data, len(sets[0].sources), f"the set {sets[0].name}")
    elif flag := next((name for name in ("test", "dev") if name in settings.typed and settings.given[name]), None):
        raise UserError(f"--{flag} is for runs to translate. Score files alone against --references, without it.")
    else:
        texts, references = read_aligned(files, data)
        sets = [EvalSet(files.references[0], [], references)]
    devices, path, data = settings.section(DeviceOptions), scored_path(settings), DataOptions(encoding=data.encoding)
    models = [
        Pipeline(
            [each], devices, settings.section(SearchOptions, each.run.record.decoding_options), text=path, data=data
        )
        for each in trained
    ]
    for each in sets:
        scorer = text_scorer(settings, first, each.tag)
        scorer.check_references(each.name, each.references)
        systems = list(zip([*names, *files.hypotheses], [*_translations(models, each), *texts], strict=True))
        rows = paired_bootstrap(scorer, systems, each.references, settings.section(BootstrapOptions).resamples)
        console.print(as_table(f"{each.name}: {len(each.references[0]):,} sentences", rows))
        for row in rows:
            print(json.dumps({"set": each.name, **row}, ensure_ascii=False), flush=True)


def _sets(settings: Settings, trained: list[TrainedModel], files: TextFileOptions) -> list[EvalSet]:
    first, directions = trained[0], shared_directions("runs", trained)
    if files.references:
        raise UserError("runs need a source to translate. Give --test=SOURCE,REFERENCE in place of --references.")
    sets = [each for each in chosen_sets(settings, first.run) if first.run.direction(each.tag) in directions]
    if not sets:
        raise UserError(f"there is nothing to compare on: {first.run.path} has no dev or test set. Give --test=CORPUS.")
    if files.hypotheses and len(sets) > 1:
        remedy = "Name that one with --test" + " and --source_lang" * (len(directions) > 1)
        raise UserError(f"--hypotheses translate one set, but there are {len(sets)}. {remedy}.")
    return sets


def _translations(models: list[Pipeline], eval_set: EvalSet) -> Iterator[list[str]]:
    runs = [model.trained[0].run for model in models]
    # A fine-tuned run may know a tag that its parent does not. A tag that no run knows is a mistake.
    knowing = [each.knows_tag(eval_set.tag) for each in runs]
    for model, each, knows in zip(models, runs, knowing, strict=True):
        if each.languages != runs[0].direction(eval_set.tag):
            tag = each.reverse_tag
        elif eval_set.tag == runs[0].reverse_tag:  # It stands for the direction, which is this run's first.
            tag = None
        elif any(knowing) and not knows:
            log.warning("%s does not know the tag %s, and translates without it.", each.path, eval_set.tag)
            tag = None
        else:
            tag = each.check_tag(eval_set.tag)
        with progress(f"Translating with {each.path}", len(eval_set.sources)) as advance:
            found = model.n_best(eval_set.sources, tag, advance=advance)
        yield [best.text for best, *_ in found]
