"""Puts tags, placeholders and glossary terms into training pairs, written as the text path shows them to a model.

Each goes on words that translate each other. Those are found by how often they occur together in the pairs at hand.
"""

import collections
import random
from collections.abc import Sequence
from typing import TypeVar

import regex

from data_gen.text.segment import TAUGHT_TAGS, mask

_Item = TypeVar("_Item")
_Stretch = tuple[int, int]
_Link = tuple[_Stretch, _Stretch]  # Characters of the source, and those of the target that translate them.

# A placeholder or an identifier is one word. Text without spaces has no words to link, but for those it quotes.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_WORD = regex.compile(rf"<[^<>]*>|&\w+;|(\{{\w*\}}|\$\(\w+\)|\$\w+\$|[%$#]?{_LETTER}+(?:[./$'’]{_LETTER}+)*)", regex.V1)
_TAG = regex.compile(r"(</?)(\w+)[^<>]*>")
_LEAST_DICE, _LEAST_TOGETHER = 0.35, 2
_SHORTEST_WORD = 4  # Shorter ones are mostly grammar, which no span stands for.
_LONGEST_PHRASE = 30  # Characters.


class Teacher:
    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self._pairs = pairs
        # For each side and word, a bit for each pair that has it.
        self._rows: list[dict[str, int]] = [collections.defaultdict(int), collections.defaultdict(int)]
        for number, pair in enumerate(pairs):
            for rows, text in zip(self._rows, pair, strict=True):
                for word in set(_WORD.findall(text.lower())):
                    rows[word] |= 1 << number

    def lesson(self, source: str, target: str, generator: random.Random) -> tuple[str, str]:
        """The pair with placeholders, with tags, with both, or with a term."""
        kind = generator.random()
        if kind < 0.2:
            return self._with_term(source, target, generator)
        if kind > 0.65:
            source, target = self._with_tags(source, target, generator)
        return self._with_masks(source, target, generator) if kind < 0.72 else (source, target)

    def _links(self, source: str, target: str) -> list[_Link]:
        """The words that occur once on their side, and are each other's best partner. In the source's order."""
        sides = []
        for rows, text in zip(self._rows, (source, target), strict=True):
            found = [(match[1].lower(), match.span()) for match in _WORD.finditer(text) if match[1]]
            counts = collections.Counter(word for word, _ in found)
            own = [(word, span, rows.get(word, 0)) for word, span in found if counts[word] == 1]
            sides.append([(word, span, bits, bits.bit_count()) for word, span, bits in own])
        scored = []
        for word, span, bits, count in sides[0]:
            for other, other_span, other_bits, other_count in sides[1]:
                if word == other:
                    scored.append((-2.0, span, other_span))
                elif (together := (bits & other_bits).bit_count()) >= _LEAST_TOGETHER:
                    scored.append((-2 * together / (count + other_count), span, other_span))
        links: dict[_Stretch, _Stretch] = {}
        for _, span, other_span in sorted(each for each in scored if -each[0] >= _LEAST_DICE):
            if span not in links and other_span not in links.values():
                links[span] = other_span
        return sorted(links.items())

    def _content_links(self, source: str, target: str) -> tuple[list[_Link], list[_Link]]:
        """Those of copied words, such as the corpus's own placeholders and names, and those of translated ones."""
        copied, translated = [], []
        for link in self._links(source, target):
            word, other = source[slice(*link[0])], target[slice(*link[1])]
            if word == other and not (word.isalpha() and word.islower() and len(word) < _SHORTEST_WORD):
                copied.append(link)
            # A much longer partner is a compound, which translates other words too.
            elif min(len(word), len(other)) >= max(_SHORTEST_WORD, max(len(word), len(other)) / 2 + 1):
                translated.append(link)
        return copied, translated

    def _with_masks(self, source: str, target: str, generator: random.Random) -> tuple[str, str]:
        copied, translated = self._content_links(source, target)
        wanted = _pick((1, 1, 1, 2, 2, 3, 4, 6), generator)
        # Rare words and those with a capital are most like names, and a sentence can spare one word in four.
        translated.sort(key=lambda link: self._rows[0].get(source[slice(*link[0])].lower(), 0).bit_count())
        translated.sort(key=lambda link: not (link[1][0] and target[link[1][0]].isupper()))
        links = [*copied, *translated[: (source.count(" ") + 2) // 4]][:wanted]
        links += [link for link in copied if source[link[0][0]] == "%" and link not in links]
        first = 1 if generator.random() < 0.8 else _pick(range(2, 10), generator)
        if not links:
            form = _pick(("{0} {1}", "{1} {0}", "{0} ({1})", "{1}: {0}"), generator)
            return (source, target) if "%" in source else (form.format(source, mask(1)), form.format(target, mask(1)))
        return _edited(source, target, {link: (mask(n), mask(n)) for n, link in enumerate(sorted(links), first)})

    def _with_tags(self, source: str, target: str, generator: random.Random) -> tuple[str, str]:
        names = sorted(TAUGHT_TAGS, key=lambda _: generator.random())
        if own := list(dict.fromkeys(name for _, name in _TAG.findall(source) if f"</{name}>" in source)):
            new = dict(zip(own, names, strict=False))
            source, target = (
                _TAG.sub(lambda tag: f"{tag[1]}{new[tag[2]]}>" if tag[2] in new else tag[0], text)
                for text in (source, target)
            )
            return source, target
        links, edits = self._links(source, target), dict[_Link, tuple[str, str]]()
        for name in names[: _pick((1, 1, 2, 3), generator) if links else 0]:
            first = _pick(range(len(links)), generator)
            inside = links[first : first + _pick((1, 1, 2, 3), generator)]
            left, right = ((min(side)[0], max(side)[1]) for side in zip(*inside, strict=True))
            others = [*(link for link in links if link not in inside), *edits]
            sizes = [end - start for start, end in (left, right)]
            is_apart = not any(_overlap(left, link[0]) or _overlap(right, link[1]) for link in others)
            spaces = abs(source.count(" ", *left) - target.count(" ", *right))
            if is_apart and spaces < 2 and min(sizes) >= _SHORTEST_WORD and max(sizes) <= _LONGEST_PHRASE:
                edits[left, right] = (
                    f"<{name}>{source[slice(*left)]}</{name}>",
                    f"<{name}>{target[slice(*right)]}</{name}>",
                )
        return _edited(source, target, edits)

    def _with_term(self, source: str, target: str, generator: random.Random) -> tuple[str, str]:
        """The source has a word of the target's language. Often it is another pair's, which can only be copied."""
        if not (links := self._content_links(source, target)[1]):
            return source, target
        link = _pick(links, generator)
        term = target[slice(*link[1])]
        if generator.random() < 0.6:
            words = _WORD.findall(_pick(self._pairs, generator)[1])[1:]
            alike = [word for word in words if len(word) > _SHORTEST_WORD and word.istitle() == term.istitle()]
            term = _pick(alike or [term], generator)
        return _edited(source, target, {link: (term, term)})


def _pick(choices: Sequence[_Item], generator: random.Random) -> _Item:
    return choices[int(generator.random() * len(choices))]  # Only `random` is the same in every Python.


def _overlap(one: _Stretch, other: _Stretch) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _edited(source: str, target: str, edits: dict[_Link, tuple[str, str]]) -> tuple[str, str]:
    texts = [source, target]
    for side in (0, 1):
        for (start, end), new in sorted(((link[side], new[side]) for link, new in edits.items()), reverse=True):
            texts[side] = texts[side][:start] + new + texts[side][end:]
    return texts[0], texts[1]
