"""Words whose spelling is unusual: names and keywords that must stay, and text in capitals or in Title Case.

A model's vocabulary tells which words it knows. It reads those in their usual case, and copies the others.
"""

import dataclasses
import functools
from collections.abc import Sequence

import regex

from app.translation.results import Repair, Translation
from app.translation.translator import UNREADABLE
from data_gen.text.languages import Language
from data_gen.text.segment import Kind
from data_gen.text.spans import Tokens, Unit

_DOTLESS_I = ("tr", "az")
# A reader must understand these, and by themselves they are no keywords.
_STRESSED = frozenset(["NOT", "NO", "NEVER", "ONLY", "MUST", "CANNOT", "ALWAYS", "WARNING", "CAUTION", "NOTE"])
_SCRIPTS = {"Hans": "Han", "Hant": "Han", "Jpan": "Han Hiragana Katakana", "Kore": "Hangul Han"}
_JOINING, _LONGEST_SPAN = {Kind.SYMBOL, Kind.PLACEHOLDER, Kind.VERBATIM}, 200
_ORDINARY = regex.compile(r"(?=.{1,800}\Z)(?![a-z].*-)(?=.*?\b\p{Ll}{4})(?:\p{L}\p{Ll}{0,40}+(?:,? |['’-]|[.!?]?\Z))++")
_NAME = regex.compile(r"\p{Lu}{2}|(?<!^Ma?|^M)\p{Ll}\p{Lu}")


def upper(text: str, language: str) -> str:
    # SS would make one word of Maße and Masse.
    text = text.replace("ß", "ẞ")
    return (text.replace("i", "İ") if language in _DOTLESS_I else text).upper()


def _lower(text: str, language: str) -> str:
    return (text.replace("İ", "i").replace("I", "ı") if language in _DOTLESS_I else text).lower()


def in_capitals(sentence: Sequence[Unit]) -> bool:
    """Whether it has no small letters. An acronym in a script without case, or a lone letter, does not count."""
    letters = "".join(unit.text for unit in sentence if unit.is_word or unit.kind is Kind.TERM).replace("ß", "")
    return letters.isupper() and sum(map(str.isupper, letters)) > max(1, len(letters) // 2)


def term_alone(unit: Unit, language: str) -> str:
    """The translation of a term that is a whole sentence, such as the label of a button."""
    target = unit.targets[0]
    if target.casefold() == unit.text.casefold():
        return target
    if in_capitals([unit]) and len(unit.text) > 3:
        return upper(target, language)
    return upper(target[0], language) + target[1:] if unit.text[0].isupper() and target.islower() else target


def is_ordinary(text: str, language: Language, tokens: Tokens) -> bool:
    """Whether it is one sentence of words that need none of the steps, as most lines are."""
    if not _ORDINARY.fullmatch(text):
        return False
    return text.isascii() or (not _own_letters(language).sub("", text) and tokens(text) < UNREADABLE)


def with_names(units: Sequence[Unit], language: Language, tokens: Tokens) -> list[Unit]:
    """Makes spans of names, keywords, other scripts and what the model cannot read. Neighbours become one."""
    is_shouted, result = in_capitals(units), list[Unit]()
    own = _own_letters(language) if not all(unit.text.isascii() for unit in units) else None
    has_own = bool(own) and any(unit.is_word and own.match(unit.text) for unit in units)  # type: ignore[union-attr]
    for unit in units:
        if unit.is_word:
            is_foreign = own and not own.match(unit.text) and (has_own or tokens(unit.text) > len(unit.text))
            is_name = not is_shouted and _NAME.search(unit.text) and tokens(unit.text) > 1
            if is_foreign or is_name or (own and tokens(unit.text) >= UNREADABLE):
                unit.kind = Kind.VERBATIM
        elif unit.kind is Kind.TEXT and not unit.text.isascii() and tokens(unit.text) >= UNREADABLE:
            unit.kind = Kind.SYMBOL
        kinds = {unit.kind, result[-1].kind} if result else set()
        is_phrase = kinds == {Kind.VERBATIM} and unit.before == " "
        if (is_phrase or (kinds and kinds <= _JOINING and not unit.before)) and len(result[-1].text) < _LONGEST_SPAN:
            last = result[-1]
            last.text, last.codes = last.text + unit.before + unit.text, last.codes + unit.codes
            last.kind = last.kind if len(kinds) == 1 else Kind.PLACEHOLDER
        else:
            result.append(unit)
        # Straight quotes around a span or a punctuation mark are part of it.
        is_quoted = len(result) > 2 and unit.text == result[-3].text == '"' and not (unit.before or result[-2].before)
        if is_quoted and result[-1] is unit and (result[-2].is_opaque or result[-2].text in ".,;:"):
            inner = result[-2]
            result[-3:] = [Unit(f'"{inner.text}"', result[-3].before, Kind.PLACEHOLDER, codes=inner.codes)]
    for unit in result:
        if unit.text in _STRESSED and not is_shouted:
            unit.kind, unit.shown = Kind.TEXT, unit.text.title() if unit is result[0] else unit.text.lower()
    _recase([unit for unit in result if unit.is_word or unit.kind is Kind.TERM], language.base, tokens, is_shouted)
    return result


def insist_on_names(units: Sequence[Unit], translation: str, language: Language) -> None:
    """A model may translate a name that it knows, but only into a name: NATO into OTAN. Else it becomes a span."""
    names = [unit for unit in units if unit.is_word and not unit.shown and _NAME.search(unit.text)]
    written = set(regex.findall(r"\p{L}+", translation)) if names and not in_capitals(units) else set()
    others = [word for word in written - {unit.text for unit in units} if _NAME.search(word)]
    for unit in names if written and not others else ():
        if unit.text not in written and _own_letters(language).match(unit.text):
            unit.kind = Kind.VERBATIM


def with_lost_capitals(translation: Translation[str], language: Language, tokens: Tokens) -> Translation[str]:
    """A model may lack a capital, as T5 lacks Ö. The language has few such, and the small word tells which it is."""
    if "\ufffd" not in translation.text:
        return translation
    import babel

    names = babel.Locale(language.base).territories.values() if babel.localedata.exists(language.base) else ()
    lacking, repairs = {name[0] for name in names if name[0].isupper() and tokens(name[0]) >= UNREADABLE}, []

    def spelt(word: regex.Match[str]) -> str:
        sizes = {letter + word[1]: tokens(letter.lower() + word[1]) for letter in lacking}
        if len(fewest := [form for form, size in sizes.items() if size == min(sizes.values())]) != 1:
            return word[0]
        repairs.append(Repair("inserted", fewest[0][0]))
        # Within a sentence, a word that the vocabulary knows with a small letter has one.
        return fewest[0].lower() if word.start() > 1 and sizes[fewest[0]] == 1 else fewest[0]

    text = regex.sub(r"(?<!\w)\ufffd(\p{Ll}+)", spelt, translation.text)
    return dataclasses.replace(translation, text=text, repairs=tuple(repairs))


@functools.cache
def _own_letters(language: Language) -> regex.Pattern[str]:
    scripts = _SCRIPTS.get(language.script, language.script).split()
    try:
        return regex.compile("[\\p{Common}" + "".join(rf"\p{{{script}}}" for script in scripts or ["L"]) + "]+")
    except regex.error:  # ISO 15924 has codes that Unicode lacks.
        return regex.compile(".")


def _recase(words: Sequence[Unit], language: str, tokens: Tokens, is_shouted: bool) -> None:
    """Title Case stays for a model that knows most of the words so, as one does that was trained on menus."""
    is_titled = len(words) > 2 and all(unit.text[0].isupper() for unit in words if len(unit.text) > 3)
    odd = words if is_shouted else [unit for unit in words[1:] if is_titled and unit.text.istitle()]
    better = {}
    for unit in odd:
        title, lower = unit.text[0] + _lower(unit.text[1:], language), _lower(unit.text, language)
        # A word that stands alone is more often a keyword, unless the model knows it well in its usual case.
        if tokens(best := min((lower, title), key=tokens)) < (tokens(unit.text) + is_shouted if words[1:] else 2):
            better[unit] = title if unit is words[0] else best
    for unit, shown in better.items() if is_shouted or len(better) > max(1, len(odd) // 2) else ():
        unit.shown = shown
