"""Every command follows the direction, on one tiny run from English to German and French, and back."""

import gzip
import json
import re
import shutil
import statistics

import pytest
import requests

from app.api import load
from app.runs.directory import Run
from tests.corpora import shared_data
from tests.processes import TEST_FLAGS, Running, lockstep, refusal
from tests.runs_on_disk import events
from tests.system.test_export import as_the_card_says

DIRECTIONS = [("en", "de"), ("en", "fr"), ("de", "en"), ("fr", "en")]
BARE = {"protect": False, "split_sentences": False}
# French into English gets a search that no tuning would choose, so that its use shows.
ODD = {"alpha": 4.0, "beam_patience": 2, "penalty_ratio": None, "no_repeat": 1}


@pytest.fixture(scope="module")
def folder(made_once):
    """It holds `run`, and a few sentences as `dev` and `test`."""
    data = shared_data("multi30k")

    def make(path):
        path.mkdir()
        for language in ("en", "de", "fr"):
            lines = gzip.decompress((data / f"val.{language}.gz").read_bytes()).splitlines(keepends=True)
            (path / f"dev.{language}").write_bytes(b"".join(lines[:8]))
            (path / f"test.{language}").write_bytes(b"".join(lines[8:16]))
        sets = [f"--train={data}/train", "--limit=600", "--nofilter", f"--dev={path}/dev", f"--test={path}/test"]
        steps = ["--train_steps=250", "--eval_every=250", "--beam_size=2", "--tune_search=16", "--optimizer=muon"]
        lockstep(TEST_FLAGS, "--target_lang=de,fr", "--both_directions", *sets, *steps, f"--output_dir={path}/run")

    return made_once("many_directions", make)


@pytest.fixture(scope="module")
def odd(folder, tmp_path_factory):
    path = shutil.copytree(folder / "run", tmp_path_factory.mktemp("odd") / "run")
    record = json.loads((path / "run.json").read_bytes())
    record["tuning"]["by_direction"]["fr to en"] = ODD
    (path / "run.json").write_text(json.dumps(record))
    return path


@pytest.fixture(scope="module")
def expected(odd, folder):
    """The bare model's translations of the test set, by direction."""
    model, sources = load(odd, **BARE), {each: lines(folder / f"test.{each}") for each in ("en", "de", "fr")}
    found = {(s, t): model.translate(sources[s], source_lang=s, target_lang=t) for s, t in DIRECTIONS}
    assert found["fr", "en"] != load(folder / "run", **BARE).translate(sources["fr"], source_lang="fr")
    return found


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def as_scored(folder, source, target):
    """What training wrote for the test set."""
    return lines(folder / "run" / "eval" / f"test.{source}-{target}" / "step-250.txt")


def test_translate_writes_a_file_for_each_target_as_training_scored_it(folder, tmp_path):
    flags = ("translate", f"--output_dir={folder}/run", f"--input={folder}/test.en")
    assert "en to de, fr; de to en; fr to en" in refusal(*flags)
    lockstep(*flags, "--source_lang=en", f"--output={tmp_path}/out.{{lang}}")
    for target, article in (("de", "Ein"), ("fr", "Un")):
        assert (found := lines(tmp_path / f"out.{target}")) == as_scored(folder, "en", target)
        assert sum(line.startswith(article) for line in found) > len(found) / 2


def test_an_untrained_direction_is_its_two_legs_in_turn(folder):
    model, german = load(folder / "run", **BARE), lines(folder / "test.de")
    in_turn = model.translate(model.translate(german, source_lang="de"), target_lang="fr")
    assert model.translate(german, source_lang="de", target_lang="fr") == in_turn
    (marked,) = load(folder / "run").translate(["Ein <b>Mann</b> hat %d Hunde."], source_lang="de", target_lang="fr")
    assert re.search("<b>.*</b>", marked) and "%d" in marked


def test_evaluate_and_compare_give_each_direction_and_the_mean(folder, odd):
    *scores, mean = lockstep("evaluate", f"--output_dir={folder}/run", f"--test={folder}/test").json
    in_training = {event["set"]: event["chrf"] for event in events(folder / "run", "eval")}
    assert [each["chrf"] for each in scores] == [in_training[each["set"]] for each in scores]
    for key in ("chrf", "length_ratio"):
        assert mean[key] == pytest.approx(statistics.fmean(each[key] for each in scores))
    assert len(mean["of"]) == 4

    rows = lockstep("compare", f"--runs={folder}/run", f"--runs={odd}", "--target_lang=en", "--resamples=100").json
    assert [row["set"] for row in rows[::2]] == ["test.de-en", "test.fr-en", "mean"]
    chrf = [row["chrf"]["score"] for row in rows]
    assert chrf[0] == chrf[1] and chrf[2] != chrf[3] and chrf[5] == pytest.approx((chrf[1] + chrf[3]) / 2)
    assert rows[2]["length_ratio"] == next(each for each in scores if each["set"] == "test.fr-en")["length_ratio"]


def test_compare_takes_the_directions_that_a_child_shares(folder, tmp_path):
    child = shutil.copytree(folder / "run", tmp_path / "child")
    record = json.loads((child / "run.json").read_bytes())
    (child / "run.json").write_text(json.dumps(record | {"directions": [["en", "fr"]]}))
    (child / "sets.json").unlink()
    rows = lockstep("compare", f"--runs={folder}/run", f"--runs={child}", "--resamples=100").json
    assert [(row["set"], row["chrf"]["p_value"]) for row in rows] == [("test.en-fr", None), ("test.en-fr", 1)]


def test_an_export_keeps_each_search_and_serves_every_direction(folder, odd, expected, tmp_path):
    export = tmp_path / "export"
    lockstep("export", f"--output_dir={odd}", "--format=ctranslate2", f"--export_dir={export}")
    assert "| `fr` to `en` | `<2en>` |  | 4.0 | 2 |  | 1 |" in (export / "README.md").read_text()
    for direction in Run(odd).directions:
        own = load(export, source_lang=direction.source, target_lang=direction.target)
        assert own.search == Run(odd).record.final_search(direction)
    server = Running("serve", f"--output_dir={export}", "--port=0", "--noprotect", "--nosplit_sentences")
    server.until(lambda: "Ready" in server.text())
    url = re.search(r"http://127.0.0.1:\d+", server.text())[0]
    assert [each["targets"] for each in requests.get(f"{url}/languages").json()] == [["de", "fr"], ["en"], ["en"]]
    for source, target in DIRECTIONS:
        asked = {"q": lines(folder / f"test.{source}"), "source": "auto", "target": target}
        found = requests.post(f"{url}/translate", json=asked).json()["translatedText"]
        whole = [own == text for own, text in zip(found, expected[source, target], strict=True) if not text.failed]
        assert len(whole) > 2 and whole.count(False) <= 1  # The engines may break a near tie differently.

    files = ("backtranslate", f"--output_dir={export}", f"--input={folder}/test.fr", f"--output={tmp_path}/back.jsonl")
    assert "--source_lang=fr" in refusal(*files)
    lockstep(*files, "--source_lang=fr")
    pairs = [json.loads(line)["translation"] for line in lines(tmp_path / "back.jsonl")]
    assert pairs and all(list(pair) == ["en", "fr"] and pair["fr"] in lines(folder / "test.fr") for pair in pairs)


def test_a_saved_model_takes_a_direction_and_its_search(folder, odd, expected, tmp_path):
    lockstep("export", f"--output_dir={odd}", f"--export_dir={tmp_path}/export", "--target_lang=fr")
    call = "model.translate_between(tf.constant(lines[1]), 'fr', 'en', '')['translation'].numpy()"
    sources = [lines(folder / f"test.{each}") for each in ("en", "fr")]
    found = as_the_card_says(
        tmp_path / "export", sources, result=f"[translate(lines[0]), [*map(bytes.decode, {call})]]"
    )
    assert found == [expected["en", "fr"], expected["fr", "en"]]


def test_argos_gets_a_package_for_each_direction_that_is_asked_for(folder, tmp_path):
    flags = ("export", f"--output_dir={folder}/run", f"--export_dir={tmp_path}/export", "--format=argos", "--alpha=0.2")
    assert "not trained from de to fr" in refusal(*flags, "--source_lang=de", "--target_lang=fr")
    lockstep(*flags, "--source_lang=en")
    assert sorted(path.stem for path in tmp_path.glob("export/*.argosmodel")) == ["translate-en_de", "translate-en_fr"]
