"""The text path with a trained run, which has never seen a placeholder, a digit or a capitalised sentence."""

import pytest

from app.api import UserError, load
from app.config.settings import Settings
from app.jobs.setup import set_up
from app.runs.directory import Run
from tests.processes import TEST_FLAGS, lockstep, refusal


def test_real_text_keeps_its_sentences_and_spans_whatever_the_batch(trained):
    model = load(trained)
    one, other = model.translate(["A beautiful dog sleeps.", "Our dog found our ball."])
    expected = {
        "A beautiful dog sleeps.  Our dog found our ball.": f"{one}  {other}",
        "A BEAUTIFUL DOG SLEEPS.": one.upper(),
        "A beau\xadtiful <b>dog</b> sleeps. 🙂": one.replace("Hund", "<b>Hund</b>") + " 🙂",
        "\u200b": "",
        "42": "42",
    }
    assert "Hund" in one and model.translate(expected) == list(expected.values())
    spans = ["%s", "317", "https://example.com/a", "{n, plural, other {#}}", "&amp;"]
    lines = [f"Our dog found {span}." for span in spans]
    together = model.translate(lines)
    assert [text.count(span) for text, span in zip(together, spans, strict=True)] == [1] * len(spans)
    assert together == [model.translate([line])[0] for line in lines]


def test_json_lines_list_the_repairs_of_each_of_the_n_best(trained, tmp_path):
    (tmp_path / "terms.csv").write_text("en,de\ndog,Wauwau\n")
    flags = (f"--output_dir={trained}", f"--glossary={tmp_path}/terms.csv", "--n_best=2")
    done = lockstep("translate", *flags, stdin="A beautiful dog sleeps.\n")
    ((best, second),) = (record["translations"] for record in done.json)
    assert (best["text"], best["repairs"]) == ("Ein schöner Wauwau schläft.", [{"kind": "replaced", "text": "Wauwau"}])
    assert "Wauwau" in second["text"] and "needed repairs (1 replaced)" in done.stderr


def test_evaluate_scores_the_text_path_unless_it_is_asked_for_the_bare_model(trained, corpus, tmp_path):
    for language in ("en", "de"):
        lines = (corpus / f"test.{language}").read_text(encoding="utf-8").splitlines()[:6]
        (tmp_path / f"long.{language}").write_text(f"{' '.join(lines[:3])}\n{' '.join(lines[3:])}\n", encoding="utf-8")
    flags = ("evaluate", f"--output_dir={trained}", f"--test={tmp_path}/long")
    (bare,), (full,) = lockstep(*flags, "--notext_path").json, lockstep(*flags).json
    assert full["bleu"] > bare["bleu"] + 20 and full["loss"] == bare["loss"]
    assert full["repairs"] == {} and "repairs" not in bare
    assert "--watch scores as the run's training does" in refusal(*flags, "--notext_path", "--watch")


def test_a_run_whose_corpora_all_had_a_tag_needs_one(corpus, trained, tmp_path):
    corpora = (f"--train=a={corpus}/dev", f"--train=b={corpus}/test", "--corpus_tag=a:formal", "--corpus_tag=b:casual")
    lockstep(TEST_FLAGS, *corpora, "--train_steps=1", f"--output_dir={tmp_path}/run")
    run = Run(tmp_path / "run")
    message = "Give --source_tag with one of its tags: casual, formal"
    assert message in refusal("translate", f"--output_dir={run.path}", stdin="A dog.\n")
    assert message in refusal("evaluate", f"--output_dir={run.path}", f"--test={corpus}/one")
    with pytest.raises(UserError, match=message):
        load(run.path).translate(["A dog."])
    assert load(run.path).translate(["42"], source_tag="formal") == ["42"]

    # A parent's text counts too.
    flags = Settings({"train": (f"{corpus}/dev",), "corpus_tag": ("train:formal",), "data_processes": 1})
    for name, parent, tags in (("a", run.path, ["formal", "casual"]), ("b", trained, ["formal", None])):
        child = set_up(Settings(flags.given | {"warm_start_from": str(parent)}), Run(tmp_path / name))
        assert [task.tag for task in child.record.tasks] == tags
