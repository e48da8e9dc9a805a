"""Step 5: makes a draft into a translation. What the model lost or was not shown goes where its words went."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from app.translation.results import Repair
from app.translation.text import brackets
from app.translation.text.drafts import Draft, Piece
from app.translation.text.names import in_capitals, upper
from app.translation.text.readings import would_merge
from data_gen.text.segment import Kind, Segment
from data_gen.text.spans import QUOTES, SPACELESS, joined, tag_pairs

_LINKED = 0.4  # The share of a piece that a unit must explain, for the piece to count as its translation.
_CLOSERS = ".,;:!?)]…"


def needs_links(draft: Draft) -> bool:
    is_incomplete = draft.missing or draft.unplaced or draft.lost_brackets
    return not draft.is_hopeless and bool(is_incomplete or draft.has_new_numbers)


class Placement:
    """`links` is [pieces, units], from `align`. It is needed only where `needs_links` says so."""

    def __init__(self, draft: Draft, links: np.ndarray | None, *, is_fragment: bool) -> None:
        self._units, self._shown, self._numerals = draft.reading.units, draft.reading.shown, draft.scanner.numerals
        self._pieces = [dataclasses.replace(piece) for piece in draft.pieces]
        self._pairs = tag_pairs(self._units)
        self.repairs = [*draft.translation.repairs, *(Repair("loop", part) for part in draft.loops)]
        self.repairs += [Repair("short", str(joined(self._units)).strip())] if draft.is_short else []
        count, size = len(self._pieces), len(self._units)
        # Where the model's scores say nothing, words are taken to keep their order.
        distance = np.abs((np.arange(count)[:, None] + 0.5) / max(count, 1) - (np.arange(size) + 0.5) / size)
        rows = 0.004 * np.exp(-8 * distance) + (0 if links is None else links)
        self._links = dict(zip(self._pieces, rows, strict=True))
        for piece in self._pieces:
            if piece.origin is not None:
                self._become(piece, piece.origin)
        for index in draft.missing:
            self._restore(index)
        is_word = [unit.is_word for unit in self._units]
        for piece in self._pieces if draft.has_new_numbers else ():
            if piece.kind is Kind.NUMBER and piece.origin is None:
                is_round = len(piece.text.rstrip("0.,")) <= 2  # Only such a one translates a word.
                piece.is_stray = not is_round or self._links[piece][is_word].max(initial=0) < _LINKED
        self._mend_brackets(draft.lost_brackets)
        self._match_style(is_fragment)
        for index in draft.unplaced:
            if index in self._pairs:
                self._wrap(index, self._pairs[index])
            elif index not in self._pairs.values():
                self._insert(self._best_gap(index), index)
            if self._shown[index]:
                self.repairs.append(Repair("inserted", str(self._units[index].segment)))
        self._tighten()

    def segment(self, *, apart: bool = False) -> Segment:
        """`apart` puts spaces around every span, so that none runs into its neighbour."""
        for left, right in zip(self._pieces, self._pieces[1:], strict=False) if apart else ():
            is_inside = left.kind is Kind.OPEN or right.kind is Kind.CLOSE
            if not is_inside and (left.origin is not None or right.origin is not None):
                right.before = right.before or " "
        codes = tuple(code for piece in self._pieces for code in piece.codes)
        return Segment("".join(piece.before + piece.text for piece in self._pieces).strip(), codes)

    def _become(self, piece: Piece, index: int) -> Piece:
        unit = self._units[index]
        was_read = piece.origin == index and self._shown[index] in (unit.text, unit.shown, *unit.targets)
        if piece.origin == index and not was_read and unit.kind in (Kind.NUMBER, Kind.TERM):
            self.repairs.append(Repair("replaced", (*unit.targets, unit.text)[0]))  # No word agrees with a stand-in.
        if unit.kind is Kind.TERM:
            piece.text = _term(piece.text, unit.targets) if was_read else unit.targets[0]
        elif unit.kind is Kind.NUMBER:
            # The model's own spelling stays, but not a mere copy that the target's readers would misread.
            is_copy = piece.text == unit.text and not any(map(str.isalpha, unit.text))
            piece.text = piece.text if was_read and not is_copy else self._numerals.respelt(unit.text)
        elif not (was_read and unit.text in QUOTES):
            piece.text = unit.text
        piece.origin, piece.is_stray, piece.kind, piece.codes = index, False, unit.kind, unit.codes
        self._links[piece] = 2.0 * (np.arange(len(self._units)) == index)
        return piece

    def _restore(self, index: int) -> None:
        """Puts a span in the place of what the model made of it, or else where its neighbours went."""
        unit, pieces = self._units[index], self._pieces
        first, last = self._room(index)
        gains = [self._gain(p, index) if first <= at < last else -np.inf for at, p in enumerate(pieces)]
        start, end = _best_stretch(gains if self._shown[index] else [])
        if replaces := sum(gains[start:end]) > 0:
            if end - start > 1 and pieces[end - 2].kind is Kind.NUMBER and not pieces[end - 1].before:
                end -= unit.kind is Kind.NUMBER and pieces[end - 1].is_word  # Its ending, as in 1990er.
            is_spaced = unit.kind is pieces[start].kind is pieces[end - 1].kind is Kind.NUMBER
            pieces[start:end] = [self._become(Piece("", pieces[start].before), index)]
            if not is_spaced:
                self._separate(start)
        else:
            self._insert(self._best_gap(index), index)
        self.repairs.append(Repair("replaced" if replaces else "inserted", (*unit.targets, str(unit.segment))[0]))

    def _gain(self, piece: Piece, index: int) -> float:
        """How much speaks for replacing the piece with the span."""
        unit, share = self._units[index], float(self._links[piece][index])
        if piece.origin is not None:
            return -np.inf
        if unit.kind is piece.kind is Kind.NUMBER:
            return share + 0.01
        if unit.kind is not Kind.SYMBOL and not piece.text[0].isalnum() and not piece.is_stray:
            return -0.1 if piece.text == "-" else -np.inf
        # A compound that also translates another word must stay.
        others = [other.is_word for other in self._units]
        return share - max(_LINKED, 2 * self._links[piece][others].max(initial=0) if unit.targets else 0)

    def _room(self, index: int) -> tuple[int, int]:
        """The first and last gap in which a unit keeps its order among those whose order matters."""

        units, kinds = self._units, (Kind.OPEN, Kind.CLOSE)
        has_loose_tags = 2 * len(self._pairs) < sum(unit.kind in kinds for unit in units)
        first, last = 0, len(self._pieces)
        for at, piece in enumerate(self._pieces):
            are_tags = has_loose_tags and piece.kind in kinds and units[index].kind in kinds
            if piece.origin is not None and (are_tags or (units[index].is_ordered and piece.is_ordered)):
                first = at + 1 if piece.origin < index else first
                last = min(last, at) if piece.origin > self._pairs.get(index, index) else last
        return first, max(first, last)

    def _free_gaps(self, index: int) -> np.ndarray:
        """For each gap, whether a unit there keeps its order, and a tag the pair that it lies in."""
        (first, last), opened = self._room(index), [-1]
        parent = max((start for start, end in self._pairs.items() if start < index < end), default=-1)
        inside = [parent == -1]
        for piece in self._pieces:
            if piece.origin in self._pairs:
                opened.append(piece.origin)
            elif piece.origin is not None and piece.origin == self._pairs.get(opened[-1]):
                opened.pop()
            inside.append(opened[-1] == parent)
        gaps, nested = np.arange(len(inside)), np.array(inside)
        in_order = (first <= gaps) & (gaps <= last)
        return next(each for each in (nested & in_order, nested, in_order) if each.any())

    def _best_gap(self, index: int) -> int:
        """The gap that best separates the translations of the words before the unit from those after it."""
        pieces, visible = self._pieces, np.array([not unit.is_mark for unit in self._units])
        rank, side = np.cumsum(visible), np.sign(index - np.arange(len(self._units)))
        steps = np.abs(rank - rank[index]) + (side > 0) * (not visible[index])
        # The nearest word counts most, and the one before counts more, unless the unit is written onto the next.
        leans_right = self._units[index].kind is Kind.OPEN or not visible[:index].any()
        weights = side * 0.15**steps * np.where((side < 0) == leans_right, 2.0, 1.0)
        totals = np.concatenate([[0], np.cumsum([self._links[piece] @ weights for piece in pieces])])
        for gap, right in enumerate(pieces[1:], 1):
            totals[gap] -= 0.1 * (not right.before and right.text not in _CLOSERS and not SPACELESS.match(right.text))
        totals[0] += 9 * (not visible[:index].any())
        totals[-1] += 9 if not visible[index + 1 :].any() else -9 * bool(pieces and pieces[-1].text in ".。!?")
        return int(np.argmax(np.where(self._free_gaps(index), totals, -np.inf)))

    def _insert(self, gap: int, index: int) -> None:
        """Spaced as in the source, as far as the words on both sides allow."""
        pieces, unit, piece = self._pieces, self._units[index], self._become(Piece(""), index)
        after = self._units[index + 1].before if index + 1 < len(self._units) else ""
        following = pieces[gap] if gap < len(pieces) else Piece(".")
        had_space, is_word = bool(following.before), not unit.is_mark and unit.kind is not Kind.SYMBOL
        if had_space or not 0 < gap < len(pieces) or following.text in _CLOSERS:
            piece.before = " " if is_word or unit.before else ""
            keeps_apart = had_space and not unit.before and unit.kind is not Kind.SPACE and unit.tag_name != "br"
            following.before = " " if following.text not in _CLOSERS and (is_word or after or keeps_apart) else ""
        pieces.insert(gap, piece)
        if is_word:
            self._separate(gap)

    def _separate(self, at: int) -> None:
        for left, right in zip(self._pieces[max(0, at - 1) : at + 1], self._pieces[max(1, at) : at + 2], strict=False):
            if not right.before and would_merge(*(p.text if p.origin is None else "x" for p in (left, right))):
                right.before = " "

    def _wrap(self, opening: int, closing: int) -> None:
        """Puts a pair of tags or brackets around the pieces that translate what it encloses."""
        pieces, places, free = self._pieces, np.arange(len(self._units)), self._free_gaps(opening)
        inside = (places > opening) & (places < closing)
        rows = np.array([self._links[piece] for piece in pieces]).reshape(-1, len(places))
        allowed = free[:-1] & free[1:] & any(not unit.is_mark for unit in self._units[opening + 1 : closing])
        first, last = (_is_punctuation(self._units[at].text) for at in (opening + 1, closing - 1))
        is_sign = np.array([_is_punctuation(piece.text) and not (first or last) for piece in pieces], bool)
        gains = np.where(allowed, np.where(is_sign, 0, rows @ inside) - rows @ ~inside, -np.inf)
        if allowed.any() and gains.max() <= 0:  # The words went into a compound, or were dropped.
            best = np.argmax(np.where(allowed, rows @ inside - is_sign, -9))
            gains = np.where(np.arange(len(pieces)) == best, 1, -np.inf)
        start, end = _best_stretch(gains.tolist())
        while end - start > 1 and _is_punctuation(pieces[start].text) and not first:
            start += 1
        while end - start > 1 and _is_punctuation(pieces[end - 1].text) and not last:
            end -= 1
        while start < end < len(pieces) and allowed[end] and _is_glued(pieces[end - 1], pieces[end]):
            end += 1
        while 0 < start < end and allowed[start - 1] and _is_glued(pieces[start - 1], pieces[start]):
            start -= 1
        if start == end:
            self._insert(start := self._best_gap(opening), opening)
        else:
            pieces.insert(start, self._become(Piece("", pieces[start].before), opening))
            pieces[start + 1].before = ""
        pieces.insert(max(start, end) + 1, self._become(Piece(""), closing))

    def _mend_brackets(self, lost: Sequence[tuple[int, int]]) -> None:
        """Removes what is stray. Where a pair of brackets or quotes is lost, all of its kind are put in anew."""
        kinds = {self._units[start].text in QUOTES for start, _ in lost}
        pairs, lone = brackets.paired(self._pieces)
        again = {at for pair in pairs.items() for at in pair if (self._pieces[at].text in QUOTES) in kinds}
        kept: list[Piece] = []
        gap = None
        for at, piece in enumerate(self._pieces):
            if piece.is_stray or at in lone or at in again:
                self.repairs += [] if at in again else [Repair("removed", piece.text)]
                gap = gap or piece.before
                continue
            if gap is not None and kept and piece.text not in _CLOSERS:
                piece.before = piece.before or gap or (" " if would_merge(kept[-1].text, piece.text) else "")
            kept.append(piece)
            gap = None
        self._pieces = kept
        for start, end in lost:
            self._wrap(start, end)
            self.repairs.append(Repair("inserted", self._units[start].text + self._units[end].text))

    def _match_style(self, is_fragment: bool) -> None:
        """A label ends as its source does, and capitals stay capitals."""
        pieces, visible = self._pieces, [unit for unit in self._units if not unit.is_mark]
        language, source = self._numerals.target.base, "".join(unit.text for unit in visible)
        ending = re.search(r"(?::|\.\.\.|…)\Z", source) if visible[-1].kind is Kind.TEXT else None
        has_ending = "".join(piece.text for piece in pieces[-3:]).endswith((":", "：", "...", "…"))
        is_open = visible[-1].kind is not Kind.TEXT or visible[-1].is_word
        if (ending and not has_ending) or (is_open and (is_fragment or any(unit.is_opaque for unit in visible))):
            # A full stop may also stand before a span that was put at the end.
            last = next((piece for piece in reversed(pieces) if not piece.is_opaque and not piece.is_mark), None)
            if last and last.text in ".。" and len(pieces) > 1:
                pieces.remove(last)
            if ending:
                pieces.append(Piece(ending[0]))
                self._links[pieces[-1]] = 2.0 * np.array([unit is visible[-1] for unit in self._units])
        if pieces and pieces[0].kind is Kind.TERM and pieces[0].text.islower() and source[0].isupper():
            pieces[0].text = upper(pieces[0].text[0], language) + pieces[0].text[1:]
        for piece in pieces if in_capitals(self._units) else ():
            piece.text = upper(piece.text, language) if piece.kind in (Kind.TEXT, Kind.TERM) else piece.text

    def _tighten(self) -> None:
        """Spaces go outside a pair of tags, unless the source has them inside."""
        for left, right in zip(self._pieces, self._pieces[1:], strict=False):
            if left.origin in self._pairs and right.before and not self._units[left.origin + 1].before:
                left.before, right.before = right.before, ""
        for left, right in zip(self._pieces, [*self._pieces[1:], Piece(".")], strict=False):
            if left.kind is Kind.CLOSE and left.before and not self._units[left.origin or 0].before:
                left.before, right.before = "", right.before or ("" if right.text in _CLOSERS else " ")


def _term(written: str, targets: Sequence[str]) -> str:
    """The glossary decides the case of a name such as iPhone, and the sentence that of other words."""
    for term in targets:
        if term.casefold() == written.casefold() and not term.islower():
            return term
        if term.istitle() and written.find(term) > 0 and written[written.find(term) - 1].islower():
            return written.replace(term, term.lower())  # It ends a compound.
    return written


def _is_glued(left: Piece, right: Piece) -> bool:
    return not right.before and would_merge(left.text, right.text)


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
