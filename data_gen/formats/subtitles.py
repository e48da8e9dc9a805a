"""SubRip and WebVTT subtitles. Their cues are paired by time, since translators divide a dialogue differently.

The parser is our own: pysubs2 drops a cue's position, and takes WebVTT's notes and cue names for speech.
"""

import dataclasses
import html
import itertools
import re
from collections.abc import Iterator

from data_gen.base.errors import UserError
from data_gen.formats import DocumentFormat, Format, State, Unit
from data_gen.formats.file import File
from data_gen.text.passages import Rewriter
from data_gen.text.segment import Code, Kind, Part

_TIME = r"(?=\d+:\d+[,.:]\d)(?:(\d{1,3}):)?(\d\d?):(\d\d?)(?:[,.:](\d{1,9}))?"
_TIMES = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?!\S)")
_TAG = r"</?(?i:[biusvc]|font|ruby|rt|lang)\b[^<>]*>|<[\d:.]+>|\{(?:\\[^{}]*|/?[ibu])\}"
_DASH = re.compile(rf"(?:{_TAG}|\s)*(?:[-–—♪♫]+|>>)\s*")
_SENTENCE_END = re.compile(rf"[.!?。！？♪♫\])][\"”»]?(?:{_TAG}|\s)*$")
_WHOLE_LINES = re.compile(r"(<(\w)>)[^<>\n]*</\2>(?:\n\1[^<>\n]*</\2>)+")
_MOST_SECONDS_APART = 0.7
_MOST_JOINED = 3
_LEAST_PAIRED = 0.7


@dataclasses.dataclass(kw_only=True)
class _Cue(Unit):
    start: float
    end: float
    blocks: list[slice]  # The lines of its text, which may go on after a blank one.


def _parse(lines: list[str]) -> tuple[list[_Cue], list[int]]:
    """The cues, and the numbers of the lines that belong to none although they are no cue's number."""
    cues, strays, cue, counted = [], [], None, False
    is_webvtt = next(filter(str.strip, lines), "").startswith("WEBVTT")
    for place, (before, line, after) in enumerate(zip(["", *lines], lines, [*lines[1:], ""], strict=False)):
        follows_number, counted = (
            counted,
            line.strip().isdecimal() and (not before.strip() or bool(_TIMES.match(after))),
        )
        if times := _TIMES.match(line):
            start, end = _seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])
            cues.append(cue := _Cue(place + 1, ("text",), [], start=start, end=end, blocks=[]))
        elif not follows_number and (counted or not line.strip()):
            cue = None if is_webvtt else cue
        elif follows_number or not cue or re.match(r"\s*\d+:\d+:\d.*->", line):
            strays.append(place + 1)
            cue = None
        else:
            goes_on = cue.blocks and cue.blocks[-1].stop == place
            cue.blocks.append(slice(cue.blocks.pop().start if goes_on else place, place + 1))
    return cues, strays


def _read(file: File) -> Iterator[_Cue]:
    lines = [line.strip() for _, line in file.lines()]
    for cue in _parse(lines)[0]:
        cue.texts = [html.unescape(re.sub(_TAG, "", " ".join(line for each in cue.blocks for line in lines[each])))]
        yield cue


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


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


def _rewrite(text: str, rewriter: Rewriter) -> str:
    cues, strays = _parse(lines := text.split("\n"))
    if strays:
        raise rewriter.error(strays[0], "a cue's times are missing or damaged. Write 00:01:02,500 --> 00:01:04,000.")
    written, position = [], 0
    for block in (block for cue in cues for block in cue.blocks):
        written += [*lines[position : block.start], rewriter.translate(_parts("\n".join(lines[block])))]
        position = block.stop
    return "\n".join([*written, *lines[position:]])


def _parts(cue: str) -> list[Part]:
    """The lines of a cue are one passage, unless a sentence ends or another speaker begins."""
    opening, closing = "", ""
    if whole := _WHOLE_LINES.fullmatch(cue):  # Each line has italics of its own, and so will each new line.
        opening, closing = whole[1], f"</{whole[2]}>"
    lines = [line.removeprefix(opening).removesuffix(closing) for line in cue.split("\n")]
    parts: list[Part] = [Code(opening, Kind.BORDER)]
    for before, line in zip([None, *lines], lines, strict=False):
        dash = _DASH.match(line)
        if before is not None:
            parts.append(
                Code(f"{closing}\n{opening}", Kind.BORDER if dash or _SENTENCE_END.search(before) else Kind.WRAP)
            )
        start, end = dash.end() if dash else 0, len(line.rstrip("♪♫ "))
        parts += [Code(line[:start], Kind.BORDER)] if start else []
        parts += map(_part, re.split(f"({_TAG})", line[start:end]))
        if rest := line[max(start, end) :]:
            parts.append(Code(rest, Kind.BORDER) if rest.strip() else rest)
    return [*parts, Code(closing, Kind.BORDER)]


def _part(piece: str) -> Part:
    if not re.fullmatch(_TAG, piece):
        return piece
    if not (tag := re.match(r".(/?)([a-zA-Z]+)", piece)):
        return Code(piece, Kind.TAG)
    return Code(piece, Kind.CLOSE if tag[1] else Kind.OPEN, tag[2].lower())


FORMAT = Format(
    "subtitles",
    (".srt", ".vtt"),
    _read,
    recognises=lambda file: re.match(rf"WEBVTT|\d*{_TIMES.pattern}", file.start),
    align=_align,
    document=DocumentFormat("srt", (".srt",), _rewrite),
)
