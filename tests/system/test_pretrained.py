import shutil

import numpy as np

from app.runs.directory import Run
from tests import huggingface_models
from tests.processes import lockstep, refusal
from tests.runs_on_disk import events


def test_a_model_is_fine_tuned_resumed_averaged_and_handed_back(corpus, tmp_path):
    base, run = huggingface_models.build(tmp_path / "base", "nllb"), tmp_path / "run"
    data = (f"--train={corpus}/train", "--limit=200", f"--dev={corpus}/three", f"--output_dir={run}")
    rates = ("--optimizer=adam", "--learning_rate=0.02", "--schedule=inverse_sqrt", "--warmup_steps=5")
    lockstep(f"--warm_start_from={base}", *data, *rates, "--batch_tokens=256", "--beam_size=2", "--train_steps=30")
    shutil.rmtree(base)  # The run needs nothing of it any more.
    lockstep(f"--output_dir={run}", "--train_steps=32")
    before, *_, after = events(run, "eval")
    assert (before["step"], after["step"]) == (0, 32) and after["loss"] < before["loss"] - 1

    source, target = (
        (corpus / f"train.{side}").read_text(encoding="utf-8").partition("\n")[0] for side in ("en", "de")
    )
    shown = ("inspect", f"--output_dir={run}", "--split=train", "--limit=1")
    assert lockstep(*shown).stdout == f"{source}\t{target}\n"
    lockstep("average", f"--output_dir={run}", "--last=2")
    lockstep("export", f"--output_dir={run}", "--checkpoint=average", "--format=huggingface", f"--export_dir={base}")
    judge = huggingface_models.Judge(base)
    stored = [[[int(token) for token in side.split()]] for side in lockstep(*shown, "--ids").stdout.split("\t")]
    assert tuple(stored) == judge.ids([source], [target])
    table = Run(run).checkpoint("average").inference_weights()["embedding/table"]
    assert np.array_equal(judge.model.lm_head.weight.detach(), table)
    assert 'license: "cc-by-nc-4.0"' in (base / "README.md").read_text(encoding="utf-8")


def test_other_runs_name_the_formats_that_hold_them(trained, tmp_path):
    message = refusal("export", f"--output_dir={trained}", "--format=huggingface", f"--export_dir={tmp_path}/export")
    assert "--format=ctranslate2 or --format=saved_model" in message
