"""Chooses among the entries of several memories, and translates with what it finds."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from app.translation.memory.entries import Entries, Entry, cleaned
from app.translation.memory.exact import carried_over, reframed
from app.translation.results import Match, Repair, Translation
from app.translation.text.path import TextPath
from app.translation.translator import Advance, Translator
from data_gen.text.segment import Kind, Segment

_LEAST_EXACT_PERCENT = 75  # With all its words the same, a source is at least so alike.
_TRIED_BELOW_BEST = 10


@dataclasses.dataclass(frozen=True)
class Memory:
    parts: tuple[Entries, ...] = ()  # Later ones win.
    guides: bool = False  # Whether the model was trained to read near matches.

    def with_pairs(self, pairs: Iterable[tuple[Segment, Segment]]) -> "Memory":
        entries = [Entry(str(source), str(target), source.declared.context) for source, target in pairs]
        return dataclasses.replace(self, parts=(*self.parts, Entries.of(entries))) if entries else self

    def translate(
        self,
        path: TextPath,
        model: Callable[[], Translator],
        segments: Sequence[Segment],
        labels: Sequence[str] = (),
        advance: Advance = lambda _: None,
    ) -> list[list[Translation[Segment]]]:
        """As `TextPath.translate`. An exact match is the only translation of its segment, and needs no `model`."""
        if not self.parts:
            return path.translate(model(), segments, labels, advance)
        found = self.look_up(segments, path)
        others = [number for number, each in enumerate(found) if not isinstance(each, Translation)]
        advance(len(segments) - len(others))
        matches = [each if self.guides else None for each in found if not isinstance(each, Translation)]
        labels = [labels[number] if labels else str(number) for number in others]
        rest = [segments[number] for number in others]
        translated = iter(path.translate(model(), rest, labels, advance, matches) if rest else ())
        return [[each] if isinstance(each, Translation) else next(translated) for each in found]

    def look_up(self, segments: Sequence[Segment], path: TextPath) -> list[Translation[Segment] | Match | None]:
        """For each segment, the translation from an entry with its words, or else the nearest match."""
        queries = [cleaned(str(segment)) for segment in segments]
        by_part = [entries.like(queries) for entries in self.parts]
        return [_best(segment, [part[n] for part in by_part], path) for n, segment in enumerate(segments)]


def _best(
    segment: Segment, by_memory: Sequence[Sequence[tuple[int, Entry]]], path: TextPath
) -> Translation[Segment] | Match | None:
    """An entry for another context comes last. Then the more alike wins, and then the later memory."""
    context, raw, text = segment.declared.context, str(segment), cleaned(str(segment))
    ranked = sorted(
        (
            (
                entry.context in ("", context),
                cleaned(entry.source) == text,
                percent == 100,
                memory,
                entry.context == context,
                entry.source == raw,
                place,
                percent,
                entry,
            )
            for memory, found in enumerate(by_memory)
            for place, (percent, entry) in enumerate(found)
        ),
        reverse=True,
    )
    if not ranked:
        return None
    *_, most, nearest = max(ranked, key=lambda each: each[-2])
    least = max(_LEAST_EXACT_PERCENT, most - _TRIED_BELOW_BEST)
    hopeful = [(percent, entry) for *_, percent, entry in ranked if percent >= least]
    for _, entry in hopeful:
        if translation := carried_over(entry, segment, path):
            is_doubtful = context and entry.context not in ("", context)
            match = Match(entry.source, entry.target, 0.99 if is_doubtful else 1.0)
            return Translation(translation, repairs=_remarks(segment, translation, path), match=match)
    for percent, entry in sorted(hopeful, key=lambda each: -each[0]):
        if (other := reframed(entry, segment, path.direction)) and (translation := carried_over(other, segment, path)):
            match = Match(entry.source, entry.target, min(percent, 99) / 100)
            return Translation(translation, repairs=_remarks(segment, translation, path), match=match)
    return Match(nearest.source, nearest.target, min(most, 99) / 100)


def _remarks(segment: Segment, translation: Segment, path: TextPath) -> tuple[Repair, ...]:
    """A person's translation is not changed, but one that has lost or gained a placeholder must be looked at."""
    sides = segment, dataclasses.replace(translation, declared=segment.declared)
    before, after = (sum(kind is Kind.PLACEHOLDER for *_, kind in path.parse(side).spans) for side in sides)
    return (
        () if before == after else (Repair("unmatched", f"{after} placeholders in the memory's entry, for {before}"),)
    )
