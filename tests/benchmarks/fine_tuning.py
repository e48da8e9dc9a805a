"""Fine-tuning throughput of t5-small on Multi30k, in turn with transformers' Seq2SeqTrainer on the same cores.

    python -m tests.benchmarks.fine_tuning [--pause]

Every system starts, makes two steps and is stopped. Then each is timed alone, and nothing else may run meanwhile.
With --pause, the timing waits for Enter. All train the whole model with Adam in float32, with T5's dropout.
"""

import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from data_gen.dataset import Dataset
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K, events
from tests.corpora import ROOT

MODEL, BATCH_TOKENS, WARM_UP, STEPS = "google-t5/t5-small", 1024, 2, 12


class Stopped:
    """A training process that prints a line for each step, held after its warm-up."""

    def __init__(self, command):
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=ROOT)
        self.lines = []
        self.wait_for(WARM_UP)
        self.process.send_signal(signal.SIGSTOP)

    def wait_for(self, step):
        for line in self.process.stdout:
            self.lines.append(line)
            if line.startswith(f"step {step} "):
                return time.perf_counter()
        raise RuntimeError("".join(self.lines[-20:]))

    def seconds(self):
        """Of `STEPS` steps, after the one that was interrupted. This ends the process."""
        self.process.send_signal(signal.SIGCONT)
        started = self.wait_for(WARM_UP + 1)
        seconds = self.wait_for(WARM_UP + 1 + STEPS) - started
        self.process.kill()
        return seconds


def train_with_transformers(data, pairs_a_step, sampling):
    """On the token ids of Lockstep's dataset."""
    import torch
    import transformers

    (corpus,) = Dataset.open(Path(data)).corpora
    pairs = [{"input_ids": corpus.source[n].tolist(), "labels": corpus.target[n].tolist()} for n in range(len(corpus))]
    size = int(pairs_a_step)

    class Trainer(transformers.Seq2SeqTrainer):
        def _get_train_sampler(self, *arguments):
            # Grouped batches come longest first, so the first few would not be typical of a pass.
            order = list(super()._get_train_sampler(*arguments))
            batches = [order[start : start + size] for start in range(0, len(order) - size, size)]
            random.Random(1).shuffle(batches)
            return [number for batch in batches for number in batch]

        def training_step(self, model, inputs, *arguments):
            print(f"step {self.state.global_step} done, next {(inputs['labels'] >= 0).sum()} tokens", flush=True)
            return super().training_step(model, inputs, *arguments)

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL, dtype=torch.float32)
    collator = transformers.DataCollatorForSeq2Seq(transformers.AutoTokenizer.from_pretrained(MODEL), model)
    arguments = transformers.Seq2SeqTrainingArguments(
        Path(data).with_name(sampling),
        per_device_train_batch_size=size,
        train_sampling_strategy=sampling,
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
    )
    Trainer(model, arguments, collator, pairs).train()


def main(folder, pause):
    run, timed = folder / "run", slice(WARM_UP + 1, WARM_UP + 1 + STEPS)
    flags = [f"--warm_start_from=hf:{MODEL}", f"--train={MULTI30K}/train", f"--batch_tokens={BATCH_TOKENS}"]
    flags += [f"--{kind}=0.1" for kind in ("dropout", "attention_dropout", "activation_dropout")]
    systems = {"Lockstep": Stopped([*LOCKSTEP, *flags, "--log_every=1", f"--output_dir={run}"])}
    try:
        (corpus,) = Dataset.open(run / "data").corpora
        pairs = round(BATCH_TOKENS * len(corpus) / len(corpus.target.ids))
        for sampling in ("random", "group_by_length"):
            command = [sys.executable, "-m", __spec__.name, "peer", str(run / "data"), str(pairs), sampling]
            systems[f"Seq2SeqTrainer, {sampling}"] = Stopped(command)
        if pause:
            input("Press Enter to start the timing.\n")
        rates = {}
        for name, system in systems.items():
            seconds = system.seconds()
            theirs = [int(count) for count in re.findall(r"next (\d+) tokens", "".join(system.lines))]
            tokens = sum((theirs or [event["tokens"] for event in events(run, "train")])[timed])
            rates[name] = tokens / seconds
            print(
                f"{name}: {rates[name]:.0f} tokens/s, at {tokens / STEPS:.0f} a step. "
                f"Lockstep is {rates['Lockstep'] / rates[name]:.2f} times as fast.",
                flush=True,
            )
    finally:
        for system in systems.values():
            system.process.kill()


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        train_with_transformers(*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), "--pause" in sys.argv)
