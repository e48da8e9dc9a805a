"""Turns bytes into text: finds a file's encoding, and says what to do about bytes that do not fit it."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator

from data_gen.errors import UserError

# Stands for bytes that could not be decoded. It is half of a surrogate pair, so no valid text holds it.
UNDECODABLE = "\udfff"
codecs.register_error("lockstep-mark", lambda error: (UNDECODABLE, error.end))

_MIXED = "Other lines are, so no --encoding fits the whole file: mend this line"
# Almost any bytes pass for these, but real text in them has NULs.
_WIDE = [f"utf_{bits}{order}" for bits in (16, 32) for order in ("", "_le", "_be")]
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# These can spell half of a surrogate pair, which nothing could write out again.
_ESCAPING = ("utf-7", "unicode-escape", "raw-unicode-escape", "punycode")


def is_encoding(name: str) -> bool:
    try:
        # Python also lists codecs such as hex and idna, which cannot read a text file.
        bytes(4).decode(name, "replace")
        codecs.getincrementaldecoder(name)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(name).name not in _ESCAPING


def check_encoding(encoding: str) -> None:
    if not is_encoding(encoding):
        raise UserError(f"--encoding={encoding} is not a text encoding. Give one such as cp1252.")


def decode(blocks: Iterable[bytes], name: str, encoding: str | None, lenient: bool = False) -> Iterator[str]:
    """Turns bytes into text. Invalid bytes are an error, or become `UNDECODABLE` if `lenient`."""
    if encoding is not None:
        check_encoding(encoding)
    blocks = iter(blocks)
    head = b""
    for block in blocks:
        head += block
        if not any(bom.startswith(head) for bom in _BOMS):
            break
    encoding, head = _choose_encoding(head, encoding)
    decoder = codecs.getincrementaldecoder(encoding)("lockstep-mark")
    feeds = returns = 0
    previous = b""
    only_ascii, is_utf8 = not _is_wide(encoding), False
    for block in itertools.chain(filter(None, [head]), blocks, [b""]):
        if only_ascii and not block.isascii():
            # One flag covers every file, and the UTF-8 ones among them must not turn into mojibake.
            only_ascii, is_utf8 = False, _is_mostly_utf8(block)
            if is_utf8:
                encoding, decoder = "utf-8", codecs.getincrementaldecoder("utf-8")("lockstep-mark")
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            raise UserError(f"{name} is not {encoding} ({error}). Pass another --encoding.") from None
        if not lenient and (position := text.find(UNDECODABLE)) >= 0:
            feeds += text.count("\n", 0, position)
            line = 1 + (feeds if feeds or "\n" in text[:-1] else returns + text.count("\r", 0, position))
            advice = _MIXED if is_utf8 else f"{_encoding_advice(block or previous)}, or save the file as UTF-8"
            raise UserError(
                f"{name}, line {line}: the text is not valid {encoding}. {advice}. "
                "In a training corpus, --skip_undecodable drops such pairs."
            )
        feeds += text.count("\n")
        returns += 0 if feeds else text.count("\r")
        previous = block
        yield text


def _choose_encoding(head: bytes, given: str | None) -> tuple[str, bytes]:
    """The encoding of a file that starts with `head`, and `head` without its BOM."""
    for bom, encoding in _BOMS.items():
        if head.startswith(bom):
            return encoding, head[len(bom) :]
    if given is None or codecs.lookup(given).name == "utf-16":
        even, odd = head[0:4096:2], head[1:4096:2]
        for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
            if high.count(0) > max(3, len(high) / 8, 8 * low.count(0)) and not _has_narrow_lines(head, encoding):
                return encoding, head
        given = "utf-16-le" if given else "utf-8"
    return "utf-8" if _is_wide(given) and _has_narrow_lines(head, given) else given, head


def _is_wide(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def _has_narrow_lines(head: bytes, wide_encoding: str) -> bool:
    """Whether there are line ends, and none is written as that encoding writes them."""
    is_utf8 = head.isascii() or _is_mostly_utf8(head)
    return is_utf8 and b"\n" in head and not any(end.encode(wide_encoding) in head for end in "\r\n")


def _is_mostly_utf8(block: bytes) -> bool:
    """Judges by the lines beyond ASCII, so that a few damaged ones do not decide for the file."""
    text = codecs.getincrementaldecoder("utf-8")("lockstep-mark").decode(block)
    if UNDECODABLE not in text:
        return not text.isascii()
    damaged = [UNDECODABLE in line for line in re.split("[\r\n]", text) if not line.isascii()]
    return 2 * sum(damaged) <= len(damaged)


def _encoding_advice(block: bytes) -> str:
    import charset_normalizer  # Slow to import, and needed only for this message.

    sample = b"\n".join(line for line in block.split(b"\n") if not line.isascii())[:50_000]
    high_runs = re.findall(rb"[\x80-\xff]+", sample)
    # Detectors guess wildly from a few accents, and lone accents among ASCII letters are mostly Western.
    if sum(map(len, high_runs)) <= 1.5 * len(high_runs) and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", sample):
        likely = "cp1252"
    elif match := charset_normalizer.from_bytes(sample, cp_exclusion=None if b"\0" in block else _WIDE).best():
        likely = match.encoding
    else:
        return "Name its encoding with --encoding"
    alias = " (Windows Latin-1)" if likely == "cp1252" else ""
    return f"It may be {likely}{alias}: pass --encoding={likely}"
