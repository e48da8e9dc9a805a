"""Puts a sentence's spans into a draft of its translation."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from app.translation.results import Repair
from app.translation.text import brackets
from app.translation.text.capitals import in_capitals, upper
from app.translation.text.drafts import Draft, Piece, would_merge
from app.translation.text.spans import QUOTES, SPACELESS, Unit, tag_pairs
from data_gen.text.segment import TAGS, Kind, Segment

_LINKED = 0.4  # The share of a piece that a unit must explain, for the piece to count as its translation.
_STOPS = ".。"
_CLOSERS = ".,;:!?)]…"


def needs_links(draft: Draft) -> bool:
    units = draft.reading.units
    has_numbers = any(unit.kind is Kind.NUMBER or unit.is_opaque for unit in units)
    return bool(
        draft.missing
        or draft.breaks_brackets
        or any(unit.is_mark for unit in units)
        or (has_numbers and any(piece.is_number for piece in draft.pieces))
        or (_stressed(units) and not in_capitals(units))
    )


def _stressed(units: Sequence[Unit]) -> list[int]:
    return [index for index, unit in enumerate(units) if unit.shown and unit.text.isupper() and len(unit.text) > 1]


class Placement:
    """`links` is [pieces, units], from `align`. It is needed only where `needs_links` says so."""

    def __init__(self, draft: Draft, links: np.ndarray | None, language: str, *, is_fragment: bool) -> None:
        self._units, self._shown, self._language = draft.reading.units, draft.reading.shown, language
        self._pieces = [dataclasses.replace(piece) for piece in draft.pieces]
        self.repairs = [Repair("loop", part) for part in draft.loops]
        self._numerals = draft.numerals
        count, size = len(self._pieces), len(self._units)
        # Where the model's scores say nothing, words are taken to keep their order.
        distance = np.abs((np.arange(count)[:, None] + 0.5) / max(count, 1) - (np.arange(size) + 0.5) / size)
        rows = 0.004 * np.exp(-8 * distance) + (0 if links is None else links)
        self._links = dict(zip(self._pieces, rows, strict=True))
        self._owners: dict[Piece, int] = {}  # The outermost pair of tags so far that each piece is in.
        for piece in self._pieces:
            if piece.origin is not None:
                unit = self._units[piece.origin]
                # A number gets a stand-in only after the model has written something else for it.
                if unit.kind is Kind.NUMBER and self._shown[piece.origin] not in (unit.text, unit.shown):
                    self.repairs.append(Repair("replaced", unit.text))
                self._become(piece, piece.origin)
        for index in draft.missing:
            self._restore(index)
        self._remove_strays(has_links=links is not None)
        self._keep_order([piece for piece in self._pieces if self._unit(piece).is_ordered])
        self._match_style(is_fragment)
        if draft.breaks_brackets:
            self._mend_brackets()
        self._pairs = tag_pairs(self._units)
        self._pieces = self._with_marks(self._pieces, 0, size)

    def segment(self) -> Segment:
        codes = tuple(code for piece in self._pieces for code in self._unit(piece).codes)
        return Segment("".join(piece.before + piece.text for piece in self._pieces).strip(), codes)

    def keep_source_order(self) -> None:
        """Makes tags and positional placeholders follow each other as they do in the source."""
        self._keep_order([p for p in self._pieces if self._unit(p).is_ordered or _is_tag(self._unit(p))])

    def keep_apart(self) -> None:
        """Puts spaces around every span, so that none runs into its neighbour."""
        for piece, following in zip(self._pieces, self._pieces[1:], strict=False):
            if any(each.origin is not None and not self._unit(each).is_mark for each in (piece, following)):
                following.before = following.before or " "

    def _unit(self, piece: Piece) -> Unit:
        return Unit("") if piece.origin is None else self._units[piece.origin]

    def _become(self, piece: Piece, index: int) -> Piece:
        unit = self._units[index]
        if unit.kind is Kind.TERM:
            spelled = next((term for term in unit.targets if term.casefold() == piece.text.casefold()), None)
            # The glossary decides the case of a name such as iPhone, and the sentence that of other words.
            keeps = piece.origin == index and not (spelled and spelled != spelled.lower())
            piece.text = piece.text if keeps else spelled or unit.targets[0]
        elif not (unit.kind is Kind.NUMBER and piece.origin == index and self._shown[index] == unit.text):
            piece.text = unit.text
        if unit.kind is Kind.NUMBER and piece.text == unit.text:
            piece.text = self._numerals.unambiguous(unit.text)
        piece.origin, piece.is_stray, piece.is_number = index, False, False
        self._links[piece] = 2.0 * (np.arange(len(self._units)) == index)
        return piece

    def _restore(self, index: int) -> None:
        """Puts a span in the place of what the model made of it, or else where its neighbours went."""
        unit, pieces = self._units[index], self._pieces
        gains = [self._gain(piece, index) for piece in pieces] if self._shown[index] else []
        start, end = _best_stretch(gains)
        if replaces := sum(gains[start:end]) > 0:
            # No part of a hyphenated word is left behind.
            while unit.kind is not Kind.TERM and end + 1 < len(pieces) and self._continues(pieces[end:], index):
                end += 2
            if end - start > 1 and self._is_ending(index + 1) and pieces[end - 2].is_number:
                end -= not pieces[end - 1].before and not pieces[end - 1].is_number
            # The model has spaced its own digits rightly, as in 1990er.
            is_spaced = unit.kind is Kind.NUMBER and pieces[start].is_number and pieces[end - 1].is_number
            pieces[start:end] = [self._become(Piece("", pieces[start].before), index)]
            if not is_spaced:
                self._separate(start)
        else:
            self._insert(pieces, self._best_gap(pieces, index), index)
        text = unit.targets[0] if unit.targets else str(unit.segment)
        self.repairs.append(Repair("replaced" if replaces else "inserted", text))

    def _is_ending(self, index: int) -> bool:
        return any(unit.is_word and not unit.before for unit in self._units[index : index + 1])

    def _gain(self, piece: Piece, index: int) -> float:
        """How much speaks for replacing the piece with the span."""
        unit, share = self._units[index], float(self._links[piece][index])
        if piece.origin is not None:
            return -np.inf
        if unit.kind is Kind.NUMBER and piece.is_number:
            return share + 0.01
        if unit.kind is not Kind.SYMBOL and not piece.text[0].isalnum():
            return -0.1 if piece.text == "-" else -np.inf
        return share - _LINKED

    def _continues(self, rest: Sequence[Piece], index: int) -> bool:
        hyphen, word = rest[:2]
        return hyphen.text == "-" and not (hyphen.before or word.before) and self._gain(word, index) > -0.3

    def _separate(self, at: int) -> None:
        for left, right in zip(self._pieces[max(0, at - 1) : at + 1], self._pieces[max(1, at) : at + 2], strict=False):
            if not right.before and would_merge(*(p.text if p.origin is None else "x" for p in (left, right))):
                right.before = " "

    def _best_gap(self, pieces: Sequence[Piece], index: int) -> int:
        """The gap that best separates the translations of the words before the unit from those after it."""
        if not pieces:
            return 0
        visible = np.array([not unit.is_mark for unit in self._units])
        rank, side = np.cumsum(visible), np.sign(index - np.arange(len(self._units)))
        steps = np.abs(rank - rank[index]) + (side > 0) * (not visible[index])
        # The nearest word counts most, and the one before counts more, unless the unit is written onto the next.
        leans_right = self._units[index].kind is Kind.OPEN or not visible[:index].any()
        weights = side * 0.15**steps * np.where((side < 0) == leans_right, 2.0, 1.0)
        totals = np.concatenate([[0], np.cumsum([self._links[piece] @ weights for piece in pieces])])
        for gap in range(1, len(pieces)):
            left, right = pieces[gap - 1], pieces[gap]
            if left in self._owners and self._owners[left] == self._owners.get(right):
                totals[gap] = -np.inf
            elif not right.before and right.text not in _CLOSERS and not SPACELESS.match(right.text):
                totals[gap] -= 0.1
        if not visible[:index].any():
            return 0
        if not visible[index + 1 :].any():
            return len(pieces)
        if pieces[-1].text in _STOPS + "!?":
            totals[-1] = -np.inf
        return int(np.argmax(totals))

    def _insert(self, pieces: list[Piece], gap: int, index: int) -> None:
        """Spaced as in the source, as far as the words on both sides allow."""
        unit, piece = self._units[index], self._become(Piece(""), index)
        after = self._units[index + 1].before if index + 1 < len(self._units) else ""
        following = pieces[gap] if gap < len(pieces) else Piece(".")
        had_space, is_word = bool(following.before), not unit.is_mark and unit.kind is not Kind.SYMBOL
        is_tight = not had_space and 0 < gap < len(pieces) and following.text not in _CLOSERS
        if is_word and not is_tight:
            piece.before, following.before = " ", following.before if following.text in _CLOSERS else " "
        elif not is_tight:
            piece.before = " " if unit.before else ""
            keeps_words_apart = had_space and not unit.before and unit.kind is not Kind.SPACE and unit.tag_name != "br"
            following.before = " " if following.text not in _CLOSERS and (after or keeps_words_apart) else ""
        if not gap:
            piece.before = pieces[0].before if pieces and had_space and not following.before else ""
        pieces.insert(gap, piece)
        if is_word:
            self._separate(gap)

    def _remove_strays(self, has_links: bool) -> None:
        """A number that the source lacks stays only if it translates a word."""
        is_word = np.array([unit.is_word for unit in self._units])
        has_numbers = any(unit.kind is Kind.NUMBER or unit.is_opaque for unit in self._units)
        kept: list[Piece] = []
        gap = None
        for piece in self._pieces:
            made_up = piece.is_number and has_links and has_numbers and self._links[piece][is_word].max() < _LINKED
            if piece.is_stray or made_up:
                self.repairs.append(Repair("removed", piece.text))
                gap = gap or piece.before
                continue
            if gap is not None and kept and piece.text not in _CLOSERS:
                piece.before = piece.before or gap or (" " if would_merge(kept[-1].text, piece.text) else "")
            kept.append(piece)
            gap = None
        self._pieces = kept

    def _mend_brackets(self) -> None:
        """Removes those that have no partner, and puts each lost pair around the translation of what it enclosed."""
        pieces = self._pieces
        for at in reversed(brackets.paired([piece.text for piece in pieces])[1]):
            lone = pieces.pop(at)
            self.repairs.append(Repair("removed", lone.text))
            if 0 < at < len(pieces) and pieces[at].text not in _CLOSERS:
                pieces[at].before = pieces[at].before or lone.before
        pairs, _ = brackets.paired([unit.text for unit in self._units])
        for opening, closing in sorted(pairs.items()):
            found, _ = brackets.paired([piece.text for piece in pieces])
            start, end = self._extent(pieces, opening, closing)
            is_free = start < end and all(last < start or end <= first for first, last in found.items())
            # Brackets inside a word, as in "file(s)", have no counterpart in its translation.
            is_apart = not opening or self._units[opening].before or self._units[opening + 1].is_opaque
            if is_free and is_apart and len(found) < len(pairs):
                left, right = self._become(Piece("", pieces[start].before), opening), self._become(Piece(""), closing)
                pieces[start].before = ""
                pieces[start:end] = [left, *pieces[start:end], right]
                self.repairs.append(Repair("inserted", left.text + right.text))

    def _keep_order(self, pieces: Sequence[Piece]) -> None:
        origins = [piece.origin for piece in pieces if piece.origin is not None]
        for piece, index in zip(pieces, sorted(origins), strict=True):
            if piece.origin != index:
                if self._unit(piece).segment != self._units[index].segment:
                    self.repairs.append(Repair("reordered", str(self._units[index].segment)))
                self._become(piece, index)

    def _match_style(self, is_fragment: bool) -> None:
        pieces, visible = self._pieces, [unit for unit in self._units if not unit.is_mark]
        is_open = visible[-1].kind is not Kind.TEXT or visible[-1].is_word
        if is_open and (is_fragment or any(unit.is_opaque for unit in visible)):
            # A label gets no full stop, which may also stand before a span that was put at the end.
            last = next((piece for piece in reversed(pieces) if not self._unit(piece).is_opaque), None)
            if last and last.text in _STOPS and len(pieces) > 1:
                pieces.remove(last)
        if (
            pieces
            and self._unit(pieces[0]).kind is Kind.TERM
            and pieces[0].text.islower()
            and visible[0].text[0].isupper()
        ):
            pieces[0].text = upper(pieces[0].text[0], self._language) + pieces[0].text[1:]
        stressed, whole = _stressed(self._units), in_capitals(self._units)
        for piece in pieces:
            if self._unit(piece).kind in (Kind.TEXT, Kind.TERM) and (
                whole or self._links[piece][stressed].sum() > _LINKED
            ):
                piece.text = upper(piece.text, self._language)

    def _with_marks(self, pieces: list[Piece], first: int, last: int) -> list[Piece]:
        """Places the marks among units `first` to `last`. A pair is placed within its parent, so tags nest."""
        index, pairs = first, []
        while index < last:
            if index in self._pairs:
                pairs.append(index)
                index = self._pairs[index]
            elif self._units[index].is_mark:
                self._insert(pieces, self._best_gap(pieces, index), index)
            index += 1
        for opening in pairs:
            closing = self._pairs[opening]
            start, end = self._extent(pieces, opening, closing)
            if start == end:
                self._insert(pieces, start, opening)
                before, inner, end = pieces[start].before, [], start + 1
            else:
                before, inner = pieces[start].before, pieces[start:end]
                inner[0].before = ""
            tags = self._become(Piece("", before), opening), self._become(Piece(""), closing)
            pieces[start:end] = wrapped = [tags[0], *self._with_marks(inner, opening + 1, closing), tags[1]]
            self._owners.update(dict.fromkeys(wrapped, opening))
        return pieces

    def _extent(self, pieces: Sequence[Piece], opening: int, closing: int) -> tuple[int, int]:
        """The pieces that translate what a pair of tags encloses, or an empty stretch at the best gap."""
        places = np.arange(len(self._units))
        inside = (places > opening) & (places < closing)
        if any(not unit.is_mark for unit in self._units[opening:closing]):
            signs = np.where(inside, 1.0, -1.0)
            gains = [-np.inf if piece in self._owners else float(self._links[piece] @ signs) for piece in pieces]
            if max(gains, default=-np.inf) <= 0:  # The words went into a compound, or were dropped.
                shares = [-1.0 if piece in self._owners else float(self._links[piece] @ inside) for piece in pieces]
                gains = [share if share == max(shares) >= 0 else -np.inf for share in shares]
            start, end = _best_stretch(gains)
            edges = self._units[opening + 1], self._units[closing - 1]
            while end - start > 1 and _is_punctuation(pieces[start].text) and not _is_punctuation(edges[0].text):
                start += 1
            while end - start > 1 and _is_punctuation(pieces[end - 1].text) and not _is_punctuation(edges[1].text):
                end -= 1
            if start < end:
                return start, end
        gap = self._best_gap(pieces, opening)
        return gap, gap


def _is_tag(unit: Unit) -> bool:
    """Also one that stands for a word."""
    return unit.text.startswith("<") or unit.first_code in TAGS


def _is_punctuation(text: str) -> bool:
    return text in _CLOSERS + QUOTES + "(-，。、"


def _best_stretch(gains: Sequence[float]) -> tuple[int, int]:
    """The bounds of the adjacent gains with the highest sum. It is empty only if every gain is -inf."""
    best, bounds, total, start = -np.inf, (0, 0), 0.0, 0
    for index, gain in enumerate(gains):
        if total <= 0:
            total, start = 0.0, index
        total += gain
        if total > best:
            best, bounds = total, (start, index + 1)
    return bounds
