import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from data_gen.base import locks


def test_writers_take_turns_though_each_removes_the_folder_that_it_made(tmp_path):
    data_dir = tmp_path / "data"

    def write(_):
        with locks.writing(data_dir), contextlib.closing((mark := data_dir / "mark").open("x")):
            time.sleep(0.005)
            mark.unlink()

    with ThreadPoolExecutor(4) as threads:
        assert len(list(threads.map(write, range(24)))) == 24
    assert not list(tmp_path.glob("data/*"))
