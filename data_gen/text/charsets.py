"""Turns bytes into text, in the encoding that the user names or in a Unicode form."""

import codecs
import functools
import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from data_gen.base.errors import UserError

# Stands for bytes that could not be decoded. It is half of a surrogate pair, so no valid text holds it.
UNDECODABLE = "\udfff"
codecs.register_error("lockstep-mark", lambda error: (UNDECODABLE, error.end))

_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# These can decode to half of a surrogate pair, which could not be written out again.
_ESCAPING = ("utf-7", "unicode-escape", "raw-unicode-escape", "punycode")
_MIXED = "Other lines are, so no --encoding fits the whole file: mend this line"

_warn_once = functools.cache(logging.getLogger(__name__).warning)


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


def decode(blocks: Iterable[bytes], name: str, given: str | None, lenient: bool = False) -> Iterator[str]:
    """`given` is the value of `--encoding`. Invalid bytes are an error, or become `UNDECODABLE` if `lenient`."""
    check_encoding(given := given or "utf-8")
    blocks, head, bom = iter(blocks), b"", "\ufeff".encode
    for block in blocks:
        head += block
        if not any(bom(form).startswith(head) for form in (*_WIDE, "utf-8")):
            break
    if marked := next((form for form in (*_WIDE, "utf-8") if head.startswith(bom(form))), None):
        head = head.removeprefix(bom(marked))
    encoding = marked or _without_bom(head, codecs.lookup(given).name)
    decoder = codecs.getincrementaldecoder(encoding)("lockstep-mark")
    feeds, returns, previous = 0, 0, b""
    only_ascii, is_utf8 = encoding not in _WIDE, False
    for block in itertools.chain(filter(None, [head]), blocks, [b""]):
        if only_ascii and not block.isascii():
            only_ascii, is_utf8 = False, _is_utf8(block, encoding, name)
            if is_utf8:
                encoding, decoder = "utf-8", codecs.getincrementaldecoder("utf-8")("lockstep-mark")
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            raise UserError(f"{name} is not {encoding} ({error}). Pass another --encoding.") from None
        if not lenient and (position := text.find(UNDECODABLE)) >= 0:
            feeds += text.count("\n", 0, position)
            line = 1 + (feeds if feeds or "\n" in text[:-1] else returns + text.count("\r", 0, position))
            advice = _MIXED if is_utf8 else f"{_advice(block or previous)}, or save the file as UTF-8"
            raise UserError(
                f"{name}, line {line}: the text is not valid {encoding}. {advice}. "
                "In a training corpus, --skip_undecodable drops such pairs."
            )
        feeds += text.count("\n")
        returns += 0 if feeds else text.count("\r")
        previous = block
        yield text


def _matches(sample: bytes, **limits: Any) -> Any:
    import charset_normalizer  # Slow to import, and a UTF-8 file does not need it.

    return charset_normalizer.from_bytes(sample, preemptive_behaviour=False, enable_fallback=False, **limits)


def _likeliest(sample: bytes, encodings: list[str], threshold: float = 99) -> str | None:
    """The encoding in which the sample reads best, and the first of equals. `threshold` is the most noise allowed."""
    # Each is rated alone, because among several the library stops at UTF-8 as soon as that reads well.
    rated = [
        (match, name)
        for name in encodings
        for match in _matches(sample.decode(name, "ignore").encode(name), cp_isolation=[name], threshold=threshold)
    ]
    return min(rated, key=lambda each: each[0])[1] if rated else None


def _without_bom(head: bytes, given: str) -> str:
    """Chooses between `given` and the wide forms. A form that would find none of the line ends is ruled out."""
    named, sample = [form for form in _WIDE if form.startswith(given)], head[:4096]
    # A stray NUL or two would make a short UTF-8 file look like UTF-16.
    if not named and (given != "utf-8" or sample.count(0) < 4 or _is_utf8(sample, given, "")):
        return given
    forms = [form for form in named or _WIDE if b"\n" not in head or re.search("[\r\n]", head.decode(form, "replace"))]
    # The sample's last character may be cut in two.
    valid = [form for form in forms if not re.search(f"[\0{UNDECODABLE}]", sample.decode(form, "lockstep-mark")[:-1])]
    if not named:
        return _likeliest(sample, [given], threshold=0.2) or _likeliest(sample, [given, *valid]) or given
    if not forms and (head.isascii() or _is_utf8(head, "utf-8", "")):
        return "utf-8"
    return _likeliest(sample, valid or forms) or named[0]


def _is_utf8(block: bytes, given: str, name: str) -> bool:
    """Whether a file is UTF-8, by its first block beyond ASCII. One `--encoding` covers every file of a command."""
    text = codecs.getincrementaldecoder("utf-8")("lockstep-mark").decode(block)
    lines = [line for line in re.split("[\r\n]", text) if not line.isascii()]
    valid = [line for line in lines if UNDECODABLE not in line]
    # A UTF-8 file may have a few damaged lines, and another file a few that are valid UTF-8 by chance.
    if not valid or 2 * len(valid) < len(lines):
        return False
    sample = "\n".join(dict.fromkeys(valid)).encode()
    if given == "utf-8" or UNDECODABLE in sample.decode(given, "lockstep-mark"):
        return True
    chosen = _likeliest(sample, [given, "utf-8"]) or given
    _warn_once("%s is valid both as %s and as UTF-8, and is read as %s.", name, given, chosen)
    return chosen == "utf-8"


def _advice(block: bytes) -> str:
    sample = b"\n".join(line for line in block.split(b"\n") if not line.isascii())[:50_000]
    matches = _matches(sample, cp_exclusion=None if b"\0" in block else list(_WIDE))
    if not (best := matches.best()):
        return "Name its encoding with --encoding"
    # A few accents fit many encodings equally well, and cp1252 is the commonest of them.
    if any("cp1252" in match.could_be_from_charset and match.chaos <= best.chaos for match in matches):
        return "It may be cp1252 (Windows Latin-1): pass --encoding=cp1252"
    return f"It may be {best.encoding}: pass --encoding={best.encoding}"
