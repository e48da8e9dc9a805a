"""Compares runs with their CTranslate2 exports, on the first lines of each test set.

    python -m tests.benchmarks.exports RUN ... [--lines=300] [--speed_lines=1000]

It prints how many translations are the run's, the scores of both, the time and memory of `translate` for one line, and
the rate of the whole text path against CTranslate2 alone. Both rates are the best of three, on every core.
"""

import argparse
import functools
import subprocess
import tempfile
import time
from pathlib import Path

import ctranslate2
import sentencepiece
from sacrebleu.metrics import BLEU, CHRF

from app.api import load
from app.runs.directory import Run
from data_gen.base.machine import available_cores
from tests.benchmarks.measuring import LOCKSTEP, measure
from tests.corpora import ROOT


def export(run, folder, quantization):
    """On one pair, since its own scores are not wanted here."""
    (pair := folder.with_suffix(".tsv")).write_text("source\ttarget\nA dog runs.\tEin Hund rennt.\n")
    flags = [f"--output_dir={run}", f"--export_dir={folder}", f"--quantization={quantization}", f"--test={pair}"]
    subprocess.run([*LOCKSTEP, "export", "--format=ctranslate2", *flags], check=True, capture_output=True, cwd=ROOT)
    return folder


def agreement(run, exports, lines):
    for search, options in (("beam", {}), ("greedy", {"beam_size": 1})):
        models = {name: load(path, **options) for name, path in {"run": run, **exports}.items()}
        for each in Run(run).sets("test"):
            tag, references = Run(run).directions.source_tag(each.task), [own[:lines] for own in each.references]
            texts = {name: model.translate(each.sources[:lines], tag) for name, model in models.items()}
            for name, own in texts.items():
                same = sum(a == b for a, b in zip(own, texts["run"], strict=True)) / len(own)
                bleu, chrf = (metric().corpus_score(own, references).score for metric in (BLEU, CHRF))
                print(f"{each.name}, {search}, {name}: {same:.1%} equal, BLEU {bleu:.2f}, chrF {chrf:.2f}", flush=True)


def one_line(models, line, scratch):
    (file := scratch / "line.txt").write_text(f"{line}\n", encoding="utf-8")
    for name, path in models.items():
        trials = [measure([*LOCKSTEP, "translate", f"--output_dir={path}", f"--input={file}"]) for _ in range(3)]
        seconds, cpu_seconds, gigabytes = (min(getattr(each, key) for each in trials) for key in MEASURED)
        print(f"One line, {name}: {seconds:.2f} s ({cpu_seconds:.2f} s of CPU), {gigabytes:.2f} GB", flush=True)


MEASURED = ("seconds", "cpu_seconds", "gigabytes")


def bare(folder, search, **options):
    """CTranslate2 as its own documentation calls it, with a batch on each core."""
    model = ctranslate2.Translator(str(folder), inter_threads=available_cores(), intra_threads=1)
    vocabulary = sentencepiece.SentencePieceProcessor(str(folder / "vocab.model"))

    def translate(lines):
        sources = vocabulary.encode(lines, out_type=str)
        results = model.translate_batch(sources, beam_size=search.beam_size, max_batch_size=64, **options)
        return [vocabulary.decode_pieces(each.hypotheses[0]) for each in results]

    return translate


def speed(exports, lines):
    search = load(exports["float32"]).search
    alone = functools.partial(bare, exports["float32"], search)
    ways = {"CTranslate2 alone, float32": alone()}
    if search.beam_patience:
        tuned = {"patience": search.beam_patience, "length_penalty": search.alpha}
        ways["The same, with the run's search"] = alone(
            **tuned, no_repeat_ngram_size=search.no_repeat, repetition_penalty=search.repetition_penalty or 1
        )
    ways |= {f"Text path, {name}": load(path).translate for name, path in exports.items()}
    best = dict.fromkeys(ways, (float("inf"), float("inf")))
    for _ in range(3):  # In turns, so that a busy moment does not fall on one of them.
        for name, translate in ways.items():
            started = time.perf_counter(), time.process_time()
            translate(lines)
            taken = time.perf_counter() - started[0], time.process_time() - started[1]
            best[name] = tuple(map(min, best[name], taken))
    first = next(iter(best.values()))
    for name, (seconds, cpu_seconds) in best.items():
        share = f"{first[0] / seconds:.2f} of the first, or {first[1] / cpu_seconds:.2f} by CPU time"
        print(f"{name}: {len(lines) / seconds:.0f} sentences a second, {share}", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--lines", type=int, default=300)
    parser.add_argument("--speed_lines", type=int, default=1000, help="0 leaves the timings out.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        made = {}
        # Before this process has grown: a child's peak of memory counts its parent's.
        for number, run in enumerate(map(Path.resolve, flags.runs)):
            print(run, flush=True)
            kinds = ("float32", "int8") if flags.speed_lines else ("float32",)
            made[run] = {kind: export(run, Path(scratch, f"{number}-{kind}"), kind) for kind in kinds}
            if flags.speed_lines:
                one_line({"run": run, **made[run]}, Run(run).sets("test")[0].sources[0], Path(scratch))
        for run, exports in made.items() if flags.speed_lines else ():
            print(run, flush=True)
            speed(exports, Run(run).sets("test")[0].sources[: flags.speed_lines])
        for run, exports in made.items():
            print(run, flush=True)
            agreement(run, exports, flags.lines)


if __name__ == "__main__":
    main()
