"""Changes an HTML or XML start tag, and leaves the rest of it as it was written, which no library's writer does."""

import html
import re

_NAME = re.compile(r"</?([^\s/>]*)")
_ATTRIBUTE = re.compile(r"""([^\s/>=]+)(?:(\s*=\s*)(?:(["']).*?\3|[^\s>]*))?""", re.DOTALL)


def name_of(tag: str) -> str:
    return _NAME.findall(tag)[0]


def with_attribute(tag: str, name: str, value: str) -> str:
    end = len(tag.removesuffix(">").removesuffix("/").rstrip())
    before, after, quote = f"{tag[:end]} {name}=", tag[end:], '"'
    for found in _ATTRIBUTE.finditer(tag, 1 + len(name_of(tag))):
        if found[1].lower() == name.lower():
            before, after, quote = tag[: found.end(1)] + (found[2] or "="), tag[found.end() :], found[3] or quote
            break
    return before + quote + html.escape(value, quote=False).replace(quote, html.escape(quote)) + quote + after
