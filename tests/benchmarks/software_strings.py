"""Measures the text path against the bare model, on LibreOffice's text and on other projects' catalogues.

    python -m tests.benchmarks.software_strings RUN [dev|test [MOST_LINES]]

RUN is a run or an export from English to German. The other projects are Debian's: git and some more, in
/usr/share/locale. Each measure is judged by the human translation, with patterns that the text path does not share.
"""

import collections
import gettext
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import requests
from sacrebleu.metrics import BLEU

from app.api import load
from app.runtime.process import prepare_process
from data_gen.text.lines import read_lines
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K

OFFICE = Path(MULTI30K).parent / "libreoffice"
CATALOGUES = {"dev": ("coreutils", "apt", "gnupg2", "wget"), "test": ("git", "postgres-15", "glib20", "dpkg")}
PLACEHOLDER = re.compile(r"%[A-Z_]{2,}\d?%?|%\d|%[a-z]\b|\$\(\w+\)|\$\w+\$|\$\d|#\w+#|\{\w*\}")
TAG, INNERMOST = re.compile(r"</?\w+>"), re.compile(r"<(\w+)>([^<]+)</\1>")
MARK, MASK = re.compile(r"[_~](?=\w)"), re.compile(r"\[X\d+X\]")


def share(outcomes):
    return f"{sum(outcomes) / max(1, len(outcomes)):.1%} of {len(outcomes)}"


def pairs_of(name, most):
    return list(zip(*(read_lines(OFFICE / f"{name}.{side}.gz") for side in ("en", "de")), strict=True))[:most]


def catalogue_pairs(names, most):
    pairs = []
    for name in names:
        with Path(f"/usr/share/locale/de/LC_MESSAGES/{name}.mo").open("rb") as file:
            entries = gettext.GNUTranslations(file)._catalog
        pairs += [(key.split("\x04")[-1].strip(), text) for key, text in entries.items() if isinstance(key, str)]
    pairs = [pair for pair in pairs if "\n" not in pair[0] and len(pair[0]) < 200 and kept_words(*pair)]
    return random.Random(1).sample(pairs, min(most, 300, len(pairs)))


def kept_words(source, translation):
    """What the translator copied, apart from ordinary words, which may have hyphens."""
    words = (word.strip(".,;:!?()\"'`“”‘’«»") for word in source.split())
    ordinary = r"\W*|.|[A-Z]?[a-z]+(?:[-'][A-Z]?[a-z]+)*"
    return [word for word in words if word in translation and not re.fullmatch(ordinary, word)]


def same(pattern, one, other):
    return sorted(pattern.findall(one)) == sorted(pattern.findall(other))


def measure(model, role, most):
    def translated(pairs):
        found = [best for best, *_ in model.n_best([source for source, _ in pairs])]
        counts.update("failed" if each.failed else "repaired" if each.repairs else "clean" for each in found)
        # A line that was not translated keeps its spans, but does not count as a success.
        return [(*pair, "" if each.failed else each.text) for pair, each in zip(pairs, found, strict=True)]

    counts, rows = collections.Counter(), {}
    model.translate(["A <b>dog</b> sees %s. It has “2” cats."])  # Builds the graphs, and loads the locales.
    ui, pages = pairs_of(f"ui.{role}", most), pairs_of(f"help.{role}", most)
    started, tagged = time.process_time(), translated([pair for pair in pages if TAG.search(pair[0])])
    speed = len(tagged) / (time.process_time() - started)
    ui, pages = translated(ui), tagged + translated([pair for pair in pages if not TAG.search(pair[0])])
    for name, lines in (("ui", ui), ("help", pages)):
        texts, references = [text or source for source, _, text in lines], [line[1] for line in lines]
        rows[f"BLEU on {name}.{role}"] = f"{BLEU().corpus_score(texts, [references]).score:.1f}"
    held = [line for line in ui if PLACEHOLDER.search(line[0]) and same(PLACEHOLDER, *line[:2])]
    rows["Strings with every placeholder intact"] = share([same(PLACEHOLDER, source, text) for source, _, text in held])
    rows["Lines with all their tags"] = share([same(TAG, source, text) for source, _, text in tagged])
    rows["Tags that enclose exactly the reference's words"] = share(
        [each in INNERMOST.findall(text) for _, reference, text in tagged for each in INNERMOST.findall(reference)]
    )
    rows["Tagged lines a CPU-second"] = f"{speed:.0f}"
    rows["Other projects' strings that keep what their translators kept"] = share(
        [
            all(word in text for word in kept_words(source, human))
            for source, human, text in translated(catalogue_pairs(CATALOGUES[role], most))
        ]
    )
    marked = [line for line in ui if len(MARK.findall(line[0])) == 1 and not kept_words(*line[:2])]
    plain = model.translate([MARK.sub("", source) for source, *_ in marked])
    rows["An accelerator mark changes no word"] = share(
        [MARK.sub("", line[2]) == MARK.sub("", text) for line, text in zip(marked, plain, strict=True)]
    )
    return rows | {f"Lines that were {kind}": str(counts[kind]) for kind in ("clean", "repaired", "failed")}


def through_the_server(run, role):
    """As Weblate asks: each placeholder of a string is [X, its position, X]."""
    sources = [source for source, _ in catalogue_pairs(CATALOGUES[role], 300) if PLACEHOLDER.search(source)][:100]
    masked = [PLACEHOLDER.sub(lambda found: f"[X{found.start()}X]", source) for source in sources]
    command = [*LOCKSTEP, "serve", f"--output_dir={run}", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(line for line in server.stderr if line.startswith("Ready")).rpartition(":")[2])
            bodies = ({"q": [text], "source": "en", "target": "de"} for text in masked)
            answers = [requests.post(f"http://127.0.0.1:{port}/translate", json=body, timeout=600) for body in bodies]
        finally:
            server.terminate()
    texts = [answer.json().get("translatedText", [""])[0] for answer in answers]
    return share([same(MASK, *pair) for pair in zip(masked, texts, strict=True)])


def main(run, role="test", most="1000"):
    bare = measure(load(run, split_sentences=False, protect=False), role, int(most))
    path = measure(load(run), role, int(most))
    print("| Measure | Bare model | Text path |\n|---|--:|--:|")
    for name, value in bare.items():
        print(f"| {name} | {value} | {path[name]} |")
    print(f"| Weblate's masks that come back through `serve` | | {through_the_server(run, role)} |")


if __name__ == "__main__":
    prepare_process(verbose=False)
    main(*sys.argv[1:])
