"""How soon Lockstep has the BLEU that OpenNMT-tf has after ten minutes, and how fast each result translates.

    python -m tests.benchmarks.race [FOLDER]

Both train the same small model on the same ids. Nothing else may run meanwhile. FOLDER keeps the models.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from sacrebleu.metrics import BLEU

from data_gen.dataset import Dataset
from tests.benchmarks import peers
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K, events, measure

THEIR_SECONDS, LOG_EVERY = 600, 10
OUR_SHARES = (0.35, 0.4, 0.45, 0.5, 0.6, 0.8, 1)  # Of its steps. Each is a run of its own, since the rate must decay.
SMALL = [
    "--flagfile=configs/multi30k_fast.flags",
    *("--vocab_size=8000", "--activation=relu", "--filter_size=512", "--positions=sinusoid"),
    *(f"--train={MULTI30K}/train", f"--dev={MULTI30K}/val", f"--test={MULTI30K}/test_2016_flickr"),
]


def train_ours(data, run, steps):
    """The seconds of training, compilation included, and the test BLEU."""
    measure([*LOCKSTEP, *SMALL, f"--data_dir={data}", f"--output_dir={run}", f"--train_steps={steps}"])
    seconds = sum(event["tokens"] / event["tokens_per_second"] for event in events(run, "train"))
    bleu = {event["set"]: event["bleu"] for event in events(run, "eval")}["test"]
    print(f"Lockstep: {steps} steps in {seconds / 60:.1f} minutes; test BLEU {bleu:.2f}", flush=True)
    return seconds, bleu


def train_theirs(data, folder):
    """Its cosine decay needs the number of steps, so a short trial finds how many fit."""
    trial = peers.OpenNMT(peers.SMALL_MODEL, data, folder / "trial").training_command(50, LOG_EVERY, bucket_width=8)
    rate = statistics.median(steps for steps, _ in peers.logged_rates(measure(trial)))
    steps = round(THEIR_SECONDS * rate / LOG_EVERY) * LOG_EVERY
    opennmt = peers.OpenNMT(peers.SMALL_MODEL, data, folder / "theirs")
    rates = peers.logged_rates(measure(opennmt.training_command(steps, LOG_EVERY, bucket_width=8)))
    seconds = sum(LOG_EVERY / rate for rate, _ in rates)
    print(f"OpenNMT-tf: {steps} steps in {seconds / 60:.1f} minutes", flush=True)
    return opennmt, steps, seconds


def translation_speed(name, command, read, test, copies):
    """The time for one line is the start-up, and is taken from the time for `copies` of the test set."""
    start_up = min(measure(command(test.sources[:1])).seconds for _ in range(2))
    whole = measure(command(test.sources * copies))
    speed = copies * len(test.sources) / (whole.seconds - start_up)
    bleu = BLEU().corpus_score(read()[: len(test.sources)], test.references).score
    print(
        f"{name}, beam 4: test BLEU {bleu:.2f}; {speed:.0f} sentences/s in {whole.gigabytes:.2f} GB; "
        f"one line takes {start_up:.1f} s",
        flush=True,
    )
    return speed, bleu


def compare_translation(run, test, theirs, folder):
    source, target, export = folder / "source.txt", folder / "target.txt", folder / "export"
    measure([*LOCKSTEP, "export", f"--output_dir={run}", "--format=ctranslate2", f"--export_dir={export}"])

    def speed_of(name, command):
        def given(lines):
            source.write_text("".join(f"{line}\n" for line in lines))
            target.unlink(missing_ok=True)
            return command

        return translation_speed(name, given, lambda: target.read_text().splitlines(), test, copies=5)[0]

    files = [f"--input={source}", f"--output={target}"]
    ours = speed_of("Lockstep", [*LOCKSTEP, "translate", f"--output_dir={run}", *files])
    ctranslate2 = speed_of("CTranslate2", peers.ctranslate2_command(export, source, target))
    print(f"Translation: {ours / theirs:.1f} times OpenNMT-tf, {ours / ctranslate2:.2f} times CTranslate2")


def main(folder):
    peers.install()
    data = folder / "data"
    measure([*LOCKSTEP, "datagen", *SMALL, f"--data_dir={data}"])
    (test,) = Dataset.open(data).sets["test"]
    opennmt, their_steps, their_seconds = train_theirs(data, folder)
    their_speed, their_bleu = translation_speed(
        "OpenNMT-tf", opennmt.translation_command, opennmt.translations, test, copies=1
    )
    for share in OUR_SHARES:
        run = folder / f"ours-{share}"
        seconds, bleu = train_ours(data, run, round(share * their_steps / LOG_EVERY) * LOG_EVERY)
        if bleu >= their_bleu:
            print(f"Lockstep reached OpenNMT-tf's BLEU in {seconds / their_seconds:.2f} of its time", flush=True)
            break
    else:
        print("Lockstep did not reach OpenNMT-tf's BLEU", flush=True)
    compare_translation(run, test, their_speed, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve())
