"""What a site generator reads in a page: front matter, and the tags of Jinja, Liquid, Go, Handlebars, ERB or PHP."""

import re

from data_gen.text.passages import Rewriter
from data_gen.text.segment import Code, Kind

# Outside its quotes a tag has no end tag, backtick or blank line, so `<code>{{</code>` or a script starts none.
_BODY = r"""(?>"[^"\n]{0,200}"|'[^'\n]{0,200}'|(?!</|\{[{%]|\n\n)[^`])+?"""
_FORMS = (
    # The page that this one extends puts such a block into an attribute.
    r"\{%[-\s]*block \w*(?:class|classes|type|_id|attrs|url)[-\s]*%\}[^<\n]{0,300}?endblock[^%\n]{0,99}%\}",
    r"\{%[-\s]*(?:comment|highlight)\b(?:(?!\{%[-\s]*(?:comment|highlight)\b).)*?end(?:comment|highlight)[-\s]*%\}",
    r"\{\{\{[^{}<]+\}\}\}",
    r"\{\{!--(?:(?!\{\{!--).)*?--\}\}",
    r"\{\{(?!\{)" + _BODY + r"\}\}",
    r"\{%" + _BODY + r"%\}",
    r"\{#-?\s(?:(?!\{#).)*?#\}",
    r"<%[-=#@!\s](?:(?!<%).)*?%>",
    r"<\?(?:php\b|=)(?:(?!<\?php|</(?:pre|code|textarea)>).)*?(?:\?>|\Z)",
)
TAG = re.compile("|".join(_FORMS), re.DOTALL)
FILLER = "\ufdd0"  # No character, and so neither a letter, a space nor punctuation.
_PRINTS = re.compile(
    r"<[%?]=|<\?php\s+(echo|print)\b|\{\{(?![-~\s]*([#/^>!%<]|(if|else|end|range|with|define|block|template)\b(?!\.)))"
)
FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(?!\n)(.*\n)*?(\1|\.\.\.)[ \t]*(\n|\Z)")
_FOR_READERS = re.compile(r"(?m)^(title|subtitle|description|summary) *[:=]")


def masked(text: str) -> str:
    """With a FILLER for each character of a tag, so that a parser sees none of its quotes and brackets."""
    shown = TAG.sub(lambda found: FILLER * len(found[0]), text)
    return re.sub(f"(<[a-zA-Z]+){FILLER}", r"\1 ", shown)  # It is no part of an element's name.


def code_of(tag: str) -> Code:
    """A value is a word of its sentence. No sentence goes across a condition or a loop."""
    return Code(tag, Kind.PLACEHOLDER if _PRINTS.match(tag) else Kind.BORDER)


def front_matter(text: str, rewriter: Rewriter) -> str:
    """The settings at the top, which stay as they are: only the generator knows which of them are text."""
    settings = found[0] if (found := FRONT_MATTER.match(text)) else ""
    if found := _FOR_READERS.search(settings):
        rewriter.warn(settings.count("\n", 0, found.start()) + 1, f"not translated: the {found[1]} is front matter")
    return settings
