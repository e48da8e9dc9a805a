"""Every command treats the file or folder that it is told to write in the same way."""

import os
import signal
import stat

import pytest

from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.processes import Running, lockstep
from tests.untrained_runs import random_run

WRITERS = {
    "translate": ["translate", "--input=text", "--output=out"],
    "backtranslate": ["backtranslate", "--input=text", "--output=out"],
    "report": ["report", "--output=out"],
    "t2t-decoder": [
        "--decode_from_file=text",
        "--decode_to_file=out",
        "--decode_hparams=extra_length=2,return_beams=True,write_beam_scores=True",
    ],
}
EXPORT = ["export", "--output_dir=run", "--format=ctranslate2", "--export_dir=out"]


@pytest.fixture(autouse=True)
def _a_run_and_text(tmp_path):
    random_run(tmp_path / "run", TokenListVocabulary(["<pad>", "<EOS>", "UNK", *"abcdefgh"]))
    (tmp_path / "text").write_text("a b\n")


@pytest.mark.parametrize("name", WRITERS)
def test_a_link_a_private_file_and_a_pipe_stay_what_they_are(tmp_path, name):
    arguments, out, private = [*WRITERS[name], "--output_dir=run"], tmp_path / "out", tmp_path / "private"
    private.touch(0o600)
    out.symlink_to(private)
    lockstep(*arguments, cwd=tmp_path)
    assert out.is_symlink() and stat.S_IMODE(private.stat().st_mode) == 0o600 and private.read_bytes()

    out.unlink()
    os.mkfifo(out)
    with os.fdopen(os.open(out, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        lockstep(*arguments, cwd=tmp_path)
        assert out.is_fifo() and pipe.read(1 << 16) == private.read_bytes()


def test_an_export_fills_the_private_folder_that_a_link_names(tmp_path):
    (folder := tmp_path / "private").mkdir(0o700)
    (tmp_path / "out").symlink_to(folder)
    before = folder.stat()
    lockstep(*EXPORT, cwd=tmp_path)
    assert (tmp_path / "out").is_symlink() and os.path.samestat(before, folder.stat())
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert (folder / "model.bin").is_file() and not list(folder.glob(".*"))


@pytest.mark.parametrize("arguments", [EXPORT, [*WRITERS["translate"], "--output_dir=run"]], ids=lambda each: each[0])
def test_sigterm_leaves_no_part_of_an_output(tmp_path, arguments):
    (tmp_path / "text").write_text("".join(f"a b {number} c\n" for number in range(50_000)))
    before = set(tmp_path.iterdir())
    running = Running(*arguments, cwd=tmp_path, fresh=True)
    running.until(lambda: list(tmp_path.glob(".partial-*")))
    running.send(signal.SIGTERM)
    running.wait(-signal.SIGTERM)
    assert set(tmp_path.iterdir()) == before
