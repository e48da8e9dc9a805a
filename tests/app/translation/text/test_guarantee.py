"""Random lines through models that misbehave. The checks here share no code with the product's own."""

import collections
import random
import re
from xml.etree import ElementTree

import pytest

from app.translation.text.guarantee import holds
from data_gen.text.segment import Segment
from data_gen.text.spans import Scanner
from tests.fake_models import GERMAN, Hostile, n_best, text_path

ORDERED = ["%s", "%d", "%.2f", "%-5i", "{}"]
OTHERS = [
    "%(name)s",
    "%2$s",
    "%%",
    "{0}",
    "${x}",
    "{{ user }}",
    "<x1/>",
    "<br/>",
    "&amp;",
    "&#160;",
    "&lt;",
    "😀",
    "👩🏽‍🚀",
]
ADDRESSES = ["https://example.com/a_(b)?x=y", "bob@example.org"]
NUMBERS = ["317", "4096", "10:45"]
TAGS = [("<b>", "</b>"), ("<i>", "</i>"), ('<a href="%s">', "</a>"), ("<p>", "</p>")]
SPAN = re.compile(
    "|".join(
        map(re.escape, sorted({*ORDERED, *OTHERS, *ADDRESSES, *(t for pair in TAGS for t in pair)}, key=len)[::-1])
    )
)


def random_text(generator, depth=0):
    parts = []
    for _ in range(generator.randint(1, 9 - 2 * depth)):
        chance = generator.random()
        if chance < 0.1 and depth < 3:
            opening, closing = generator.choice(TAGS)
            parts.append(opening + random_text(generator, depth + 1) + closing)
        elif chance < 0.35:
            parts.append(generator.choice(ORDERED + OTHERS + ADDRESSES + NUMBERS))
        else:
            parts.append(generator.choice([*GERMAN, "DOG", "Cat"]) + generator.choice(["", "", "", "", ",", ".", ":"]))
    return " ".join(parts)


def positional(text):
    return [span for span in SPAN.findall(text) if span in ORDERED or "%s" in span]


@pytest.mark.parametrize("seed", range(3))
def test_no_model_can_lose_add_or_disorder_a_span(seed):
    generator = random.Random(seed)
    lines = [random_text(generator) for _ in range(250)]
    found = n_best(lines, Hostile(seed))
    for line, ranked in zip(lines, found, strict=True):
        for text in (each.text for each in ranked):
            assert collections.Counter(SPAN.findall(text)) == collections.Counter(SPAN.findall(line)), (line, text)
            assert positional(text) == positional(line), (line, text)
            assert [text.count(number) for number in NUMBERS] == [line.count(number) for number in NUMBERS]
            rest = SPAN.sub(" ", text)
            assert not re.search("[{}<>]", rest), (line, text)
            assert not re.search(r"%[\w(]", rest), (line, text)
            ElementTree.fromstring("<r>" + "".join(re.findall("<[^>]*>", text)) + "</r>")
    given_up = [best for best, *_ in found if any(repair.kind == "untranslated" for repair in best.repairs)]
    assert len(given_up) < 0.05 * len(lines)


def test_a_model_that_behaves_loses_no_span_and_gets_its_words_through():
    generator = random.Random(9)
    lines = [random_text(generator) for _ in range(300)]
    for line, (best,) in zip(lines, n_best(lines), strict=True):
        assert {repair.kind for repair in best.repairs} <= {"loop"}, (line, best)
        assert not re.search(r"\b([Dd]og|[Cc]at|black|runs)\b", best.text), (line, best)


def test_any_characters_give_a_line_that_does_not_depend_on_the_other_lines():
    generator = random.Random(3)
    bits = [*Hostile.JUNK, *ORDERED, *OTHERS, *"\t\xa0\u200b\xad\u0301。(“:?İß٣", *[" ", " ", "a dog", "A CAT"] * 6]
    bits += ["{n, plural, one {", "} other {", "}}", "{g, select, x {"]
    lines = ["".join(generator.choices(bits, k=generator.randint(0, 14))) for _ in range(300)]
    path = text_path()
    together = n_best(lines, Hostile(1), path)
    assert together == [n_best([line], Hostile(1), path)[0] for line in lines]
    assert all(ranked and "\n" not in ranked[0].text for ranked in together)


@pytest.mark.parametrize(
    ("source", "output", "is_valid"),
    [
        ("%s of %d", "%s von %d", True),
        ("%s of %d", "%d von %s", False),
        ("%1$s of %2$d", "%2$d von %1$s", True),
        ("a {0}", "ein {0} {0}", False),
        ("a dog", "ein {0}", False),
        ("<b>a</b> <i>b</i>", "<i>b</i> <b>a</b>", True),
        ("<b>a</b> <i>b</i>", "<b><i>b</b></i>", False),
        ("a</b> <b>b", "<b>a</b> b", False),
        ("1,234.5 m", "1.234,5 m", True),
        ("1,234.5 m", "1 234,5 m", True),
        ("3.5 m", "35 m", False),
        ("1,500 m", "1,5 m", False),
        ("317", "3170", False),
        ("7 and 7", "7", False),
        ('at "-5"', 'bei "5"', False),
        ("-$5", "$5", False),
        ("-$5", "-5 $", True),
        (".5 mm", "5 mm", False),
        (".5 mm", "0,5 mm", True),
        ("twelve", "12", True),
    ],
)
def test_the_check_tells_a_valid_output_from_a_broken_one(source, output, is_valid):
    scanner = Scanner(text_path().numerals)
    assert holds(scanner.units(Segment(source)), Segment(output), scanner) is is_valid


@pytest.mark.parametrize(
    "piece",
    ["{", "{a,plural,x{", "<a ", '<a "', "%(", "a.", "a@", "1,", "&a", "http://", "<code>", " ", "<b>", "</b><i>a"],
)
def test_a_line_that_repeats_an_opening_ends_and_keeps_its_brackets(piece):
    line = "a dog " + piece * 1000
    ((best,),) = n_best([line])
    assert [best.text.count(mark) for mark in "{<"] == [line.count(mark) for mark in "{<"]
