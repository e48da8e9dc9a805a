"""Show what is stored: the pairs of a dataset, or the step and weights of a run.

With --split, prints every stored pair as source<TAB>target, in stored order. With --dropped, prints every dropped
pair as corpus<TAB>line<TAB>reason<TAB>source<TAB>target. Otherwise prints JSON about
the run in --output_dir (its last checkpoint, unless --checkpoint is given), or the manifest of --data_dir.
"""

import dataclasses
import itertools
import json
from collections.abc import Iterator

from app.config.general import CheckpointOptions, LocationOptions
from app.config.settings import Layer, Settings
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.dataset import Dataset
from data_gen.dataset.manifest import in_order
from data_gen.options import DataOptions
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary, add_tag


@dataclasses.dataclass(frozen=True)
class InspectOptions(Section):
    """What to show."""

    split: str | None = option(None, "`train`, or the name of a corpus or of a dev or test set.")
    dropped: bool = option(False, "Show the training pairs that were dropped, and why. --split chooses a corpus.")
    ids: bool = option(False, "Show token ids in place of text.")


NAME = "inspect"  # The standard library has a module of that name.
SECTIONS = (LocationOptions, InspectOptions, CheckpointOptions)
BORROWED = ("limit",)


def run(settings: Settings) -> None:
    location, options = settings.section(LocationOptions), settings.section(InspectOptions)
    if options.split or options.dropped:
        if location.output_dir and (stored := Run(location.run)).exists():
            location = settings.with_layer(Layer.STORED, stored.record.flags()).section(LocationOptions)
        dataset = Dataset.open(location.dataset)
        limit = settings.section(DataOptions).limit if "limit" in settings.typed else None
        split = options.split or "train"
        rows = _dropped(dataset, split) if options.dropped else _pairs(dataset, split, options.ids)
        for row in itertools.islice(rows, limit):
            print(*row, sep="\t")
    elif location.output_dir:
        choice = settings.given.get("checkpoint", "last")
        print(json.dumps(Run.open(location.run).describe(choice)))
    else:
        print(json.dumps(Dataset.open(location.dataset).manifest, ensure_ascii=False))


def _dropped(dataset: Dataset, split: str) -> Iterator[tuple[str, str]]:
    corpora = in_order(dataset.manifest["corpora"])
    if split not in ("train", *corpora):
        raise UserError(f"--split={split} is no corpus of {dataset.path}. It has: {', '.join(corpora)}.")
    return ((name, line) for name in corpora if split in ("train", name) for line in dataset.dropped(name))


def _pairs(dataset: Dataset, split: str, as_ids: bool) -> Iterator[tuple[str, str]]:
    sets = {found.name: found for found in (*dataset.sets["test"], *dataset.sets["dev"])}
    corpora = [corpus for corpus in dataset.corpora if split in ("train", corpus.name)]
    if not corpora and split not in sets:
        names = dict.fromkeys(["train", *(corpus.name for corpus in dataset.corpora), *sets])
        raise UserError(f"--split={split} is not in {dataset.path}. It has: {', '.join(names)}.")

    def show(vocabulary: Vocabulary, *pair: list[int]) -> tuple[str, str]:
        source, target = (
            " ".join(map(str, ids)) if as_ids else side.decode([ids[:-1]])[0]
            for side, ids in zip((vocabulary.source, vocabulary.target), pair, strict=True)
        )
        return source, target

    for corpus in corpora:
        vocabulary = dataset.vocabulary.towards(dataset.task_of(corpus.name).direction)
        for index in range(len(corpus)):
            yield show(vocabulary, corpus.source[index].tolist(), corpus.target[index].tolist())
    if not corpora:
        chosen = sets[split]
        vocabulary = dataset.vocabulary.towards(chosen.direction)
        sides = vocabulary.source, vocabulary.target
        for source, reference in zip(chosen.sources, chosen.references[0], strict=True):
            pair = (add_tag(dataset.directions.source_tag(chosen.task), source), normalise(reference))
            if as_ids:
                encoded = ([*side.prefix, *side.encode([text])[0]] for side, text in zip(sides, pair, strict=True))
                pair = show(vocabulary, *([*ids, vocabulary.eos_id] for ids in encoded))
            yield pair
