import random
import shutil

import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from data_gen.download import demo
from tests.processes import lockstep, refusal
from tests.runs_on_disk import events


def test_files_get_sacrebleus_own_figures_and_a_verdict(tmp_path):
    references, generator = [target for _, target in demo.generate(60, seed=2)], random.Random(0)

    def damaged(rate):
        return [" ".join(word for word in line.split() if generator.random() > rate) for line in references]

    baseline = damaged(0.2)
    texts = {"base": baseline, "good": damaged(0.02), "alike": damaged(0.2), "bad": damaged(0.6), "copy": baseline}
    for name, lines in {**texts, "ref": references}.items():
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    flags = [*(f"--hypotheses={name}" for name in texts), "--references=ref", "--resamples=200", "--ter"]
    rows = lockstep("compare", *flags, cwd=tmp_path).json

    verdicts = ["baseline", "better", "no significant difference", "worse", "no significant difference"]
    assert [row["bleu"]["verdict"] for row in rows] == [row["ter"]["verdict"] for row in rows] == verdicts
    metrics = {"b": BLEU(), "c": CHRF(), "w": CHRF(word_order=2)}
    _, expected = PairedTest(list(texts.items())[:4], metrics, [references], "bs", 200)()
    for ours, theirs in (("bleu", "BLEU"), ("chrf", "chrF2"), ("chrf++", "chrF2++")):
        found = [[row[ours][key] for key in ("score", "ci", "p_value")] for row in rows[:4]]
        assert found == [[result.score, result.ci, result.p_value] for result in expected[theirs]]


def test_checkpoints_an_average_and_a_file_are_compared_on_the_runs_test_set(trained, tmp_path):
    shutil.copytree(trained, tmp_path / "run")
    lockstep("average", "--output_dir=run", "--last=2", cwd=tmp_path)
    (file,) = (trained / "eval" / "test").iterdir()
    flags = ("--runs=run:200", "--runs=run:average", f"--hypotheses={file}", "--resamples=200")
    early, average, stored = lockstep("compare", *flags, cwd=tmp_path).json
    (event,) = [event for event in events(trained, "eval") if event["set"] == "test"]
    assert (stored["set"], stored["bleu"]["score"]) == ("test", event["bleu"])
    assert average["bleu"]["score"] > early["bleu"]["score"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "two systems"),
        (["--hypotheses=dev.de"], "has 30 lines, but the set test has 20"),
        (["--hypotheses=test.de", "--references=test.de"], "--test=SOURCE,REFERENCE"),
    ],
)
def test_systems_that_cannot_be_compared_are_refused(trained, corpus, flags, message):
    assert message in refusal("compare", f"--runs={trained}", *flags, cwd=corpus)


def test_files_alone_are_not_scored_as_if_on_a_test_set(corpus):
    flags = ("--hypotheses=dev.de", "--hypotheses=dev.en", "--references=dev.de", "--test=test")
    assert "--test is for runs" in refusal("compare", *flags, cwd=corpus)


def test_a_users_metric_is_tested_like_the_others(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def same(_, ours, theirs): return sum(map(str.__eq__, ours, theirs)) / len(ours)"
    )
    for name, right in (("ref", 40), ("base", 10), ("good", 30), ("alike", 11)):
        (tmp_path / name).write_text("".join(f"Satz {n if n < right else 'x'}\n" for n in range(40)))
    flags = [*(f"--hypotheses={name}" for name in ("base", "good", "alike")), "--references=ref", "--resamples=200"]
    found = [row["same"] for row in lockstep("compare", *flags, "--metrics=mine:same", cwd=tmp_path).json]
    assert [each["score"] for each in found] == [0.25, 0.75, 0.275]
    assert [each["verdict"] for each in found] == ["baseline", "better", "no significant difference"]


def test_the_share_that_was_trained_on_stands_beside_each_score(trained, corpus, tmp_path):
    for side in ("en", "de"):
        seen, new = ((corpus / f"{name}.{side}").read_text().splitlines(True) for name in ("train", "dev"))
        (tmp_path / f"mixed.{side}").write_text("".join([seen[0], *new[:3]]))
    (tmp_path / "mine.py").write_text("def count(sources, hypotheses, references): return len(hypotheses)")
    (event,) = lockstep(
        "evaluate", f"--output_dir={trained}", "--test=mixed", "--metrics=mine:count", cwd=tmp_path
    ).json
    assert (event["trained_on"], event["count"], event["unseen"]["sentences"]) == (0.25, 4, 3)
    rows = lockstep("compare", f"--runs={trained}", "--hypotheses=mixed.de", "--test=mixed", cwd=tmp_path).json
    assert [row["trained_on"] for row in rows] == [0.25, None]
