"""Times `vocab` and `datagen` on large corpora, against bare SentencePiece encoding on the same cores.

    python -m tests.benchmarks.datagen_scale FOLDER [NAME=PAIRS ...]

The corpora are made in FOLDER from Multi30k, and each dataset is left in FOLDER/NAME. Linux only.
The corpus named `unspaced` has no spaces, like Chinese, so that remembering the ids of words cannot help.
"""

import itertools
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import sentencepiece

from data_gen.text.lines import read_lines
from tests.corpora import ROOT, SHARED_DATA

LANGUAGES = ("en", "de")


def write_corpus(prefix, count, space):
    """Multi30k pairs in random order. A number on both sides makes all but about 2% of them distinct."""
    pairs = list(zip(*(read_lines(SHARED_DATA / f"multi30k/train.{x}.gz") for x in LANGUAGES), strict=True))
    rng = random.Random(0)
    with Path(f"{prefix}.en").open("w") as sources, Path(f"{prefix}.de").open("w") as targets:
        for _ in range(count):
            (source, target), number = rng.choice(pairs), rng.randrange(1 + 25 * count // len(pairs))
            sources.write(f"{source} {number}\n".replace(" ", space))
            targets.write(f"{target} {number}\n".replace(" ", space))


def resident_bytes(pid):
    """Of a process and all its descendants. Shared pages count once for each, which overstates the total."""
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    except OSError:
        return 0
    return own + sum(map(resident_bytes, children.split()))


def run(command, *flags):
    """The seconds and the peak memory of one command, from its start to its exit."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-m", "app.main", command, *flags], cwd=ROOT, stdout=sys.stderr) as job:
        while job.poll() is None:
            peak = max(peak, resident_bytes(job.pid))
            time.sleep(0.05)
    assert job.returncode == 0
    return time.perf_counter() - start, peak


def bare_encoding_seconds(prefix, model):
    """Only the calls that encode are timed: not starting up, reading or writing."""
    processor, seconds = sentencepiece.SentencePieceProcessor(model_file=str(model)), 0
    for language in LANGUAGES:
        with Path(f"{prefix}.{language}").open() as file:
            while lines := [line[:-1] for line in itertools.islice(file, 50_000)]:
                start = time.perf_counter()
                processor.encode(lines, num_threads=len(os.sched_getaffinity(0)))
                seconds += time.perf_counter() - start
    return seconds


def main(folder, *sizes):
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    print("| Pairs | `vocab` | `datagen` | Bare encoding | Ratio | Peak memory | Reuse check |", flush=True)
    for name, count in (size.split("=") for size in sizes or ("small=500000", "large=5000000", "unspaced=200000")):
        prefix, data_dir = folder / f"{name}-{count}", folder / name
        if not Path(f"{prefix}.de").exists():
            write_corpus(prefix, int(count), "" if name == "unspaced" else " ")
        shutil.rmtree(data_dir, ignore_errors=True)
        flags = f"--data_dir={data_dir}", f"--train={prefix}", f"--dev={SHARED_DATA}/multi30k/val"
        (vocab, vocab_peak), (datagen, peak), (reuse, _) = (run(c, *flags) for c in ("vocab", "datagen", "datagen"))
        bare = bare_encoding_seconds(prefix, data_dir / "vocab.model")
        print(
            f"| {name}, {int(count):,} | {vocab:.1f} s | {datagen:.1f} s | {bare:.1f} s | "
            f"{datagen / bare:.2f} | {vocab_peak / 1e6:.0f} MB, {peak / 1e6:.0f} MB | {reuse:.1f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
