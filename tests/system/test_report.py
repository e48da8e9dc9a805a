import html
import json
import re
import shutil
import subprocess

from sacrebleu.metrics import CHRF

from app.runs.directory import Run
from app.runs.history import History
from data_gen.dataset import EvalSet
from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests import browser
from tests.corpora import EN_DE
from tests.processes import lockstep, refusal
from tests.programs import chromium
from tests.untrained_runs import empty_run

MARKUP = '<script>document.title = "ran"</script> </td><img src=x> &amp; {{ 1 + 1 }}'
ARABIC = "BBC: الكلب يجري على الشاطئ."

# Runs in the page, and leaves what it finds where --dump-dom shows it.
PROBE = """<script>addEventListener("load", () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const left = (node, index) => {
    const range = new Range();
    range.setStart(node, index);
    range.setEnd(node, index + 1);
    return range.getBoundingClientRect().left;
  };
  const cells = all("details[open] .text").filter((cell) => cell.textContent.length > 7);
  document.body.dataset.found = JSON.stringify({
    title: document.title,
    text: document.body.innerText,
    active: all("script, img, link, iframe, [href]:not(use), [src]").length - 1,
    fetched: performance.getEntriesByType("resource").length,
    charts: all("figure svg").map((svg) => svg.getBoundingClientRect().height),
    marks: ["best", "restart"].map((kind) => all(`[id^=loss-${kind}]`).length),
    overflow: document.documentElement.scrollWidth - innerWidth,
    differing: all(".differs code").map((code) => code.textContent),
    leftwards: Object.fromEntries(
      cells.map((cell) => [cell.textContent, left(cell.firstChild, 0) > left(cell.firstChild, 6)])),
  });
});</script>"""


def in_chromium(page, scratch):
    # Without the page's policy, which would block the probe and hide a fault of escaping.
    text, policies = re.subn(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", page.read_text(encoding="utf-8"))
    assert policies == 1
    (scratch / "probed.html").write_text(text + PROBE, encoding="utf-8")
    command = [*chromium(scratch), "--dump-dom", (scratch / "probed.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    return json.loads(html.unescape(re.search(r'data-found="([^"]*)"', dom)[1]))


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def add_score(run, step, hypotheses, bleu=50.0, **others):
    """Stores what training would store for these translations of the dev set."""
    (dev,), path = run.sets("dev"), run.hypotheses_path("dev", step)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in hypotheses), encoding="utf-8")
    scores = {"bleu": bleu, "chrf": CHRF().corpus_score(hypotheses, dev.references).score, **others}
    History(run.path).append(
        {"event": "eval", "step": step, "set": "dev", "basis": run.record.scoring_id([dev]), **scores}
    )


def scored_run(path, source, bleu):
    run = empty_run(path, TokenListVocabulary(["<pad>", "<EOS>", "a"]))
    run.write_sets([EvalSet("dev", [source], [[f"{source} reference"]], EN_DE)], [])
    add_score(run, 1, [f"{source} translated"], bleu)
    return run


def test_a_replaced_set_is_not_shown_with_the_scores_or_translations_of_the_old_one(tmp_path):
    def shown():
        page = lockstep("report", f"--output_dir={tmp_path}").stdout
        return [text for text in (">11.11<", "old translated", ">22.22<", "new translated") if text in page]

    run = scored_run(tmp_path, "old", 11.11)
    old, new = run.sets("dev"), [EvalSet("dev", ["new"], [["another reference"]], EN_DE)]
    assert shown() == [">11.11<", "old translated"]
    run.write_sets(new, [])
    assert shown() == []
    add_score(run, 1, ["new translated"], 22.22)
    assert shown() == [">22.22<", "new translated"]
    run.write_sets(old, [])
    assert shown() == [">11.11<"]


def test_the_headline_the_curves_and_the_scores_follow_the_stop_metric(tmp_path):
    run = empty_run(tmp_path / "a", TokenListVocabulary(["<pad>", "<EOS>", "a"]), {"stop_metric": "chrf++,own:-9"})
    run.write_sets([EvalSet("dev", ["a dog"], [["ein Hund"]], EN_DE)], [])
    add_score(run, 1, ["ein Hut"], **{"chrf++": 33.33, "own": 0.444})
    page = lockstep("report", tmp_path / "*").stdout
    headlines = re.findall(r"<dt>(\S+) on <bdi>dev</bdi></dt><dd>(.*?)<", page)
    assert headlines == [("chrF++", "33.33"), ("own", "0.444")]
    assert re.findall(r"<figcaption><bdi>(.*?)<", page) == ["chrF++", "own", "BLEU", "dev"]
    assert re.findall(r'<td class="n">(.*?)<', page)[:3] == ["33.33", "0.444", "50.00"]
    assert "chrF by sentence length" in page


def test_overlaid_sets_of_one_name_and_other_text_are_told_apart(tmp_path):
    one, same, other = (f"--runs={scored_run(tmp_path / str(n), text, 1.0).path}" for n, text in enumerate("aab"))
    alike, unlike = lockstep("report", one, same), lockstep("report", one, same, other)
    assert "dev (2)" not in alike.stdout and "Warning" not in alike.stdout + alike.stderr
    assert [unlike.stdout.count(f"BLEU on <bdi>{label}</bdi>") for label in ("dev", "dev (2)")] == [2, 1]
    assert all("sets named dev differ" in text for text in (unlike.stdout, unlike.stderr))


def test_two_runs_show_in_a_browser_with_their_text_as_text(trained, tmp_path):
    run = Run(shutil.copytree(trained, tmp_path / "<b>live"))
    record = json.loads((run.path / "run.json").read_bytes())
    record["options"]["dropout"], record["data_warnings"] = 0.3, [f"odd: {MARKUP}"]
    record["data_summary"] += ["  indented", f"Warning: odd: {MARKUP}"]
    (run.path / "run.json").write_text(json.dumps(record))
    last = run.checkpoint("last")
    last.update_progress({**last.progress, "restarts": [200], "best_step": 400})
    run.write_sets([EvalSet("dev", [MARKUP, "BBC: the dog runs.", "x" * 5000], [[MARKUP, ARABIC, "y"]], EN_DE)], [])
    add_score(run, 400, [MARKUP, ARABIC, ""])
    with History(run.path).path.open("a") as history:
        history.write('{"event": "train", "st')
    before = contents(run.path)

    lockstep("report", f"--output_dir={trained}", f"--runs={run.path}", f"--output={tmp_path}/page.html")
    found = in_chromium(tmp_path / "page.html", tmp_path)
    assert contents(run.path) == before
    assert (found["title"], found["active"], found["fetched"]) == ("trained, <b>live · Lockstep", 0, 0)
    assert len(found["charts"]) == 7 and min(found["charts"]) > 100 and found["overflow"] <= 0
    assert (found["marks"], found["differing"]) == ([2, 1], ["--dropout"])
    assert found["text"].count(MARKUP) == 4 and record["data_summary"][1] in found["text"]
    assert "\n  indented\n" in found["text"]
    assert found["leftwards"][ARABIC] and not found["leftwards"]["BBC: the dog runs."]


def test_three_runs_of_many_sets_can_be_read_on_a_phone(tmp_path):
    names = [f"newstest{year}.reversed" for year in range(2008, 2021)]
    for number in range(3):
        options = {"muon_learning_rate": 0.017 + number, "stop_metric": "chrf"}
        run = empty_run(
            tmp_path / f"learning-rate-sweep-{number}", TokenListVocabulary(["<pad>", "<EOS>", "a"]), options
        )
        run.write_sets(sets := [EvalSet(name, ["a"], [["b"]], EN_DE) for name in names], [])
        for each in sets:
            scores = {"chrf": 41.25 + number, "trained_on": 0.125, "basis": run.record.scoring_id([each])}
            History(run.path).append({"event": "eval", "step": 1, "set": each.name, **scores})
    lockstep("report", tmp_path / "learning*", f"--output={tmp_path}/page.html")
    with browser.tab(tmp_path) as tab:
        tab.narrow()
        tab.load("Page.navigate", url=(tmp_path / "page.html").as_uri())
        assert tab.cut_off("html, .card, .by-run th, .by-run td") == []
        assert tab.text("#scores tbody tr").split() == [names[0]] + [
            word for score in ("41.25", "42.25", "43.25") for word in (score, "12.5%", "trained", "on")
        ]
        legends = tab.value(
            "[...document.querySelectorAll('.legend')].map((legend) =>"
            " [...legend.querySelectorAll('.key')].map((key) => key.style.color + key.innerText))"
        )
    assert sum(map(len, legends)) == 3 * len(names)
    assert all(len(set(keys)) == len(keys) <= 8 for keys in legends)


def test_a_run_that_has_only_just_started_has_a_page_too(trained, tmp_path):
    empty_run(tmp_path, Run(trained).vocabulary)
    assert "Nothing has been logged yet" in lockstep("report", f"--output_dir={tmp_path}").stdout


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    assert "not a run" in refusal("report", f"--runs={tmp_path}", f"--output={tmp_path}/page.html")
    assert not list(tmp_path.iterdir())


def test_the_page_replaces_an_earlier_page_but_no_file_of_the_run(tmp_path):
    empty_run(tmp_path, TokenListVocabulary(["<pad>", "<EOS>", "a"]))
    (tmp_path / "report.html").touch()
    assert "is a file of the run" in refusal("report", "--output_dir=.", "--output=run.json", cwd=tmp_path)
    lockstep("report", "--output_dir=.", "--output=report.html", cwd=tmp_path)
    assert "Lockstep report" in (tmp_path / "report.html").read_text(encoding="utf-8")
