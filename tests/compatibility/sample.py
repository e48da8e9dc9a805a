"""Stores a tiny run and its dataset, as this version writes them, for later versions to be tested on.

    python -m tests.compatibility.sample

Run it once for each new format, and keep the earlier samples as they are.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from app.runs import record
from data_gen.dataset import manifest as dataset
from data_gen.download import demo
from tests import huggingface_models
from tests.processes import lockstep
from tests.runs_on_disk import events

SAMPLES = Path(__file__).with_name("samples")
CURRENT = SAMPLES / f"run-{record.FORMAT}-dataset-{dataset.FORMAT}"
STORED_STEP, LATER_STEP = 600, 610

# Every kind of state: both optimizers, a moving average, two corpora, a tag and a tuned search.
# There is no dropout, so that the losses of later steps follow from what is stored, whatever draws the masks.
_FLAGS = f"""
    --train=first=first --train=second=second --corpus_tag=second:tag --dev=dev --test=test --warm_start_from=base
    --dropout=0 --optimizer=muon --learning_rate=0.02 --muon_learning_rate=0.02 --ema_decay=0.9 --warmup_steps=100
    --batch_tokens=512 --train_steps={STORED_STEP} --log_every=200 --keep_checkpoints=1 --output_dir=run
    --tune_search=10 --eval_every=0
"""
_SIZES = {"first": 400, "second": 100, "dev": 10, "test": 5}


def resume(run):
    """Trains a stored sample on, and returns the `train` event of each new step."""
    lockstep(f"--output_dir={run}", f"--train_steps={LATER_STEP}", "--log_every=1")
    return [event for event in events(run, "train") if event["step"] > STORED_STEP]


def _store(scratch):
    pairs = iter(demo.generate(sum(_SIZES.values()), seed=2))
    for name, count in _SIZES.items():
        sides = zip(*(next(pairs) for _ in range(count)), strict=True)
        for language, lines in zip(("en", "de"), sides, strict=True):
            (scratch / f"{name}.{language}").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    huggingface_models.build(scratch / "base", "marian", rules="identity")  # Unicode's rules would take 1 MB.
    lockstep(*_FLAGS.split(), cwd=scratch)
    # TensorBoard's files bear the machine's name.
    shutil.copytree(scratch / "run", CURRENT / "run", ignore=shutil.ignore_patterns("tensorboard", ".*"))
    file = CURRENT / "run" / "run.json"
    file.write_text(file.read_text().replace(f"{scratch}/", ""))
    expected = {
        "first_pairs": lockstep("inspect", "--output_dir=run", "--split=first", "--limit=3", cwd=scratch).stdout,
        "weights_sha256": lockstep("inspect", "--output_dir=run", cwd=scratch).json[0]["weights_sha256"],
        "later_steps": resume(scratch / "run"),
    }
    (CURRENT / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if CURRENT.exists():
        sys.exit(f"{CURRENT} exists. A sample stands for what users have stored, so it is never made again.")
    with tempfile.TemporaryDirectory() as folder:
        _store(Path(folder))
