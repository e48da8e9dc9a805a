import bz2
import gzip
import lzma
import zipfile

import pytest
from hypothesis import given

from data_gen.base.errors import UserError
from data_gen.storage.decompression import zstd
from data_gen.text import lines
from data_gen.text.lines import decode, normalise, read_lines, read_verbatim, split_lines
from tests.data_gen.samples import TEXT, seeded

CLEAN = ["Grüße aus Köln", "", "你好 😀"]
JOINED = "\n".join(CLEAN) + "\n"
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "text").write_bytes(content)
        return tmp_path / "text"

    return save


def streamed(pieces):
    """The lines of a pipe that delivers these pieces, one a read."""
    return (normalise(line) for some in split_lines(decode(pieces, "stdin", None), "stdin") for line in some)


def test_only_a_line_feed_ends_a_line(saved):
    assert list(read_lines(saved("a\rb\nc\r\nd\u2028e\x0cf\x85g\x1ch\n".encode()))) == ["a b", "c", "d e f g h"]


def test_returns_end_no_line_before_a_line_feed_unless_it_is_the_last_character(saved):
    assert list(read_lines(saved(b"a\rb\rc\nd"))) == ["a b c", "d"]
    assert list(read_lines(saved(b"a\rb\r\n"))) == ["a b"]


def test_control_characters_go_and_what_follows_them_stays():
    assert normalise("\ufeff a\0b\x1a \x7f c\t\td\xa0\u200d\u200f ") == "ab c d\xa0\u200d\u200f"


@pytest.mark.parametrize(
    "content",
    [
        JOINED.encode("utf-8-sig"),
        JOINED.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + JOINED).encode("utf-16-be"),
        JOINED.encode("utf-32"),
        JOINED.rstrip().encode(),
        JOINED.replace("\n", "\r").encode(),
        JOINED.replace("\n", "\r").encode() + b"\n",
        "\r".join(CLEAN).encode() + b"\n",
        lzma.compress(JOINED.encode()[:3]) + bytes(4) + lzma.compress(JOINED.encode()[3:]) + bytes(4),
        *(compress(JOINED.encode()[:3]) + compress(JOINED.encode()[3:]) for compress in COMPRESSORS),
    ],
    ids=range(13),
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, content):
    assert list(read_lines(saved(content))) == read_verbatim(saved(content)) == CLEAN


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_compressed_file_that_was_cut_short_is_refused(saved, compress):
    with pytest.raises(UserError, match="cut short"):
        list(read_lines(saved(compress(JOINED.encode() * 99)[:-9])))


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_damaged_later_stream_is_not_taken_for_the_end(saved, compress):
    with pytest.raises(UserError, match="is damaged"):
        list(read_lines(saved(compress(b"a\n") + b"?" + compress(b"b\n")[1:])))


def test_a_spreadsheet_is_named_as_such(saved):
    with zipfile.ZipFile(path := saved(b""), "w") as archive:
        archive.writestr("sheet.xml", "<a/>")
    with pytest.raises(UserError, match="save it as CSV"):
        list(read_lines(path))


def test_invalid_bytes_are_reported_with_their_line_and_the_flags(saved):
    with pytest.raises(UserError, match=r"text, line 2: .*--encoding=cp1252.*--skip_undecodable"):
        list(read_lines(saved(b"ok\ncaf\xe9\n")))
    with pytest.raises(UserError, match=r"line 400001: .*--encoding"):
        list(read_lines(saved(b"ok\n" * 400_000 + "Съешь ещё этих мягких булок, да выпей чаю\n".encode("cp1251"))))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("谢谢", "gbk"),
        ("谢谢\n" * 99 + "谢谢", "gb18030"),
        ("谢谢\n小小\n你好", "gbk"),
        ("学校\n小时\n一些\n什么", "gbk"),
        ("치킨", "euc_kr"),
        ("Её\nДа\nНет", "cp1251"),
    ],
    ids=range(6),
)
def test_the_named_encoding_wins_where_the_text_also_fits_utf8(saved, text, encoding):
    assert text.partition("\n")[0].encode(encoding).decode("utf-8")
    assert list(read_lines(saved(f"{text}\n".encode(encoding)), encoding)) == text.split("\n")


@pytest.mark.parametrize("encoding", ["klingon", "hex", "idna", "utf-7", "a\0"])
def test_an_unknown_encoding_is_refused(saved, encoding):
    with pytest.raises(UserError, match="--encoding"):
        list(read_lines(saved(b"a\n"), encoding))


def test_references_lose_only_trailing_white_space(saved):
    assert read_verbatim(saved(b" a\t b \r\nc\rd\n")) == [" a\t b", "c\rd"]


def test_a_stream_yields_a_line_before_the_next_has_arrived():
    pipe = iter([b"a\n", b"b\n"])
    assert next(streamed(pipe)) == "a"
    assert list(pipe) == [b"b\n"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_stream_may_be_cut_anywhere(encoding):
    assert list(streamed(iter(bytes([byte]) for byte in JOINED.encode(encoding)))) == CLEAN


def test_an_endless_line_is_refused_without_reading_on(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 100)
    pipe = iter([b"a\n", *[b"x" * 60] * 9])
    with pytest.raises(UserError, match="stdin, line 2: the line has more than 100"):
        list(streamed(pipe))
    assert list(pipe)
    assert len(list(streamed(iter([b"only returns\r"] * 30)))) == 30


@seeded(150)
@given(TEXT.map("".join))
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)


def test_many_nuls_are_not_taken_for_utf16(saved):
    assert list(read_lines(saved(b"a\0b\n" * 9))) == ["ab"] * 9


def test_a_live_line_with_stray_returns_is_one_line_at_once():
    arrivals = iter(["a\rb\rc\n", "later\n"])
    assert next(split_lines(arrivals, "stdin", live=True)) == ["a\rb\rc"]
    assert next(arrivals) == "later\n"


@pytest.mark.parametrize(
    ("saved_as", "declared", "given"),
    [
        ("utf-8-sig", "latin-1", "cp1251"),
        ("utf-16", "utf-8", "cp1251"),
        ("latin-1", "ISO-8859-1", "cp1251"),
        ("utf-8", "UTF-8", "cp1252"),
        ("cp1252", None, "cp1252"),
        ("cp1252", "CHARSET", "cp1252"),
        ("utf-8", "utf-16", None),
        ("utf-8", "ASCII", None),
    ],
)
def test_a_bom_wins_then_the_declaration_then_the_flag(saved_as, declared, given):
    assert "".join(decode(["café\n".encode(saved_as)], "file", given, declared=declared)) == "café\n"


def test_bytes_that_belie_a_declaration_are_not_blamed_on_the_flag():
    with pytest.raises(UserError, match=r"line 1: .* correct the encoding that the file declares"):
        list(decode([b"caf\xe9\n"], "file", "cp1252", declared="utf-8"))


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "cp1251", "mac-roman"])
@pytest.mark.parametrize("blocks", [[b"ok\n", b"caf\xc3\xa9\n"], [b"caf\xc3", b"\xa9\n"]])
def test_utf8_under_an_encoding_of_single_bytes_is_refused(blocks, encoding):
    with pytest.raises(UserError, match=r"dev is UTF-8.* with a BOM, or change --encoding"):
        list(decode(blocks, "dev", encoding, lenient=True))
    with pytest.raises(UserError, match=r"dev is UTF-8.*the encoding that the file declares"):
        list(decode(blocks, "dev", None, declared=encoding))


def test_a_last_byte_that_could_begin_utf8_is_read_as_told():
    assert "".join(decode([b"caf\xe9"], "file", "cp1252")) == "café"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_utf16_and_utf32_without_a_bom_need_the_flag(saved, encoding):
    path = saved("Да\r\nНет\r\n".encode(encoding))
    assert list(read_lines(path, encoding)) == ["Да", "Нет"]
    for flag in (None, "utf-16"):
        with pytest.raises(UserError, match=r"--encoding.*utf-16-le"):
            list(read_lines(path, flag))
