import resource
from pathlib import Path

import pytest

from data_gen.base.errors import UserError
from data_gen.checks.languages import check_agreement
from data_gen.dataset import Dataset, TokenArray
from tests.data_gen.samples import build, make_pairs, stored_pairs, write_corpus


@pytest.fixture
def few_files():
    """Leaves this process fewer files to open than a test has corpora."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(int(fd.name) for fd in Path("/dev/fd").iterdir()) + 20, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def corpora(folder, name, count, start=0):
    return [write_corpus(folder / f"{name}{n}", make_pairs(10, start + 10 * n)) for n in range(count)]


def test_there_can_be_more_corpora_than_open_files(tmp_path, few_files):
    build(tmp_path / "data", train=corpora(tmp_path, "c", 40))
    dataset = Dataset.open(tmp_path / "data")
    assert [stored_pairs(dataset, n) for n in range(40)] == [make_pairs(10, 10 * n) for n in range(40)]
    ids = dataset.corpora[0].source.ids[1:]
    expected = ids.tolist()
    del dataset
    assert ids.tolist() == expected and not ids.flags.writeable


def test_added_sets_share_one_pass_over_the_training_data(tmp_path, monkeypatch):
    build(tmp_path / "data", train=corpora(tmp_path, "c", 5))
    take, taken = TokenArray.take, []
    monkeypatch.setattr(TokenArray, "take", lambda self, rows: taken.append(len(rows)) or take(self, rows))
    swapped = [write_corpus(tmp_path / f"s{n}", [p[::-1] for p in make_pairs(10, 900 + 10 * n)]) for n in range(6)]
    warnings = build(tmp_path / "data", dev=corpora(tmp_path, "d", 9, start=30)).manifest["warnings"]
    assert sum(taken) == 2 * 50
    assert warnings[0].startswith("Set d0 overlaps the training data in 10 of its 10")
    assert warnings[1].startswith("Set d1 overlaps the training data in 10 of its 10")
    assert len(warnings) == 2
    with pytest.raises(UserError, match=r"^Set s0 is refused"):  # Swapped sets cannot outvote the corpora.
        build(tmp_path / "data", dev=swapped)


def test_one_swapped_corpus_among_hundreds_is_named_briefly():
    samples = {f"c{n}": make_pairs(12, 12 * n) for n in range(300)}
    samples["c290"] = [pair[::-1] for pair in samples["c290"]]
    with pytest.raises(UserError, match=r"^c290 is refused, .* against those of c0, c1, c2, c3, c4 and 251 more\."):
        check_agreement(samples)
