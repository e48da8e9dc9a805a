"""Mends the damage that earlier tools left in text."""

import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from data_gen.options import CERTAIN

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_ENTITY = re.compile(r"&(?:amp;)*#?[0-9A-Za-z]{1,24};")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")
_LEAST_TAGGED = 0.005  # Of the lines of a text that is markup.
_LEAST_ESCAPED = 0.002
_C1 = re.compile("[\x80-\x9f]")
_CP1252 = {code: bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(0x80, 0xA0)}
# What UTF-8's later bytes become in the one-byte encodings that ftfy knows. A no-break space may have become a space.
_CODECS = ("latin-1", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1257", "iso-8859-2", "mac-roman", "cp437")
_LATER_BYTES = "".join(bytes(range(0x80, 0xC0)).decode(codec, "ignore") for codec in _CODECS)
_MAYBE_MOJIBAKE = re.compile(f"[\x80-\u25ff\ufb01\ufb02](?:[{_LATER_BYTES}]|(?<=[ÂÃ]) )")
_BPE = re.compile(r"[^\s@]@@ ")
_PLACEHOLDER = re.compile(r"(?<![^\s(\"'])@@\w")  # As in @@name@@.
# A language tag may come first. The other blocks, U+2582 to U+2588, follow in a bar chart.
_SENTENCE_PIECES = re.compile(r"\s*(?:[<>_]\S+ )?▁ ?[^\s▁-█]")
_LOOSE_TOKEN = re.compile(r"""(?<!\S)([,.?!:;%()\[\]{}¿¡"„“”`']+|@-@|'\w+|\w+')(?!\S)""")
_SPLIT_APOSTROPHE = re.compile(r"(?<=[^\W\d_]) (['’])( ?)(?=[^\W\d_])")
_NEXT_MARK_CLOSES = re.compile(r"[^'’]*\w['’](?!\w)")
_LEAST_SPLIT = 0.0025  # Apostrophes a line, after one ending.
_LEAST_EXPLAINED = 0.8  # Of the lone marks. Where words end in an apostrophe too, nothing tells which to join.
_LEAST_FOLLOWED = 0.05  # Of the words with that ending.


def _without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def _joined(text: str) -> str:
    """Undoes the cuts of subword-nmt, SentencePiece, OpenNMT and WordPiece."""
    if "@@ " in text and _BPE.search(text) and not _PLACEHOLDER.search(text):
        return re.sub(r"(?<=\S)@@(?: |$)", "", text)
    if "▁" in text and _SENTENCE_PIECES.match(text):
        return text.replace(" ", "").replace("▁", " ").strip(" ")
    if "￭" in text:
        return re.sub(" ?￭ ?", "", text)
    return re.sub(r"(?<=\w) ##(?=\w)", "", text) if " ##" in text else text


def _unescaped(text: str, cautious: bool = False) -> str:
    """Between tags, an entity is the right way to write the characters that mean something there.

    A text that is not known to be escaped may be such markup, or speak of an entity, which then stands apart.
    """
    from ftfy.fixes import unescape_html

    def character(match: re.Match[str]) -> str:
        once = unescape_html(re.sub("(?:amp;)+", "amp;", match[0]))
        is_meant = once[0] in '<>&"' and (cautious or _TAG.search(text))
        return match[0] if is_meant or (cautious and not _in_word(match)) else unescape_html(once)

    return _ENTITY.sub(character, text)


def _in_word(match: re.Match[str]) -> bool:
    return match.string[match.start() - 1 : match.start()].isalnum() or match.string[match.end() :][:1].isalnum()


def is_escaped(texts: Sequence[str]) -> bool:
    """Whether these lines are plain text that was escaped, so that all their entities are damage."""
    found = [match for text in texts if "&" in text for match in _ENTITY.finditer(text)]
    if not found or sum(bool(_TAG.search(text)) for text in texts) > 2 + _LEAST_TAGGED * len(texts):
        return False
    if all(match[0] == "&amp;" for match in found):
        return not any(map(_BARE_AMPERSAND.search, texts))
    # Moses escapes quotes after it has split them from their words.
    others = [
        match for match in found if match[0] not in ("&lt;", "&gt;", "&amp;") and _unescaped(match[0]) != match[0]
    ]
    return sum(_in_word(each) or each[0] in ("&quot;", "&apos;") for each in others) > _LEAST_ESCAPED * len(texts)


def _recoded(text: str) -> str:
    import ftfy

    # ftfy's other repairs would change sound text: they straighten quotes and narrow Chinese punctuation.
    fixed = ftfy.fix_encoding(text, ftfy.TextFixerConfig(replace_lossy_sequences=False, fix_c1_controls=False))
    return text if fixed == _as_cp1252(text) else fixed


def _as_cp1252(text: str) -> str:
    return text.translate(_CP1252)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def split_endings(texts: Sequence[str]) -> set[str]:
    """The last letters of the words from which a tokeniser has split an apostrophe, each with one: {"t'", "qu'"}.

    Such an apostrophe stands alone, as a quotation mark may. But it does not come in twos, and follows few letters.
    """
    lines = [f" {text.lower()} ".split(" ") for text in texts if " ' " in text or " ’ " in text]
    if 3 * sum(sum(map(words.count, "'‘’")) % 2 for words in lines) <= len(lines):
        return set()
    split = [f" {word}" for words in lines for word, after in itertools.pairwise(words) if after in ("'", "’")]
    counts = collections.Counter(word[-size:] for word in split if word[-1].isalpha() for size in (1, 2))
    whole, least = f" {' '.join(texts).lower()} ", max(3, _LEAST_SPLIT * len(texts))
    ends = tuple(end for end, count in counts.items() if count >= max(least, _LEAST_FOLLOWED * whole.count(f"{end} ")))
    is_usual = sum(word.endswith(ends) for word in split) >= _LEAST_EXPLAINED * len(split)
    return {f"{end}'" for end in ends if is_usual}


def _with_apostrophes(text: str, endings: Collection[str]) -> str:
    def joined(match: re.Match[str]) -> str:
        before, after = f" {match.string[: match.start()]}"[-2:], match.string[match.end() :]
        is_split = any(f"{before[-size:].lower()}'" in endings for size in (1, 2))
        is_quote = (after[0].isupper() and not before.isupper()) or (not match[2] and _NEXT_MARK_CLOSES.match(after))
        return match[1] if is_split and not is_quote else match[0]

    first, *quoted = text.split("‘")
    parts = [_SPLIT_APOSTROPHE.sub(joined, first)]
    for part in quoted:  # Some mark must close each of these.
        mended = _SPLIT_APOSTROPHE.sub(joined, part)
        parts.append(mended if re.search(r"\s['’]|['’](?!\w)", mended) else part)
    return "‘".join(parts)


def _detokenised(text: str, language: str) -> str:
    """Moses's detokeniser is slow, so it sees a stand-in for each run of plain words, and few lines are then new."""
    parts = [part.strip() for part in _LOOSE_TOKEN.split(text)]
    outline = " ".join(part if number % 2 else "ǂ" for number, part in enumerate(parts) if part)
    if outline.count("ǂ") != len(runs := list(filter(None, parts[::2]))):
        return text
    between = _moses(outline, language).split("ǂ")
    return "".join(map(str.__add__, between, [*runs, ""]))


@functools.lru_cache(1 << 16)
def _moses(text: str, language: str) -> str:
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(language).detokenize(text.split(), unescape=False)


class _Repair(NamedTuple):
    mend: Callable[..., str]
    sign: re.Pattern[str]  # What a line that needs it must hold.


# In the order of repair: pieces can cut an entity, an entity can spell mojibake, and mojibake holds C1 controls.
REPAIRS = {
    "colour_codes": _Repair(_without_colours, _COLOUR),
    "pieces": _Repair(_joined, re.compile("@@ |▁|￭| ##")),
    "entities": _Repair(_unescaped, _ENTITY),
    "mojibake": _Repair(_recoded, _MAYBE_MOJIBAKE),
    "c1_controls": _Repair(_as_cp1252, _C1),
    "unicode_form": _Repair(composed, re.compile("[\u0300-\U0010ffff]+")),
    "apostrophes": _Repair(_with_apostrophes, re.compile(" ['’]")),
    "tokenised": _Repair(_detokenised, _LOOSE_TOKEN),
}


def repaired(texts: list[str], kinds: Collection[str], language: str = "") -> tuple[list[str], dict[str, list[int]]]:
    """The texts after these kinds of repair, and the indices of those that each kind changed.

    With CERTAIN among the kinds, an entity that may be meant stays. "apostrophes" needs `split_endings` among them.
    """
    texts, changed, whole = list(texts), dict[str, list[int]](), "\n".join(texts)
    arguments: dict[str, list[object]] = {
        "entities": [CERTAIN in kinds],
        "tokenised": [language],
        "apostrophes": [kinds],
    }
    for kind, (mend, sign) in REPAIRS.items():
        if kind not in kinds:
            continue
        changed[kind] = []
        if whole.isascii() and kind in ("mojibake", "c1_controls"):
            continue
        # One search of all lines is much quicker than one for each.
        if places := [match.start() for match in sign.finditer(whole)]:
            ends = np.cumsum(np.fromiter(map(len, texts), int) + 1)
            for index in np.unique(np.searchsorted(ends, places, "right")).tolist():
                if (mended := mend(texts[index], *arguments.get(kind, ()))) != texts[index]:
                    texts[index] = mended
                    changed[kind].append(index)
            whole = "\n".join(texts) if changed[kind] else whole
    return texts, changed
