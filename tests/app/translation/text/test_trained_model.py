"""The text path with a small model that was taught spans on the made-up corpus."""

import collections
import random
import re

import pytest

from app.api import load
from tests.processes import TEST_FLAGS, lockstep

SPANS = ["%(who)s", "{0}", "$name$", "%PRODUCTNAME", "[X7X]", "--force", "a_b.txt", "שלום", "https://a.org/b", "4096"]


@pytest.fixture(scope="module")
def model(made_once, corpus):
    shape = ["--vocab_size=1000", "--hidden_size=48", "--filter_size=96", "--num_heads=4", "--beam_size=2"]
    steps = ["--optimizer=muon", "--schedule=linear", "--train_steps=700", "--teach_spans=0.4"]
    flags = [TEST_FLAGS, f"--train={corpus}/train", *shape, *steps]
    return load(made_once("taught", lambda path: lockstep(*flags, f"--output_dir={path}")))


@pytest.fixture(scope="module")
def pairs(corpus):
    """Those whose last word is a noun, with the translation of that noun."""
    sides = [(corpus / f"dev.{side}").read_text("utf-8").splitlines() for side in ("en", "de")]
    found = [(source, re.findall(r"(?<= )[A-ZÄÖÜ]\w+", target)) for source, target in zip(*sides, strict=True)]
    return [(source, nouns[-1]) for source, nouns in found if len(nouns) == 2 and source.endswith(".")]


def best_of(model, lines):
    return [best for best, *_ in model.n_best(lines)]


def test_the_model_itself_puts_a_placeholder_in_the_place_of_its_noun(model, pairs):
    found = best_of(model, [re.sub(r"\w+\.$", "{thing}.", source) for source, _ in pairs])
    assert len(found) > 5 and all(each.text.count("{thing}") == 1 for each in found)
    assert sum(not each.repairs for each in found) >= 0.8 * len(found)


def test_tags_enclose_the_translation_of_their_word(model, pairs):
    found = best_of(model, [re.sub(r"(\w+)\.$", r"<em>\1</em>.", source) for source, _ in pairs])
    right = [f"<em>{noun}</em>" in each.text for each, (_, noun) in zip(found, pairs, strict=True)]
    assert sum(right) >= 0.6 * len(right), [each.text for each in found]


def test_an_accelerator_changes_no_word(model, pairs):
    labels = [source.rstrip(".") for source, _ in pairs]
    marked = model.translate([f"{label[0]}&{label[1:]}" if label[1].isalpha() else f"&{label}" for label in labels])
    assert [text.replace("&", "", 1) for text in marked] == model.translate(labels)
    assert all(text.count("&") == 1 for text in marked)


def test_the_guarantee_holds_on_whole_lines_of_several_sentences(model, pairs):
    generator, lines = random.Random(1), []
    for _ in range(60):
        words = " ".join(source for source, _ in generator.sample(pairs, 2)).split()
        for span in generator.sample(SPANS, 3):
            words.insert(generator.randrange(len(words)), span)
        for opening, closing in generator.sample([("<b>", "</b>"), ("(", ")"), ('"', '"')], 1):
            first, last = sorted(generator.sample(range(len(words)), 2))
            words[first], words[last] = opening + words[first], words[last] + closing
        lines.append(" ".join(words))
    kept = re.compile("|".join(map(re.escape, [*SPANS, "<b>", "</b>", '"'])))
    found = best_of(model, lines)
    for line, each in zip(lines, found, strict=True):
        assert collections.Counter(kept.findall(each.text)) == collections.Counter(kept.findall(line)), (line, each)
        assert each.text.count("(") == each.text.count(")"), (line, each)
    assert sum(each.failed for each in found) <= 3
