import threading
from unittest import mock

from data_gen.base.errors import TemporaryError
from data_gen.storage.heartbeat import heartbeat
from tests.processes import wait_for


def test_beats_go_on_after_storage_has_refused_some():
    beat = mock.Mock(side_effect=[OSError(), TemporaryError(), RuntimeError(), *[None] * 100_000])
    with heartbeat(beat, 0.01):
        wait_for(lambda: beat.call_count > 3)


def test_a_beat_that_hangs_does_not_hold_up_the_end():
    started, released = threading.Event(), threading.Event()
    with heartbeat(lambda: started.set() or released.wait(), 0.01):
        wait_for(started.is_set)
    released.set()
