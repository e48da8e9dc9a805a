"""The bare model: an engine with its vocabulary, so that it takes and gives text."""

import dataclasses
import functools
import itertools
import logging
import os
import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from app.config.decoding import SearchOptions
from app.engines.engine import Engine, Ids, TokenScores
from app.runs.directory import Run
from app.translation.results import Match, Translation, combined
from data_gen.text.directions import Task
from data_gen.text.lines import normalise
from data_gen.vocabulary import Vocabulary, add_tag, tag_token

log = logging.getLogger(__name__)

Advance = Callable[[float], None]  # Is told how many more lines are done, and may raise to give up.

UNREADABLE = 10**6  # The tokens of a text with a character that the vocabulary lacks.

_SHORTEST_PIECE = 128  # A model copes with a somewhat longer line better than with half a sentence.
_SENTENCE_ENDS = tuple(".!?。！？।؟")


class Translator:
    """For one task."""

    def __init__(self, engine: Engine, vocabulary: Vocabulary, longest_source: int, tag: str | None = None) -> None:
        """`longest_source` is the longest that the model was trained on, in tokens. `tag` goes before each source."""
        self.engine, self._source, self._target = engine, vocabulary.source, vocabulary.target
        self.splitter = Splitter(vocabulary, max(longest_source, _SHORTEST_PIECE))
        self._vocabulary, self._tag, self._has_warned = vocabulary, tag, False
        self._unknown_id = vocabulary.source.unknown_id  # Only a pretrained vocabulary has one.
        self.tokens = functools.lru_cache(maxsize=2**14)(self._count_tokens)

    @staticmethod
    def of(engine: Engine, runs: Sequence[Run], task: Task, search: SearchOptions) -> "Translator":
        """With the task's tags and prefixes. `engine` holds the weights of the runs, and may serve other tasks too."""
        vocabulary, tag = runs[0].vocabulary.towards(task.direction), runs[0].directions.source_tag(task)
        longest = min(run.record.longest_source for run in runs)
        return Translator(engine.towards(vocabulary, search), vocabulary, longest, tag)

    def translate(
        self,
        lines: Sequence[str],
        labels: Sequence[str] = (),
        advance: Advance = lambda _: None,
        matches: Sequence[Match | None] = (),
        *,
        every_letter: bool = False,
    ) -> list[list[Translation[str]]]:
        """The n best translations of each line, in order; a blank line gives one blank translation.

        A sample depends on its line's label, by default its number, and on nothing else. The model reads the target
        of a line's match after the line, if both are short enough. With `every_letter`, a letter that the vocabulary
        lacks is U+FFFD in a translation, and not dropped.
        """
        (prefix,) = self._source.encode([tag_token(self._tag)]) if self._tag else ([],)
        owners, sources, seeds, read = [], [], [], {}
        for number, ids in enumerate(self._encode(lines)):
            if self._unknown_id in ids and not self._has_warned:
                unknown = sorted(letter for letter in set(lines[number]) if self.tokens(letter) == UNREADABLE)
                log.warning("the model cannot read some characters, such as %r.", "".join(unknown[:5]))
                self._has_warned = True
            pieces = list(self.splitter(ids)) if ids else []
            if matches and (match := matches[number]) and len(pieces) == 1:
                from data_gen.matching.pairs import separator  # It imports all of the dataset's code.

                (example,) = self._source.encode([normalise(match.target)])
                if len(example) <= self.splitter.longest:
                    pieces, read[number] = [[*ids, *separator(self._vocabulary, match.similarity), *example]], match
            for place, piece in enumerate(pieces):
                owners.append(number)
                sources.append([*prefix, *piece] if place else piece)
                seeds.append(zlib.crc32(f"{labels[number] if labels else number}/{place}".encode()))
        decode = self._with_gaps if every_letter else self._decode
        found = self.engine.search(sources, seeds, lambda count: advance(count * len(lines) / len(sources)))
        by_line: list[list[list[Translation[str]]]] = [[] for _ in lines]
        for owner, ranked in zip(owners, found, strict=True):
            by_line[owner].append(
                [
                    Translation(decode(ids), score, total, len(ids) + ended, cut_off=not ended, match=read.get(owner))
                    for ids, score, total, ended in ranked
                ]
            )

        def whole(pieces: Sequence[Translation[str]]) -> Translation[str]:
            if len(pieces) == 1:
                return pieces[0]
            text = " ".join(piece.text for piece in pieces if piece.text)
            return dataclasses.replace(combined(text, pieces), pieces=len(pieces), sentences=1)

        return [list(map(whole, zip(*pieces, strict=False))) or [Translation("")] for pieces in by_line]

    def score(
        self, sources: Sequence[str], targets: Sequence[str], advance: Advance = lambda _: None
    ) -> list[TokenScores]:
        """The teacher-forced scores of each target's tokens."""
        target_ids = self._target.encode(list(map(normalise, targets)))
        return self.engine.score(self._encode(sources), target_ids, advance)

    def token_scores(
        self, sources: Sequence[Sequence[str]], targets: Sequence[str], advance: Advance
    ) -> list[tuple[list[int], np.ndarray]]:
        """For each target, where its tokens end, and their log-probabilities [its sources, tokens], without EOS."""
        repeated = [target for target, own in zip(targets, sources, strict=True) for _ in own]
        scored = iter(self.score(list(itertools.chain.from_iterable(sources)), repeated, advance))
        results = []
        for own, target in zip(sources, targets, strict=True):
            rows = [next(scored) for _ in own]
            ends = self._ends(rows[0].targets[:-1].tolist(), len(target))
            results.append((ends, np.array([row.log_probabilities[:-1] for row in rows])))
        return results

    def _count_tokens(self, text: str) -> int:
        """How many pieces the source's vocabulary spells the text in, or UNREADABLE."""
        (ids,) = self._source.encode([text])
        return UNREADABLE if self._unknown_id in ids else len(ids)

    def _encode(self, lines: Sequence[str]) -> list[list[int]]:
        return self._source.encode([add_tag(self._tag, normalise(line)) for line in lines])

    def _decode(self, ids: Ids) -> str:
        """Normalised, so that a model which emits a line break still gives one line."""
        return normalise(self._target.decode([ids])[0])

    def _with_gaps(self, ids: Ids) -> str:
        """A vocabulary drops the unknown token and its spaces, so two known ones take its place in turn."""
        if (unknown := self._target.unknown_id) not in ids:
            return self._decode(ids)
        texts = (self._decode([own if token == unknown else token for token in ids]) for own in self._two_letters)
        return "".join(one if one == other else "\ufffd" for one, other in zip(*texts, strict=False))

    @functools.cached_property
    def _two_letters(self) -> list[int]:
        return [token for token, piece in enumerate(self._target.pieces()) if len(piece) == 1 and piece.isalpha()][:2]

    def _ends(self, ids: Ids, length: int) -> list[int]:
        """Decodes every beginning of the ids, which asks nothing of how a vocabulary spells its pieces."""
        texts = [self._decode(ids[:count]) for count in range(1, len(ids) + 1)]
        ends = [len(os.path.commonprefix([text, texts[-1]])) for text in texts]  # noqa: RUF071
        # A vocabulary that cannot spell the text decodes to one of another length.
        return [round(end * length / max(1, ends[-1])) for end in ends]


class Relay(Translator):
    """For a direction that was never trained: `second` takes the best translation of `first` as its source."""

    def __init__(self, first: Translator, second: Translator) -> None:
        super().__init__(second.engine, second._vocabulary, second.splitter.longest, second._tag)
        self._first = first

    def translate(
        self,
        lines: Sequence[str],
        labels: Sequence[str] = (),
        advance: Advance = lambda _: None,
        matches: Sequence[Match | None] = (),
        *,
        every_letter: bool = False,
    ) -> list[list[Translation[str]]]:
        def half(done: float) -> None:
            advance(done / 2)

        def after(first: Translation[str], second: Translation[str]) -> Translation[str]:
            return dataclasses.replace(combined(second.text, [first, second]), sentences=1)

        firsts = [best for best, *_ in self._first.translate(lines, labels, half, every_letter=every_letter)]
        found = super().translate([each.text for each in firsts], labels, half, matches, every_letter=every_letter)
        return [[after(first, each) for each in ranked] for first, ranked in zip(firsts, found, strict=True)]

    def score(
        self, sources: Sequence[str], targets: Sequence[str], advance: Advance = lambda _: None
    ) -> list[TokenScores]:
        firsts = self._first.translate(sources, advance=lambda _: advance(0))
        return super().score([best.text for best, *_ in firsts], targets, advance)


class Splitter:
    """Cuts a line that is too long after the last sentence that fits, or else before the last word that does not."""

    def __init__(self, vocabulary: Vocabulary, longest: int) -> None:
        self.longest = longest
        pieces = vocabulary.source.pieces()
        self.ends_sentence = [piece.rstrip("_ ").endswith(_SENTENCE_ENDS) for piece in pieces]
        # Each kind of vocabulary marks the edges of words in its own way.
        self.starts_word = [piece.startswith("▁") for piece in pieces]
        self._ends_word = [
            piece.endswith("_") if vocabulary.kind == "subwords" else vocabulary.kind == "tokens" and piece[-2:] != "@@"
            for piece in pieces
        ]

    def __call__(self, ids: Ids) -> Iterator[Ids]:
        start = 0
        while len(ids) - start > self.longest:
            cuts = range(start + self.longest, start + self.longest // 4, -1)
            sentences = (cut for cut in cuts if self.ends_sentence[ids[cut - 1]])
            words = (cut for cut in cuts if self.starts_word[ids[cut]] or self._ends_word[ids[cut - 1]])
            cut = next(sentences, None) or next(words, cuts[0])
            yield ids[start:cut]
            start = cut
        yield ids[start:]
