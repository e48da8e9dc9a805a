"""Training throughput and peak memory of configs/benchmark.flags, in turn with OpenNMT-tf on the same cores.

    python -m tests.benchmarks.throughput

Nothing else may run meanwhile.
"""

import statistics
import tempfile
import time
from pathlib import Path

from app.runtime.process import prepare_process
from app.runtime.startup import has_avx512_bf16, load_tensorflow
from tests.benchmarks import peers
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K, events, measure
from tests.benchmarks.products import FLOP_PER_TOKEN, matrix_multiply_limit
from tests.corpora import SHARED_DATA

ROUNDS, STEPS, LOG_EVERY = 3, 20, 5
BENCHMARK = [*LOCKSTEP, "--flagfile=configs/benchmark.flags"]
AUGMENTED = {"subword_dropout": 0.1, "join_sentences": 0.2, "upper_case": 0.003, "copy_spans": 0.04}
CORPORA = {
    "Multi30k en-de": [f"--train={MULTI30K}/train"],
    "NTREX en-uk": [f"--train={SHARED_DATA}/ntrex/news", "--target_lang=uk"],
}


def started_pipeline(data, batch_tokens, **augmentation):
    from app.config.training import AugmentationOptions, BatchOptions
    from app.inputs.augmentation import Augmenter
    from app.inputs.pipeline import Split, build_pipeline
    from app.inputs.plan import BatchPlan
    from data_gen.dataset import Dataset

    dataset = Dataset.open(data)
    augmenter = Augmenter.of(AugmentationOptions(**augmentation), dataset.vocabulary)
    plan = BatchPlan(dataset.corpora, BatchOptions(batch_tokens=batch_tokens), 1, augmenter)
    pipeline = build_pipeline(plan, plan.start(), Split.of(plan.rows, 1, None), range(1))
    next(pipeline)
    return pipeline


def input_speed(data, batch_tokens, **augmentation):
    """The pipeline's tokens a second, alone, over several epochs."""
    pipeline, started = started_pipeline(data, batch_tokens, **augmentation), time.perf_counter()
    tokens = sum((next(pipeline).target.numpy()[..., 1, :] > 0).sum() for _ in range(4_000_000 // batch_tokens))
    return tokens / (time.perf_counter() - started)


def input_wait(data):
    """The mean seconds of a fetch, over an epoch's end."""
    pipeline, waits = started_pipeline(data, 2048), []
    for _ in range(250):
        time.sleep(0.02)  # Far less time to refill than a real step leaves.
        started = time.perf_counter()
        next(pipeline)
        waits.append(time.perf_counter() - started)
    return statistics.mean(waits)


def our_round(data, run, *flags):
    steps = [f"--train_steps={STEPS}", f"--log_every={LOG_EVERY}"]
    measured = measure([*BENCHMARK, f"--data_dir={data}", f"--output_dir={run}", *steps, *flags])
    return statistics.median(event["tokens_per_second"] for event in events(run, "train")[1:]), measured.gigabytes


def their_round(data, folder):
    measured = measure(peers.OpenNMT(peers.BENCHMARK_MODEL, data, folder).training_command(STEPS, LOG_EVERY, 1))
    return statistics.median(tokens for _, tokens in peers.logged_rates(measured)[1:]), measured.gigabytes


def compare(name, flags, folder):
    """The systems take turns, since a shared machine's speed drifts. The first steps of a round are left out."""
    data, rates = folder / "data", {}
    measure([*BENCHMARK, "datagen", *flags, f"--data_dir={data}"])
    systems = {"Lockstep": our_round, "OpenNMT-tf": their_round}
    if has_avx512_bf16():  # Not like for like: OpenNMT-tf has mixed precision only on a GPU.
        systems["Lockstep in bfloat16"] = lambda data, run: our_round(data, run, "--precision=bfloat16")
    rounds = [{system: run(data, folder / f"{system} {n}") for system, run in systems.items()} for n in range(ROUNDS)]
    for system in systems:
        speeds, memory = zip(*(results[system] for results in rounds), strict=True)
        rates[system] = statistics.median(speeds)
        each = " ".join(f"{speed:.0f}" for speed in speeds)
        print(f"{name}, {system}: {rates[system]:,.0f} tokens/s ({each}) in {max(memory):.2f} GB")
    theirs = rates.pop("OpenNMT-tf")
    for system, rate in rates.items():
        print(f"{name}, {system}: {rate / theirs:.2f} times OpenNMT-tf", flush=True)
    return rates["Lockstep"]


def first_step_seconds(flags, run):
    """From raw text, so the vocabulary and the dataset are built on the way."""
    lines = measure([*BENCHMARK, *flags, f"--output_dir={run}", "--train_steps=1"]).lines
    return next(seconds for seconds, line in lines if line.startswith("step "))


def main(folder):
    peers.install()
    rates = {name: compare(name, flags, folder / name.split()[0]) for name, flags in CORPORA.items()}
    print(f"Command to the end of step 1: {first_step_seconds(CORPORA['Multi30k en-de'], folder / 'first'):.1f} s")
    prepare_process(verbose=False)
    load_tensorflow()
    limit = matrix_multiply_limit()
    shares = ", ".join(f"{name} {rate * FLOP_PER_TOKEN / limit:.0%}" for name, rate in rates.items())
    print(f"Matrix multiply: {limit / 1e9:.0f} GFLOP/s, or {limit / FLOP_PER_TOKEN:,.0f} tokens/s. Our share: {shares}")
    data = folder / "Multi30k" / "data"
    print(f"Input: fetching takes {input_wait(data) * rates['Multi30k en-de'] / 2048:.2%} of a step")
    for batch_tokens in (2048, 24576):  # The benchmark's, and that of transformer_base.flags on GPUs.
        print(f"Input alone, {batch_tokens} tokens a step: {input_speed(data, batch_tokens):,.0f} tokens/s")
    print(f"The same, augmented: {input_speed(data, 24576, **AUGMENTED):,.0f} tokens/s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
