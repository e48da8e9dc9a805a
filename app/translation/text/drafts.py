"""What became of a sentence's spans in one translation of one reading."""

import dataclasses
import html
import re
from collections.abc import Iterator, Sequence

import regex

from app.translation.results import Translation
from app.translation.text import brackets, guarantee
from app.translation.text.loops import without_loops
from app.translation.text.readings import Reading
from data_gen.text.segment import Kind, Segment
from data_gen.text.spans import LETTER, SPACELESS, Scanner, Unit, blanked, tag_pairs, words

_FAULT = 5.0  # Nats, to set against a translation's log-probability.
_FATAL = 20  # Faults. No repair mends such a one.
_SHORTEST = 0.45  # The share of the source's letters below which a translation is suspect.
_ACCELERATOR = re.compile(r"[_~](?=[^\W_])")
_WORD_REST = regex.compile(f"{LETTER}*", regex.V1)


@dataclasses.dataclass(slots=True, eq=False)
class Piece(Unit):
    """A unit of a translation."""

    start: int = 0  # In the draft's text.
    origin: int | None = None  # The index of the source's unit that it is.
    is_stray: bool = False  # The model made it up or wrote it twice, and it must go.


def _letters(units: Sequence[Unit]) -> int:
    """A character of a script without spaces says as much as several letters."""
    return sum(len(unit.text) * (3 if SPACELESS.match(unit.text) else 1) for unit in units if unit.is_word)


class Draft:
    """`banned` are the characters that the model must not write, beside the syntax that `scanner` finds."""

    def __init__(self, reading: Reading, translation: Translation[str], scanner: Scanner, banned: str) -> None:
        self.reading, self.translation, self.scanner = reading, translation, scanner
        source = reading.text()
        # A model that was trained on menus as they came writes accelerators of its own.
        text = _ACCELERATOR.sub(lambda mark: mark[0] if mark[0] in source else "", translation.text)
        text = re.sub("&(?:amp|lt|gt|quot);", lambda entity: html.unescape(entity[0]), text)  # It is shown none.
        self.text, self.loops = without_loops(source, text)
        self.pieces = list(self._cut(banned))
        self._pair_tags()
        # Beside spans, a number that the source lacks may be made of one of them.
        has_numbers = any(unit.kind is Kind.NUMBER or unit.is_opaque for unit in reading.units)
        self.has_new_numbers = has_numbers and any(piece.kind is Kind.NUMBER for piece in self.pieces)
        units, kept = reading.units, {piece.origin for piece in self.pieces}
        absent = [index for index, unit in enumerate(units) if unit.kind is not Kind.TEXT and index not in kept]
        self.missing = [index for index in absent if not units[index].is_mark]
        self.unplaced = [index for index in absent if units[index].is_mark]
        self.lost_brackets = brackets.lost(units, self.pieces)
        lost = sum(bool(reading.shown[index]) for index in [*absent, *(start for start, _ in self.lost_brackets)])
        strays = sum(piece.is_stray for piece in self.pieces) + len(brackets.paired(self.pieces)[1])
        ordered = [p.origin for p in self.pieces if p.origin is not None and units[p.origin].is_ordered]
        is_empty = has_numbers and _letters(units) > 4 and not _letters(self.pieces)
        self.is_hopeless = ordered != sorted(ordered) or "\ufffd" in self.text or not self.text or is_empty
        # The likeliest translation of a sentence that confuses a model is often the one that leaves most of it out.
        self.is_short = _letters(self.pieces) < _SHORTEST * _letters(units) - 2
        faults = (
            2 * self.is_short + lost + strays + len(self.loops) + _FATAL * (self.is_hopeless or translation.cut_off)
        )
        self.cost = round(reading.cost + _FAULT * faults - translation.log_probability, 2)
        self.is_clean = not faults and not self.missing

    def _claims(self) -> dict[int, tuple[int, int | None]]:
        """By its start, the end of each span in the text and its index in the source. A second copy has no index."""
        units, shown, claims = self.reading.units, self.reading.shown, {}
        # The brackets of a tag that the model made up are not the source's < and >.
        rest = re.sub(r"</?[a-z]+>", lambda tag: tag[0] if tag[0] in shown else "\0" * len(tag[0]), self.text)
        spans = [index for index, unit in enumerate(units) if unit.kind is not Kind.TEXT and shown[index]]
        copies = [at for at in spans if units[at].kind not in (Kind.TERM, Kind.SYMBOL) or shown[at][0] == "%"]
        for at, index in enumerate([*guarantee.longest_first(units, shown, spans), *copies]):
            while place := guarantee.find(units, index, shown[index], rest, self.scanner.numerals):
                start, end = place
                if units[index].kind is Kind.TERM:  # The whole word, with its ending.
                    start -= len(_WORD_REST.match(rest[:start][::-1])[0])
                    end = _WORD_REST.match(rest, end).end()
                # "May 5" has two fives in Chinese, Japanese and Korean.
                if at < len(spans) or not rest.startswith(("月", "월"), end):
                    claims[start] = end, index if at < len(spans) else None
                rest = rest[:start] + "\0" * (end - start) + rest[end:]
                if at < len(spans):
                    break
        return claims

    def _cut(self, banned: str) -> Iterator[Piece]:
        text, claims, position = self.text, self._claims(), 0
        taken = {at for start, (end, _) in claims.items() for at in range(start, end)}
        made_up = [(start, end) for start, end, _ in self.scanner.syntax(Segment(text))]
        claims |= {start: (end, None) for start, end in made_up if taken.isdisjoint(range(start, end))}
        rest = blanked(text, ((start, end, Kind.VERBATIM) for start, (end, _) in claims.items()))
        numbers = dict(found.span() for found in re.finditer(r"\d+(?:[.,:/]\d+)*", rest))
        for start in sorted({*claims, *numbers, len(text)}):
            for word in words(text[position:start]):
                position += len(word.before)
                yield Piece(word.text, word.before, start=position, is_stray=word.text[0] in banned)
                position += len(word.text)
            if start < len(text):
                end, origin = claims.get(start) or (numbers[start], None)
                kind = Kind.NUMBER if start in numbers else Kind.VERBATIM
                is_stray = origin is None and start in claims
                yield Piece(text[start:end], text[position:start], kind, start=start, origin=origin, is_stray=is_stray)
                position = end

    def _pair_tags(self) -> None:
        """Tags that look alike get the origins under which they nest as in the source. One that fits nowhere goes."""
        units, shown = self.reading.units, self.reading.shown
        pairs = tag_pairs(units)
        waiting = {start: max((s for s, e in pairs.items() if s < start < e), default=None) for start in sorted(pairs)}
        names = {shown[index] for pair in pairs.items() for index in pair}
        opened: list[tuple[int, int]] = []  # Places in the source and among the pieces.
        tags = [(at, piece) for at, piece in enumerate(self.pieces) if piece.text in names]
        for at, piece in tags:
            parent = opened[-1][0] if opened else None
            is_empty = any(following.text == "</" + piece.text[1:] for following in self.pieces[at + 1 : at + 2])
            fitting = (
                start
                for start, own in waiting.items()
                if own == parent and shown[start] == piece.text and is_empty != any(shown[start + 1 : pairs[start]])
            )
            if parent is not None and piece.text == shown[pairs[parent]]:
                piece.origin = pairs[opened.pop()[0]]
            elif (start := next(fitting, None)) is not None:
                piece.origin = start
                opened.append((start, at))
                del waiting[start]
            else:
                piece.origin = None
        for at, piece in tags:
            piece.origin = None if opened and at >= opened[0][1] else piece.origin  # It lies in an unclosed pair.
            piece.is_stray = piece.origin is None
