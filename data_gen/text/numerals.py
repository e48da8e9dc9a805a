"""Numbers written in digits, and the spellings that keep their value in another language. The rules are CLDR's."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction

from data_gen.text.languages import Language

_SPACES = " \xa0\u202f\u2009"
_SIGN = r"""(?:(?<![^\s(\[=:;>"“„«»'])(?:[-−–][$€£]?)?(?:\.(?=\d+(?![.\d])))?(?=\d))?"""  # Also of -$5 and .5
# A date, a time, a fraction or a version is one number, so that its parts stay together.
_DIGITS = r"\d{4}-\d\d-\d\d(?!\d)|\d++(?:[.,:/]\d++)*+"
_DATE = re.compile(r"(\d\d?)([./])(\d\d?)\2(\d{4})")
_AFTERNOON = re.compile(r"(1[01]|[1-9])(?:[:.](\d\d))? ?p\.?m\b", re.IGNORECASE)
_VERSION = re.compile(
    r"(?:\b(?i:versi\w+|release|section|chapter|v\.?)|§|(?P<name>\w [A-Z]\w+|[A-Za-z][A-Z]\w*)) ?"
    r"(?:\d+\.[\d.]+,? ?(?:[a-z]{1,3} |[-–])?)*\Z"  # Earlier ones of a list.
)
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")


def ascii_digits(text: str) -> str:
    """The same length as `text`."""
    return text if text.isascii() else _OTHER_DIGIT.sub(lambda match: str(unicodedata.decimal(match[0])), text)


@dataclasses.dataclass(frozen=True)
class _Notation:
    """How a locale writes numbers."""

    point: str
    groups: str  # The marks that may group thousands, the usual one first.
    day_first: bool
    scales: dict[str, int]  # By word: million, Mio., 万.

    @functools.cached_property
    def pattern(self) -> re.Pattern[str]:
        """A number, with its sign and the words of its magnitude."""
        words = "|".join(_scale_pattern(word) for word in sorted(self.scales, key=len, reverse=True)) or "(?!)"
        spaces = re.escape("".join(mark for mark in self.groups if mark not in ".,"))
        grouped = rf"\d{{1,3}}(?:[{spaces}]\d{{3}}(?!\d))++(?:[.,]\d++)?"
        return re.compile(rf"(?P<digits>{_SIGN}(?:{grouped}|{_DIGITS}))(?P<scale>(?:[{_SPACES}-]?(?:{words})){{0,2}})")

    def value(self, number: re.Match[str]) -> Fraction | None:
        """None for what is no amount: a date, a code with leading zeros, or digits in another notation."""
        whole = rf"[1-9]\d{{0,2}}(?:[{self.groups}]\d\d\d?)*[{self.groups}]\d{{3}}|[1-9]\d*|0"
        parts = re.fullmatch(
            rf"([-−–]?)[$€£]?({whole}|(?=[.,]))(?:[{self.point}](\d+))?", ascii_digits(number["digits"])
        )
        if not parts or len(number["digits"]) > 40:
            return None
        value, rest = Fraction(f"0{re.sub('[^0-9]', '', parts[2])}.{parts[3] or 0}"), number["scale"]
        for word in sorted(self.scales, key=len, reverse=True):
            rest, count = re.subn(_scale_pattern(word), "", rest)
            value *= self.scales[word] ** count
        return -value if parts[1] else value


def _scale_pattern(word: str) -> str:
    if unicodedata.east_asian_width(word[0]) == "W":
        return word
    return rf"(?i:{re.escape(word)})" + (r"[^\W\d]{0,2}\b" if len(word) > 6 else r"(?!\w)")


@functools.cache
def _notation(language: Language, other: Language, *, abbreviated: bool = False) -> _Notation:
    """A language that CLDR lacks is taken to have the other one's separators, so that no number is respelt."""
    import babel  # Most lines have no number.

    names = [name for each in (language, other) for name in (each.replace("-", "_"), each.base)]
    name = next((name for name in names if babel.localedata.exists(name)), "root")
    locale, lengths = babel.Locale.parse(name), ["long", "short"][: 1 + abbreviated] if name in names[:2] else []
    symbols, scales = locale.number_symbols["latn"], {}
    for length in lengths:
        for patterns in locale.compact_decimal_formats.get(length, {}).values():
            for amount, form in patterns.items():
                parts = re.fullmatch(r"(0+)\s*([^\W\d_]+?)(?:'\.'|\.)?", getattr(form, "pattern", ""))
                if parts and (len(parts[2]) > 1 or unicodedata.east_asian_width(parts[2]) == "W"):
                    scales[parts[2]] = int(amount) // 10 ** (len(parts[1]) - 1)
    if "万" in scales or "萬" in scales:
        scales |= {"百": 100, "千": 1000}
    point, group = symbols["decimal"], symbols["group"]
    others = f".{_SPACES}" if point == "," else f"{_SPACES[1:]}{'’' + chr(39) if group in '’' + chr(39) else ''}"
    order = locale.date_formats["short"].pattern
    return _Notation(point, group + others, order.find("d") < order.find("M") or order.startswith("y"), scales)


@dataclasses.dataclass(frozen=True)
class Numerals:
    source: Language
    target: Language

    @property
    def _own(self) -> _Notation:
        return _notation(self.source, self.target)

    @property
    def _other(self) -> _Notation:
        return _notation(self.target, self.source, abbreviated=True)

    def in_source(self, text: str) -> Iterator[tuple[int, int]]:
        for number in self._own.pattern.finditer(text):
            yield number.span() if self._other.scales else number.span("digits")

    def is_version(self, number: str, before: str) -> bool:
        """Whether the words before it make it a name, as in version 2.100 or Python 3.10."""
        found = _VERSION.search(before) if re.fullmatch(r"\d+(?:\.\d+)+", number) else None
        return bool(found) and (not found["name"] or self._own.point == ".")  # type: ignore[index]

    def respelt(self, number: str) -> str:
        """The number as it is, unless the target's readers would see another value, as Germans do in 1,500."""
        own, other = self._own, self._other
        date = _DATE.fullmatch(number) if self.source != "en" else None  # Plain English has both orders.
        if date and date[2] == "/" and own.day_first != other.day_first and max(int(date[1]), int(date[3])) <= 12:
            return f"{date[3]}/{date[1]}/{date[4]}"
        if not (found := own.pattern.fullmatch(number)) or (value := own.value(found)) is None:
            return number
        if found["scale"] and value.denominator == 1:
            return f"{int(value):,}".replace(",", other.groups[0])
        copy = other.pattern.fullmatch(number)
        if re.fullmatch(r"[-−–]?[1-9][0-9]{0,2}[.,][0-9]{3}", number) and copy and other.value(copy) != value:
            return number.replace(number[-4], other.point if number[-4] == own.point else other.groups[0])
        return number

    def place(self, number: str, after: str, translation: str) -> tuple[int, int] | None:
        """Where the translation first has the number's value. `after` is the text that follows it in the source."""
        own, other = self._own, self._other
        if not (found := own.pattern.fullmatch(number)):
            return None
        value, digits = own.value(found), ascii_digits(number).translate(str.maketrans("−–", "--"))
        for written in other.pattern.finditer(translation):
            text = ascii_digits(written["digits"]).translate(str.maketrans("−–", "--"))
            if value is not None and other.value(written) == value:
                return written.span()
            # A word of magnitude may translate one that is no part of the number, as in 5m or 5 bn.
            is_scaled = written["scale"] and not re.match(r" ?(?:[kKmM]n?|[bB]n?|tn)\b|\W.{0,4}\d", after)
            if not is_scaled and (text == digits or self._restates(digits, after, text)):
                return written.span("digits")
            if " " in text and digits in (parts := text.split(" ")):  # Two numbers, which looked like one.
                start = written.start() + sum(len(part) + 1 for part in parts[: parts.index(digits)])
                return start, start + len(digits)
        return None

    def _restates(self, number: str, after: str, text: str) -> bool:
        """Whether other digits give the same day, or the same time of day."""
        if (date := _DATE.fullmatch(number)) and (written := _DATE.fullmatch(text)):
            order = 1 if self._own.day_first == self._other.day_first else -1
            return [*[int(date[1]), int(date[3])][::order], date[4]] == [int(written[1]), int(written[3]), written[4]]
        if time := _AFTERNOON.match(number + after):
            return bool(re.fullmatch(rf"{int(time[1]) + 12}" + (f"[:.]{time[2]}" if time[2] else "([:.]00)?"), text))
        return False
