"""Fine-tuning on a translator's corrections: how many are learnt, and what other text loses.

    python -m tests.benchmarks.corrections --parent=RUN [--split=dev] [--count=100] [FLAG...]

RUN was trained on LibreOffice's `ui` and `help`. The corrections are strings of `ui.dev` that it translates otherwise
than the reference, with every such string that the reference leaves as it is. The other text is the rest of the
--split of both corpora. "Reproduced" is what a user gets back, and every other figure is of the model alone.
Without any FLAG, fine-tuning gets --time_budget=100s.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

import sacrebleu

from app.api import load
from data_gen.text.accelerators import without_accelerators
from data_gen.text.lines import read_lines
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K, events

OFFICE = MULTI30K.parent / "libreoffice"


def pairs_of(name):
    return list(zip(*(read_lines(OFFICE / f"{name}.{side}.gz", None) for side in ("en", "de")), strict=True))


def outputs(model, pairs):
    return model.translate([source for source, _ in pairs])


def corrections_for(model, count):
    pairs = random.Random(1).sample(pairs_of("ui.dev"), 3 * count)
    wrong = [pair for pair, text in zip(pairs, outputs(model, pairs), strict=True) if text != pair[1]]
    return sorted(wrong, key=lambda pair: pair[0] != pair[1])[:count]


def main(folder, given, flags):
    parent = load(given.parent)
    corrections = corrections_for(parent, given.count)
    for side, lines in zip(("en", "de"), zip(*corrections, strict=True), strict=True):
        (folder / f"corrections.{side}").write_text("".join(f"{line}\n" for line in lines))
    started, run = time.perf_counter(), folder / "run"
    flags = [f"--warm_start_from={given.parent}", f"--train={folder}/corrections", *flags]
    subprocess.run([*LOCKSTEP, *flags, f"--output_dir={run}"], check=True)
    result = {"seconds": round(time.perf_counter() - started), "steps": events(run, "train")[-1]["step"]}

    tuned = load(run)
    result["reproduced"] = sum(map(str.__eq__, outputs(tuned, corrections), (target for _, target in corrections)))
    kept = (run / "corrections.json").rename(folder / "corrections.json")  # All that follows is the model's own.
    tuned = load(run)
    written = list(zip(corrections, outputs(tuned, corrections), strict=True))
    learnt = [pair for pair, text in written if text == pair[1]]
    # The text path, and not the model, chooses the letter of an accelerator.
    unmarked = (without_accelerators(s, text)[1] == without_accelerators(s, t)[1] for (s, t), text in written)
    result["learnt but for the accelerator's letter"] = sum(unmarked)
    copies = {pair for pair in corrections if pair[0] == pair[1]}
    result |= {"learnt": f"{len(learnt)}/{len(corrections)}", "copies": f"{len(copies & {*learnt})}/{len(copies)}"}
    for corpus in given.corpora.split(","):
        others = [pair for pair in pairs_of(f"{corpus}.{given.split}") if pair not in corrections]
        scores = (sacrebleu.corpus_bleu(outputs(each, others), [[t for _, t in others]]) for each in (parent, tuned))
        result[f"{corpus} BLEU before and after"] = [round(each.score, 2) for each in scores]
    kept.rename(run / kept.name)
    print(json.dumps(result))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--parent", required=True)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--corpora", default="ui,help")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--folder", type=Path, help="Keep the corrections and the run here.")
    known, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(known.folder or Path(scratch), known, rest or ["--time_budget=100s"])
