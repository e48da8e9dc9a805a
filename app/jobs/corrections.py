"""Which pairs a fine-tuned run keeps word for word.

Training cannot promise to give a pair back: the text path splits its sentences and places its accelerator by rule.
"""

import logging
from collections.abc import Iterator, Sequence

from app.config.fine_tuning import ReplayOptions
from app.config.settings import Settings
from app.jobs.replay import stored_text
from app.runs.corrections import Correction, read_corrections
from app.runs.directory import Run
from data_gen.build.encoding import tasks_of
from data_gen.build.lookup import stored_sources
from data_gen.corpora.batch import Fault
from data_gen.corpora.by_direction import find_corpora
from data_gen.corpora.corpus import selection_for
from data_gen.corpora.parts import open_part
from data_gen.dataset import Dataset
from data_gen.options import DataOptions
from data_gen.text.accelerators import without_accelerators
from data_gen.text.languages import Direction
from data_gen.text.lines import normalise

log = logging.getLogger(__name__)

_MOST_PAIRS = 2500  # A larger corpus is text to learn from.


def corrections_in(dataset: Dataset, settings: Settings, parent: Run) -> list[Correction]:
    """The parent's own that still hold, and then the new corpora's if those are small. Only in its directions."""
    options, shared = settings.section(DataOptions), parent.record.shared_with(dataset.directions)
    found = []
    earlier = read_corrections(parent) if settings.section(ReplayOptions).replay else []
    for old, direction in shared.items():
        own = [each for each in earlier if (each.source_lang, each.target_lang) == old]
        sources = [{_as_trained(each, dataset)[0], normalise(each.source)} for each in own]
        replaced = stored_sources(dataset, set().union(*sources), direction)
        found += [
            each._replace(source_lang=direction.source, target_lang=direction.target)
            for each, forms in zip(own, sources, strict=True)
            if forms.isdisjoint(replaced)
        ]
    is_few = not options.limit and sum(each["read"] for each in dataset.manifest["corpora"].values()) <= _MOST_PAIRS
    if is_few and options.train:
        found += _trained_on(dataset, options, list(shared.values()))
    if found:
        log.info("The run keeps %s pairs as corrections, and translates their sources as given.", f"{len(found):,}")
    return found


def _trained_on(dataset: Dataset, options: DataOptions, directions: Sequence[Direction]) -> Iterator[Correction]:
    """People's pairs as their files have them, but for those that were dropped or repaired."""
    corpora = {corpus.name: corpus for corpus in dataset.corpora}
    for files in find_corpora(options.train, "train", options):
        selection = selection_for(files.given_name, options, files.direction)
        readings = (open_part(part, selection, options.encoding, lenient=True) for part in files.parts)
        rows = [row for reading in readings for batch in reading.batches for row in batch.rows()]
        for direction, tag in () if files.is_synthetic else tasks_of(files, dataset.directions):
            corpus = corpora.get(dataset.directions.name(files.given_name, direction))
            if not corpus or direction not in directions:
                continue
            stored = {without_accelerators(*pair) for pair in stored_text(dataset, corpus, len(corpus))}
            step = 1 if direction == files.direction else -1
            for _, row, context in rows:
                if not isinstance(row, Fault):
                    source, target = row[:2][::step]
                    each = Correction(source, target, context, *direction, tag)
                    if _as_trained(each, dataset) in stored:
                        yield each


def _as_trained(correction: Correction, dataset: Dataset) -> tuple[str, str]:
    """Without accelerators, which the dataset may or may not have."""
    source, target = without_accelerators(normalise(correction.source), normalise(correction.target))
    sides = dataset.vocabulary.source, dataset.vocabulary.target
    source, target = (side.decode(side.encode([text]))[0] for side, text in zip(sides, (source, target), strict=True))
    return source, target
