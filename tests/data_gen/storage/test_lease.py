import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from data_gen.base.errors import TemporaryError
from data_gen.storage.bucket import BucketFolder
from data_gen.storage.lease import Lease, LeaseHeld
from tests.processes import wait_for


def test_of_several_writers_that_start_together_one_gets_the_lease(here, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_LEASE_SECONDS", "12")
    together = threading.Barrier(6)

    def contend(_):
        together.wait()
        with contextlib.ExitStack() as held:
            with contextlib.suppress(LeaseHeld):
                held.enter_context(Lease(here.url, ".lease").held())
                together.wait()
                return True
            together.wait()
            return False

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(contend, range(6))) == 1


def test_a_lease_that_was_given_up_is_taken_at_once(here, caplog):
    caplog.set_level("INFO", "data_gen")
    for _ in range(3):
        with Lease(here.url, ".lease").held():
            pass
    assert not caplog.text
    assert here.names() == [".lease/3"]


@pytest.mark.parametrize("claim", [b'{"host": "gone", "seconds": 0.1, "beat": ""}', b"\xff"])
def test_a_dead_holders_lease_ends_by_itself(here, claim):
    BucketFolder(here.url).write(".lease/7", claim)
    with Lease(here.url, ".lease").held():
        assert here.names() == [".lease/8"]


def test_a_holder_that_was_cut_off_writes_nothing_even_after_its_successor_has_left(here):
    lease = Lease(here.url, ".lease")
    with lease.held():
        here.link.hold("PUT .*/.lease/1$")
        wait_for(here.link.holding.is_set)
        with Lease(here.url, ".lease").held():
            pass
        here.link.drop()
        with pytest.raises(TemporaryError, match="has taken over"):
            BucketFolder(here.url, guard=lease.confirm).write("late", b"late")
    assert "late" not in here.names()
