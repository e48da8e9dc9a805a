"""Changes an HTML or XML start tag or declaration, and leaves the rest of it as it was written."""

import html
import re
from collections.abc import Callable

_DECLARED = re.compile(r"""\A(\s*<\?xml[^>]*encoding\s*=\s*["'])([\w.-]+)""")
_NAME = re.compile(r"<[^\s/>]*")
_ATTRIBUTE = re.compile(r"""([^\s/>=]+)(?:(\s*=\s*)("[^"]*"|'[^']*'|[^\s>]*))?""")


def change_attributes(tag: str, change: Callable[[str, str], str]) -> str:
    """`change(name, value)` gives each attribute's new value. Both values are escaped, but for their quotes."""

    def replace(found: re.Match[str]) -> str:
        name, equals, written = found.groups("")
        quote = written[:1] if written[:1] in ("'", '"') else ""
        old = written.removeprefix(quote).removesuffix(quote)
        if (new := change(name, old)) == old:
            return found[0]
        quote = quote or '"'
        return f"{name}{equals or '='}{quote}{new.replace(quote, html.escape(quote))}{quote}"

    start = len(_NAME.findall(tag)[0])
    return tag[:start] + _ATTRIBUTE.sub(replace, tag[start:])


def with_attribute(tag: str, name: str, value: str) -> str:
    value, start = html.escape(value), len(_NAME.findall(tag)[0])
    if name.lower() in (found[1].lower() for found in _ATTRIBUTE.finditer(tag, start)):
        return change_attributes(tag, lambda other, old: value if other.lower() == name.lower() else old)
    end = len(tag.removesuffix(">").removesuffix("/").rstrip())
    return f'{tag[:end]} {name}="{value}"{tag[end:]}'


def xml_encoding(head: str) -> str | None:
    found = _DECLARED.match(head)
    return found[2] if found else None


def declaring_utf8(text: str) -> str:
    return _DECLARED.sub(lambda found: found[0] if found[2].lower() == "utf-8" else f"{found[1]}UTF-8", text)
