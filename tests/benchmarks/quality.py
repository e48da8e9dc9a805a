"""The test scores that a time budget reaches on four corpora, with the bare model.

    python -m tests.benchmarks.quality FOLDER [--time_budget=6m] [--only=CORPUS,...] [--tree=CHECKOUT] [FLAG...]

With --tree, the code of another checkout trains. Nothing else may run meanwhile.
A run's own scores have the search that it tuned. `evaluate` then scores it with the default search.
"""

import argparse
import json
from pathlib import Path

from app.runs.directory import Run
from tests.benchmarks.measuring import LOCKSTEP, measure
from tests.corpora import ROOT, SHARED_DATA

ROLES = ("train", "dev", "test")
CORPORA = {
    "multi30k": ("en", "de", ["multi30k/train"], ["multi30k/val"], ["multi30k/test_2016_flickr"]),
    "tatoeba": ("en", "es", *([f"tatoeba/{role}"] for role in ROLES)),
    "libreoffice": ("en", "de", *([f"libreoffice/{part}.{role}" for part in ("ui", "help")] for role in ROLES)),
    "guarani": ("es", "gn", *([f"americasnlp/gn/{role}"] for role in ROLES)),
}
BARE = [
    "--notext_path",
    "--alpha=0.6",
    "--beam_patience=0",
    "--penalty_ratio=",
    "--no_repeat=0",
    "--repetition_penalty=",
]


def text_flags(name, roles=ROLES):
    source, target, *paths = CORPORA[name]
    files = [f"--{role}={SHARED_DATA / path}" for role in roles for path in paths[ROLES.index(role)]]
    return [f"--source_lang={source}", f"--target_lang={target}", *files]


def show(title, scores):
    print(
        f"  {title}:", "; ".join(f"{x['set']} {x['bleu']:.2f} BLEU, {x['chrf']:.2f} chrF" for x in scores), flush=True
    )


def main(name, run, tree, flags):
    found = measure([*LOCKSTEP, *text_flags(name), *flags, f"--output_dir={run}"], tree)
    run.with_suffix(".log").write_text("".join(f"{seconds:7.1f}  {line}" for seconds, line in found.lines))
    print(f"{name}: {found.seconds:.0f} s, {Run(run).steps()[-1]} steps")
    show("its own search", Run(run).scores("test"))
    lines = measure([*LOCKSTEP, "evaluate", f"--output_dir={run}", *text_flags(name, ["test"]), *BARE]).lines
    show("the default search", [json.loads(line) for _, line in lines if line.startswith("{")])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time_budget", default="6m")
    parser.add_argument("--only", default=",".join(CORPORA))
    parser.add_argument("--tree", type=Path, default=ROOT)
    known, rest = parser.parse_known_args()
    for each in known.only.split(","):
        main(each, known.folder.resolve() / each, known.tree, [f"--time_budget={known.time_budget}", *rest])
