"""A term base as a glossary takes it: with all synonyms, where a corpus has only the preferred terms."""

from collections.abc import Iterator
from typing import NamedTuple

from data_gen.formats import tbx
from data_gen.formats.file import File


class Terms(NamedTuple):
    usable: list[str]  # The preferred ones first.
    rejected: list[str]


def concepts(file: File) -> Iterator[tuple[int, dict[str, Terms]]]:
    """Each entry's line, and its terms by language."""
    for line, languages in tbx.entries(file):
        yield line, {language: _sorted_out(terms) for language, terms in languages.items()}


def _sorted_out(terms: list[tbx.Term]) -> Terms:
    return Terms(
        [each.text for each in terms if not each.is_rejected], [each.text for each in terms if each.is_rejected]
    )
