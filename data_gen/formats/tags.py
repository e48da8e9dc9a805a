"""Changes an HTML or XML start tag, and leaves the rest of it as it was written, which no library's writer does."""

import html
import re
from collections.abc import Callable

from data_gen.formats.templates import FILLER

_NAME = re.compile(r"</?([^\s/>]*)")
_ATTRIBUTE = re.compile(rf"""([^\s/>={FILLER}]+)(?:(\s*=\s*)(?:(["'])(.*?)\3|([^\s>]*)))?""", re.DOTALL)


def name_of(tag: str) -> str:
    return _NAME.findall(tag)[0]


def with_attribute(tag: str, name: str, value: str) -> str:
    return with_value(
        tag, tag, name, lambda _, quote: html.escape(value, quote=False).replace(quote, html.escape(quote))
    )


def with_value(tag: str, shown: str, name: str, rewrite: Callable[[str, str], str]) -> str:
    """`rewrite` gets the value as it is written, and its quote. `shown` is the tag as the parser is to see it."""
    matches = [each for each in _ATTRIBUTE.finditer(shown, 1 + len(name_of(shown))) if each[1].lower() == name.lower()]
    for found in reversed(matches):  # Each branch of a template may have one.
        value, quote = tag[slice(*found.span(4 if found[3] else 5))], found[3] or '"'
        if (new := rewrite(value, quote)) != value:
            tag = tag[: found.end(1)] + (found[2] or "=") + quote + new + quote + tag[found.end() :]
    end = len(tag.removesuffix(">").removesuffix("/").rstrip())
    return tag if matches else f'{tag[:end]} {name}="' + rewrite("", '"') + f'"{tag[end:]}'
