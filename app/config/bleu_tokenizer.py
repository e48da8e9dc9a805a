"""Which of sacreBLEU's tokenizers can split some references. It is decided by their script, whatever their code."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from app.config.scoring import ScoringOptions
from data_gen.text.languages import Language

# Cantonese needs the Chinese tokenizer, and users write the country code jp for Japanese.
_TOKENIZED_AS = {"yue": "zh", "jp": "ja"}
_BY_LANGUAGE = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}  # As sacreBLEU chooses.
_BY_SPACES = ("none", "13a", "intl", "ko-mecab")

_LINES = 1000
_LETTER = regex.compile(r"[\p{L}\p{M}]")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_CJ = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_OTHER_UNSPACED = regex.compile(
    r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Tai_Tham}\p{Tai_Viet}\p{New_Tai_Lue}\p{Javanese}\p{Balinese}\p{Yi}]"
)
# Text that someone has split into words has fewer characters than these between spaces, on average.
_CJ_WORD, _OTHER_WORD = 3, 6


class Unsplit(NamedTuple):
    """References that a tokenizer would leave as whole phrases."""

    script: str  # Completes "the references look ...".
    tokenizer: str  # One that splits them, and needs no download.


def tokenizer_language(target_lang: str) -> str:
    language = Language(target_lang).base
    return _TOKENIZED_AS.get(language, language)


def unsplit(options: ScoringOptions, target_lang: str, references: Sequence[Sequence[str]]) -> Unsplit | None:
    """None if --tokenize, or else the language's tokenizer, can split the references."""
    tokenizer = options.tokenize or _BY_LANGUAGE.get(tokenizer_language(target_lang), "13a")
    lines = [line for reference in references for line in reference]
    text = " ".join(lines[:: len(lines) // _LINES + 1])
    if tokenizer in (*_BY_SPACES, "zh", "ja-mecab") and _is_unspaced(text, _OTHER_UNSPACED, _OTHER_WORD):
        return Unsplit("like Thai, Lao, Khmer, Burmese or another script without spaces", "char")
    if tokenizer in (*_BY_SPACES, "zh") and _is_unspaced(text, _CJ, _CJ_WORD):
        # The Chinese tokenizer does not split kana.
        needed = "char" if len(_KANA.findall(text)) > len(_CJ.findall(text)) / 5 else "zh"
        return None if needed == tokenizer else Unsplit("Chinese or Japanese", needed)
    return None


def substitute(options: ScoringOptions, target_lang: str, references: Sequence[Sequence[str]]) -> str | None:
    """The tokenizer that scores these references in place of the language's own, if any does."""
    found = None if options.tokenize else unsplit(options, target_lang, references)
    return found.tokenizer if found else None


def _is_unspaced(text: str, script: regex.Pattern[str], word: int) -> bool:
    count = len(script.findall(text))
    if not count or count <= len(_LETTER.findall(text)) / 3:
        return False
    return count > word * sum(bool(script.search(token)) for token in text.split())
