import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from data_gen.base.errors import UserError
from data_gen.storage import atomic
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
