import os
import sys

import pytest

from app.translation.streams import CHUNK_LINES, InputLines, open_output


@pytest.fixture
def pipe_to_stdin(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer


def test_a_pipe_yields_what_has_arrived_without_waiting_for_more(pipe_to_stdin):
    chunks = InputLines(None, None).chunks()
    pipe_to_stdin.write(b"one\ntw\xc3")
    assert next(chunks) == ["one"]
    pipe_to_stdin.write(b"\xb6\n" + b"x\n" * CHUNK_LINES + b"last")
    assert next(chunks) == ["twö", *["x"] * (CHUNK_LINES - 1)]
    pipe_to_stdin.close()
    assert list(chunks) == [["x"], ["last"]]


def test_a_terminal_yields_each_typed_line_and_ends_at_ctrl_d(monkeypatch):
    keyboard, terminal = os.openpty()
    with os.fdopen(terminal) as stdin, os.fdopen(keyboard, "wb", buffering=0) as keys:
        monkeypatch.setattr(sys, "stdin", stdin)
        chunks = InputLines(None, None).chunks()
        keys.write(b"Hello\n")
        assert next(chunks) == ["Hello"]
        keys.write(b"\x04")
        assert list(chunks) == []


@pytest.mark.parametrize(
    "content", ["a\rb\u2028c\x0cd\r\ne\n".encode("utf-8-sig"), "a b c d\r\ne".encode("utf-16"), b"a b\0 c d\re\r"]
)
def test_text_to_translate_is_read_as_a_corpus_is(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
    assert list(InputLines(str(tmp_path / "text"), None).chunks()) == [["a b c d", "e"]]


def test_lines_appended_while_reading_are_not_read_back(tmp_path):
    (file := tmp_path / "text").write_text("a\nb\n")
    lines = InputLines(str(file), None)
    file.write_text("a\nb\nA\nB\n")
    assert list(lines.chunks()) == [["a", "b"]]


def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (file := tmp_path / "out").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), open_output(str(file)) as output:
        output.write(b"half")
        raise KeyboardInterrupt
    assert (file.read_text(), list(tmp_path.iterdir())) == ("earlier", [file])


def test_links_and_pipes_stay_what_they_are(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "target")
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDWR), "rb", buffering=0) as reader:
        for path in (link, pipe):
            with open_output(str(path)) as output:
                output.write(b"text\n")
        assert reader.read(100) == (tmp_path / "target").read_bytes() == b"text\n"
    assert link.is_symlink() and pipe.is_fifo()
