import hashlib
import re

from data_gen.download.demo import generate

PAIRS = generate(5000, seed=0)


def test_each_side_determines_the_other():
    assert len({english for english, _ in PAIRS}) == len({german for _, german in PAIRS}) == 5000


def test_sentences_have_four_to_sixteen_words():
    assert {len(text.split()) for pair in PAIRS for text in pair} == set(range(4, 17))


def test_a_seed_gives_the_same_text_everywhere():
    assert hashlib.sha256(repr(PAIRS).encode()).hexdigest()[:16] == "91232a6812bb6438"
    assert generate(50, seed=0) == PAIRS[:50] != generate(50, seed=1)


def test_german_reorders_and_agrees():
    translations = dict(PAIRS)
    expected = {
        "Perhaps the man saw an old ball.": "Vielleicht hat der Mann einen alten Ball gesehen.",
        "We believe that the cat can play.": "Wir glauben, dass die Katze spielen kann.",
        "An old dog played.": "Ein alter Hund hat gespielt.",
        "The daughters help our beautiful men on the street.": (
            "Die Töchter helfen unseren schönen Männern auf der Straße."
        ),
    }
    assert {english: translations[english] for english in expected} == expected


def test_subordinate_clauses_end_in_the_finite_verb():
    endings = {german.split()[-1] for english, german in PAIRS if re.search(r"that .* (saw|slept)\b", english)}
    assert endings == {"hat.", "haben."}
