"""Stand-ins for the text path's `Translator`: one that translates word by word, and one that misbehaves."""

import itertools
import random
import re
import zlib

import numpy as np

from app.config.decoding import TextOptions
from app.engines.engine import TokenScores
from app.translation.results import Translation, combined
from app.translation.text.path import TextPath
from data_gen.options import DataOptions
from data_gen.text.segment import Segment

GERMAN = {
    **{"a": "ein", "the": "der", "dog": "Hund", "dogs": "Hunde", "cat": "Katze", "man": "Mann", "men": "Männer"},
    **{"black": "schwarzer", "white": "weißer", "runs": "rennt", "run": "rennen", "sees": "sieht", "has": "hat"},
    **{"and": "und", "two": "zwei", "cook": "kochen", "with": "mit", "no": "keine", "file": "Datei", "café": "Lokal"},
}
_WORD = re.compile(r"</?[a-z]+>|%\d|\w+(?:[.,]\d+)*|\S")


class WordByWord:
    """Copies the words that it does not know. `edit` changes its output, and `read` lists what it was given."""

    def __init__(self, edit=lambda text: text, words=GERMAN, taught=False):
        self.edit, self.words, self.taught, self.read = edit, words, taught, []

    def translate(self, texts, labels, advance, matches=(), every_letter=False):
        self.read += texts
        self.matches = [*getattr(self, "matches", ()), *(match.target for match in matches if match)]
        if texts:
            advance(len(texts))
        found = (self.edit(_WORD.sub(self._word, text)) for text in texts)
        pairs = itertools.zip_longest(found, matches)
        return [[Translation(text, -1.0, -1.0, 1, match=match)] for text, match in pairs]

    def score(self, sources, targets, advance):
        """It copies words, and if it is `taught`, placeholders and tags too."""
        return [TokenScores(np.full(2, -0.1 if text.isalnum() or self.taught else -9), np.zeros(2)) for text in targets]

    def _word(self, match):
        word = self.words.get(match[0][0].lower() + match[0][1:], match[0])
        return word[0].upper() + word[1:] if match[0].istitle() and not match.start() else word

    def token_scores(self, sources, targets, advance):
        """A word is likely as often as the source gives cause for it."""
        results = []
        for own, target in zip(sources, targets, strict=True):
            tokens = list(_WORD.finditer(target))
            made = [_WORD.findall(self.edit(_WORD.sub(self._word, source)).lower()) for source in own]
            scores = [[5.0 * min(0, each.count(token[0].lower()) - 9) + 40 for token in tokens] for each in made]
            results.append(([token.end() for token in tokens], np.array(scores)))
        return results

    def tokens(self, text):
        return 1 if text in self.words else 2 if text.isupper() and len(text) < 5 else len(text)


class Hostile(WordByWord):
    """Drops, repeats, swaps and invents words, and gives random scores. It depends only on its seed and its input."""

    JUNK = (
        *(
            "%",
            "%s",
            "%d",
            "% d",
            "%(x)s",
            "{",
            "}",
            "{0}",
            "<",
            ">",
            "<b>",
            "</b>",
            "</i>",
            "&",
            "&amp;",
            "$",
            "#",
            "`",
        ),
        *(
            "314",
            "13",
            "1",
            "0",
            ",",
            ".",
            "John",
            "🙂",
            "\u200d",
            "www.",
            "@",
            "x.com",
            "s",
            "\\",
            "'",
            '"',
            "-",
            "犬",
        ),
    )

    def __init__(self, seed):
        super().__init__(taught=seed % 2)
        self.seed = seed

    def translate(self, texts, labels, advance, matches=(), every_letter=False):
        return [[Translation(self._garbled(f"{rank}", text), -rank, -rank) for rank in (1, 2)] for text in texts]

    def _garbled(self, rank, text):
        generator = random.Random(f"{self.seed}/{rank}/{text}")
        words = _WORD.findall(_WORD.sub(self._word, text))
        words = [word for word in words for _ in range(generator.choice([0, 1, 1, 1, 1, 1, 2]))]
        for _ in range(generator.choice([0, 0, 1, 3])):
            words.insert(generator.randint(0, len(words)), generator.choice(self.JUNK))
        if generator.random() < 0.3:
            generator.shuffle(words)
        return "".join(word + generator.choice([" "] * 7 + [""]) for word in words).strip()

    def token_scores(self, sources, targets, advance):
        results = []
        for own, target in zip(sources, targets, strict=True):
            ends = [token.end() for token in _WORD.finditer(target)]
            generator = np.random.default_rng(zlib.crc32(f"{self.seed}/{target}".encode()))
            results.append((ends, -generator.exponential(3, (len(own), len(ends)))))
        return results


def text_path(source_lang="en", target_lang="de", **options):
    return TextPath(TextOptions(**options), DataOptions(source_lang=source_lang, target_lang=target_lang))


def n_best(lines, model=None, path=None, **arguments):
    """Plain lines in, and plain lines out."""
    found = (path or text_path()).translate(model or WordByWord(), list(map(Segment, lines)), **arguments)
    return [[combined(str(each.text), [each]) for each in ranked] for ranked in found]


def translated(line, model=None, **options):
    ((best, *_),) = n_best([line], model, text_path(**options))
    return best
