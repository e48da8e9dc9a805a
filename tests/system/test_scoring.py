import importlib.util
import json
import subprocess
import sys

import pytest

from tests.corpora import shared_data
from tests.processes import TEST_FLAGS, lockstep, refusal


def sacrebleu(hypotheses, references, *flags):
    command = [sys.executable, "-m", "sacrebleu", *references, "-i", hypotheses, "-w", "10", *flags]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def worn(source, path, every):
    """A copy of some text that lacks every so many characters."""
    lines = source.read_bytes().decode().split("\r\n")[:200]
    path.write_text("".join("".join(c for n, c in enumerate(line, 1) if n % every) + " \n" for line in lines))
    return path


def test_several_references_and_options_score_as_the_sacrebleu_command(tmp_path):
    news = shared_data("ntrex") / "news.uk"
    hypotheses, *references = (worn(news, tmp_path / str(every), every) for every in (40, 60, 1000))
    flags = [f"--hypotheses={hypotheses}", *(f"--references={path}" for path in references)]
    (ours,) = lockstep("score", *flags, "--lowercase", "--tokenize=intl").json
    bleu, chrf = sacrebleu(hypotheses, references, "-lc", "-tok", "intl", "-m", "bleu", "chrf")
    assert (ours["bleu"], ours["chrf"]) == pytest.approx((bleu["score"], chrf["score"]), abs=1e-9)
    with_words = sacrebleu(hypotheses, references, "-m", "chrf", "--chrf-word-order", "2")
    assert with_words["name"] == "chrF2++" and ours["chrf++"] == pytest.approx(with_words["score"], abs=1e-9)
    assert ours["signature"] == bleu["signature"]
    assert "nrefs:2" in ours["signature"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_odd_line_breaks_and_encodings_score_like_the_clean_file(tmp_path, encoding):
    (tmp_path / "clean").write_text("one two three four\nfive six seven eight\n")
    (tmp_path / "odd").write_bytes("one\rtwo\u2028three\x0cfour\r\nfive six seven eight".encode(encoding))
    (scores,) = lockstep("score", "--hypotheses=odd", "--references=clean", cwd=tmp_path).json
    assert (scores["sentences"], scores["bleu"], scores["chrf"]) == pytest.approx((2, 100, 100))


def test_a_short_file_is_refused_with_both_counts(tmp_path):
    for name, count in (("hypotheses", 3), ("first", 3), ("second", 2)):
        (tmp_path / name).write_text("a b\n" * count)
    message = refusal("score", "--hypotheses=hypotheses", "--references=first,second", cwd=tmp_path)
    assert "second has 2 lines, but first has 3" in message


def test_empty_files_are_an_error_and_not_a_zero(tmp_path):
    (tmp_path / "empty").touch()
    assert "nothing to score" in refusal("score", "--hypotheses=empty", "--references=empty", cwd=tmp_path)


def test_tokenised_references_get_a_warning(tmp_path):
    (tmp_path / "text").write_text("ein hund läuft .\n" * 5)
    assert "look tokenised" in lockstep("score", "--hypotheses=text", "--references=text", cwd=tmp_path).stderr


def test_chinese_gets_its_own_tokenizer_or_a_warning(tmp_path):
    news = shared_data("ntrex") / "news.zh"
    hypotheses, reference = worn(news, tmp_path / "hypotheses", 9), worn(news, tmp_path / "reference", 1000)
    flags = ("score", f"--hypotheses={hypotheses}", f"--references={reference}")
    (ours,) = lockstep(*flags, "--target_lang=zh-CN").json
    theirs = sacrebleu(hypotheses, [reference], "-l", "en-zh")
    assert (ours["bleu"], ours["signature"]) == (pytest.approx(theirs["score"]), theirs["signature"])
    assert "look Chinese or Japanese" in lockstep(*flags).stderr


@pytest.mark.parametrize(("language", "module"), [("ja", "MeCab"), ("ko", "mecab_ko")])
def test_a_missing_tokenizer_is_reported_before_training(corpus, tmp_path, language, module):
    if importlib.util.find_spec(module):
        pytest.skip(f"{module} is installed")
    sets = [f"--{name}={corpus}/{name}.en,{corpus}/{name}.de" for name in ("train", "dev")]
    message = refusal(TEST_FLAGS, *sets, "--source_lang=en", f"--target_lang={language}", f"--output_dir={tmp_path}")
    assert f"sacrebleu[{language}]" in message
    assert not (tmp_path / "metrics.jsonl").exists()
