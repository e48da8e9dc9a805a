import random
import re

from app.inputs.teaching import Teacher

WORDS = {"house": "Haus", "garden": "Garten", "river": "Fluss", "window": "Fenster", "table": "Tisch", "bread": "Brot"}
WORDS |= {"water": "Wasser", "stone": "Stein", "chair": "Stuhl", "paper": "Papier", "cloud": "Wolke", "horse": "Pferd"}
_CHOSEN = [random.Random(n).sample(list(WORDS), 4) for n in range(400)]
PAIRS = [(" ".join(words), " ".join(WORDS[word] for word in words[::-1])) for words in _CHOSEN]


def test_every_lesson_is_still_a_right_translation_where_the_order_differs():
    teacher = Teacher(PAIRS)
    lessons = [teacher.lesson(*pair, random.Random(number)) for number, pair in enumerate(PAIRS)]
    for source, target in lessons:
        for own, other in zip(
            *(re.sub("</?.>", "", text).split()[::step] for text, step in ((source, 1), (target, -1))), strict=True
        ):
            assert WORDS.get(own, own) == other, (source, target)
        tagged = [dict(re.findall("<(.)>([^<]*)", text)) for text in (source, target)]
        assert {name: [WORDS.get(word, word) for word in text.split()[::-1]] for name, text in tagged[0].items()} == {
            name: text.split() for name, text in tagged[1].items()
        }
    for kind in ("%1", "</", "[A-Z]"):  # Placeholders, tags and terms.
        assert sum(bool(re.search(kind, source)) for source, _ in lessons) > 40
