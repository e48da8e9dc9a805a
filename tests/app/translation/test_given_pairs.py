import contextlib
import os

import pytest

from app.translation.given_pairs import GivenPairs
from data_gen.base.errors import UserError
from data_gen.options import DataOptions


def pairs_of(spec):
    with contextlib.ExitStack() as stack:
        pairs = GivenPairs(str(spec), DataOptions(), stack)
        assert pairs.count == len(list(pairs))
        return list(pairs)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("pairs.txt", 'a\t\n\n\tb\n"c\td\r\n\t\n', [("a", ""), ("", ""), ("", "b"), ('"c', "d"), ("", "")]),
        ("pairs", "de\ten\nHund\tdog\n", [("dog", "Hund")]),
        ("pairs.csv", 'en,de\n"Yes, sir",Jawohl\n', [("Yes, sir", "Jawohl")]),
        ("pairs.jsonl", '{"en": "dog", "de": "Hund"}\n', [("dog", "Hund")]),
        ("pairs.tsv", "", []),
    ],
)
def test_every_pair_keeps_its_place(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert pairs_of(tmp_path / name) == expected


def test_a_row_with_a_third_cell_is_an_error_rather_than_a_gap(tmp_path):
    (tmp_path / "pairs").write_text("a dog\tein Hund\na cat\teine\tKatze\na man\tein Mann\n")
    with pytest.raises(UserError, match="line 2: malformed row"):
        pairs_of(tmp_path / "pairs")


def test_pairs_may_come_down_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as writer:
        writer.write(b"a dog\tein Hund\n")
    with os.fdopen(reading):
        assert pairs_of(f"/dev/fd/{reading}") == [("a dog", "ein Hund")]
