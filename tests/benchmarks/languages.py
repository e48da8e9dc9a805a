"""Many languages in one model.

    python -m tests.benchmarks.languages together FOLDER [--time_budget=30m] [FLAG...]
    python -m tests.benchmarks.languages apart FOLDER [--time_budget=30m] [FLAG...]
    python -m tests.benchmarks.languages six FOLDER [--time_budget=5m] [FLAG...]
    python -m tests.benchmarks.languages growth FOLDER

`together` trains one model from Spanish into the seven languages of AmericasNLP, and `apart` seven in that time.
`six` trains all directions of Multi30k, and counts the outputs that are in the right language.
`growth` times building and starting for 10, 20 and 50 directions, each with the same 1,000 pairs under another code.
"""

import argparse
import statistics
from pathlib import Path

import py3langid.langid

from app.config.training import StartOptions
from app.runs.directory import Run
from data_gen.text.lines import read_lines
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K, measure

AMERICAS = MULTI30K.parent / "americasnlp"
LANGUAGES = ("aym", "bzd", "cni", "gn", "nah", "oto", "shp")


def trained(folder, *flags):
    """Returns the test scores, and keeps the log beside the run."""
    found = measure([*LOCKSTEP, *flags, f"--output_dir={folder}"])
    folder.with_suffix(".log").write_text("".join(f"{seconds:7.1f}  {line}" for seconds, line in found.lines))
    warnings = sum(line.startswith("Warning") for _, line in found.lines)
    print(f"{folder.name}: {found.seconds:.0f} s, {Run(folder).steps()[-1]} steps, {warnings} warnings", flush=True)
    return Run(folder).scores("test")


def americas(folder, groups, seconds, flags):
    files = [f"--{role}={AMERICAS}/{{lang}}/{role}" for role in ("train", "dev", "test")]
    flags = ["--source_lang=es", *files, f"--time_budget={seconds / len(groups):.0f}s", *flags]
    scores = {}
    for group in groups:
        events = trained(folder / "-".join(group), f"--target_lang={','.join(group)}", *flags)
        by_set = {event["set"]: event for event in events}
        scores |= {each: by_set.get(f"test.es-{each}") or by_set["test"] for each in group}
    for language, event in scores.items():
        print(f"{language}: {event['chrf']:.1f} chrF, at {event['length_ratio']:.2f} times the length")
    print(f"The mean is {statistics.fmean(event['chrf'] for event in scores.values()):.2f}.")


def six(folder, seconds, flags):
    text = [f"--train={MULTI30K}/train", f"--test={MULTI30K}/test_2016_flickr"]
    languages = ["--source_lang=en,de,fr", "--target_lang=en,de,fr"]
    events, run = trained(folder / "six", *languages, *text, f"--time_budget={seconds}s", *flags), Run(folder / "six")
    py3langid.langid.set_languages(["en", "de", "fr"])
    for each, event in zip(run.sets("test"), events, strict=True):
        lines = list(read_lines(run.hypotheses_path(each.name, event["step"])))
        right = statistics.fmean(py3langid.langid.classify(line)[0] == each.direction.target for line in lines)
        print(f"{each.direction}: {event['bleu']:.1f} BLEU, {right:.1%} in the right language")


def growth(folder):
    sides = [list(read_lines(MULTI30K / f"val.{each}.gz"))[:1000] for each in ("en", "de")]
    for count in (10, 20, 50):
        codes = [f"x{number:02}" for number in range(count)]
        for code, lines in (("en", sides[0]), *((code, sides[1]) for code in codes)):
            (folder / f"train.{code}").write_text("".join(f"{line}\n" for line in lines))
        data = [f"--data_dir={folder}/data{count}", "--source_lang=en", f"--target_lang={','.join(codes)}"]
        built = measure([*LOCKSTEP, "datagen", *data, f"--train={folder}/train", "--hold_out=20", "--vocab_size=2000"])
        flags = ["--flagfile=configs/test.flags", "--vocab_size=2000", "--dev=", "--train_steps=1"]
        started = measure([*LOCKSTEP, *flags, *data, f"--output_dir={folder}/run{count}"])
        first = next(seconds for seconds, line in started.lines if line.startswith("step 1 "))
        print(f"{count} directions: built in {built.seconds:.1f} s, and step 1 ended at {first:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("what", choices=("together", "apart", "six", "growth"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time_budget")
    known, rest = parser.parse_known_args()
    known.folder.mkdir(parents=True)
    budget = StartOptions(time_budget=known.time_budget or ("5m" if known.what == "six" else "30m")).budget_seconds()
    if known.what == "growth":
        growth(known.folder.absolute())
    elif known.what == "six":
        six(known.folder.absolute(), budget, rest)
    else:
        groups = [LANGUAGES] if known.what == "together" else [(each,) for each in LANGUAGES]
        americas(known.folder.absolute(), groups, budget, rest)
