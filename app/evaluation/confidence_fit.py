"""Fits a run's confidence, by translating dev sentences as `translate` would and scoring each."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from sacrebleu.metrics import CHRF

from app.config.decoding import TextOptions
from app.config.memory import FEWEST_FITTED, MOST_REMEMBERED
from app.evaluation.bands import scores_by_band
from app.evaluation.text_scores import TextScorer
from app.runs.directory import Run
from app.runs.record import Confidence
from app.translation import confidence
from app.translation.memory.entries import Entries, Entry
from app.translation.memory.lookup import Memory
from app.translation.text.path import TextPath
from app.translation.translator import Advance, Translator
from data_gen.dataset import Dataset, EvalSet
from data_gen.matching.pairs import Numbering
from data_gen.options import DataOptions, direction_flags
from data_gen.text.directions import Task
from data_gen.text.segment import Segment
from data_gen.vocabulary import tag_token


def fit_confidence(
    model_for: Callable[[Task], Translator],
    run: Run,
    dataset: Dataset,
    made_for: str,
    weights_sha256: str,
    advance: Advance,
) -> Confidence:
    """A model that reads matches gets the training text as its memory, but for every third sentence."""
    sets, fit, chrf = run.sets("dev"), Confidence(made_for, weights_sha256), CHRF()
    samples = _samples(sets, run.options.confidence.fit_confidence)
    guided = {each.task for each in sets if run.options.matches.with_matches}
    memories = {task: _training_memory(dataset, task) for task in guided}
    for direction in run.directions:
        own = [(each, sample) for each, sample in zip(sets, samples, strict=True) if each.direction == direction]
        if sum(len(sample) for _, sample in own) < FEWEST_FITTED:
            continue
        path, rows, scores = TextPath(TextOptions(), DataOptions(**direction_flags([direction]))), [], []
        for each, sample in own:
            model = functools.cache(functools.partial(model_for, each.task))
            alone = sample[::3] if guided else sample
            for numbers, memory in (
                (alone, Memory()),
                (sorted({*sample} - {*alone}), memories.get(each.task, Memory())),
            ):
                segments = [Segment(each.sources[n]) for n in numbers]
                found = memory.translate(path, model, segments, advance=advance)
                texts, references = (
                    [str(best.text) for best, *_ in found],
                    [[lines[n] for n in numbers] for lines in each.references],
                )
                for segment, (best, *_), text, *wanted in zip(segments, found, texts, *references, strict=True):
                    if not best.failed:
                        rows.append(confidence.features(segment, best))
                        scores.append(chrf.sentence_score(text, wanted).score / 100)
                if memory.parts and found:
                    similarities = [best.match.similarity if best.match else None for best, *_ in found]
                    scorer = TextScorer(run.options.scoring, direction.target)
                    fit.bands[each.name] = scores_by_band(scorer, similarities, texts, references)
        if rows:
            fit.weights[str(direction)] = confidence.fitted(rows, scores)
    return fit


def _samples(sets: Sequence[EvalSet], count: int) -> list[list[int]]:
    """The numbers of evenly spaced sentences of each set. What a small set cannot give comes from the others."""
    usable = [[n for n in each.unseen if each.sources[n] and each.references[0][n]] for each in sets]
    samples: list[list[int]] = [[] for _ in sets]
    for done, place in enumerate(np.argsort(list(map(len, usable)), kind="stable")):
        own = usable[place]
        size = min(len(own), (count - sum(map(len, samples))) // (len(sets) - done))
        samples[place] = [own[n * len(own) // size] for n in range(size)]
    return samples


def _training_memory(dataset: Dataset, task: Task) -> Memory:
    numbering, tag = Numbering(dataset), dataset.directions.source_tag(task)
    pairs, opening = numbering.of_task(task)[:MOST_REMEMBERED], f"{tag_token(tag)} " if tag else ""
    sources = (text.removeprefix(opening) for text in numbering.texts(pairs, "source"))
    return Memory((Entries.of(map(Entry, sources, numbering.texts(pairs, "target"))),), guides=True)
