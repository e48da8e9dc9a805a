import contextlib
import errno
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import filelock
import pytest

import app.main
from app.runs.directory import Run
from app.runs.exchange import Exchange
from data_gen.base.errors import TemporaryError, UserError
from data_gen.dataset.writer import workspace
from data_gen.storage import locks, mounts
from data_gen.storage.store import Store


def test_writers_take_turns_though_each_removes_the_folder_that_it_made(tmp_path):
    data_dir = tmp_path / "data"

    def write(_):
        with locks.writing(data_dir), contextlib.closing((mark := data_dir / "mark").open("x")):
            time.sleep(0.005)
            mark.unlink()

    with ThreadPoolExecutor(4) as threads:
        assert len(list(threads.map(write, range(24)))) == 24
    assert not list(tmp_path.glob("data/*"))


@pytest.fixture
def networked(tmp_path, monkeypatch):
    """A folder that the table of mounts lists as NFS."""
    folder = tmp_path / "team share"
    folder.mkdir()
    point = str(folder.resolve()).replace(" ", "\\040")
    (tmp_path / "mounts").write_text(f"/dev/a / ext4 rw 0 0\nserver:/export {point} nfs4 rw 0 0\n")
    monkeypatch.setattr(mounts, "_MOUNTS", tmp_path / "mounts")
    assert mounts.is_networked(folder / "a" / "b") and not mounts.is_networked(tmp_path)
    return folder


def test_a_dead_machines_lock_is_waited_for_and_then_retryable(networked, monkeypatch):
    run, dead = Run(networked), filelock.FileLock(networked / ".lock", thread_local=False)
    dead.acquire()
    with monkeypatch.context() as patch, pytest.raises(TemporaryError, match="shows no sign of life"):
        patch.setattr(mounts, "SETTLING_SECONDS", 0)
        run.locked().__enter__()
    threading.Timer(1.5, dead.release).start()
    with run.locked():
        assert not dead.is_locked


def test_a_live_trainer_on_another_machine_is_not_waited_for(networked):
    with (
        Run(networked).locked(),
        Exchange(Run(networked)).alive("chief"),
        pytest.raises(UserError, match="is training in"),
    ):
        Run(networked).locked().__enter__()


def test_a_live_trainer_is_noticed_where_its_lock_holds_only_on_its_own_machine(networked):
    with Exchange(Run(networked)).alive("chief"), pytest.raises(UserError, match="is training in"):
        Run(networked).locked().__enter__()


def refusing(number, real=None, when=None):
    def call(*arguments):
        if when and not when(*arguments):
            return real(*arguments)
        raise OSError(number, os.strerror(number))

    return call


@pytest.mark.parametrize("take", [locks.writing, lambda folder: Run(folder).locked()], ids=["dataset", "run"])
@pytest.mark.parametrize(
    ("target", "fault", "message"),
    [
        ("fcntl.flock", refusing(errno.ENOSYS), "cannot lock a file .* Lustre needs"),
        ("fcntl.flock", refusing(errno.ENOLCK), "cannot lock a file"),
        ("os.replace", refusing(errno.ENOSYS), "cannot replace a file .* s3://"),
        ("os.replace", refusing(errno.EMFILE, os.replace, lambda old, _: Path(old).is_dir()), "cannot rename a folder"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_mount_that_lacks_an_operation_is_refused_at_once(tmp_path, monkeypatch, take, target, fault, message):
    monkeypatch.setattr(target, fault)
    with pytest.raises(UserError, match=message), take(tmp_path / "new"):
        pass
    assert not list(tmp_path.glob("new/.partial-*"))


def test_a_dataset_can_be_read_where_nothing_can_be_locked(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", refusing(errno.ENOSYS))
    with locks.using(tmp_path):
        assert (tmp_path / ".use.lock").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_volume_that_belongs_to_root_is_named_with_the_remedy():
    with tempfile.TemporaryDirectory() as volume:
        Path(volume).chmod(0o755)
        os.setresuid(1000, 1000, 0)
        try:
            with pytest.raises(UserError, match=f"{volume} belongs to user 0, and this process is user 1000.*chown"):
                workspace(Store(Path(volume) / "data" / "new")).__enter__()
        finally:
            os.setresuid(0, 0, 0)


def test_a_file_that_a_network_file_system_shows_late_is_waited_for_and_then_retryable(networked, monkeypatch):
    look = mock.Mock(side_effect=[False, OSError(errno.ESTALE, "Stale file handle"), True])
    assert mounts.becomes_visible(networked, look, seconds=0)
    assert not mounts.becomes_visible(networked.parent, lambda: False, seconds=0)
    monkeypatch.setattr(mounts, "SETTLING_SECONDS", 0)
    with pytest.raises(TemporaryError, match="still lacks what the chief wrote"):
        mounts.becomes_visible(networked, lambda: False, seconds=0)


def test_a_stale_handle_is_retryable_and_not_taken_for_damage(tmp_path, monkeypatch, capsys):
    (tmp_path / "manifest.json").touch()
    monkeypatch.setattr("app.main.prepare_process", lambda _verbose: None)
    monkeypatch.setattr(Path, "read_bytes", refusing(errno.ESTALE))
    assert app.main.run(["inspect", f"--data_dir={tmp_path}"]) == 128
    assert "out of reach" in capsys.readouterr().err
