import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from data_gen.base.errors import UserError
from data_gen.storage import atomic, decompression
from tests.data_gen.disk_events import disk_events


def write(path, content=b"new"):
    with atomic.output_file(path) as file:
        file.write(content)


def test_an_output_keeps_its_link_and_its_mode(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    write(link)
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_an_output_that_is_a_pipe_stays_one(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as threads:
        received = threads.submit(pipe.read_bytes)
        write(pipe)
    assert (received.result(), pipe.is_fifo()) == (b"new", True)


def test_an_interrupted_output_leaves_the_old_file_and_nothing_else(tmp_path):
    write(tmp_path / "out", b"old")
    with pytest.raises(KeyboardInterrupt), atomic.output_file(tmp_path / "out") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(("name", "cause"), [("", "is a folder"), ("file/below", "cannot be"), ("x" * 300, "too long")])
def test_an_impossible_output_names_its_flag(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=f"^--scores=.*{cause}"), atomic.output_file(tmp_path / name, "scores"):
        pass


def test_a_file_and_the_folders_made_for_it_are_on_the_disk_when_the_write_returns(tmp_path):
    with disk_events() as events:
        atomic.write_bytes(path := tmp_path / "a/b/file", b"new")
    assert {("sync", tmp_path), ("sync", tmp_path / "a")} <= set(events)
    assert events[-2:] == [("rename", path), ("sync", path.parent)]
    assert events[-3][0] == "sync" and events[-3][1].name.startswith(".partial-")


@pytest.mark.parametrize("writer", ["output_file", "atomic_directory"])
def test_what_a_killed_writer_left_is_deleted_by_the_next(tmp_path, writer):
    script = f"from data_gen.storage.atomic import *\nwith {writer}(Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "out"], check=False)
    assert len(list(tmp_path.glob(".partial-*"))) == 1
    with getattr(atomic, writer)(tmp_path / "out"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_that_is_written_meanwhile_stays_and_the_output_gets_another_name(tmp_path, existed):
    if existed:
        write(tmp_path / "de.po", b"old")
    with pytest.raises(UserError, match="changed while") as refusal, atomic.output_file(tmp_path / "de.po") as file:
        file.write(b"translated")
        write(tmp_path / "de.po", b"edited")  # Which must not take the live draft for a leftover.
    edited, aside = sorted(tmp_path.iterdir())
    assert (edited.read_bytes(), aside.read_bytes(), aside.suffix) == (b"edited", b"translated", ".po")
    assert str(aside) in str(refusal.value)


@pytest.mark.parametrize("suffix", decompression.SUFFIXES)
def test_an_output_is_compressed_as_its_name_says(tmp_path, suffix):
    write(path := tmp_path / f"de.po{suffix}", b"text" * 99)
    assert path.stat().st_size < 99
    assert b"".join(decompression.read_bytes(path)) == b"text" * 99


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.XLSX", "de.mo"])
def test_text_is_not_written_under_the_name_of_a_binary_format(tmp_path, name):
    with pytest.raises(UserError, match="would hold text"):
        write(tmp_path / name)
    assert not list(tmp_path.iterdir())
