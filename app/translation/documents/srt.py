"""SubRip subtitles."""

import itertools
import re

from data_gen.text.passages import Broken, Rewriter
from data_gen.text.segment import Code, Kind, Part

_TIME = r"\d+:\d\d?:\d\d?(?:[,.:]\d{1,3})?"
_TIMES = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(\s|$)")
_TAG = r"</?(?i:[ibus]|font)\b[^<>]*>|\{(?:\\[^{}]*|/?[ibu])\}"
_DASH = re.compile(rf"(?:{_TAG}|\s)*(?:[-–—♪♫]+|>>)\s*")
_SENTENCE_END = re.compile(rf"[.!?。！？♪♫\])][\"”»]?(?:{_TAG}|\s)*$")
_WHOLE_LINES = re.compile(r"(<(\w)>)[^<>\n]*</\2>(?:\n\1[^<>\n]*</\2>)+")


def rewrite(text: str, rewriter: Rewriter) -> str:
    lines = text.split("\n")
    written = []
    for is_text, group in itertools.groupby(zip(_are_text(lines), lines, strict=True), lambda each: each[0]):
        block = "\n".join(line for _, line in group)
        written.append(rewriter.translate(_parts(block)) if is_text else block)
    return "\n".join(written)


def _are_text(lines: list[str]) -> list[bool]:
    """For each line, whether it is a cue's text, and not its number, its times or a blank."""
    found: list[bool] = []
    in_cue = False
    for place, (before, line, after) in enumerate(zip(["", *lines], lines, [*lines[1:], ""], strict=False)):
        is_times = bool(_TIMES.match(line))
        is_number = line.strip().isdecimal() and (bool(_TIMES.match(after)) or not before.strip())
        follows_number = bool(found) and not found[-1] and before.strip().isdecimal()
        is_stray = not in_cue and bool(line.strip()) and not is_number
        if not is_times and (follows_number or is_stray or re.match(r"\s*\d+:\d.*->", line)):
            raise Broken(place + 1, "a cue's times are missing or damaged. Write 00:01:02,500 --> 00:01:04,000.")
        in_cue |= is_times
        found.append(bool(line.strip()) and not is_times and not is_number)
    return found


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
    if not (tag := re.match(r".(/?)(\w+)", piece)):
        return Code(piece, Kind.TAG)
    return Code(piece, Kind.CLOSE if tag[1] else Kind.OPEN, tag[2].lower())
