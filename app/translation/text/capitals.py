"""A model knows words in their usual case, so it reads those, and its translation is put into capitals."""

from collections.abc import Callable, Sequence

from app.translation.text.spans import Unit
from data_gen.text.segment import Kind

_DOTLESS_I = ("tr", "az")


def upper(text: str, language: str) -> str:
    # SS would make one word of Maße and Masse.
    text = text.replace("ß", "ẞ")
    return (text.replace("i", "İ") if language in _DOTLESS_I else text).upper()


def _lower(text: str, language: str) -> str:
    return (text.replace("İ", "i").replace("I", "ı") if language in _DOTLESS_I else text).lower()


def _words(sentence: Sequence[Unit]) -> list[Unit]:
    return [unit for unit in sentence if unit.is_word or unit.kind is Kind.TERM]


def in_capitals(sentence: Sequence[Unit]) -> bool:
    """Whether it has no small letters. An acronym in a script without case, or a lone letter, does not count."""
    letters = "".join(unit.text for unit in _words(sentence)).replace("ß", "")
    return letters.isupper() and sum(map(str.isupper, letters)) > max(1, len(letters) // 2)


def recase(sentences: Sequence[Sequence[Unit]], language: str, count_tokens: Callable[[list[str]], list[int]]) -> None:
    """Shows the model each oddly written word in the case that its vocabulary spells in the fewest tokens."""
    odd: list[tuple[Unit, bool, bool]] = []
    for sentence in sentences:
        words = _words(sentence)
        whole = in_capitals(words)
        titled = len(words) > 2 and all(
            unit.text[0].isupper() for unit in words if len(unit.text) > 3 or not unit.before
        )
        titled = titled and sum(unit.text.istitle() for unit in words) > max(2, len(words) // 2)
        for unit in words:
            is_first = unit is words[0]
            if (
                whole
                or (unit.text.isupper() and len(unit.text) > 2)
                or (titled and not is_first and unit.text.istitle())
            ):
                odd.append((unit, is_first, whole))
    if not odd:
        return
    forms = {text: (text[0] + _lower(text[1:], language), _lower(text, language)) for text in {u.text for u, *_ in odd}}
    spellings = sorted({*forms, *(form for pair in forms.values() for form in pair)})
    tokens = dict(zip(spellings, count_tokens(spellings), strict=True))
    for unit, is_first, whole in odd:
        title, lower = forms[unit.text]
        best = min((lower, title), key=tokens.__getitem__)
        saved = tokens[unit.text] - tokens[best]
        # Among small letters, capitals are more often an acronym than emphasis, so more must be saved.
        if saved >= (0 if whole else 1 if unit.text == title else tokens[best]):
            unit.shown = title if is_first else best
