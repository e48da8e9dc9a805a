"""Measures what the filter drops of real corpora, as they are and with planted faults.

    python -m tests.benchmarks.filtering [clean] [noise] [ranges]

The shares are of the filter's own verdicts, apart from those on copies. The other cleaning rules are left out.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

from data_gen.checks.filter.judge import SHIFTED, VERDICTS
from tests.data_gen.planted_faults import NOISE, real_pairs, slip, surveyed, with_noise

CORPORA = {
    "Multi30k": ("multi30k", "en", "de"),
    "Tatoeba": ("tatoeba", "en", "es"),
    "LibreOffice's interface": ("libreoffice", "en", "de", "ui.train"),
    "LibreOffice's help": ("libreoffice", "en", "de", "help.train"),
    "NTREX, Chinese": ("ntrex", "en", "zh"),
    **{code: (f"americasnlp/{code}", "es", code) for code in ("aym", "bzd", "cni", "gn", "nah", "oto", "shp")},
}


def pairs_of(name):
    return [pair for pair in real_pairs(*CORPORA[name]) if pair[0] != pair[1]]


def dropped(name, pairs):
    _, source, target, *_ = CORPORA[name]
    with tempfile.TemporaryDirectory() as folder:
        verdicts = surveyed(Path(folder), pairs, source_lang=source, target_lang=target, data_processes=1).verdicts
    return verdicts >= VERDICTS.index(SHIFTED)


def row(*cells):
    print("|", " | ".join(f"{cell:.1%}" if isinstance(cell, float) else cell for cell in cells), "|", flush=True)


def clean():
    row("Corpus", "Kept")
    for name in CORPORA:
        row(name, 1 - dropped(name, pairs_of(name)).mean())


def noise():
    row("Corpus", "Noise", "Clean pairs kept", "Bad pairs dropped", *NOISE)
    for name, share in itertools.product(list(CORPORA)[1:5], (0.1, 0.3, 0.6)):
        pairs, kinds = with_noise(pairs_of(name), share, seed=1)
        gone, is_clean = dropped(name, pairs), kinds == "clean"
        by_kind = (gone[kinds == kind].mean() for kind in NOISE)
        row(name, f"{share:.0%}", 1 - gone[is_clean].mean(), gone[~is_clean].mean(), *by_kind)


def ranges():
    sizes = {200: 10, 500: 30, 900: 100, 1400: 300}
    row("Corpus", *(f"Dropped of {size} shifted lines" for size in sizes.values()), "Others kept")
    for name in ("Multi30k", "Tatoeba", "NTREX, Chinese", "bzd"):
        pairs = sound = pairs_of(name)[:1997]
        for start, size in sizes.items():
            pairs = slip(pairs, start, size, 1)
        gone, is_sound = dropped(name, pairs), np.array([*map(tuple.__eq__, pairs, sound)])
        row(name, *(gone[start : start + size].mean() for start, size in sizes.items()), 1 - gone[is_sound].mean())


if __name__ == "__main__":
    tables = {table.__name__: table for table in (clean, noise, ranges)}
    for chosen in sys.argv[1:] or tables:
        tables[chosen]()
        print()
