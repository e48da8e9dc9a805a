"""One run of --both_directions and --hold_out, through the commands that must know its directions."""

import json
import re

import pytest
import requests
import sacrebleu

from app.api import UserError, load
from app.report.status import RunStatus
from app.runs.directory import Run
from tests.processes import TEST_FLAGS, Running, lockstep, refusal
from tests.runs_on_disk import events


def test_one_run_learns_and_serves_both_directions(corpus, tmp_path):
    path, text = tmp_path / "run", {name: (corpus / f"test.{name}").read_text().splitlines() for name in ("en", "de")}
    run = f"--output_dir={path}"
    data = [f"--train={corpus}/train", f"--test={corpus}/test", "--both_directions", "--dev=", "--hold_out=20"]
    model = ["--vocab_size=1000", "--hidden_size=48", "--filter_size=96", "--num_heads=4", "--optimizer=muon"]
    trained = lockstep(TEST_FLAGS, *data, *model, "--schedule=linear", "--train_steps=400", "--eval_every=400", run)
    assert "swapped" not in trained.stderr
    scores = {event["set"]: event["bleu"] for event in events(path, "eval")}
    assert list(scores) == ["held_out", "held_out.reversed", "test", "test.reversed"]
    assert min(scores.values()) > 30
    assert Run(path).latest_progress()["best_score"] == (scores["held_out"] + scores["held_out.reversed"]) / 2
    assert RunStatus.read(Run(path)).best_score == pytest.approx(Run(path).latest_progress()["best_score"])
    lockstep(run)
    assert {event["set"]: event["bleu"] for event in events(path, "eval")} == scores

    (event,) = lockstep("evaluate", run, "--source_lang=de", f"--test={corpus}/test").json
    assert event["bleu"] == pytest.approx(scores["test.reversed"])
    back = lockstep("translate", run, "--target_lang=en", stdin="\n".join([*text["de"], "Der Hund 1.500"]))
    *english, number = back.stdout.splitlines()
    assert sacrebleu.corpus_bleu(english, [text["en"]]).score > 30
    assert "1,500" in number or "1500" in number
    assert "en to de and de to en" in refusal("translate", run, "--source_lang=fr")
    assert (load(path).target_lang, load(path, source_lang="deu").target_lang) == ("de", "en")
    with pytest.raises(UserError, match="--source_tag=2en translates de to en"):
        load(path, source_tag="2en", target_lang="de")

    files = (f"--input={corpus}/test.de", f"--output={tmp_path}/back.jsonl")
    assert "--source_lang=de" in refusal("backtranslate", run, *files)
    lockstep("backtranslate", run, *files, "--source_lang=de")
    pairs = [json.loads(line)["translation"] for line in (tmp_path / "back.jsonl").read_text().splitlines()]
    assert pairs == [{"en": en, "de": de} for en, de in zip(english, text["de"], strict=True)]

    (tmp_path / "terms.tsv").write_text("zebra\tStreifenpferd\n")
    server = Running("serve", run, "--port=0", f"--glossary={tmp_path}/terms.tsv")
    server.until(lambda: "Ready" in server.text())
    url = re.search(r"http://127.0.0.1:\d+", server.text())[0]
    assert [each["targets"] for each in requests.get(f"{url}/languages").json()] == [["de"], ["en"]]
    answer = requests.post(
        f"{url}/translate", json={"q": [*text["de"], "Streifenpferd"], "source": "auto", "target": "en"}
    )
    assert answer.json()["translatedText"] == [*english, "Zebra"]
    assert answer.json()["detectedLanguage"][0]["language"] == "de"
    answer = requests.post(f"{url}/translate", json={"q": text["en"], "source": "en", "target": "de"})
    assert sacrebleu.corpus_bleu(answer.json()["translatedText"], [text["de"]]).score > 30
    assert ">German to English</option>" in requests.get(url).text

    assert "en → de, de → en" in lockstep("report", run).stdout
    lockstep("export", run, "--format=ctranslate2", f"--export_dir={tmp_path}/export")
    card = (tmp_path / "export" / "README.md").read_text()
    assert "| `de` to `en` | `<2en>` |" in card
    assert f"| `test.reversed` | 20 | {scores['test.reversed']:.2f} |" in card
