"""`backtranslate` and `distill` with a trained run."""

import json

import pytest

from tests.manifests import as_started, manifests, templates
from tests.processes import TEST_FLAGS, Running, lockstep, refusal


def pairs(path):
    return [json.loads(line)["translation"] for line in path.read_bytes().splitlines()]


def test_distill_pairs_each_line_with_the_translation_that_training_scored(trained, corpus, tmp_path):
    output = tmp_path / "distilled.jsonl"
    flags = (f"--output_dir={trained}", f"--input={corpus}/test.en", f"--output={output}", "--chunk_lines=8")
    assert lockstep("distill", *flags, "--checkpoint=600").json == [
        {"output": str(output), "pairs": 20, "failed": 0, "chunks": 3}
    ]
    sides = (corpus / "test.en", trained / "eval" / "test" / "step-600.txt")
    lines = zip(*(side.read_text(encoding="utf-8").splitlines() for side in sides), strict=True)
    assert pairs(output) == [{"en": source, "de": target} for source, target in lines]

    assert lockstep("distill", *flags, "--checkpoint=600", "--join", "--decode_batch_size=3", "--seed=9").json
    assert "foreign: another model" in refusal("distill", *flags, "--checkpoint=400")
    assert "--beam_size was 4 then and is 2 now" in refusal("distill", *flags, "--checkpoint=600", "--beam_size=2")
    assert 'the command was "distill"' in refusal("backtranslate", *flags, "--checkpoint=600")


def test_a_translation_that_is_cut_off_enters_no_corpus(trained, corpus, tmp_path):
    flags = (f"--output_dir={trained}", f"--input={corpus}/test.en", f"--output={tmp_path}/short.jsonl")
    (summary,) = lockstep("distill", *flags, "--max_length_ratio=0", "--extra_length=8", "--beam_size=1").json
    made = pairs(tmp_path / "short.jsonl")
    assert 0 < summary["failed"] == 20 - len(made) < 20 and all(pair["de"][-1] in ".?!" for pair in made)


def test_samples_are_the_same_after_a_kill_and_among_the_pods_of_a_job(trained, corpus, tmp_path):
    lines = (corpus / "train.en").read_text(encoding="utf-8").splitlines()[:200]
    lines[3], lines[10:30] = "", [lines[0]] * 20
    (tmp_path / "text").write_text("\n".join(lines), encoding="utf-8")
    flags = (f"--output_dir={trained}", f"--input={tmp_path}/text", "--sampling", "--temperature=2", "--seed=5")
    flags += ("--extra_length=200",)
    whole, shared = tmp_path / "whole.jsonl", tmp_path / "shared.jsonl"
    lockstep("backtranslate", *flags, f"--output={whole}")
    assert [list(pair) for pair in pairs(whole)] == [["de", "en"]] * 199
    assert [pair["en"] for pair in pairs(whole)] == list(filter(None, lines))
    assert len({pair["de"] for pair in pairs(whole) if pair["en"] == lines[0]}) > 5

    flags = (*flags, f"--output={shared}", "--chunk_lines=3")
    job = ("--job_command=backtranslate", "--num_workers=2", f"--mount_path={tmp_path}", f"--image_dir={trained}")
    ((template, _),) = templates(manifests(*flags, *job))
    first, second = (as_started(template, index)[0] for index in range(2))
    killed = Running(*first)
    killed.until((tmp_path / "shared.jsonl.chunks" / "000002.chunk").exists)
    killed.send()
    killed.wait(-9)
    assert lockstep(*second).stdout == ""
    assert "is missing" in refusal("backtranslate", *flags, "--join")
    assert "--seed was 5 then and is 6 now" in refusal(*first, "--seed=6")
    assert not shared.exists()
    assert "Translating 34 of" not in lockstep(*first).stderr
    assert shared.read_bytes() == whole.read_bytes()

    mixed = (f"--train=real={corpus}/test", f"--train=back={shared}", "--corpus_tag=back:bt", "--allow_misaligned")
    lockstep("datagen", TEST_FLAGS, "--source_lang=de", "--target_lang=en", *mixed, f"--data_dir={tmp_path}/data")
    assert json.loads((tmp_path / "data" / "manifest.json").read_bytes())["corpora"]["back"]["read"] == 199


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--input=", "--input is missing"),
        ("--output=out.tsv", "End its name in .jsonl"),
        ("--shard=4/4", "I from 0 to N-1"),
        ("--source_tag=bt", "does not know the tag"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(trained, corpus, tmp_path, flag, message):
    flags = (f"--output_dir={trained}", f"--input={corpus}/test.de", "--output=out.jsonl")
    assert message in refusal("backtranslate", *flags, flag, cwd=tmp_path)
    assert not any(tmp_path.iterdir())
