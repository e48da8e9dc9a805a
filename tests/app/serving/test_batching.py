import asyncio
import itertools
import threading
import time

import pytest

from app.serving.batching import Batcher, QueueFull


class HeldModel:
    """Answers only once it is released, so that what queues up meanwhile does not depend on any clock."""

    def __init__(self):
        self.calls, self.release = [], threading.Event()

    def __call__(self, lines, tag, advance):
        self.calls.append(lines)
        self.release.wait()
        if "bad" in lines:
            raise ValueError("bad")
        return [[line.upper() + (tag or "")] for line in lines]


def answers(requests, lanes=1, batch_lines=4, most_characters=100, tags=()):
    model = HeldModel()

    async def ask():
        batcher = Batcher(model, lanes, batch_lines, most_characters)
        tasks = [asyncio.create_task(batcher.translate(*each)) for each in itertools.zip_longest(requests, tags)]
        await asyncio.sleep(0)
        model.release.set()
        found = await asyncio.gather(*tasks, return_exceptions=True)
        assert await batcher.translate(["z" * most_characters], None) == [["Z" * most_characters]]
        return found

    return asyncio.run(ask()), model.calls[:-1]


def test_requests_that_arrive_during_a_batch_share_the_next_ones_in_order():
    found, calls = answers([["a"], ["b"], ["c", "d"], [], ["e"], ["f"], list("ghijk")])
    assert calls == [["a"], ["b", "c", "d", "e"], ["f"], list("ghijk")]
    assert found == [[[letter] for letter in letters] for letters in ["A", "B", "CD", "", "E", "F", "GHIJK"]]


@pytest.mark.parametrize("lanes", [1, 2, 3])
def test_each_caller_gets_its_own_answer(lanes):
    found, calls = answers([[f"a{number}"] for number in range(30)], lanes)
    assert found == [[[f"A{number}"]] for number in range(30)]
    assert max(map(len, calls)) == 4


def test_a_batch_has_one_direction():
    found, calls = answers([["a"], ["b"], ["c"], ["d"], ["e"]], tags=[None, "<", None, "<", None])
    assert calls == [["a"], ["b", "d"], ["c", "e"]]
    assert found == [[[text]] for text in ("A", "B<", "C", "D<", "E")]


def test_a_request_that_does_not_fit_is_refused_and_a_smaller_one_is_not():
    found, _ = answers([["a" * 6], ["b" * 5], ["c" * 4]], most_characters=10)
    assert [type(each) for each in found] == [list, QueueFull, list]


def test_a_request_that_fails_does_not_fail_its_batch():
    found, calls = answers([["a"], ["b"], ["bad"], ["c"]])
    assert ["b", "bad", "c"] in calls
    assert [str(each) for each in found] == ["[['A']]", "[['B']]", "bad", "[['C']]"]


class EndlessModel:
    """Works on a long text until it is told to give up."""

    def __init__(self):
        self.calls, self.started, self.gave_up = [], threading.Event(), threading.Event()

    def __call__(self, lines, _direction, advance):
        self.calls.append(lines[0][0])
        try:
            while len(lines[0]) > 10_000:
                self.started.set()
                advance(0)
                time.sleep(0.001)
        except Exception:
            self.gave_up.set()
            raise
        return [[line.upper()] for line in lines]


def test_shorter_requests_pass_long_ones_and_abandoned_work_is_dropped():
    model = EndlessModel()

    async def ask():
        batcher = Batcher(model, 1, 4, 50_000)
        long = [asyncio.create_task(batcher.translate([letter * 20_000], None)) for letter in "ab"]
        await asyncio.to_thread(model.started.wait)
        for text in ("c", "d" * 2000):
            assert await batcher.translate([text], None) == [[text.upper()]]
        for task in long:
            task.cancel()
        await asyncio.to_thread(model.gave_up.wait)
        assert await batcher.translate(["e" * 10_000] * 5, None) == [["E" * 10_000]] * 5

    asyncio.run(ask())
    assert model.calls == list("acde")
