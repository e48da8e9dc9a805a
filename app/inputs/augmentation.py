"""Varies training pairs anew for each pass: capitals, spans, other splits into pieces, and joined sentences.

What happens to a pair depends only on its key, which is a hash of the seed, the corpus, the pass and the pair, and on
the other pairs of its window.
"""

import functools
import itertools
import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from app.config.training import AugmentationOptions
from app.inputs.hashing import drawn, fraction
from app.inputs.teaching import Teacher
from data_gen.base.errors import UserError
from data_gen.dataset import TokenArray
from data_gen.dataset.arrays import EncodedText
from data_gen.vocabulary import Vocabulary, tag_token

# Each use of a pair's key takes another number of its sequence.
_CAPITALS, _SPAN, _SPAN_TEXT, _JOIN, _SOURCE_PIECES, _TARGET_PIECES, _LESSON = range(7)
_PAIRS_TO_LINK = 8192  # So many of a window show which words translate each other.
_PLACEHOLDERS = ("%s", "%d", "%({name})s", "{{{name}}}", "{{{digit}}}", "%{digit}$s", "<{name}/>")
_NAMES = ("name", "count", "user", "n", "file", "value", "id", "date", "br", "url")


class Pairs(NamedTuple):
    source: EncodedText
    target: EncodedText


def can_augment(vocabulary: Vocabulary, tags: Iterable[str]) -> bool:
    """A tag of several pieces would be taken for text."""
    pieces = {f"▁{token}" for tag in tags for token in tag_token(tag).split()}
    return vocabulary.kind == "sentencepiece" and pieces <= {*vocabulary.pieces()}


class Augmenter:
    def __init__(self, options: AugmentationOptions, vocabulary: Vocabulary) -> None:
        if vocabulary.kind != "sentencepiece":
            flag = next(name for name, value in vars(options).items() if value)
            raise UserError(f"--{flag} cannot be used with a {vocabulary.kind} vocabulary. Remove it.")
        self.options, self._vocabulary, self._pieces = options, vocabulary, vocabulary.pieces()
        self._is_tag = np.array([piece.startswith("▁<") and piece.endswith(">") for piece in self._pieces])

    @classmethod
    def of(cls, options: AugmentationOptions, vocabulary: Vocabulary) -> "Augmenter | None":
        return None if options == AugmentationOptions() else cls(options, vocabulary)

    def __call__(self, pairs: Pairs, keys: np.ndarray, room: tuple[int, int], wide_room: tuple[int, int]) -> Pairs:
        """A pair that would outgrow the kind of row that holds it stays as it is. Neighbours may be joined."""
        varied = self._rewritten(pairs, keys)
        if self.options.subword_dropout:
            varied = Pairs(
                self._resplit(varied.source, drawn(keys, _SOURCE_PIECES)),
                self._resplit(varied.target, drawn(keys, _TARGET_PIECES)),
            )
        fits = np.where(_fit(pairs, room), _fit(varied, room), _fit(varied, wide_room))
        if len(outgrown := np.flatnonzero(~fits)):
            varied = _replaced(varied, outgrown, Pairs(*(side.select(~fits) for side in pairs)))
        return self._joined(varied, keys, room) if self.options.join_sentences else varied

    def _rewritten(self, pairs: Pairs, keys: np.ndarray) -> Pairs:
        """The changes that are made to the text, for a few pairs."""
        capitals = fraction(drawn(keys, _CAPITALS)) < self.options.upper_case
        spans = fraction(drawn(keys, _SPAN)) < self.options.copy_spans
        lessons = fraction(drawn(keys, _LESSON)) < self.options.teach_spans
        if not len(places := np.flatnonzero(capitals | spans | lessons)):
            return pairs
        tags, texts = self._decoded(pairs, capitals | spans | lessons)
        teacher = Teacher(self._decoded(pairs, np.arange(len(keys)) < _PAIRS_TO_LINK)[1] if lessons.any() else ())
        for number, (place, key) in enumerate(zip(places, drawn(keys[places], _SPAN_TEXT).tolist(), strict=True)):
            source, target = map(str.upper, texts[number]) if capitals[place] else texts[number]
            change = _with_span if spans[place] else teacher.lesson if lessons[place] else None
            texts[number] = change(source, target, random.Random(key)) if change else (source, target)
        sources, targets = (self._vocabulary.encode(side) for side in zip(*texts, strict=True))
        sources = [tag + ids for tag, ids in zip(tags, sources, strict=True)]
        eos, dtype = self._vocabulary.eos_id, pairs.source.ids.dtype
        new = (EncodedText.of([[*ids, eos] for ids in side], dtype) for side in (sources, targets))
        return _replaced(pairs, places, Pairs(*new))

    def _decoded(self, pairs: Pairs, chosen: np.ndarray) -> tuple[list[list[int]], list[tuple[str, str]]]:
        """Each chosen pair's tags, and its text."""
        sources, targets = (side.select(chosen).sentences() for side in pairs)
        tags = [list(itertools.takewhile(self._is_tag.__getitem__, ids)) for ids in sources]
        sources = [ids[len(tag) :] for ids, tag in zip(sources, tags, strict=True)]
        return tags, list(zip(*map(self._vocabulary.decode, (sources, targets)), strict=True))

    @functools.cached_property
    def _splits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each id: its chance to be split, where its splits start, and how many it has. Then all the splits."""
        ids = {piece: number for number, piece in enumerate(self._pieces) if not piece.endswith(">")}
        splits = [
            [(ids[text[:at]], ids[text[at:]]) for at in range(1, len(text)) if text[:at] in ids and text[at:] in ids]
            if text in ids
            else []
            for text in self._pieces
        ]
        counts, merges = np.array([len(own) for own in splits]), np.array([len(text) - 1 for text in self._pieces])
        chances = (1 - (1 - self.options.subword_dropout) ** merges) * (counts > 0)
        halves = np.array([split for own in splits for split in own], int).reshape(-1, 2)
        return chances, np.cumsum(counts) - counts, counts.astype(np.uint64), halves

    def _resplit(self, text: EncodedText, keys: np.ndarray) -> EncodedText:
        """BPE-dropout (Provilkov et al., 2020), made on ids: a piece comes apart if any of its merges is dropped.

        It then becomes two pieces of the vocabulary, which may come apart in turn.
        """
        chances, firsts, counts, halves = self._splits
        ids, ends = text.ids, np.cumsum(text.lengths)
        places = np.arange(len(ids))
        bits = drawn(np.repeat(keys, text.lengths), places - np.repeat(ends - text.lengths, text.lengths))
        while (splitting := fraction(bits) < chances[ids[places]]).any():
            places, bits = places[splitting], bits[splitting]
            left, right = halves[firsts[ids[places]] + (bits % counts[ids[places]]).astype(int)].T
            ids, ends = np.insert(ids, places + 1, right), ends + np.searchsorted(places, ends)
            places = places + np.arange(len(places))
            ids[places] = left
            places = np.column_stack([places, places + 1]).ravel()
            bits = np.column_stack([drawn(bits, 1), drawn(bits, 2)]).ravel()
        return EncodedText(ids, np.diff(ends, prepend=0))

    def _joined(self, pairs: Pairs, keys: np.ndarray, room: tuple[int, int]) -> Pairs:
        """Joins some pairs to the next, if both have the same tags. The first loses its EOS, and the next its tags."""
        firsts = np.arange(0, len(keys) - 1, 2)
        chosen = fraction(drawn(keys[firsts], _JOIN)) < self.options.join_sentences
        starts, tags = np.cumsum(pairs.source.lengths) - pairs.source.lengths, np.zeros(len(keys), int)
        for count in itertools.count():
            openings = pairs.source.ids[starts + tags].astype(int)
            if not (is_tag := self._is_tag[openings] & (tags == count)).any():
                break
            chosen &= np.where(is_tag, openings, -1)[firsts] == np.where(is_tag, openings, -1)[firsts + 1]
            tags += is_tag
        for side, most in zip(pairs, room, strict=True):
            chosen &= side.lengths[firsts] + side.lengths[firsts + 1] - 1 <= most
        firsts = firsts[chosen]

        def join(side: EncodedText, tags: np.ndarray) -> EncodedText:
            ends, lengths = np.cumsum(side.lengths)[firsts], side.lengths.copy()
            lengths[firsts] += lengths[firsts + 1] - 1 - tags
            gone = [ends[tags > place] + place for place in range(-1, tags.max(initial=0))]
            return EncodedText(np.delete(side.ids, np.concatenate(gone)), np.delete(lengths, firsts + 1))

        return Pairs(join(pairs.source, tags[firsts]), join(pairs.target, np.zeros(len(firsts), int)))


def _with_span(source: str, target: str, generator: random.Random) -> tuple[str, str]:
    """Puts a name, number or placeholder on both sides: for a word that both have, or at the same share of each."""

    def pick(choices: Sequence[str]) -> str:
        return choices[int(generator.random() * len(choices))]  # Only `random` is the same in every Python.

    sides = source.split(" "), target.split(" ")
    if (kind := generator.random()) < 0.5 and (words := [w for w in sides[0] if w[2:].islower() and w.isalpha()]):
        span = (pick(words)[:4] + pick(words)[-3:]).title()  # Spelt like the source's language, but unknown.
    elif kind < 0.8:
        span = str(int(10 ** (1 + 5 * generator.random() ** 2)))
    else:
        span = pick(_PLACEHOLDERS).format(name=pick(_NAMES), digit=pick("123"))
    shared = [word for word in sides[0] if word.isdecimal() or (len(word) > 3 and word.istitle())]
    if shared := [word for word in shared if sides[0].count(word) == sides[1].count(word) == 1]:
        word = pick(shared)
        for words in sides:
            words[words.index(word)] = span
    else:
        share = generator.random()
        for words in sides:
            words.insert(int(share * len(words)), span)
    return " ".join(sides[0]), " ".join(sides[1])


def _fit(pairs: Pairs, room: tuple[int, int]) -> np.ndarray:
    return (pairs.source.lengths <= room[0]) & (pairs.target.lengths <= room[1])


def _replaced(pairs: Pairs, places: np.ndarray, others: Pairs) -> Pairs:
    order = np.arange(len(pairs.source.lengths))
    order[places] = len(order) + np.arange(len(places))
    both = (EncodedText(*map(np.concatenate, zip(*sides, strict=True))) for sides in zip(pairs, others, strict=True))
    return Pairs(*(TokenArray.of(side).take(order) for side in both))
