"""Step 2: the ways to show a sentence to a model. A span that it has never seen is shown as one that it copies."""

import dataclasses
import html
import re
from collections.abc import Collection, Iterator, Sequence

from app.translation.translator import UNREADABLE, Advance, Translator
from data_gen.text.segment import TAUGHT_TAGS, Kind, mask
from data_gen.text.spans import QUOTES, SPACELESS, Tokens, Unit, tag_pairs

_NAMES = "John Tom Maria Martin Anna Paul David Peter Lisa Max Mario Miami Texas Toyota Nike Honda IBM NBA BMW DJ X Y Z"
# Not 11 or 12, which many languages write as words, nor 21 or 31, which some follow with a singular.
_NUMBERS = [str(number) for number in (*range(13, 21), *range(23, 30), 30, 32, 35, 36, 37, 38, 40, 45, 47, 48, 50)]
_TAGS = ("span", *TAUGHT_TAGS)
_COUNT = re.compile(r"#|\d.*|%n|%[^a-zA-Z(]*(\(.*\)[^a-zA-Z]*)?[lhz]*[diuf]\W*|\{[^,]*,\s*number.*", re.DOTALL)
_MOST_TOKENS = 2  # A span that the vocabulary spells in so few is one that the model has seen.

# Costs in nats.
_COPIED = 2.0  # The most for any token of a text that a model copies.
_LEFT_OUT = 2.5


@dataclasses.dataclass(frozen=True)
class StandIns:
    """What a model copies, the likeliest first. Its own scores tell, whether it was taught or not."""

    masks: list[str]
    names: list[str]
    numbers: list[str]
    tags: list[str]

    @classmethod
    def of(cls, model: Translator, advance: Advance) -> "StandIns":
        masks = [mask(number) for number in range(1, 10)]
        tags = {f"<{name}>13</{name}>": name for name in _TAGS}
        texts = [*_NAMES.split(), *_NUMBERS, *tags, probe := f"{masks[0]}."]
        texts = [text for text in texts if model.tokens(text) < UNREADABLE]
        found = model.score(texts, texts, advance)
        scores = {text: each.log_probabilities for text, each in zip(texts, found, strict=True)}
        # A model may know only whole sentences, so its surprise at the early end says nothing.
        copied = [text for text in texts if -scores[text][:-1].min(initial=0) < _COPIED]
        # Into another script, names are respelled, and numbers then serve for them too.
        names = [text for text in texts if text.isalnum()] or _NUMBERS
        names.sort(key=lambda text: round(2 * text.isdecimal() - float(scores[text][:-1].sum()), 1) if scores else 0)
        numbers = [text for text in names if text.isdecimal()]
        return cls(masks if probe in copied else [], names, numbers, [tags[text] for text in copied if text in tags])


@dataclasses.dataclass(frozen=True)
class Reading:
    """A sentence as the model gets it."""

    units: Sequence[Unit]
    shown: Sequence[str]  # For each unit; empty for one that is left out.
    cost: float = 0.0

    @classmethod
    def plain(cls, units: Sequence[Unit]) -> "Reading":
        return cls(units, list(map(_plain, units)))

    def text(self, without: Collection[int] = ()) -> str:
        if len(self.shown) == 1 and not without:
            return self.shown[0]
        parts: list[str] = []
        spaced = apart = False
        for index, (unit, shown) in enumerate(zip(self.units, self.shown, strict=True)):
            spaced = spaced or bool(unit.before) or unit.kind is Kind.SPACE
            apart = apart or unit.is_opaque or unit.kind is Kind.EMOJI or unit.tag_name == "br"
            apart = apart or (unit.kind is Kind.OPEN and index > 0 and self.units[index - 1].kind is Kind.CLOSE)
            if not shown or index in without:
                continue
            if parts and (spaced or (apart and would_merge(parts[-1], shown.lstrip("%")))):
                # The space before a word that was left out must not end up before a full stop.
                parts.append(" " if unit.before or shown not in ".,;:!?" else "")
            parts.append(shown)
            spaced, apart = False, unit.is_opaque
        return "".join(parts)

    def applied_to(self, others: Sequence[Unit]) -> str:
        """Another text, such as the translation of a similar sentence, with the same stand-ins for the same spans."""
        waiting: dict[str, list[str]] = {}
        for unit, shown in zip(self.units, self.shown, strict=True):
            if unit.is_opaque or unit.is_mark:
                waiting.setdefault(str(unit.segment), []).append(shown)
        shown_too = [
            (own.pop(0) if len(own) > 1 else own[0]) if (own := waiting.get(unit.text)) else _plain(unit)
            for unit in others
        ]
        return Reading(others, shown_too).text()


def first_reading(units: Sequence[Unit], stand_ins: StandIns, tokens: Tokens) -> Reading:
    """Numbers and terms are left as they are, since a model translates best what it has seen in training."""

    def is_unseen(unit: Unit) -> bool:
        if unit.is_opaque and (unit.codes or unit.text.islower() or (len(unit.text) < 4 and not unit.text.isalnum())):
            return not unit.shown  # It would translate the word of :name, and any vocabulary spells $1 in two pieces.
        return (unit.is_opaque or unit.kind is Kind.SYMBOL) and tokens(_plain(unit)) > _MOST_TOKENS

    hidden = [index for index, unit in enumerate(units) if is_unseen(unit)]
    return _reading(units, hidden, stand_ins.masks or stand_ins.names, stand_ins.numbers, stand_ins.tags)


def other_readings(first: Reading, missing: Sequence[int], stand_ins: StandIns) -> list[Reading]:
    """Step 4, for a sentence whose first translation failed the check. `missing` are the spans that it lacked."""
    distinct = {first.text(): first}
    for reading in _other_readings(first, missing, stand_ins):
        distinct.setdefault(reading.text(), reading)
    return [reading for text, reading in distinct.items() if text and reading is not first]


def _other_readings(first: Reading, missing: Sequence[int], stand_ins: StandIns) -> Iterator[Reading]:
    units, (masks, names, numbers, tags) = first.units, dataclasses.astuple(stand_ins)
    terms = [index for index in missing if units[index].kind is Kind.TERM]
    opaque = [i for i, unit in enumerate(units) if unit.is_opaque and first.shown[i] != unit.text]
    hidden = sorted({*opaque, *missing} - {*terms})
    # A model copies a word of the target language, and is taught to.
    yield _reading(units, hidden, masks or names, masks or numbers, tags, terms)
    yield _reading(units, hidden, names[not masks :], numbers[1:], tags[::-1], terms)
    yield _unquoted(_reading(units, sorted({*hidden, *terms}), numbers, numbers, tags, cost=1.0))
    if terms and masks:
        yield _reading(units, sorted({*hidden, *terms}), masks, numbers, tags, cost=_LEFT_OUT)
    # Without them, nothing would show whether the model had turned two arguments round.
    if hidden and sum(unit.is_ordered for unit in units) < 2:
        yield _unquoted(_reading(units, hidden, (), (), tags, terms, _LEFT_OUT * (1 + len(hidden))))


def _unquoted(reading: Reading) -> Reading:
    return dataclasses.replace(reading, shown=["" if text in QUOTES else text for text in reading.shown])


def _reading(
    units: Sequence[Unit],
    hidden: Sequence[int],
    names: Sequence[str],
    numbers: Sequence[str],
    tags: Sequence[str],
    terms: Sequence[int] = (),
    cost: float = 0.0,
) -> Reading:
    shown = ["" if index in hidden else _plain(unit) for index, unit in enumerate(units)]
    for index in terms:
        shown[index] = units[index].targets[0]
    taken = set(re.findall(r"[a-z]+|%?\d+", " ".join(shown).casefold()))
    for index in hidden:
        pool = [*numbers, *names] if _COUNT.fullmatch(units[index].text) else [*names, *numbers]
        shown[index] = next((word for word in pool if word.casefold() not in taken), "")
        taken.add(shown[index].casefold())
    for index, text in _shown_tags(units, tags).items():
        shown[index] = text
    return Reading(units, shown, cost)


def _shown_tags(units: Sequence[Unit], known: Sequence[str]) -> dict[int, str]:
    """Pairs that differ get different names, and their own where the model knows it. It sees all pairs or none."""
    pairs = sorted(tag_pairs(units).items())
    free, names = list(known), dict[str, str]()
    for start, _ in sorted(pairs, key=lambda pair: units[pair[0]].tag_name not in known):
        if (markup := str(units[start].segment)) not in names:
            if not free:
                return {}
            names[markup] = units[start].tag_name if units[start].tag_name in free else free[0]
            free.remove(names[markup])
    return {
        index: f"<{slash}{names[str(units[pair[0]].segment)]}>"
        for pair in pairs
        for index, slash in zip(pair, ("", "/"), strict=True)
    }


def _plain(unit: Unit) -> str:
    if unit.kind is Kind.SYMBOL:
        character = html.unescape(str(unit.segment)).replace("&&", "&")
        return character if not unit.codes or (len(character) == 1 and character.isprintable()) else ""
    return unit.shown or ("" if unit.is_mark else unit.text)


def would_merge(left: str, right: str) -> bool:
    """Whether two texts need a space between them to stay two words."""
    return all(edge.isalnum() and not SPACELESS.match(edge) for edge in (left[-1:], right[:1]))
