"""What a fine-tuned run takes from its parent's text: pairs that keep it from forgetting, and sets that show it."""

import collections
import dataclasses
import logging
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from app.config.fine_tuning import ReplayOptions
from app.config.settings import Settings
from app.config.stop_metric import PARENT_PREFIX
from app.config.training import BatchOptions
from app.inputs.hashing import permutation
from app.inputs.shares import corpus_shares
from app.jobs.data import RunData
from app.jobs.fine_tuning import is_few, tokens_to_train
from app.planning.budget import rounded
from app.planning.planner import Planner
from app.runs.directory import Run
from app.runs.training_data import replay_store, training_data
from data_gen.base.errors import UserError
from data_gen.build.cleaning import sentences_by_language
from data_gen.build.encoding import BulkEncoder
from data_gen.build.lookup import stored_sources
from data_gen.dataset import Dataset, EvalSet, StoredCorpus
from data_gen.dataset.writer import DatasetWriter, workspace
from data_gen.options import DataOptions
from data_gen.text.accelerators import without_accelerators
from data_gen.text.directions import Task
from data_gen.text.languages import Direction
from data_gen.vocabulary import add_tag

log = logging.getLogger(__name__)

_PREFIX = "replay."
_FEWEST_PAIRS, _MOST_PAIRS = 5000, 200_000
_MOST_SCORED = 400  # Sentences of all the parent's dev sets together.
_LONG_ENOUGH = 128  # Tokens.
_LEAST_SHARE = 0.15
_EVEN_TOKENS = 5000  # From so many new target tokens on, they fill half of each batch.


@dataclasses.dataclass(frozen=True)
class Replay:
    fingerprint: str
    weights: tuple[str, ...]  # The values of --corpus_weight, for the new corpora too.


def write_replay(parent: Run, run: Run, data: RunData, settings: Settings, planner: Planner | None) -> Replay | None:
    """Stores as much of each corpus of the parent as the run will read. None if it has none in the run's directions."""
    new, directions = data.dataset, parent.record.shared_with(data.dataset.directions)
    if not (settings.section(ReplayOptions).replay and parent.record.data_fingerprint and directions):
        return None
    if not (old := training_data(parent)):
        raise UserError(
            f"the dataset of {parent.store} is gone or was replaced, and fine-tuning needs its pairs so as not "
            f"to forget them. Put it back in {parent.data_store(parent.record.data_dir)}, or add --noreplay."
        )
    if taken := next((each.name for each in new.corpora if each.name.startswith(_PREFIX)), None):
        raise UserError(f"the name {taken} is for the parent's pairs. Give another as --train=NAME=PATH.")
    sizes = zip(old.corpora, corpus_shares(old, parent.options.batch), strict=True)
    power = 0.5 if is_few(new) else 1  # Pairs that are learnt by heart would outweigh a small corpus of their kind.
    drawn = {corpus: size**power for corpus, size in sizes if old.task_of(corpus.name).direction in directions}
    new_share = _new_share(new, sum(len(corpus.target.ids) for corpus in drawn))
    wanted, encoder = (1 - new_share) * tokens_to_train(new, settings, planner, new_share), BulkEncoder(new.vocabulary)
    batch = settings.section(BatchOptions).batch_tokens
    # A small batch needs several rows to mix its corpora, and the longest pair sets their width.
    longest = min(settings.section(DataOptions).max_length, batch, max(batch // 6, _LONG_ENOUGH))
    repairs = {kind for each in new.manifest["corpora"].values() for kind in each["repaired"]}
    shares, store, scored = {}, replay_store(run), sentences_by_language(data.dev + data.test, repairs)
    with workspace(store) as scratch:
        writer = DatasetWriter(store.path, scratch, new.vocabulary, new.directions)
        for corpus, size in drawn.items():
            (direction, tag), share = old.task_of(corpus.name), size / sum(drawn.values())
            count = min(_MOST_PAIRS, max(_FEWEST_PAIRS, wanted * len(corpus) / len(corpus.target.ids)))
            task, pairs = Task(directions[direction], tag), stored_text(old, corpus, math.ceil(share * count))
            if not (kept := _still_wanted(pairs, task.direction, new, scored)):
                continue
            vocabulary, name = new.vocabulary.towards(task.direction), _renamed(corpus.name, direction, parent, data)
            sources = [add_tag(new.directions.source_tag(task), source) for source, _ in kept]
            targets = [target for _, target in kept]
            sides = [encoder.encode(sources, vocabulary.source), encoder.encode(targets, vocabulary.target)]
            if (fits := np.maximum(*(side.lengths for side in sides)) <= longest).any():
                entry = writer.add_corpus(_PREFIX + name, task, [[side.select(fits) for side in sides]])
                entry["reading"] = [f"taken from the parent's {len(corpus):,} pairs, so that it forgets less"]
                shares[_PREFIX + name] = share * fits.sum() / len(pairs)
        if not shares:
            return None
        writer.publish({})
    return Replay(Dataset.open(store).fingerprint, _weights(new, new_share, shares))


def _new_share(new: Dataset, old_tokens: int) -> float:
    """A few new pairs need only a small part of each batch to be seen often. Many get half, or their share by size."""
    tokens = sum(len(each.target.ids) for each in new.corpora)
    return max(_LEAST_SHARE, 0.5 * min(1, math.sqrt(tokens / _EVEN_TOKENS)), tokens / (tokens + old_tokens))


def _renamed(name: str, direction: Direction, parent: Run, data: RunData) -> str:
    """What the new run calls a corpus or a set that the parent has in a direction."""
    own = data.dataset.directions
    return own.name(parent.directions.given_name(name, direction), parent.record.shared_with(own)[direction])


def stored_text(dataset: Dataset, corpus: StoredCorpus, count: int) -> list[tuple[str, str]]:
    """Untagged text, since the new run may have another vocabulary. Each pair is from its own stretch of the corpus."""
    count, task = min(count, len(corpus)), dataset.task_of(corpus.name)
    numbers = (np.arange(count) * len(corpus) + permutation(count, "replay") * len(corpus) // count) // count
    vocabulary = dataset.vocabulary.towards(task.direction)
    sources = vocabulary.source.decode(corpus.source.take(numbers).sentences())
    targets = vocabulary.target.decode(corpus.target.take(numbers).sentences())
    start = add_tag(dataset.directions.source_tag(task), " ").removesuffix(" ")
    return [(source.removeprefix(start), target) for source, target in zip(sources, targets, strict=True)]


def _still_wanted(
    pairs: Sequence[tuple[str, str]], direction: Direction, new: Dataset, scored: Mapping[str, set[str]]
) -> list[tuple[str, str]]:
    """A new pair corrects the old translations of its source. A sentence that is scored is not trained on again."""
    if new.provenance and new.provenance.options.strip_accelerators:  # An older parent kept them.
        pairs = [without_accelerators(*pair) for pair in pairs]
    sources, targets = (scored.get(language, set()) for language in direction)
    corrected = stored_sources(new, {source for source, _ in pairs}, direction)
    pairs = [pair for pair in pairs if pair[0] not in corrected]
    return [(source, target) for source, target in pairs if source not in sources and target not in targets]


def _weights(new: Dataset, share: float, old_shares: dict[str, float]) -> tuple[str, ...]:
    """The directions of a new corpus have one weight."""
    shares = collections.defaultdict[str, float](float)
    for corpus, own in zip(new.corpora, corpus_shares(new, BatchOptions()), strict=True):
        shares[new.directions.given_name(corpus.name, new.task_of(corpus.name).direction)] += share * own
    shares |= {name: (1 - share) * own / sum(old_shares.values()) for name, own in old_shares.items()}
    return tuple(f"{name}:{rounded(own):g}" for name, own in shares.items())


def with_given_weights(settings: Settings, usual: Sequence[str]) -> Settings:
    """A --corpus_weight that names no replayed corpus divides only the new pairs' share. `usual` has all corpora."""
    given, weights = settings.given.get("corpus_weight"), BatchOptions(corpus_weight=tuple(usual)).weights()
    own = BatchOptions(corpus_weight=given or ()).weights()
    if not given or any(name.startswith(_PREFIX) for name in own):
        return settings
    new = [name for name in weights if not name.startswith(_PREFIX)]
    scale = sum(own.get(name, 1) for name in new) / sum(weights[name] for name in new)
    added = (f"{name}:{rounded(scale * weights[name]):g}" for name in weights if name not in new)
    return _with_weights(settings, added)


def with_stored_weights(settings: Settings, stored: Sequence[str]) -> Settings:
    """The same on a resume, where the replayed corpora keep the weights that they have.

    So do the corpora of an older format, whose weight of 1 was written out when the run was opened.
    """
    given = settings.given.get("corpus_weight")
    if (
        given
        and tuple(stored[: len(given)]) == tuple(given)
        and all(each.endswith(":1") for each in stored[len(given) :])
    ):
        return _with_weights(settings, stored[len(given) :])
    if not given or any(entry.startswith(_PREFIX) for entry in given):
        return settings
    return _with_weights(settings, (entry for entry in stored if entry.startswith(_PREFIX)))


def _with_weights(settings: Settings, added: Iterable[str]) -> Settings:
    weights = (*settings.given["corpus_weight"], *added)
    return dataclasses.replace(settings, given={**settings.given, "corpus_weight": weights})


def parent_sets(parent: Run, data: RunData) -> list[EvalSet]:
    """Samples of the parent's dev sets that the run does not have already. They choose nothing."""
    directions, own = parent.record.shared_with(data.dataset.directions), data.dev + data.test
    sets: dict[str, EvalSet] = {}
    for each in parent.sets("dev"):
        if not (direction := directions.get(each.direction)) or each.task not in parent.record.tasks:
            continue
        name = PARENT_PREFIX + _renamed(each.name.removeprefix(PARENT_PREFIX), each.direction, parent, data)
        if not any(
            name == other.name or (other.sources, other.direction) == (each.sources, direction) for other in own
        ):
            sets.setdefault(name, dataclasses.replace(each, name=name, direction=direction))
    most = math.ceil(_MOST_SCORED / max(1, len(sets)))
    return [each.part(range(0, len(each.sources), math.ceil(len(each.sources) / most))) for each in sets.values()]
