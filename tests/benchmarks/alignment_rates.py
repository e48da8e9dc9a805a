"""Measures what the alignment check finds, how often it cries wolf, and what it costs.

python -m tests.benchmarks.alignment_rates rates [--seed=N] [--trials=N]
python -m tests.benchmarks.alignment_rates speed [--pairs=N]
"""

import argparse
import collections
import io
import itertools
import re
import resource
import time

import numpy as np
import sentencepiece

from data_gen.checks.alignment import check, measure
from data_gen.download import demo
from tests.data_gen.planted_faults import LANGUAGES, join_in_text_order, real_lines, shuffle, slip

OFFSETS = (1, -1, 2, -2, 3, -5, 10, -50)
SIZES = {"30": (30, 31), "50": (50, 51), "100": (100, 101), "100-900": (100, 901)}
EXCERPT = 1997  # the size of NTREX


def corpora():
    for corpus, codes in LANGUAGES.items():
        for source, target in itertools.combinations(codes, 2):
            yield (
                f"{corpus} {source}-{target}",
                measure(real_lines(corpus, source), real_lines(corpus, target)),
            )


def excerpt(features, size, rng):
    """Consecutive lines from a random place, in a random direction of translation."""
    start = rng.integers(len(features) - size + 1)
    return features[start : start + size, :: rng.choice([1, -1])]


def named(features):
    """(start, stop, offset or None) of each range, as the user reads it in the warnings."""
    pattern = r": lines (\d+)-(\d+)(?:.* shifted by ([+-]\d+))?"
    matches = filter(None, (re.match(pattern, text) for text in check("", features).warnings))
    return [(int(match[1]) - 1, int(match[2]), match[3] and int(match[3])) for match in matches]


def boundary_error(features, start, size, offset):
    """None unless one warning has the right offset and shares over half of the union of both ranges."""
    for first, stop, found in named(features):
        shared = min(stop, start + size) - max(first, start)
        if found == offset and 2 * shared > max(stop, start + size) - min(first, start):
            return max(abs(first - start), abs(stop - start - size))
    return None


def print_table(title, rows):
    columns = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(map(str, columns))} |\n|---|{'--:|' * len(columns)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(f'{100 * np.mean(cells[column]):.1f}' for column in columns)} |")


def rates(seed, trials):
    rng = np.random.default_rng(seed)
    slips, by_offset, others = (collections.defaultdict(lambda: collections.defaultdict(list)) for _ in range(3))
    errors, alarms = [], []
    for name, whole in corpora():
        alarms += [bool(named(whole)), bool(named(whole[:, ::-1]))]
        for trial, (label, bounds) in itertools.product(range(trials), SIZES.items()):
            size, offset = rng.integers(*bounds), OFFSETS[trial % len(OFFSETS)]
            start = rng.integers(max(-offset, 0), EXCERPT - size - max(offset, 0) + 1)
            error = boundary_error(slip(excerpt(whole, EXCERPT, rng), start, size, offset), start, size, offset)
            slips[name][label].append(error is not None)
            by_offset[label][f"{offset:+d}"].append(error is not None)
            errors += [error] if error is not None and size >= 100 else []
            alarms.append(bool(named(excerpt(whole, int(np.exp(rng.uniform(2, np.log(len(whole))))), rng))))
        for _ in range(trials // 4):
            part, start, cells = excerpt(whole, EXCERPT, rng), rng.integers(EXCERPT - 100), others[name]
            shuffled = shuffle(part, start, 100, rng)
            cells["100 lines shuffled: named"].append(boundary_error(shuffled, start, 100, None) is not None)
            cells["All shuffled: refused"].append(not check("", shuffle(part, 0, EXCERPT, rng)).parallel)
            shifted = slip(part, 400, EXCERPT - 450, rng.choice(OFFSETS))
            cells["Most shifted: refused"].append(not check("", shifted).parallel)
            joined = join_in_text_order(part[: rng.integers(100, 182) * 11], 11)
            tenth = len(joined) // 11
            cells["1, 10, 11, 2: named"].append(boundary_error(joined, tenth, 8 * tenth, 2 * tenth) is not None)
    alarms += [bool(named(measure(*zip(*demo.generate(20_000, seed + n), strict=True)))) for n in range(3)]
    print_table("Lines in the slip", slips)
    print_table("Lines \\ offset", by_offset)
    print_table("Other faults", others)
    print(f"\nFalse alarms: {sum(alarms)} in {len(alarms)} clean corpora and excerpts.")
    print(f"Lines that the worse end is off by (median, 95th percentile): {np.percentile(errors, [50, 95])}")


def speed(pairs):
    english, german = real_lines("multi30k", "en"), real_lines("multi30k", "de")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(english + german), model_writer=model, vocab_size=8000, minloglevel=2
    )
    encoder = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())

    def report(label, count, function, *arguments, **options):
        start = time.process_time()
        result = function(*arguments, **options)
        print(f"{label}: {1e6 * (time.process_time() - start) / count:.2f} microseconds a pair")
        return result

    report("SentencePiece", len(english), encoder.encode, english + german, num_threads=1)
    rng = np.random.default_rng(0)
    clean = report("measure", len(english), measure, english, german)[rng.integers(len(english), size=pairs)]
    print("  warnings:", report("check, clean", pairs, check, "", clean).warnings)
    print("  warnings:", report("check, one slip", pairs, check, "", slip(clean, pairs // 2, 100, 1)).warnings)
    print("  parallel:", report("check, shuffled", pairs, check, "", shuffle(clean, 0, pairs, rng)).parallel)
    print(f"Peak memory, corpora included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("rates", "speed"))
    parser.add_argument("--seed", type=int, default=2024)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--pairs", type=int, default=5_000_000)
    flags = parser.parse_args()
    rates(flags.seed, flags.trials) if flags.what == "rates" else speed(flags.pairs)
