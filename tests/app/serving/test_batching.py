import asyncio
import itertools
import threading

import pytest

from app.serving.batching import Batcher, QueueFull


class HeldModel:
    """Answers only once it is released, so that what queues up meanwhile does not depend on any clock."""

    def __init__(self):
        self.calls, self.release = [], threading.Event()

    def __call__(self, lines, tag):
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
        assert await batcher.translate(["z" * most_characters]) == [["Z" * most_characters]]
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
