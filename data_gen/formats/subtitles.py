"""SubRip and WebVTT subtitles. Their cues are paired by time, since translators divide a dialogue differently."""

import dataclasses
import html
import itertools
import re
from collections.abc import Iterator

from data_gen.base.errors import UserError
from data_gen.formats import Format, State, Unit
from data_gen.formats.file import File

_TIME = r"(?:(\d{1,3}):)?(\d\d?):(\d\d?)[,.](\d{1,3})"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}")
_MARKUP = re.compile(r"</?(?:[biuvc]|font|ruby|rt|lang)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE)
_MOST_SECONDS_APART = 0.7
_MOST_JOINED = 3
_LEAST_PAIRED = 0.7


@dataclasses.dataclass(kw_only=True)
class _Cue(Unit):
    start: float
    end: float


def _read(file: File) -> Iterator[_Cue]:
    cue, lines = None, list[str]()
    for number, line in itertools.chain(file.lines(), [(0, "")]):
        timing = _TIMING.match(line)
        if cue and (timing or not line.strip()):
            # Without a blank line between two cues, the number of the second comes before its times.
            spoken = lines[:-1] if timing and lines and lines[-1].isdecimal() else lines
            cue.texts = [html.unescape(_MARKUP.sub("", " ".join(spoken)))]
            yield cue
            cue = None
        if timing:
            start, end = _seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:])
            cue, lines = _Cue(number, ("text",), [], start=start, end=end), []
        elif cue:
            lines.append(line.strip())


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _align(source: File, target: File) -> list[Unit]:
    units = list(_paired(*(sorted(_read(file), key=lambda cue: cue.start) for file in (source, target))))
    if (paired := sum(not unit.state for unit in units)) < _LEAST_PAIRED * len(units):
        raise UserError(
            f"{source.name} and {target.name} are subtitles whose times differ: only {paired:,} of {len(units):,} "
            "cues start and end together. Synchronise them in a subtitle editor, or give aligned text."
        )
    return units


def _paired(sources: list[_Cue], targets: list[_Cue]) -> Iterator[Unit]:
    """Pairs the shortest runs of cues that start and end together. Positions are those of the source's file."""
    runs = sorted(itertools.product(range(1, _MOST_JOINED + 1), repeat=2), key=sum)
    one = other = 0
    while one < len(sources) or other < len(targets):
        ahead = sources[one : one + _MOST_JOINED], targets[other : other + _MOST_JOINED]
        fitting = ((a, b) for a, b in runs if _together(ahead[0][:a], ahead[1][:b]))
        if run := next(fitting, None):
            texts = [" ".join(cue.texts[0] for cue in cues[:count]) for cues, count in zip(ahead, run, strict=True)]
            yield Unit(ahead[0][0].line, ("source", "target"), texts)
        else:
            run = (1, 0) if ahead[0] and (not ahead[1] or ahead[0][0].start <= ahead[1][0].start) else (0, 1)
            line = (ahead[0] or sources[-1:] or ahead[1])[0].line
            yield Unit(line, ("text",), ahead[run[1]][0].texts, State.UNPAIRED)
        one, other = one + run[0], other + run[1]


def _together(sources: list[_Cue], targets: list[_Cue]) -> bool:
    if not sources or not targets:
        return False
    # A short cue must not pass for its neighbour.
    shortest = min(cues[-1].end - cues[0].start for cues in (sources, targets))
    apart = max(abs(sources[0].start - targets[0].start), abs(sources[-1].end - targets[-1].end))
    return apart <= min(_MOST_SECONDS_APART, shortest / 2)


FORMAT = Format(
    "subtitles",
    (".srt", ".vtt"),
    _read,
    recognises=lambda file: re.match(rf"WEBVTT|\d*{_TIMING.pattern}", file.start),
    align=_align,
)
