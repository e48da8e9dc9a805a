"""The segments of an XLIFF unit, and what their states mean: the standard's, and those of Trados, memoQ and Phrase."""

import re
from typing import Any, NamedTuple

from data_gen.formats import State, xml_units

OWN, OWN_MACHINE = "lockstep", "lockstep:mt"  # How Lockstep signs what it writes.
BY_MACHINE = re.compile(r"(?i)(?<![a-z])(n?mt(?![a-z])|machine)")
MARKS = "//mrk[@mtype='seg']"  # Translation tools divide a paragraph into sentences with these.
_NEW = ("new", "needs-translation", "initial")
_REVIEWED = ("final", "signed-off", "reviewed")
_CONFIRMED = re.compile("Translated|Approved.*|.*Confirmed|Proofread|Ackk?nowledged")


class _About(NamedTuple):
    """What the segments of a unit share."""

    unit: Any
    data: dict[str, str]
    was_suggested: bool  # By Lockstep.


class Pair:
    """One segment. `target` is None where there is none, and so is `marked`, the element that bears the state."""

    def __init__(self, about: _About, source: Any, target: Any, marked: Any, trados: Any = None) -> None:
        self.unit, self.data, self._was_suggested = about
        self.source, self.target, self.marked = source, target, marked
        self.trados = trados  # Its <sdl:seg>.
        self.source_text, self.target_text = self.texts()
        self.state: str = _attribute(marked, "state")
        phrase = {"": "", "0": "Draft"}.get(self.unit.get("confirmed", ""), "Confirmed")
        self.status: str = self.unit.get("status", phrase) if trados is None else trados.get("conf", "Draft")
        self.is_approved = self.state in _REVIEWED or self.unit.get("approved") == "yes"
        self.is_locked = any(_attribute(each, "locked") in ("true", "locked") for each in (self.unit, trados))
        self.fault = self._fault()

    def texts(self, with_codes: bool = False) -> list[str]:
        sides = self.source, self.target
        return ["" if each is None else xml_units.text_of(each, self.data, with_codes) for each in sides]

    def _fault(self) -> State | None:
        """Why the target is not a translation that a person stands for."""
        source, target, is_confirmed = self.source_text, self.target_text, _CONFIRMED.fullmatch(self.status)
        # Symfony fills a new target with the source after two underscores.
        if not target.strip() or target == f"__{source}" or (target == source and self.status and not is_confirmed):
            return State.UNTRANSLATED
        if self.is_approved or is_confirmed:
            return None
        if self.state in _NEW:
            return State.UNTRANSLATED
        marks = [self.status, self.unit.get("trans-origin", ""), _attribute(self.trados, "origin")]
        # Lockstep wrote another state than `translated`, so a reviewer has set it.
        if self.state != "translated" or not self._was_suggested:
            marks += [_attribute(self.marked, "state-qualifier"), _attribute(self.marked, "substate")]
        if BY_MACHINE.search(" ".join(marks)):
            return State.MACHINE
        return State.FUZZY if self.status or self.state.startswith(("needs-", "rejected", "x-rejected")) else None


def pairs_of(unit: Any) -> list[Pair]:
    about = _About(unit, data_of(unit), any(each.get("origin") == OWN_MACHINE for each in unit.findall("alt-trans")))
    if unit.tag == "unit":
        return [Pair(about, each.find("source"), each.find("target"), each) for each in unit.findall("segment")]
    target = unit.find("target")
    whole = Pair(about, unit.find("source"), target, target)
    if unit.find("seg-source") is None:
        return [whole]
    sources, targets = (
        {mark.get("mid", ""): mark for mark in unit.iterfind(side + MARKS)} for side in ("seg-source", "target")
    )
    if not sources or (not targets and whole.fault is not State.UNTRANSLATED):
        return [whole]
    trados = {each.get("id", "").replace(" ", "_x0020_"): each for each in unit.iterfind("seg-defs/seg")}
    return [Pair(about, mark, targets.get(key), target, trados.get(key)) for key, mark in sources.items()]


def data_of(unit: Any) -> dict[str, str]:
    """The codes that XLIFF 2 keeps apart from the text."""
    return {each.get("id", ""): each.text or "" for holder in unit.findall("originaldata") for each in holder}


def context_of(unit: Any) -> str:
    contexts = (each for group in unit.findall("context-group") for each in group)
    stated = (each.text for each in contexts if re.search("msgctxt|key$", each.get("context-type", "")))
    return str(unit.get("resname") or unit.get("name") or next(stated, None) or "")


def _attribute(element: Any, name: str) -> str:
    return "" if element is None else str(element.get(name, ""))
