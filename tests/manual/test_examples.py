"""Runs the examples of each page, in order, in a folder that holds the files which the manual speaks of."""

import gzip
import itertools
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from app import commands
from app.importing.t2t.programs.dispatch import is_tensor2tensor
from data_gen.download.transfer import MIRROR_VARIABLE
from tests import documents, t2t_files
from tests.corpora import ROOT
from tests.manual.pages import PAGES, examples
from tests.manual.shell import run_script
from tests.processes import lockstep
from tests.programs import program

# Every other example is run. Of these, Lockstep's go through the flag parser and the options' checks. For the rest,
# the targets, modules and files that they name must exist.
NOT_RUN = {
    r"lockstep (?!tfjob )(?!.*--train=).*(--download=(?!demo)|--flagfile=configs/(multi30k|wmt14))": "the network",
    r"lockstep .*--output_dir=/shared/": "several machines",
    r"lockstep .*=(s3|gs)://": "a bucket",
    r"lockstep serve |curl http://127\.0\.0\.1:5000/": "a server that never ends; test_serve.py has a real one",
    r"(docker|kubectl|sbatch) ": "a registry or a cluster",
    r"lockstep .*(--model=google|=hf:|=runs/t5)": "the network, and minutes with a large model",
    r"(pip |python3? -m (pip|venv) |make )": "the network; `make check-wheel` tries an installation",
    r"python -m tests\.benchmarks\.": "minutes of a quiet machine",
}

# Added to each command that trains. A warm start takes its model from the old run.
SMALL_RUN = ["--train_steps=2", "--batch_tokens=256", "--beam_size=1", "--max_length_ratio=0", "--extra_length=3"]
SMALL_RUN.append("--noxla")
SMALL_MODEL = ["--encoder_layers=1", "--decoder_layers=1", "--hidden_size=16", "--filter_size=16", "--num_heads=2"]

# The manual's names for parallel text, and the part of the test corpus that stands in for each.
PREFIXES = {
    "train": ["corpus/train", "new/train", "train", "M/train"],
    "three": ["corpus/dev", "corpus/val", "new/dev", "val", "M/val", "news", "baseline", "other", "reference"],
    "one": ["corpus/test", "new/test", "M/test_2016_flickr"],
}
RUNS = ("RUN", "OTHER_RUN", "multi30k")


def _provide_text(folder, corpus):
    for part, prefixes in PREFIXES.items():
        for language, side in (("en", "en"), ("de", "de"), ("fr", "de"), ("es", "en"), ("gn", "de")):
            text = "".join((corpus / f"{part}.{side}").read_text(encoding="utf-8").splitlines(keepends=True)[:60])
            for prefix in prefixes:
                _write(folder / f"{prefix}.{language}{'.gz' if prefix.startswith('M/') else ''}", text)
    _write(folder / "news.de.gz", (corpus / "three.de").read_text(encoding="utf-8"))
    _write(folder / "pairs.tsv", "A dog runs.\tEin Hund rennt.\n")
    _write(folder / "locale/de/app.po", _catalogue(folder / "corpus/train"))
    _write(folder / "unseen.po", _catalogue(folder / "corpus/dev"))
    _write(folder / "messages.pot", documents.PO)
    _write(folder / "index.html", documents.HTML)
    _write(folder / "my.flags", "--train=corpus/train\n--dev=corpus/dev\n")
    _write(folder / ".venv/bin/activate", "")


def _catalogue(prefix):
    sides = (prefix.with_suffix(suffix).read_text(encoding="utf-8").splitlines() for suffix in (".en", ".de"))
    header = documents.PO.partition("\n\n")[0]
    entries = (f'msgid "{source}"\nmsgstr "{target}"' for source, target in dict(zip(*sides, strict=True)).items())
    return "\n\n".join([header, *entries]) + "\n"


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


def _check_without_running(words):
    if words[0] == "lockstep":
        (name, *_), settings = commands.parser().parse([*words[1:], "train"])
        command = commands.all_commands()[name]
        assert settings.typed <= commands.flags_of(command), words
        for section in command.SECTIONS:
            settings.section(section)
    elif words[0] == "make":
        assert re.search(rf"^{words[1]}:", (ROOT / "Makefile").read_text(), re.MULTILINE), words
    for word in words:
        if word.startswith("tests."):
            assert (ROOT / f"{word.replace('.', '/')}.py").is_file(), words
        elif word.startswith("launch/"):
            assert (ROOT / word).is_file(), words


def _made_small(arguments):
    if is_tensor2tensor(arguments):
        # The model at hand is a tiny one.
        overrides = t2t_files.expected()["hparams_overrides"]
        tiny = [f"--problem={t2t_files.PROBLEM}", "--hparams_set=transformer_tiny", f"--hparams={overrides}"]
        return [*arguments, *(tiny if any(each.startswith("--problem") for each in arguments) else ())]
    words, settings = commands.parser().parse(arguments)
    if words not in ([], ["train"]) or settings.given.keys() & {"help", "version"}:
        return arguments
    return [*arguments, *SMALL_RUN, *(() if "warm_start_from" in settings.given else SMALL_MODEL)]


def _answer(words, stdin, folder):
    words = ["lockstep", *words[3:]] if words[:3] == ["python", "-m", "app.main"] else words
    if any(re.match(pattern, " ".join(words)) for pattern in NOT_RUN):
        _check_without_running(words)
        return ""
    if words[0] == "sacrebleu":
        return subprocess.check_output([sys.executable, "-m", *words], input=stdin, cwd=folder).decode()
    if words[0] == "msgfmt":
        return subprocess.check_output([program("msgfmt"), *words[1:]], input=stdin, cwd=folder).decode()
    assert words[0] == "lockstep", f"`{shlex.join(words)}` is neither run nor listed in NOT_RUN."
    # A mirror that is no address makes any download an error before it connects.
    environment = {MIRROR_VARIABLE: "none", "XDG_CACHE_HOME": str(folder / "cache")}
    done = lockstep(*_made_small(words[1:]), stdin=stdin, cwd=folder, env=environment)
    assert "does not use --" not in done.stderr
    return done.stdout


# tests/system/test_python.py runs the example of python.md, in a Jupyter kernel.
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page) and page != "docs/guides/python.md"])
def test_the_examples_of_a_page_work(page, corpus, tmp_path, monkeypatch, request):
    code = "\n".join(text for _, text in examples(page))
    _provide_text(tmp_path, corpus)
    for name in RUNS:
        if re.search(rf"[=\"]{name}\b", code.replace("--download=", "")):
            shutil.copytree(request.getfixturevalue("trained"), tmp_path / name)
    for name, language in itertools.product(("train", "dev"), ("de", "fr")) if "data/{lang}" in code else ():
        for side in ("en", language):
            _write(tmp_path / f"data/{language}/{name}.{side}", (tmp_path / f"corpus/{name}.{side}").read_text())
    if 'Path("data")' in code:
        shutil.copytree(request.getfixturevalue("dataset"), tmp_path / "data")
    for name in ("data", "train"):
        if f"=t2t_{name}" in code:
            t2t_files.copy_of(name, tmp_path).rename(tmp_path / f"t2t_{name}")

    monkeypatch.chdir(tmp_path)
    for language, text in examples(page):
        print(text)
        if language == "python":
            exec(compile(text, page, "exec"), {})
        else:
            run_script(text, tmp_path, {"M": "M"}, lambda words, stdin: _answer(words, stdin, tmp_path))


@pytest.mark.parametrize(
    ("script", "failure"),
    [
        ("lockstep score --hypotheses=absent.de --references=absent.de | cat", "exit code 2"),
        ("lockstep evaluate --output_dir=/shared/run --gpus=1", "--gpus"),
        ("make nothing", "nothing"),
        ("curl example", "neither run nor listed"),
        ("cat absent", "bash ended with 1"),
    ],
)
def test_a_wrong_example_fails(script, failure, tmp_path):
    with pytest.raises(AssertionError, match=failure):
        run_script(script, tmp_path, {}, lambda words, stdin: _answer(words, stdin, tmp_path))
