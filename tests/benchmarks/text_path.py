"""Measures the text path on a run's own dev or test set, changed in the ways that real text differs from it.

    python -m tests.benchmarks.text_path quality RUN [dev|test]
    python -m tests.benchmarks.text_path speed RUN

The changes suit English sources. `speed` times the set with and without the path, without start-up.
"""

import collections
import random
import re
import sys
import tempfile
import time
from pathlib import Path

from sacrebleu.metrics import BLEU

from app.api import load
from app.runs.directory import Run
from app.runtime.process import prepare_process

BARE = {"split_sentences": False, "protect": False}
SPANS = [
    *("%s", "%d", "%(name)s", "%1$s", "{0}", "{user}", "${total}", "<x1/>", "<br>", "&copy;", "🙂", "👩‍🚀"),
    *("https://example.com/a?b=1", "info@example.org", "317", "48213", "<b>", '<a href="/x">'),
]


def bleu(texts, references, lowercase=False):
    return round(BLEU(lowercase=lowercase, force=True).corpus_score(texts, [references]).score, 2)


def texts_of(found):
    return [each.text for each in found]


def repairs_of(found):
    return dict(collections.Counter(repair.kind for each in found for repair in each.repairs))


def with_span(sentence, generator):
    """A span before any word, or a pair of tags around one to three words. Also returns what must be kept."""
    words, span = sentence.split(), generator.choice(SPANS)
    at = generator.randrange(len(words))
    if span[:2] not in ("<b", "<a") or span == "<br>":
        return " ".join([*words[:at], span, *words[at:]]), [span]
    end, closing = at + generator.randint(1, 3), f"</{span[1]}>"
    return " ".join([*words[:at], span + " ".join(words[at:end]) + closing, *words[end:]]), [span, closing]


def without(text, spans):
    for span in spans:
        text = text.replace(span, " " * (span[0] != "<" or span == "<br>"))
    return " ".join(text.split())


def spans_put_in(translate, sources, references):
    generator = random.Random(1)
    lines, spans = zip(*(with_span(source, generator) for source in sources), strict=True)
    found = translate(lines)
    pairs = list(zip(texts_of(found), spans, strict=True))
    kept = sum(all(text.count(span) == 1 for span in own) for text, own in pairs)
    return {
        "kept": f"{kept} of {len(lines)}",
        "BLEU": bleu([without(*pair) for pair in pairs], references),
        "repairs": repairs_of(found),
    }


def word_pairs(sources, references):
    """Source words with the word that the references most often have for them, by Dice's coefficient."""
    sides = [[set(re.findall(r"\w{4,}", line)) for line in side] for side in (sources, references)]
    left, right = (collections.Counter(word for line in side for word in line) for side in sides)
    both = collections.Counter((a, b) for one, other in zip(*sides, strict=True) for a in one for b in other)
    best = {}
    for dice, a, b in sorted(((2 * n / (left[a] + right[b]), a, b) for (a, b), n in both.items()), reverse=True):
        if a.islower() and left[a] >= 3 and dice >= 0.7 and b not in best.values():
            best.setdefault(a, b)
    return dict(sorted(best.items(), key=lambda pair: (-left[pair[0]], pair)))


def spans_for_nouns(translate, sources, references, nouns):
    """A placeholder in the place of a noun and its article, in both the source and the reference."""
    lines, expected = [], []
    for source, reference in zip(sources, references, strict=True):
        for noun, translation in nouns.items():
            line = re.sub(rf"\b(?:[Aa]n?|[Tt]he) {noun}\b(?= (?:is|in|on|with|and|\w+ing|\w+s)\b|\.)", "%s", source)
            wanted = re.sub(rf"\b(?:[Ee]in\w*|[Dd](?:er|ie|as|em|en)) {translation}\b", "%s", reference)
            if line.count("%s") == wanted.count("%s") == 1:
                lines.append(line)
                expected.append(wanted.replace("%s", "NAME"))
                break
    found = translate(lines)
    texts = [text.replace("%s", "NAME") for text in texts_of(found)]
    return {"sentences": len(lines), "BLEU": bleu(texts, expected), "repairs": repairs_of(found)}


def tags_around_nouns(translate, sources, plain, nouns):
    """How often tags around a noun enclose just its translation, where the plain translation has that once."""
    lines, expected = [], []
    for source, text in zip(sources, plain, strict=True):
        for noun, translation in reversed(nouns.items()):
            if len(re.findall(rf"\b{noun}\b", source)) == len(re.findall(rf"\b{translation}\b", text)) == 1:
                lines.append(re.sub(rf"\b{noun}\b", f"<b>{noun}</b>", source))
                expected.append(f"<b>{translation}</b>")
                break
    right = sum(wanted in text for wanted, text in zip(expected, texts_of(translate(lines)), strict=True))
    return f"{right} of {len(lines)}"


def hardest_terms(sources, plain, nouns):
    """The 50 nouns whose translation the bare model misses most often."""
    misses = {noun: -(uses := terms_used(sources, plain, {noun: nouns[noun]}))[1] + uses[0] for noun in nouns}
    return {noun: nouns[noun] for noun in sorted(nouns, key=misses.get)[:50]}


def terms_used(sources, texts, terms, edge=""):
    """In how many of the sentences that have a term its translation is used, and how many those are."""
    cases = [
        bool(re.search(edge + translation + edge, text, re.IGNORECASE))
        for term, translation in terms.items()
        for source, text in zip(sources, texts, strict=True)
        if re.search(rf"\b{term}\b", source, re.IGNORECASE)
    ]
    return sum(cases), len(cases)


def quality(path, role="test"):
    def translate(lines, **options):
        return [best for best, *_ in (load(path, **options) if options else model).n_best(lines)]

    chosen, model = Run(Path(path)).sets(role)[0], load(path)
    sources, references = chosen.sources, chosen.references[0]
    bare, found = texts_of(translate(sources, **BARE)), translate(sources)
    plain = texts_of(found)
    print("Bare model:", bleu(bare, references), "Text path:", bleu(plain, references), repairs_of(found))
    lines, joined = ([" ".join(side[at : at + 3]) for at in range(0, len(side), 3)] for side in (sources, references))
    alone = [" ".join(plain[at : at + 3]) for at in range(0, len(plain), 3)]
    print("Three sentences a line:", bleu(texts_of(translate(lines)), joined), "One at a time:", bleu(alone, joined))
    capitals = texts_of(translate([source.upper() for source in sources]))
    print("In capitals, lowercased:", bleu(capitals, references, True), "Plain:", bleu(plain, references, True))
    print("A span put into each sentence:", spans_put_in(translate, sources, references), flush=True)
    nouns = {word: other for word, other in word_pairs(sources, references).items() if other.istitle()}
    print("A placeholder for a noun:", spans_for_nouns(translate, sources, references, nouns))
    print("Tags around the right noun:", tags_around_nouns(translate, sources, plain, nouns), flush=True)
    terms = hardest_terms(sources, bare, nouns)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "terms.tsv")).write_text("".join(f"{a}\t{b}\n" for a, b in terms.items()), "utf-8")
        found = translate(sources, glossary=str(file))
    for name, texts in (("Without", bare), ("With", texts_of(found))):
        used, as_words = (terms_used(sources, texts, terms, edge) for edge in ("", r"\b"))
        print(f"{name} {len(terms)} terms: {bleu(texts, references)}, used {used}, as whole words {as_words}")


def speed(path):
    sources, models = (
        Run(Path(path)).sets("test")[0].sources,
        {"Bare model": load(path, **BARE), "Text path": load(path)},
    )
    for name, model in models.items():
        model.pipeline().start(len(sources))
        model.translate([*sources[:8], "A <b>dog</b> sees %s."])  # Builds the graphs.
        started, used = time.perf_counter(), time.process_time()
        model.translate(sources)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - used
        print(f"{name}: {len(sources) / seconds:.0f} sentences a second, {cpu_seconds:.2f} CPU-seconds", flush=True)


if __name__ == "__main__":
    prepare_process(verbose=False)
    {"quality": quality, "speed": speed}[sys.argv[1]](*sys.argv[2:])
