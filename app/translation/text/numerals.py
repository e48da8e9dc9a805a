"""Numbers written in digits, and the spellings that keep their value in another language."""

import dataclasses
import functools
import math
import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction

import babel.localedata
import babel.numbers

_SPACES = " \xa0\u202f\u2009"

# A date, a time, a fraction or a version is one number, so that its parts stay together.
NUMBER = (
    r"\d{4}-\d\d-\d\d(?!\d)"
    rf"|\d{{1,3}}(?:[{_SPACES[1:]}]\d{{3}}(?!\d))++(?:[.,]\d++)?"
    r"|\d++(?:[.,:/]\d++)*+"
)
SPACED_NUMBER = r"\d{1,3}(?: \d{3}(?!\d))++(?:,\d++)?"
_MYRIADS = dict(
    zip("十百千万萬亿億兆십백천만억조", [1, 2, 3, 4, 4, 8, 8, 12, 1, 2, 3, 4, 8, 12], strict=True)
)  # Powers of ten.
_AMOUNT = re.compile(rf"({NUMBER}) ?([{''.join(_MYRIADS)}]{{0,3}})")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")


@functools.cache
def writes_decimal_comma(language: str) -> bool:
    return babel.localedata.exists(language) and babel.numbers.get_decimal_symbol(language) == ","


def ascii_digits(text: str) -> str:
    """The same length as `text`."""
    return _OTHER_DIGIT.sub(lambda match: str(unicodedata.decimal(match[0])), text)


@dataclasses.dataclass(frozen=True)
class Numerals:
    source_lang: str
    target_lang: str

    def spellings(self, number: str) -> list[str]:
        """How a translation may write the number, in ASCII digits: as it is, or with the target's separators."""
        number = ascii_digits(number)
        (point, groups), (new_point, new_groups) = _separators(self.source_lang), _separators(self.target_lang)
        match = re.fullmatch(rf"([1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|\d+)(?:[{point}](\d+))?", number)
        if not match:
            return [number]
        whole, fraction = re.sub(r"\D", "", match[1]), f"{new_point}{match[2]}" if match[2] else ""
        if whole[0] == "0" or (whole == number and len(whole) < 5):  # A code, or perhaps a year.
            return [number, whole + fraction]
        grouped = f"{int(whole):,}"
        return [number, *(grouped.replace(",", mark) + fraction for mark in ("", *new_groups))]

    def unambiguous(self, number: str) -> str:
        """The number as it is, unless the target language would read another value in it, as German does in 1,500."""
        differ = writes_decimal_comma(self.source_lang) != writes_decimal_comma(self.target_lang)
        misread = differ and re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", number)
        return number.translate(str.maketrans(".,", ",.")) if misread else number

    def spaced(self, translation: str) -> list[str]:
        """The numbers whose thousands are grouped by ordinary spaces."""
        return re.findall(rf"(?<![\d.,]){SPACED_NUMBER}", translation) if writes_decimal_comma(self.target_lang) else []

    def rescaled(self, source: str, translation: str) -> dict[str, tuple[int, int]]:
        """Where the translation has each number whose value it writes with other digits, as in 3万 or 17 Uhr."""
        restated = {
            number: match.span()
            for number, pattern in _restatements(source)
            if (match := re.search(rf"(?<![\d.,:/])(?:{pattern})(?!\d|[.,:/]\d)", translation))
        }
        if not any(mark in source or mark in translation for mark in _MYRIADS):
            return restated
        found = {(key, bool(match[2])): match.span(1) for key, match in _amounts(translation, self.target_lang)}
        places = (
            (match[1], found.get((key, not match[2])) or found.get((key, True)))
            for key, match in _amounts(source, self.source_lang)
        )
        return restated | {number: place for number, place in places if place}


def _restatements(source: str) -> Iterator[tuple[str, str]]:
    """English numbers that other languages write with other digits, each with a pattern for those."""
    for match in re.finditer(r"(?<![\d.,:/])((1[01]|[1-9])(?:[:.](\d\d))?) ?p\.?m\b", source, re.IGNORECASE):
        yield match[1], f"{int(match[2]) + 12}" + (f"(?:[:.]| ?h ?){match[3]}" if match[3] else "(?:[:.]00)?")
    for match in re.finditer(r"(?<![\d.,:/])(\d\d?)/(\d\d?)/(\d{4})(?![\d/])", source):
        yield match[0], f"0?{int(match[2])}[./]0?{int(match[1])}[./]{match[3]}"
    for match in re.finditer(r"(?<![\d.,:/])(\d{1,3}) billion", source):
        yield match[1], rf"{match[1]}[.{_SPACES}]?000(?= mil)"


def _amounts(text: str, language: str) -> Iterator[tuple[Fraction, re.Match[str]]]:
    """Each number's value, apart from the powers of 1,000 that a word such as "million" may supply."""
    point, groups = _separators(language)
    for match in _AMOUNT.finditer(text):
        digits = re.sub(f"[{groups}]", "", ascii_digits(match[1])).replace(point, ".")
        if re.fullmatch(r"\d{1,20}(\.\d{1,20})?", digits) and (value := Fraction(digits)):
            value *= 10 ** sum(map(_MYRIADS.__getitem__, match[2]))
            yield value / Fraction(1000) ** math.floor(math.log10(value) / 3), match


def _separators(language: str) -> tuple[str, str]:
    """The decimal mark, and the marks that may group thousands."""
    return (",", f".{_SPACES}") if writes_decimal_comma(language) else (".", f",{_SPACES[1:]}")
