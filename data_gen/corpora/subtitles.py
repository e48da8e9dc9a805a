"""SubRip and WebVTT subtitles. Their cues are paired by time, since translators divide a dialogue differently."""

import dataclasses
import html
import itertools
import re
from collections.abc import Iterator, Sequence

from data_gen.base.errors import UserError
from data_gen.corpora.batch import Fault, Reading, Row, gather
from data_gen.corpora.files import InputFile

_TIME = r"(?:(\d{1,3}):)?(\d\d?):(\d\d?)[,.](\d{1,3})"
TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}")
_MARKUP = re.compile(r"</?(?:[biuvc]|font|ruby|rt|lang)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE)
_MOST_SECONDS_APART = 0.7
_MOST_JOINED = 3
_LEAST_PAIRED = 0.7


@dataclasses.dataclass
class _Cue:
    line: int
    start: float
    end: float
    text: str = ""


def read(files: Sequence[InputFile]) -> Reading:
    rows = list(_paired(*(sorted(_cues(file), key=lambda cue: cue.start) for file in files)))
    if (paired := sum(not isinstance(row, Fault) for _, row in rows)) < _LEAST_PAIRED * len(rows):
        raise UserError(
            f"{files[0].name} and {files[1].name} are subtitles whose times differ: only {paired:,} of {len(rows):,} "
            "cues start and end together. Synchronise them in a subtitle editor, or give aligned text."
        )
    return Reading("subtitles; cues are paired by their times", gather(rows, 2))


def _cues(file: InputFile) -> Iterator[_Cue]:
    cue, lines = None, list[str]()
    for number, line in itertools.chain(file.lines(), [(0, "")]):
        timing = TIMING.match(line)
        if cue and (timing or not line.strip()):
            # Without a blank line between two cues, the number of the second comes before its times.
            spoken = lines[:-1] if timing and lines and lines[-1].isdecimal() else lines
            cue.text = html.unescape(_MARKUP.sub("", " ".join(spoken)))
            yield cue
            cue = None
        if timing:
            cue, lines = _Cue(number, _seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:])), []
        elif cue:
            lines.append(line.strip())


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _paired(sources: list[_Cue], targets: list[_Cue]) -> Iterator[Row]:
    """Pairs the shortest runs of cues that start and end together. Positions are those of the source's file."""
    runs = sorted(itertools.product(range(1, _MOST_JOINED + 1), repeat=2), key=sum)
    one = other = 0
    while one < len(sources) or other < len(targets):
        ahead = sources[one : one + _MOST_JOINED], targets[other : other + _MOST_JOINED]
        fitting = ((a, b) for a, b in runs if _together(ahead[0][:a], ahead[1][:b]))
        if run := next(fitting, None):
            texts = [" ".join(cue.text for cue in cues[:count]) for cues, count in zip(ahead, run, strict=True)]
            yield ahead[0][0].line, texts
        else:
            run = (1, 0) if ahead[0] and (not ahead[1] or ahead[0][0].start <= ahead[1][0].start) else (0, 1)
            yield (
                (ahead[0] or sources[-1:] or ahead[1])[0].line,
                Fault("cue_without_counterpart", ahead[run[1]][0].text),
            )
        one, other = one + run[0], other + run[1]


def _together(sources: list[_Cue], targets: list[_Cue]) -> bool:
    if not sources or not targets:
        return False
    # A short cue must not pass for its neighbour.
    shortest = min(cues[-1].end - cues[0].start for cues in (sources, targets))
    apart = max(abs(sources[0].start - targets[0].start), abs(sources[-1].end - targets[-1].end))
    return apart <= min(_MOST_SECONDS_APART, shortest / 2)
