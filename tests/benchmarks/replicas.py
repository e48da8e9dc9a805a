"""What a step does outside XLA, how large its compiled programs are, and its time, on logical CPU replicas.

    python -m tests.benchmarks.replicas --data_dir=DATASET [FLAG...]

The flags are those of `train`, after configs/benchmark.flags. The counts hold on GPUs too. The time does not.
"""

import collections
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from app import commands
from app.cluster.group import WorkerGroup
from app.config.cluster import DeviceOptions
from app.config.run_options import RunOptions
from app.inputs.plan import BatchPlan
from app.model.shapes import parameter_count
from app.runs.directory import Run
from app.runs.state import Progress
from app.runtime.process import prepare_process
from data_gen.dataset import Dataset
from tests.benchmarks.products import matrix_multiply_limit

ROUNDS = 3


def main(dump):
    os.environ["XLA_FLAGS"] = f"--xla_dump_to={dump} --xla_dump_hlo_as_proto"
    prepare_process(verbose=False)
    _, settings = commands.parser().parse(["--flagfile=configs/benchmark.flags", "--xla", *sys.argv[1:]])
    options, group = RunOptions.of(settings.given).with_length(), WorkerGroup()
    dataset = Dataset.open(Path(settings.given["data_dir"]))
    group.start(settings.section(DeviceOptions))
    from app.training.trainer import Trainer

    start = Progress(cursor=BatchPlan(dataset.corpora, options.batch, options.seed).start())
    trainer, started = Trainer(Run(Path(dump)), options, dataset, start, group, range(0)), time.perf_counter()
    seconds = [trainer.rehearse()[0]]
    print(f"Compiling and the trial steps: {time.perf_counter() - started:.1f} s")
    seconds += [trainer.rehearse()[0] for _ in range(ROUNDS - 1)]
    function = trainer._update._update._list_all_concrete_functions()[0]
    kinds = collections.Counter(op.type for op in function.graph.get_operations() if op.type != "Placeholder")
    programs = sum(file.stat().st_size for file in Path(dump).glob("*after_optimizations.hlo.pb"))
    print(f"Operations outside XLA: {kinds.total()}, of which {kinds['AssignVariableOp']} assign a weight")
    print(f"Compiled programs: {programs / 1e6:.1f} MB")
    step = statistics.median(seconds)
    operations = 6 * parameter_count(options.model, dataset.vocabulary.size) * options.batch.batch_tokens
    print(f"A step: {1000 * step:.0f} ms, or {operations / step / matrix_multiply_limit():.0%} of the float32 limit")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
