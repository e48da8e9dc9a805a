"""Compression, encodings and line ends."""

import bz2
import encodings.aliases
import functools
import gzip
import itertools
import lzma

from hypothesis import given
from hypothesis import strategies as st

from data_gen.storage.decompression import read_blocks, zstd
from data_gen.text.lines import decode, normalise, read_lines, split_lines
from tests.data_gen.samples import seeded
from tests.fuzz.inputs import damaged, jumble, may_refuse

# Without its optional checksum, zstd itself cannot tell that a byte has changed.
checked_zstd = functools.partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1})
COMPRESSORS = [functools.partial(gzip.compress, mtime=0), bz2.compress, lzma.compress, checked_zstd]
PARTS = [b"the first part\n" * 3, b"the second part\n" * 3]
ENCODINGS = sorted({*encodings.aliases.aliases.values(), "unicode_escape", "raw_unicode_escape", "punycode", "idna"})
BYTES = [
    *(b"\n", b"\r", b"\0", b"a", b" ", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf", b"\xc3\xbc", b"\xfc", b"\x81"),
    *(b"\xed\xa0\x80", b"\x00\xd8", b"a\0" * 5, b"+2AA-", b"\\ud800", b"\x1b$B", b"\x1f\x8b", b"-"),
]


def lines_of(content, size, encoding=None):
    blocks = (content[start : start + size] for start in range(0, len(content), size))
    return list(itertools.chain.from_iterable(split_lines(decode(blocks, "text", encoding), "text")))


@seeded(150)
@given(st.sampled_from(COMPRESSORS), st.data())
def test_a_damaged_archive_is_read_whole_or_not_at_all(tmp_path, compress, data):
    first, second = map(compress, PARTS)
    content = data.draw(damaged(first + second, start=10))  # The first bytes are what says that it is an archive.
    (tmp_path / "whole").write_bytes(first + second)
    assert b"".join(read_blocks(tmp_path / "whole")) == b"".join(PARTS)
    (tmp_path / "text").write_bytes(content)
    with may_refuse(valid=content in (first, first + second)):
        assert b"".join(read_blocks(tmp_path / "text")) == b"".join(PARTS[:1] if content == first else PARTS)


@seeded(150)
@given(
    st.lists(st.sampled_from(BYTES) | st.binary(max_size=2), max_size=12).map(b"".join),
    st.sampled_from([None, "utf-16", "utf-32", "utf-7", "unicode_escape"]) | st.sampled_from(ENCODINGS),
)
def test_any_bytes_in_any_encoding_give_lines_of_valid_text(tmp_path, content, encoding):
    (tmp_path / "text").write_bytes(content)
    with may_refuse(valid=encoding is None and content.isascii() and b"\0" not in content):
        for line in read_lines(tmp_path / "text", encoding):
            assert line.encode().decode() == normalise(line) == line


@seeded(100)
@given(st.lists(jumble(["a dog", " ", "Tür", "\0", "犬", "😀"], 5), min_size=1, max_size=4))
def test_utf8_comes_back_without_its_nuls(tmp_path, lines):
    (tmp_path / "text").write_bytes("".join(f"{line}\n" for line in lines).encode())
    assert list(read_lines(tmp_path / "text")) == list(map(normalise, lines))


@seeded(100)
@given(jumble(["a", "ü", "😀", " ", "\r", "\r", "\n", "\r\n"]), st.sampled_from(["utf-8", "utf-16"]), st.integers(1, 9))
def test_lines_lose_nothing_and_do_not_depend_on_how_the_bytes_arrive(text, encoding, size):
    lines = lines_of(text.encode(encoding), size)
    assert lines == lines_of(text.encode(), 1000)
    assert "\n".join(lines).split() == text.split()
    if text.count("\n") > 1:
        assert lines == text.removesuffix("\n").split("\n")


@seeded(100)
@given(
    st.lists(jumble(["a dog", " ", "Tür", "Ċ", "犬", "😀"], 5).map(normalise), min_size=1, max_size=4),
    st.sampled_from(["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_text_comes_back_in_the_encoding_that_is_named(tmp_path, lines, encoding, end):
    lines = ["Größe und Maße", *lines]
    (tmp_path / "text").write_bytes("".join(line + end for line in lines).encode(encoding))
    assert list(read_lines(tmp_path / "text", encoding)) == lines
