import concurrent.futures
import email.utils
import gzip
import hashlib
import os
import random
import time
import types

import pytest

from app.main import run
from data_gen.base.errors import TemporaryError, UserError
from data_gen.download import transfer
from data_gen.download.transfer import _RETRY, MIRROR_VARIABLE, Remote, download

CONTENT = gzip.compress(random.Random(0).randbytes(450_000))
URL = "https://corpora.invalid/file.gz"
CHECKED = Remote(URL, hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def path(mirror, tmp_path):
    mirror.put(URL, CONTENT)
    return tmp_path / "file.gz"


def ranges(mirror):
    return [requested for _, requested in mirror.requests]


def interrupt(mirror, remote, path):
    mirror.mishaps = ["cut", 403]
    with pytest.raises(UserError, match="403"):
        download(remote, path)
    assert not path.exists()
    mirror.requests.clear()


def test_a_verified_file_is_reused_without_a_request(mirror, path):
    download(CHECKED, path)
    download(CHECKED, path)
    assert path.read_bytes() == CONTENT
    assert len(mirror.requests) == 1


def test_a_damaged_file_is_fetched_again(path):
    path.write_bytes(CONTENT[:-1] + b"x")
    download(CHECKED, path)
    assert path.read_bytes() == CONTENT


def test_cut_connections_resume_for_as_long_as_they_make_progress(mirror, path):
    mirror.mishaps = ["cut"] * 4
    download(CHECKED, path)
    assert path.read_bytes() == CONTENT
    assert ranges(mirror) == [None, *(f"bytes={n}00000-" for n in range(1, 5))]


@pytest.mark.parametrize("remote", [CHECKED, Remote(URL)])
def test_the_next_run_resumes(mirror, path, remote):
    interrupt(mirror, remote, path)
    download(remote, path)
    assert path.read_bytes() == CONTENT
    assert ranges(mirror) == ["bytes=100000-"]


@pytest.mark.parametrize("tags", [True, False])
def test_pieces_of_two_versions_are_never_joined(mirror, path, tags):
    mirror.tags = tags
    interrupt(mirror, Remote(URL), path)
    mirror.put(URL, CONTENT[::-1])
    download(Remote(URL), path)
    assert path.read_bytes() == CONTENT[::-1]


@pytest.mark.parametrize("leftover", [b"wrong start", CONTENT + b"too long"], ids=["wrong", "long"])
def test_a_bad_partial_file_is_dropped(path, leftover):
    path.with_name(".file.gz.part").write_bytes(leftover)
    download(CHECKED, path)
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize("mishaps", [[503, 429], ["hang up"], ["cut", "no range"], ["labelled as encoded"]], ids=str)
def test_awkward_servers_still_give_the_file(mirror, path, mishaps):
    mirror.mishaps = list(mishaps)
    download(CHECKED, path)
    assert path.read_bytes() == CONTENT


def test_retries_end_with_the_remedies(mirror, path):
    mirror.mishaps = [503] * 10
    with pytest.raises(TemporaryError, match=rf"503.*{MIRROR_VARIABLE}.*file\.gz"):
        download(CHECKED, path)
    assert len(mirror.requests) == 3


@pytest.fixture
def pauses(monkeypatch):
    """With the real schedule of retries, whose pauses are noted instead of made."""
    noted = []
    monkeypatch.setattr(transfer, "_RETRY", _RETRY)
    monkeypatch.setattr(transfer, "time", types.SimpleNamespace(sleep=noted.append))
    return noted


def test_a_server_that_asks_for_a_pause_gets_it(mirror, path, pauses):
    mirror.mishaps = [(429, "90"), (503, email.utils.formatdate(time.time() + 500, usegmt=True)), (429, "soon")]
    download(CHECKED, path)
    assert path.read_bytes() == CONTENT
    assert pauses == [90, pytest.approx(450, abs=50), 4]


def test_a_host_that_is_down_is_tried_for_two_minutes(mirror, path, pauses):
    mirror.mishaps = ["hang up"] * 20
    with pytest.raises(TemporaryError, match="the connection failed"):
        download(CHECKED, path)
    assert sum(pauses) == 120


def test_a_pause_of_an_hour_ends_the_command_with_a_retryable_code(mirror, tmp_path, pauses, capsys, monkeypatch):
    monkeypatch.setattr("app.main.prepare_process", lambda _verbose: None)
    mirror.mishaps = [(429, "3600")]
    assert run(["download", "--download=multi30k", f"--download_dir={tmp_path}"]) == 128
    assert "429 Too Many Requests, and asks for a pause of 3,600 s" in capsys.readouterr().err
    assert not pauses


def test_a_wrong_checksum_is_refused_at_once(mirror, path):
    mirror.put(URL, b"<html>Please log in</html>")
    with pytest.raises(UserError, match=CHECKED.checksum):
        download(CHECKED, path)
    assert not path.exists()
    assert len(mirror.requests) == 1


def test_concurrent_downloads_fetch_once(mirror, path):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(download, [CHECKED] * 4, [path] * 4))
    assert path.read_bytes() == CONTENT
    assert len(mirror.requests) == 1


def test_the_password_of_a_mirror_is_never_shown(monkeypatch, caplog, tmp_path):
    monkeypatch.setenv(MIRROR_VARIABLE, os.environ[MIRROR_VARIABLE].replace("//", "//me:swordfish@"))
    with caplog.at_level("INFO"), pytest.raises(UserError, match="404") as error:
        download(CHECKED, tmp_path / "file")
    assert "swordfish" not in str(error.value) + caplog.text


def test_a_mirror_must_be_an_address(monkeypatch, path):
    monkeypatch.setenv(MIRROR_VARIABLE, "/a/folder")
    with pytest.raises(UserError, match="http://"):
        download(CHECKED, path)
