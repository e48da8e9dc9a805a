"""Recognises a language in a column heading, a JSON key or a TMX attribute."""

import re

# The two-letter code, then the three-letter codes, the English name and the language's own.
_SPELLINGS = """
    ar ara arabic العربية; bg bul bulgarian български; bn ben bengali; ca cat catalan català;
    cs ces cze czech čeština; da dan danish dansk; de deu ger german deutsch; el ell gre greek ελληνικά;
    en eng english englisch anglais inglés; es spa spanish español; et est estonian eesti; fa fas per persian;
    fi fin finnish suomi; fr fra fre french français; he heb hebrew עברית; hi hin hindi; hr hrv croatian;
    hu hun hungarian magyar; id ind indonesian; is isl ice icelandic; it ita italian italiano;
    ja jpn japanese 日本語; ko kor korean 한국어; lt lit lithuanian; lv lav latvian;
    nl nld dut dutch nederlands;
    no nor norwegian norsk; pl pol polish polski; pt por portuguese português; ro ron rum romanian română;
    ru rus russian русский; sk slk slo slovak; sl slv slovenian; sr srp serbian; sv swe swedish svenska;
    sw swa swahili; ta tam tamil; th tha thai; tr tur turkish türkçe; uk ukr ukrainian українська;
    ur urd urdu; vi vie vietnamese; zh zho chi chinese 中文
"""
_CODES = {spelling: entry.split()[0] for entry in _SPELLINGS.split(";") for spelling in entry.split()}
_FILLERS = {"text", "sentence", "sentences", "segment", "lang"}
# A language with at most a script and a region: en, pt-BR, zho_Hans, English (US). Not "en el sur".
_SHAPE = re.compile(r"\w+([-_.]\w+){0,3}( text| sentences?)?( ?\([\w -]+\))?")


def subtags(label: str) -> list[str]:
    """The language's code and what qualifies it, in lower case; nothing if the label has another shape."""
    label = label.strip().casefold()
    if len(label) > 40 or not _SHAPE.fullmatch(label):
        return []
    words = [word for word in re.split(r"[-_. ()]+", label) if word and word not in _FILLERS]
    return [_CODES.get(words[0], words[0]), *words[1:]] if words else []


def is_language(label: str) -> bool:
    return any(code in _CODES for code in subtags(label)[:1])


def closeness(label: str, language: str) -> int:
    """2 if the label is the language, 1 if one is a variety of the other (en-GB and en), else 0."""
    found, wanted = subtags(label), subtags(language)
    shared = min(len(found), len(wanted))
    if not shared or found[:shared] != wanted[:shared]:
        return 0
    return 2 if found == wanted else 1
