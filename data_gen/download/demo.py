"""A synthetic English-German corpus from a small grammar, for a first run without a network.

Word-for-word translation does not get far: the German verb comes second in a main clause and last in a
subordinate one, and articles and adjectives agree in gender, number and case. Each side determines the other.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")

_MIN_WORDS, _MAX_WORDS = 4, 16

# Columns and rows of the tables of endings.
_MASCULINE, _FEMININE, _NEUTER, _PLURAL = range(4)
_NOMINATIVE, _ACCUSATIVE, _DATIVE = range(3)

_ARTICLES = (("der", "die", "das", "die"), ("den", "die", "das", "die"), ("dem", "der", "dem", "den"))
_POSSESSIVE_ENDINGS = (("", "e", "", "e"), ("en", "e", "", "e"), ("em", "er", "em", "en"))
_WEAK_ENDINGS = (("e", "e", "e", "en"), ("en", "e", "e", "en"), ("en", "en", "en", "en"))
_MIXED_ENDINGS = (("er", "e", "es", "en"), ("en", "e", "es", "en"), ("en", "en", "en", "en"))


class _Noun(NamedTuple):
    english: tuple[str, str]  # singular, plural
    german: tuple[str, str]
    gender: int


class _Verb(NamedTuple):
    english: tuple[str, str, str]  # singular, plural or infinitive, past
    german: tuple[str, str, str]  # singular, plural or infinitive, participle
    objects: Sequence[_Noun] = ()
    case: int = _ACCUSATIVE


class _Phrase(NamedTuple):
    english: str
    german: str


class _Clause(NamedTuple):
    """A clause whose German parts are not yet in order."""

    english: str
    subject: str
    finite_verb: str
    rest: str


_BEINGS = (
    _Noun(("man", "men"), ("Mann", "Männer"), _MASCULINE),
    _Noun(("dog", "dogs"), ("Hund", "Hunde"), _MASCULINE),
    _Noun(("king", "kings"), ("König", "Könige"), _MASCULINE),
    _Noun(("woman", "women"), ("Frau", "Frauen"), _FEMININE),
    _Noun(("cat", "cats"), ("Katze", "Katzen"), _FEMININE),
    _Noun(("daughter", "daughters"), ("Tochter", "Töchter"), _FEMININE),
    _Noun(("child", "children"), ("Kind", "Kinder"), _NEUTER),
    _Noun(("girl", "girls"), ("Mädchen", "Mädchen"), _NEUTER),
)
_THINGS = (
    _Noun(("ball", "balls"), ("Ball", "Bälle"), _MASCULINE),
    _Noun(("hat", "hats"), ("Hut", "Hüte"), _MASCULINE),
    _Noun(("door", "doors"), ("Tür", "Türen"), _FEMININE),
    _Noun(("flower", "flowers"), ("Blume", "Blumen"), _FEMININE),
    _Noun(("book", "books"), ("Buch", "Bücher"), _NEUTER),
    _Noun(("house", "houses"), ("Haus", "Häuser"), _NEUTER),
)
_VERBS = (
    _Verb(("sees", "see", "saw"), ("sieht", "sehen", "gesehen"), _BEINGS + _THINGS),
    _Verb(("finds", "find", "found"), ("findet", "finden", "gefunden"), _BEINGS + _THINGS),
    _Verb(("hears", "hear", "heard"), ("hört", "hören", "gehört"), _BEINGS),
    _Verb(("buys", "buy", "bought"), ("kauft", "kaufen", "gekauft"), _THINGS),
    _Verb(("helps", "help", "helped"), ("hilft", "helfen", "geholfen"), _BEINGS, _DATIVE),
    _Verb(("thanks", "thank", "thanked"), ("dankt", "danken", "gedankt"), _BEINGS, _DATIVE),
    _Verb(("sleeps", "sleep", "slept"), ("schläft", "schlafen", "geschlafen")),
    _Verb(("plays", "play", "played"), ("spielt", "spielen", "gespielt")),
)
_MODALS = (("can", ("kann", "können")), ("must", ("muss", "müssen")), ("will", ("wird", "werden")))
_ADJECTIVES = (("small", "klein"), ("big", "groß"), ("old", "alt"), ("beautiful", "schön"))
_POSSESSIVES = (("my", "mein"), ("our", "unser"))
_PLACES = (
    _Phrase("in the garden", "im Garten"),
    _Phrase("in the kitchen", "in der Küche"),
    _Phrase("on the street", "auf der Straße"),
)
_ADVERBS = (("today", "heute"), ("perhaps", "vielleicht"), ("of course", "natürlich"))
_CONJUNCTIONS = (("because", "weil"), ("although", "obwohl"))
_REPORTS = (("I know that", "ich weiß, dass"), ("we believe that", "wir glauben, dass"))


def generate(count: int, seed: int) -> list[tuple[str, str]]:
    """Returns `count` distinct (English, German) pairs. A larger count only adds pairs at the end."""
    dice = random.Random(seed)
    pairs: dict[tuple[str, str], None] = {}
    while len(pairs) < count:
        english, german = (f"{text[0].upper()}{text[1:]}." for text in _sentence(dice))
        if all(_MIN_WORDS <= len(text.split()) <= _MAX_WORDS for text in (english, german)):
            pairs[english, german] = None
    return list(pairs)


def _pick(dice: random.Random, choices: Sequence[_T]) -> _T:
    # Python promises the same sequence in every version for random() alone, not for choice().
    return choices[int(dice.random() * len(choices))]


def _join(*words: str) -> str:
    return " ".join(word for word in words if word)


def _sentence(dice: random.Random) -> _Phrase:
    english, subject, verb, rest = _clause(dice)
    form = dice.random()
    if form < 0.35:
        return _Phrase(english, _join(subject, verb, rest))
    if form < 0.6:
        opening, german_opening = _pick(dice, _ADVERBS)
        return _Phrase(_join(opening, english), _join(german_opening, verb, subject, rest))
    if form < 0.85:
        opening, german_opening = _pick(dice, _REPORTS)
        return _Phrase(_join(opening, english), _join(german_opening, subject, rest, verb))
    conjunction, german_conjunction = _pick(dice, _CONJUNCTIONS)
    second = _clause(dice)
    subordinate = _join(german_conjunction, second.subject, second.rest, second.finite_verb)
    return _Phrase(_join(english, conjunction, second.english), f"{_join(subject, verb, rest)}, {subordinate}")


def _clause(dice: random.Random) -> _Clause:
    plural = dice.random() < 0.3
    subject = _noun_phrase(dice, _pick(dice, _BEINGS), plural, _NOMINATIVE)
    verb = _pick(dice, _VERBS)
    direct = place = _Phrase("", "")
    if verb.objects:
        direct = _noun_phrase(dice, _pick(dice, verb.objects), dice.random() < 0.3, verb.case)
    if dice.random() < 0.25:
        place = _pick(dice, _PLACES)

    tense = dice.random()
    if tense < 0.45:
        english_verb, finite, final = verb.english[plural], verb.german[plural], ""
    elif tense < 0.75:
        english_verb, finite, final = verb.english[2], ("hat", "haben")[plural], verb.german[2]
    else:
        modal, german_modal = _pick(dice, _MODALS)
        english_verb, finite, final = _join(modal, verb.english[1]), german_modal[plural], verb.german[1]
    english = _join(subject.english, english_verb, direct.english, place.english)
    return _Clause(english, subject.german, finite, _join(direct.german, place.german, final))


def _noun_phrase(dice: random.Random, noun: _Noun, plural: bool, case: int) -> _Phrase:
    column = _PLURAL if plural else noun.gender
    if dice.random() < 0.5:
        determiner, german_determiner, endings = "the", _ARTICLES[case][column], _WEAK_ENDINGS
    else:
        determiner, stem = _pick(dice, _POSSESSIVES) if plural or dice.random() < 0.5 else ("a", "ein")
        german_determiner, endings = stem + _POSSESSIVE_ENDINGS[case][column], _MIXED_ENDINGS

    adjective = german_adjective = ""
    if dice.random() < 0.35:
        adjective, stem = _pick(dice, _ADJECTIVES)
        german_adjective = stem + endings[case][column]
    if determiner == "a" and adjective.startswith(tuple("aeiou")):
        determiner = "an"

    german_noun = noun.german[plural]
    if plural and case == _DATIVE and not german_noun.endswith("n"):
        german_noun += "n"
    return _Phrase(
        _join(determiner, adjective, noun.english[plural]), _join(german_determiner, german_adjective, german_noun)
    )
