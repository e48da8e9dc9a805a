"""Measures what a translation memory gives, how good the confidence is, and how a large memory scales.

    python -m tests.benchmarks.translation_memory --run=RUN [--baseline=RUN] [--split=dev]
    python -m tests.benchmarks.translation_memory --pairs=1000000

RUN is trained on both corpora of LibreOffice, which are then its memory. The baseline is trained without matches.
"""

import argparse
import os
import random
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import sacrebleu

from app.api import load
from app.config.decoding import TextOptions
from app.config.scoring import ScoringOptions
from app.evaluation.bands import scores_by_band
from app.evaluation.text_scores import TextScorer
from app.translation.memory.files import MemoryFiles
from app.translation.memory.lookup import Memory
from app.translation.text.path import TextPath
from data_gen.options import DataOptions
from data_gen.text.lines import read_verbatim
from data_gen.text.segment import Segment
from tests.corpora import SHARED_DATA

OFFICE = SHARED_DATA / "libreoffice"
CORPORA = ("ui", "help")


def sides(name):
    return [read_verbatim(OFFICE / f"{name}.{language}.gz") for language in ("en", "de")]


def bleu(found, references):
    return f"{sacrebleu.corpus_bleu([each.text for each in found], [references]).score:.1f}"


def calibration(found, references):
    """Pearson's r with sentence chrF, and the mean error in each fifth by confidence."""
    if found[0].confidence is None:
        return "no fit"
    expected = np.array([each.confidence for each in found])
    real = np.array([sacrebleu.sentence_chrf(a.text, [b]).score / 100 for a, b in zip(found, references, strict=True)])
    errors = [f"{np.mean(expected[own] - real[own]):+.3f}" for own in np.array_split(np.argsort(expected), 5)]
    return f"r {np.corrcoef(expected, real)[0, 1]:.3f}, errors {' '.join(errors)}"


def quality(run, baseline, split):
    models = {"memory": load(run, memory=[str(OFFICE / f"{name}.train") for name in CORPORA]), "no memory": load(run)}
    models |= {"baseline": load(baseline)} if baseline else {}
    for name in CORPORA:
        sources, references = sides(f"{name}.{split}")
        found = {label: [best for best, *_ in model.n_best(sources)] for label, model in models.items()}
        unmatched = [number for number, each in enumerate(found["memory"]) if not each.match]
        for label, own in found.items():
            alone = bleu([own[n] for n in unmatched], [references[n] for n in unmatched])
            print(f"{name}.{split}, {label}: BLEU {bleu(own, references)}, {alone} on the lines with no match")
            print(f"  confidence: {calibration(own, references)}")
        similarities = [each.match and each.match.similarity for each in found["memory"]]
        for label in ("memory", "no memory"):
            texts = [each.text for each in found[label]]
            rows = scores_by_band(TextScorer(ScoringOptions(), "de"), similarities, texts, [references])
            print(f"  {label}:", "; ".join(f"{row['band']} ({row['sentences']}) {row['bleu']:.1f}" for row in rows))
    latest = {source: target for name in CORPORA for source, target in zip(*sides(f"{name}.train"), strict=True)}
    sample = random.Random(1).sample(sorted(latest), 2000)
    returned = [text == latest[source] for source, text in zip(sample, models["memory"].translate(sample), strict=True)]
    print(f"Exact matches returned: {sum(returned)} of {len(returned)}")


def variants(count, seed):
    """LibreOffice's pairs again and again, with a quarter of each source's words replaced."""
    generator = random.Random(seed)
    pairs = [pair for name in CORPORA for pair in zip(*sides(f"{name}.train"), strict=True)]
    words = [word for source, _ in pairs for word in source.split() if word.isalpha()]
    for _ in range(count):
        source, target = generator.choice(pairs)
        yield " ".join(generator.choice(words) if generator.random() < 0.25 else w for w in source.split()), target


def scale(pairs):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        with Path(folder, "memory.en").open("w") as sources, Path(folder, "memory.de").open("w") as targets:
            for source, target in variants(pairs, seed=1):
                print(source, file=sources)
                print(target, file=targets)
        data = DataOptions(source_lang="en", target_lang="de")
        for task in ("Indexed", "Opened again"):
            started, entries = time.process_time(), None
            entries = MemoryFiles(f"{folder}/memory", data, data.direction).entries()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(f"{task}: {pairs:,} pairs in {time.process_time() - started:.1f} CPU-seconds, peak {peak:.2f} GB")
    memory, path = Memory((entries,)), TextPath(TextOptions(), data)
    queries = [Segment(source) for source, _ in variants(2000, seed=2)]
    for size in (len(queries), 1):
        started = time.process_time()
        found = [each for at in range(0, len(queries), size) for each in memory.look_up(queries[at : at + size], path)]
        rate = len(queries) / (time.process_time() - started)
        print(f"{rate:,.0f} look-ups a CPU-second, {size:,} at a time; {np.mean(list(map(bool, found))):.0%} matched")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--run")
    parser.add_argument("--baseline")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--pairs", type=int, default=100_000)
    arguments = parser.parse_args()
    if arguments.run:
        quality(arguments.run, arguments.baseline, arguments.split)
    else:
        scale(arguments.pairs)
