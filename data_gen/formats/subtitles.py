"""SubRip and WebVTT subtitles. Their cues are paired by time, since translators divide a dialogue differently.

SubRip has no standard. pysubs2 drops a cue's position and joins a damaged cue to the one before, so it is read here.
"""

import dataclasses
import html
import itertools
import re
from collections.abc import Iterator

from data_gen.base.errors import UserError
from data_gen.formats import DocumentFormat, Format, State, Unit
from data_gen.formats.file import File
from data_gen.formats.html_tree import check_language, refuse_long_numbers, text_parts
from data_gen.text.passages import Rewriter
from data_gen.text.segment import Code, Kind, Part

_TIME = r"(?=\d+:\d+[,.:]\d)(?:(\d{1,3}):)?(\d\d?):(\d\d?)(?:[,.:](\d{1,9}))?"
_TIMES = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?!\S)")
_DAMAGED_TIMES = re.compile(r"\s*\d+:\d+:\d+([,.]\d+\s*[-–—>]|.*->)")
_NOT_A_CUE = re.compile(r"\s*(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_INNER_TIME = re.compile(r"<\d+:[\d:.]+>")
_TAG = r"</?(?i:[biusvc]|font|ruby|rt|lang)\b[^<>]*>|<[\d:.]+>|\{(?:\\[^{}]*|/?[ibu])\}"
_DASH = re.compile(rf"(?:{_TAG}|\s)*(?:[-–—♪♫]+|>>)\s*")
_SENTENCE_END = re.compile(rf"[.!?。！？♪♫\])][\"”»]?(?:{_TAG}|\s)*$")
_WHOLE_LINES = re.compile(r"(<(\w)>)[^<>\n]*</\2>(?:\n\1[^<>\n]*</\2>)+")
_MOST_BYTES = 16 << 20
_MOST_SECONDS_APART = 0.7
_MOST_JOINED = 3
_LEAST_PAIRED = 0.7


@dataclasses.dataclass(kw_only=True)
class _Cue(Unit):
    start: float
    end: float
    blocks: list[slice]  # The lines of its text, which may go on after a blank one.


def _parse(lines: list[str]) -> tuple[list[_Cue], list[int]]:
    """The cues, and the numbers of the lines at which one lacks its times or has damaged ones."""
    first = next((place for place, line in enumerate(lines) if line.strip()), 0)
    return _webvtt(lines, first) if _is_webvtt(lines) else _subrip(lines)


def _is_webvtt(lines: list[str]) -> bool:
    return next(filter(str.strip, lines), "").lstrip().startswith("WEBVTT")


def _cue(lines: list[str], place: int, stop: int, start: float, end: float) -> _Cue:
    """The one whose times are at `place`."""
    runs = (
        list(run)
        for filled, run in itertools.groupby(range(place + 1, stop), lambda at: bool(lines[at].strip()))
        if filled
    )
    return _Cue(place + 1, ("text",), [], start=start, end=end, blocks=[slice(run[0], run[-1] + 1) for run in runs])


def _webvtt(lines: list[str], first: int) -> tuple[list[_Cue], list[int]]:
    """The library tells no places and passes over a damaged cue, so it is given one block at a time."""
    import webvtt

    cues, strays = [], []
    for filled, run in itertools.groupby(range(first, len(lines)), lambda at: bool(lines[at])):
        places = list(run)
        if not filled or not any(lines[at].strip() for at in places):
            continue
        timed = [at for at in places if "-->" in lines[at] and not _NOT_A_CUE.match(lines[at])]
        try:
            captions = webvtt.from_string("\n".join(["WEBVTT\n", *(lines[at] for at in places)])).captions
        except webvtt.errors.MalformedCaptionError:
            captions = []
        if len(captions) == len(timed) > 0 and (timed[0] - places[0] < 2 or _NOT_A_CUE.match(lines[places[0]])):
            for at, each in zip(timed, captions, strict=True):
                times = each.start_time.in_milliseconds() / 1000, each.end_time.in_milliseconds() / 1000
                cues.append(_cue(lines, at, at + 1 + len(each.lines), *times))
        elif not _NOT_A_CUE.match(lines[places[0]]) or (timed and places[0] == first):
            strays.append(1 + (timed or places)[0])
    return cues, strays


def _subrip(lines: list[str]) -> tuple[list[_Cue], list[int]]:
    """A cue's text goes on to the number of the next, even over a blank line."""
    timed = [place for place, line in enumerate(lines) if _TIMES.match(line)]
    starts = [_number_above(lines, place) for place in timed]
    cues, strays = [], [place + 1 for place in range(starts[0] if starts else len(lines)) if lines[place].strip()]
    strays = strays[1:2] if len(strays) > 1 and lines[strays[0] - 1].strip().isdecimal() else strays[:1]
    for start, place, stop in zip(starts, timed, [*starts[1:], len(lines)], strict=False):
        # The next number is missing below, and here it stands above a text: that cue has lost its times.
        following = str(int(lines[start]) + 1) if start < place else None
        for at in range(place + 1, stop):
            is_numbered = lines[at - 1].strip() == following != "".join(lines[stop : stop + 1]).strip()
            if _DAMAGED_TIMES.match(lines[at]) or (is_numbered and lines[at].strip() and not lines[at - 2].strip()):
                strays.append(at + 1)
                stop = _number_above(lines, at)
                break
        times = next(_TIMES.finditer(lines[place])).groups()
        cues.append(_cue(lines, place, stop, _seconds(*times[:4]), _seconds(*times[4:])))
    return cues, strays


def _number_above(lines: list[str], place: int) -> int:
    """The place of a cue's number, or of its times if it has none."""
    return place - 1 if place and re.fullmatch(r"\s*[0-9]{1,9}\s*", lines[place - 1]) else place


def _read(file: File) -> Iterator[Unit]:
    cues, strays = _parse(lines := file.whole_lines(_MOST_BYTES))
    for cue in cues:
        text = " ".join(line.strip() for each in cue.blocks for line in lines[each])
        cue.texts = [html.unescape(re.sub(rf"<rt\b[^<>]*>[^<>]*|{_TAG}", "", text))]
        yield cue
    yield from (Unit(line, ("text",), [lines[line - 1]], State.MALFORMED) for line in strays)


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


def _align(source: File, target: File) -> list[Unit]:
    sides = [list(_read(file)) for file in (source, target)]
    cues = (sorted((each for each in side if isinstance(each, _Cue)), key=lambda cue: cue.start) for side in sides)
    units = [*_paired(*cues), *(each for side in sides for each in side if each.state)]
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
    mark = "." if (is_webvtt := _is_webvtt(lines)) else ","
    if strays:
        example = f"00:01:02{mark}500 --> 00:01:04{mark}000"
        raise rewriter.error(strays[0], f"a cue's times are missing or damaged. Write {example}.")
    for place, line in enumerate(itertools.takewhile(bool, lines) if is_webvtt else ()):
        if stated := re.match(r"(Language: *)(\S+)", line):
            check_language(stated[2], place + 1, rewriter)
            lines[place] = stated[1] + rewriter.direction.target.tag
    written, position = [], 0
    for block in (block for cue in cues for block in cue.blocks):
        parts = _parts(source := "\n".join(lines[block]))
        if is_webvtt:
            refuse_long_numbers(source, block.start + 1, rewriter)
            parts = [each for part in parts for each in (text_parts(part) if isinstance(part, str) else [part])]
        translation = rewriter.translate(parts, block.start + 1, escaped=is_webvtt)
        written += [*lines[position : block.start], _in_order(source, translation)]
        position = block.stop
    return "\n".join([*written, *lines[position:]])


def _in_order(source: str, translation: str) -> str:
    """The times at which a cue's words appear must rise, wherever the words have moved."""
    times = iter(_INNER_TIME.findall(source))
    return _INNER_TIME.sub(lambda found: next(times, found[0]), translation)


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
            is_new = dash or re.match(r"<v[ .]", line) or _SENTENCE_END.search(before)
            parts.append(Code(f"{closing}\n{opening}", Kind.BORDER if is_new else Kind.WRAP))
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
    is_unmistakable=True,
    align=_align,
    document=DocumentFormat("srt", (".srt",), _rewrite, most_bytes=_MOST_BYTES),
)
WEBVTT = Format("WebVTT", document=DocumentFormat("vtt", (".vtt",), _rewrite, most_bytes=_MOST_BYTES))
