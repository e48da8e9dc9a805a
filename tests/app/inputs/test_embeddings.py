import numpy as np
import pytest

from app.inputs.embeddings import lexical_tables
from data_gen.build.stages import ensure_dataset
from data_gen.options import DataOptions
from data_gen.storage.store import Store
from tests.corpora import shared_data

TABLE = "embedding/table"


def built(folder, **options):
    options = {"train": (f"{shared_data('multi30k')}/train",), "source_lang": "en", "target_lang": "de"} | options
    return ensure_dataset(DataOptions(data_processes=1, **options), set(options), Store.at(folder / "data"))


def random_table(dataset, width=96):
    return np.random.default_rng(1).normal(0, width**-0.5, (dataset.vocabulary.size, width)).astype(np.float32)


@pytest.fixture(scope="module")
def captions(tmp_path_factory):
    return built(tmp_path_factory.mktemp("captions"), limit=4000, vocab_size=2000)


def test_a_word_starts_near_its_translation_and_its_other_forms(captions):
    table = lexical_tables({TABLE: random_table(captions)}, captions)[TABLE]
    pieces = captions.vocabulary.pieces()

    def nearest(word):
        return {pieces[n].lstrip("▁") for n in np.argsort(-table @ table[pieces.index(f"▁{word}")])[1:8]}

    for word, other in [("dog", "Hund"), ("water", "Wasser"), ("red", "roten"), ("roten", "roter"), ("two", "Two")]:
        assert other in nearest(word)
    assert "Wasser" not in nearest("dog")


def test_an_output_table_of_its_own_starts_the_same_and_nothing_else_changes(captions):
    start = random_table(captions)
    weights = {TABLE: start.copy(), "embedding/output_table": -start, "decoder/norm_scale": np.ones(96)}
    tables = lexical_tables(weights, captions)
    assert tables.keys() == {TABLE, "embedding/output_table"} and np.array_equal(*tables.values())
    assert np.array_equal(weights[TABLE], start)


@pytest.mark.parametrize(
    "options", [{"limit": 1, "vocab_size": 300}, {"limit": 200, "vocab_size": 600, "target_lang": "de,fr"}]
)
def test_every_piece_keeps_a_place_of_its_own_however_little_text_there_is(tmp_path, options):
    """That holds for pieces that no pair has, and for the tags of two languages, which stand in the same places."""
    dataset = built(tmp_path, **options)
    table = lexical_tables({TABLE: random_table(dataset, 256)}, dataset)[TABLE]
    assert table.dtype == np.float32 and np.linalg.norm(table, axis=1) == pytest.approx(1, abs=1e-4)
    assert (table @ table.T - np.eye(len(table))).max() < 0.998
