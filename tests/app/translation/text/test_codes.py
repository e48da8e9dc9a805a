"""A document's codes, which the text path gets as typed parts."""

import random

import pytest

from data_gen.text.passages import Outcome, Rewriter
from data_gen.text.segment import Code, Kind, Segment
from tests.fake_models import GERMAN, Hostile, WordByWord, text_path

OPEN, CLOSE = Code('<a href="%s dog">', Kind.OPEN, "a"), Code("</a>", Kind.CLOSE, "a")
NAME, COUNT = Code("<ph>a dog</ph>", Kind.PLACEHOLDER), Code("<ph>{</ph>", Kind.PLACEHOLDER)
AMPERSAND, SPACE, IMAGE = Code("&amp;", Kind.SYMBOL), Code("&nbsp;", Kind.SPACE), Code("<img>", Kind.TAG)


def translated(parts, model=None):
    ((best, *_),) = text_path().translate(model or WordByWord(), [Segment.of(parts)])
    return best.text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (["a ", OPEN, "dog", CLOSE, " sees ", NAME], ["ein ", OPEN, "Hund", CLOSE, " sieht ", NAME]),
        (["dog ", AMPERSAND, " cat", SPACE, "run"], ["Hund ", AMPERSAND, " Katze", SPACE, "rennen"]),
        (["a dog has $", COUNT, "/", NAME], ["ein Hund hat $", COUNT, "/", NAME]),
        (["the http://a.org/?a", AMPERSAND, "dog runs"], ["der http://a.org/?a", AMPERSAND, "dog rennt"]),
        (["the ", OPEN, "http://a.org", CLOSE, " dog"], ["der ", OPEN, "http://a.org", CLOSE, " Hund"]),
        (
            ["man has {n, plural, one {a ", OPEN, "dog", CLOSE, "} other {", COUNT, " dogs}}"],
            ["Mann hat {n, plural, one {ein ", OPEN, "Hund", CLOSE, "} other {", COUNT, " Hunde}}"],
        ),
    ],
)
def test_codes_come_back_as_the_same_objects_and_their_markup_is_never_read(source, expected):
    found = translated(source)
    assert found == Segment.of(expected)
    assert all(code is given for code, given in zip(found.codes, Segment.of(expected).codes, strict=True))


def test_codes_move_with_their_words():
    backwards = WordByWord(lambda text: " ".join(text.split()[::-1]))
    found = translated([NAME, " sees ", OPEN, "dogs", CLOSE, " with ", COUNT], backwards)
    assert found == Segment.of([COUNT, " mit ", OPEN, "Hunde", CLOSE, " sieht ", NAME])


@pytest.mark.parametrize("seed", range(2))
def test_no_model_can_lose_a_code_or_cross_a_pair(seed):
    generator, path = random.Random(seed), text_path()
    bits = [
        *GERMAN,
        *[" "] * 30,
        ". ",
        "%s",
        "{",
        "}",
        "<b>",
        "www.",
        OPEN,
        CLOSE,
        NAME,
        COUNT,
        AMPERSAND,
        SPACE,
        IMAGE,
    ]

    def translate(segment):
        ((best, *_),) = path.translate(Hostile(seed), [segment])
        assert not best.text or sorted(map(id, best.text.codes)) == sorted(map(id, segment.codes))
        return Outcome(best.text or segment)  # This model may say nothing at all.

    rewriter = Rewriter(path.direction, translate)
    for _ in range(300):
        rewriter.translate(generator.choices(bits, k=generator.randint(1, 25)))
    assert not rewriter.warnings
