"""Puts targets, states, notes and figures into the original bytes of an XLIFF file."""

import html
import re
from collections.abc import Iterator
from typing import Any

from data_gen.formats import catalogue
from data_gen.formats.tags import name_of, with_attribute
from data_gen.formats.xliff_codes import escape, plain
from data_gen.formats.xliff_segments import MARKS, OWN, OWN_MACHINE, Pair
from data_gen.formats.xml_units import Node
from data_gen.text.languages import Language
from data_gen.text.passages import Outcome

_MATCHES = 'xmlns:mtc="urn:oasis:names:tc:xliff:matches:2.0"'

Done = list[tuple[Pair, Outcome[str]]]


class Writer:
    def __init__(self, data: bytes, language: Language) -> None:
        self._data, self._language = data, language
        self._edits: list[catalogue.Edit[bytes]] = []
        self._tags: dict[Node, str] = {}  # Start tags that have changed.

    def text(self) -> str:
        tags = [(node.start, node.inside(self._data)[0], tag.encode()) for node, tag in self._tags.items()]
        return catalogue.spliced(self._data, self._edits + tags).decode()

    def set(self, node: Node, attributes: dict[str, str]) -> None:
        for name, value in attributes.items():
            self._tags[node] = with_attribute(self._tags.get(node, node.start_tag), name, value)

    def write(self, unit: Any, done: Done, *, empties: bool) -> None:
        """The target of a segment that failed stays as it is, unless the writer `empties` it."""
        written = [
            (p, outcome) for p, outcome in done if outcome.text is not None or (empties and p.target is not None)
        ]
        for pair, outcome in written:
            if pair.target is not None:
                self._fill(pair.target, outcome.text or "")
            self._mark(pair, outcome)
        missing = [(pair, outcome) for pair, outcome in written if pair.target is None]
        if missing and missing[0][0].source.tag == "mrk":
            self._add_marks(unit, missing)
        else:
            for pair, outcome in missing:
                self._add_target(pair, outcome, pair.source, outcome.text or "")
        (self._annotate_2 if unit.tag == "unit" else self._annotate_1)(unit, done)

    def _mark(self, pair: Pair, outcome: Outcome[str]) -> None:
        if pair.marked is not None:
            self.set(pair.marked, _state(pair, outcome))
        if pair.target is not None and not self._language.closeness(pair.target.get("lang", self._language)):
            self.set(pair.target, {"xml:lang": self._language.tag})
        if pair.trados is not None:
            self.set(pair.trados, {"conf": "Draft", "origin": "mt", "origin-system": "Lockstep"})
        for name, value in (("approved", "no"), (r"\w+:status", "MachineTranslated"), (r"\w+:trans-origin", "mt")):
            if found := re.search(rf"\s({name})\s*=", pair.unit.start_tag):
                self.set(pair.unit, {found[1]: value})

    def _add_target(self, pair: Pair, outcome: Outcome[str], after: Node, content: str) -> None:
        tag = f"<{_prefix(after)}target>"
        attributes = {"xml:space": space} if (space := pair.source.get("space")) else {}
        for name, value in (attributes | (_state(pair, outcome) if pair.marked is None else {})).items():
            tag = with_attribute(tag, name, value)
        self._edit(after.end, after.end, f"{self._indent(after)}{tag}{content}</{name_of(tag)}>")

    def _add_marks(self, unit: Any, missing: Done) -> None:
        """A target without any marks gets the whole frame of the segmented source."""
        texts = {pair.source: outcome.text or "" for pair, outcome in missing}
        target, segmented = unit.find("target"), unit.find("seg-source")
        if unit.find("target" + MARKS) is not None:
            marks = (f" {mark.start_tag}{text}</{name_of(mark.start_tag)}>" for mark, text in texts.items())
            self._edit(end := target.inside(self._data)[1], end, "".join(marks))
            return
        start, end = segmented.inside(self._data)
        spans = {mark: mark.inside(self._data) for mark in unit.iterfind("seg-source" + MARKS)}
        edits = [(a - start, b - start, texts.get(mark, "").encode()) for mark, (a, b) in spans.items()]
        content = catalogue.spliced(self._data[start:end], edits).decode()
        if target is None:
            self._add_target(*missing[0], segmented, content)
        else:
            self._fill(target, content)

    def _annotate_1(self, unit: Any, done: Done) -> None:
        """Version 1.2 has an attribute for a figure only on a suggestion, so each figure becomes one."""
        prefix, elements = _prefix(unit), list(_notes(unit, done, "from"))
        for pair, outcome in done:
            mark = f' mid="{html.escape(key)}"' if (key := pair.source.get("mid")) else ""
            for kind, percent, sides in _suggestions(pair, outcome):
                attributes = f'{mark} match-quality="{percent}%" origin="{OWN}:{kind}"'
                elements.append(f"<{prefix}alt-trans{attributes}>{sides}</{prefix}alt-trans>")
        last = [each for each in unit if each.tag in ("source", "seg-source", "target")][-1]
        self._edit(last.end, last.end, "".join(self._indent(last) + each for each in elements))
        self._remove(_outdated(unit.findall("note")))

    def _annotate_2(self, unit: Any, done: Done) -> None:
        matches, notes, before = [], list(_notes(unit, done, "category")), unit.findall("notes/note")
        declaration = "" if unit.find("matches") is None else f" {_MATCHES}"
        for pair, outcome in done:
            key = pair.marked.get("id", f"{OWN}-{pair.marked.start - unit.start}")
            for kind, percent, sides in _suggestions(pair, outcome):
                self.set(pair.marked, {"id": key})
                figure = "matchQuality" if kind == "mt" else "similarity"
                attributes = f'ref="#{html.escape(key)}" type="{kind}" {figure}="{percent}" origin="{OWN}"'
                matches.append(f"<mtc:match{declaration} {attributes}>{sides}</mtc:match>")
        self._append(unit, "matches", f"<mtc:matches {_MATCHES}>", matches)
        self._append(unit, "notes", f"<{_prefix(unit)}notes>", notes)
        self._remove(unit.findall("notes") if _outdated(before) == before and not notes else _outdated(before))

    def _append(self, unit: Any, name: str, tag: str, elements: list[str]) -> None:
        """To a list of XLIFF 2, which is made before the unit's own content if it is not there."""
        if elements and (holder := unit.find(name)) is not None and len(holder):
            self._edit(end := holder.inside(self._data)[1], end, "".join(elements))
        elif elements:
            first = next(each for each in unit if each.tag in ("notes", "originaldata", "segment", "ignorable"))
            start = first.start - len(indent := self._indent(first))
            self._edit(start, start, f"{indent}{tag}{''.join(elements)}</{name_of(tag)}>")

    def _indent(self, node: Node) -> str:
        before = self._data[max(0, node.start - 200) : node.start]
        return before[len(before.rstrip()) :].decode()

    def _fill(self, node: Node, content: str) -> None:
        if node.start_tag.endswith("/>"):
            self._tags[node] = re.sub(r"\s*/>\Z", ">", self._tags.get(node, node.start_tag))
            content += f"</{name_of(node.start_tag)}>"
        self._edit(*node.inside(self._data), content)

    def _remove(self, nodes: list[Node]) -> None:
        for node in nodes:
            self._edit(node.start - len(self._indent(node)), node.end, "")

    def _edit(self, start: int, end: int, new: str) -> None:
        self._edits.append((start, end, new.encode()))


def _state(pair: Pair, outcome: Outcome[str]) -> dict[str, str]:
    """The attributes of the element that bears the state. Trados has its own for each segment, and reads no other."""
    if pair.unit.tag == "unit":
        return {"state": "initial"} if outcome.text is None else {"state": "translated", "subState": OWN_MACHINE}
    if outcome.text is None:
        return {"state": "needs-translation"}
    qualifier = "exact-match" if outcome.match and outcome.match.percent == 100 else "mt-suggestion"
    return {} if pair.trados is not None else {"state": "needs-review-translation", "state-qualifier": qualifier}


def _notes(unit: Node, done: Done, author: str) -> Iterator[str]:
    for pair, outcome in done:
        which = f"{pair.source_text[:40]!r}: " if len(done) > 1 else ""
        for remark in outcome.remarks:
            yield f'<{_prefix(unit)}note {author}="{OWN}">{escape(which + remark)}</{_prefix(unit)}note>'


def _outdated(notes: list[Node]) -> list[Node]:
    """Those with which an earlier run left a segment untranslated."""
    return [n for n in notes if OWN in (n.get("from"), n.get("category")) and "not translated: " in (n.text or "")]


def _suggestions(pair: Pair, outcome: Outcome[str]) -> Iterator[tuple[str, int, str]]:
    """The kind, the figure and the content of each: the translation with its confidence, and the memory's entry."""

    def side(name: str, content: str) -> str:
        return f"<{_prefix(pair.unit)}{name}>{content}</{_prefix(pair.unit)}{name}>"

    if outcome.confidence is not None and outcome.text is not None:
        content = side("target", outcome.text)
        if pair.unit.tag == "unit":  # Its codes may refer to the unit's data, which a suggestion cannot reach.
            content = side("source", escape(pair.source_text)) + side("target", escape(plain(outcome.text)))
        yield "mt", round(100 * outcome.confidence), content
    if match := outcome.match:
        yield "tm", match.percent, side("source", escape(match.source)) + side("target", escape(match.target))


def _prefix(node: Node) -> str:
    return "".join(name_of(node.start_tag).rpartition(":")[:2])
