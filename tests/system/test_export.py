import json
import re
import shutil
import subprocess
import sys

import pytest

from app.api import load
from app.runs.directory import Run
from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.corpora import EN_DE
from tests.processes import lockstep, refusal
from tests.untrained_runs import random_run

WITHOUT_LOCKSTEP = "import sys; sys.modules['app'] = sys.modules['data_gen'] = None\n"


def as_the_card_says(folder, lines, preamble=WITHOUT_LOCKSTEP, result="translate(lines)"):
    """Runs the model card's own example in a new interpreter."""
    example = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    script = f"{preamble}{example}\nimport json, sys\nlines = json.load(sys.stdin)\nprint(json.dumps({result}))"
    done = subprocess.run(
        [sys.executable, "-I", "-c", script], input=json.dumps(lines), capture_output=True, text=True, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_process_without_lockstep_gets_translates_text_from_the_saved_model(trained, tmp_path):
    run = Run(shutil.copytree(trained, tmp_path / "run"))
    record = json.loads((run.path / "run.json").read_bytes())
    (run.path / "run.json").write_text(json.dumps({**record, "tasks": [[EN_DE, tag] for tag in (None, "bt", "news")]}))
    folder, flags = tmp_path / "export", (f"--output_dir={run.path}", "--decode_batch_size=8")
    lockstep("export", *flags, f"--export_dir={folder}", "--source_tag=news")
    sources = run.sets("dev")[0].sources
    lines = ["", *sources, " \t", "\ufeff The  dog\x00\u2028sleeps. ", " ".join(sources), "▁ 😀 ½"]
    served = "model.signatures['translate_tagged'](text=tf.constant(lines), tag=tf.constant(''))['translation']"
    result = f"[translate(lines), [text.decode() for text in {served}.numpy()], translate([]), translate([''])]"
    model = load(run.path, decode_batch_size=8, protect=False, split_sentences=False)
    tagged, plain = model.translate(lines, "news"), model.translate(lines)
    assert tagged != plain and as_the_card_says(folder, lines, result=result) == [tagged, plain, [], [""]]


@pytest.mark.parametrize("quantization", ["float32", "int8"])
def test_ctranslate2_translates_as_its_card_says(trained, tmp_path, quantization):
    run, folder = Run(trained), tmp_path / "export"
    flags = (f"--output_dir={trained}", f"--export_dir={folder}", f"--quantization={quantization}")
    ((scores,),) = [each["scores"] for each in lockstep("export", "--format=ctranslate2", *flags).json]
    *found, blank = as_the_card_says(folder, [*run.sets("test")[0].sources, ""])
    expected = next((trained / "eval" / "test").iterdir()).read_text(encoding="utf-8").splitlines()
    assert blank == "" and sum(a == b for a, b in zip(found, expected, strict=True)) >= 18
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert all(fact in card for fact in (run.record.data_fingerprint, f"{scores['bleu']:.2f}", "tok:13a", "en to de"))
    assert (folder / "vocab.model").read_bytes() == run.vocabulary.content
    in_float32 = 4 * run.describe("best")["parameters"]
    assert ((folder / "model.bin").stat().st_size < in_float32) == (quantization == "int8")


def test_a_tensor2tensor_vocabulary_goes_to_ctranslate2_but_not_into_a_graph(tmp_path):
    random_run(tmp_path / "run", TokenListVocabulary(["<pad>", "<EOS>", "UNK", *"abcdefa"]), {"source_bias": True})
    flags = ("export", f"--output_dir={tmp_path}/run", f"--export_dir={tmp_path}/export")
    assert "needs a SentencePiece vocabulary" in refusal(*flags)
    assert "needs a SentencePiece vocabulary" in refusal(*flags, "--format=argos")
    lockstep(*flags, "--format=ctranslate2", "--alpha=1", "--beam_size=2")
    (text,) = as_the_card_says(tmp_path / "export", ["a b z"], preamble="")
    assert [text] == load(tmp_path / "export", protect=False).translate(["a b z"]) != [""]


@pytest.mark.parametrize("kind", ["saved_model", "ctranslate2", "argos"])
def test_a_full_disk_is_named_and_leaves_nothing(trained, tmp_path, kind):
    flags = ("export", f"--output_dir={trained}", f"--export_dir={tmp_path}/export", f"--format={kind}")
    message = lockstep(*flags, code=1, file_size_limit=50_000).stderr
    assert "the disk is full" in message and "Traceback" not in message and not list(tmp_path.iterdir())


def test_nothing_is_overwritten_or_left_behind_by_a_refusal(trained, tmp_path):
    run = Run(shutil.copytree(trained, tmp_path / "run"))
    flags = ("export", f"--output_dir={run.path}", f"--export_dir={tmp_path}/export")
    assert "exists already" in refusal(*flags, f"--export_dir={run.path}")
    assert "needs --format=ctranslate2" in refusal(*flags, "--quantization=int8")
    (run.checkpoint_path(200) / "weights.npz").write_bytes(b"")
    assert "step-200 is damaged" in refusal(*flags, "--checkpoint=200")
    (run.path / "vocab.model").write_text("<pad>\n<EOS>\nword\n")
    assert "not the vocabulary" in refusal(*flags)
    assert list(tmp_path.iterdir()) == [run.path] and run.steps() == [200, 400, 600]
