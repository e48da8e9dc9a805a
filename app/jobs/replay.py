"""What a fine-tuned run takes from its parent's text: pairs that keep it from forgetting, and sets that show it."""

import dataclasses
import logging
import math
from collections.abc import Iterable, Sequence

import numpy as np

from app.config.fine_tuning import ReplayOptions
from app.config.settings import Settings
from app.config.stop_metric import PARENT_PREFIX
from app.config.training import BatchOptions
from app.inputs.hashing import permutation
from app.jobs.data import RunData
from app.planning.budget import rounded
from app.runs.directory import Run
from app.runs.training_data import replay_store, training_data
from data_gen.base.errors import UserError
from data_gen.build.encoding import BulkEncoder
from data_gen.build.lookup import as_stored, stored_sources
from data_gen.dataset import Dataset, EvalSet, StoredCorpus
from data_gen.dataset.writer import DatasetWriter, workspace
from data_gen.options import DataOptions
from data_gen.text.accelerators import without_accelerators
from data_gen.text.directions import Directions, Task
from data_gen.text.languages import Direction, closest_direction
from data_gen.vocabulary import add_tag

log = logging.getLogger(__name__)

_PREFIX = "replay."
_MOST_PAIRS = 200_000
_MOST_SCORED = 400  # Sentences of all the parent's dev sets together.
_LEAST_SHARE = 0.15
_EVEN_TOKENS = 5000  # From so many new target tokens on, they fill half of each batch.


@dataclasses.dataclass(frozen=True)
class Replay:
    fingerprint: str
    weights: tuple[str, ...]  # The values of --corpus_weight, for the new corpora too.


def write_replay(parent: Run, run: Run, data: RunData, settings: Settings) -> Replay | None:
    """Stores a sample of each corpus of the parent. None if that has no pairs to give in the run's directions."""
    new, directions = data.dataset, _shared_directions(parent, data.dataset.directions)
    if not (settings.section(ReplayOptions).replay and parent.record.data_fingerprint and directions):
        return None
    if not (old := training_data(parent)):
        raise UserError(
            f"the dataset of {parent.store} is gone or was replaced, and fine-tuning needs its pairs so as not "
            f"to forget them. Put it back in {parent.data_store(parent.record.data_dir)}, or add --noreplay."
        )
    if taken := next((each.name for each in new.corpora if each.name.startswith(_PREFIX)), None):
        raise UserError(f"the name {taken} is for the parent's pairs. Give another as --train=NAME=PATH.")
    weights, encoder = parent.options.batch.weights(), BulkEncoder(new.vocabulary)
    sizes = {each.name: weights.get(each.name, 1.0) if weights else len(each.target.ids) for each in old.corpora}
    longest = min(settings.section(DataOptions).max_length, settings.section(BatchOptions).batch_tokens)
    shares, store = {}, replay_store(run)
    with workspace(store) as scratch:
        writer = DatasetWriter(store.path, scratch, new.vocabulary, new.directions)
        for corpus in old.corpora:
            direction, tag = old.task_of(corpus.name)
            if not (own := directions.get(direction)):
                continue
            task, share = Task(own, tag), sizes[corpus.name] / sum(sizes.values())
            pairs = _sample(old, corpus, math.ceil(share * _MOST_PAIRS))
            if not (kept := _still_wanted(pairs, data)):
                continue
            sources = [add_tag(new.directions.source_tag(task), source) for source, _ in kept]
            targets = [target for _, target in kept]
            sides = [encoder.encode(sources, new.vocabulary.source), encoder.encode(targets, new.vocabulary.target)]
            if (fits := np.maximum(*(side.lengths for side in sides)) <= longest).any():
                entry = writer.add_corpus(_PREFIX + corpus.name, task, [[side.select(fits) for side in sides]])
                entry["reading"] = [f"taken from the parent's {len(corpus):,} pairs, so that it forgets less"]
                shares[_PREFIX + corpus.name] = share * fits.sum() / len(pairs)
        if not shares:
            return None
        writer.publish({})
    old_tokens = sum(shares.values()) * sum(len(each.target.ids) for each in old.corpora)
    return Replay(Dataset.open(store).fingerprint, _weights(new.corpora, shares, old_tokens))


def _shared_directions(parent: Run, directions: Directions) -> dict[Direction, Direction]:
    """For each of the parent's directions that the new run has too, the new run's."""
    return {each: own for each in parent.directions if (own := closest_direction(directions, *each))}


def _sample(dataset: Dataset, corpus: StoredCorpus, count: int) -> list[tuple[str, str]]:
    """Untagged text, since the new run may have another vocabulary. Each pair is from its own stretch of the corpus."""
    count = min(count, len(corpus))
    numbers = (np.arange(count) * len(corpus) + permutation(count, "replay") * len(corpus) // count) // count
    texts = []
    for side, stored in ((dataset.vocabulary.source, corpus.source), (dataset.vocabulary.target, corpus.target)):
        ids, lengths = stored.take(numbers)
        texts.append(side.decode([row[:-1].tolist() for row in np.split(ids, np.cumsum(lengths)[:-1])]))
    start = add_tag(dataset.directions.source_tag(dataset.task_of(corpus.name)), " ").removesuffix(" ")
    return [(source.removeprefix(start), target) for source, target in zip(*texts, strict=True)]


def _still_wanted(pairs: Sequence[tuple[str, str]], data: RunData) -> list[tuple[str, str]]:
    """A new pair corrects the old translations of its source. A sentence that is scored is not trained on again."""
    if data.dataset.provenance and data.dataset.provenance.options.strip_accelerators:  # An older parent kept them.
        pairs = [without_accelerators(*pair) for pair in pairs]
    sources, targets = stored_sources(data.dataset, {source for source, _ in pairs}), set[str]()
    for own, references in (as_stored(data.dataset, each) for each in data.dev + data.test):
        sources.update(*own)
        targets.update(*references)
    return [(source, target) for source, target in pairs if source not in sources and target not in targets]


def _weights(new: Sequence[StoredCorpus], old_shares: dict[str, float], old_tokens: float) -> tuple[str, ...]:
    """A few new pairs need only a small part of each batch to be seen often. Many get half, or their share by size."""
    tokens = sum(len(each.target.ids) for each in new)
    share = max(_LEAST_SHARE, 0.5 * min(1, math.sqrt(tokens / _EVEN_TOKENS)), tokens / (tokens + old_tokens))
    shares = {each.name: share * len(each.target.ids) / tokens for each in new}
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
    """The same on a resume, where the replayed corpora keep the weights that they have."""
    given = settings.given.get("corpus_weight")
    if not given or any(entry.startswith(_PREFIX) for entry in given):
        return settings
    return _with_weights(settings, (entry for entry in stored if entry.startswith(_PREFIX)))


def _with_weights(settings: Settings, added: Iterable[str]) -> Settings:
    weights = (*settings.given["corpus_weight"], *added)
    return dataclasses.replace(settings, given={**settings.given, "corpus_weight": weights})


def parent_sets(parent: Run, data: RunData) -> list[EvalSet]:
    """Samples of the parent's dev sets that the run does not have already. They choose nothing."""
    directions, own = _shared_directions(parent, data.dataset.directions), data.dev + data.test
    sets: dict[str, EvalSet] = {}
    for each in parent.sets("dev"):
        name = PARENT_PREFIX + each.name.removeprefix(PARENT_PREFIX)
        is_known = any(name == other.name or each.sources == other.sources for other in own)
        if each.direction in directions and each.task in parent.record.tasks and not is_known:
            sets.setdefault(name, dataclasses.replace(each, name=name, direction=directions[each.direction]))
    most = math.ceil(_MOST_SCORED / max(1, len(sets)))
    return [each.part(range(0, len(each.sources), math.ceil(len(each.sources) / most))) for each in sets.values()]
