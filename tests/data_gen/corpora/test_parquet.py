import gzip

import pyarrow
import pyarrow.parquet
import pytest

from data_gen.base.errors import UserError
from tests.data_gen.formats import PAIRS, as_parquet, as_zip, dev_set, outcome, saved
from tests.data_gen.samples import make_pairs, read

NESTED = [{"id": str(n), "translation": {"de": de, "en": en}} for n, (en, de) in enumerate(PAIRS)]
TEXT = pyarrow.string()


@pytest.mark.parametrize(
    ("records", "schema"),
    [
        (NESTED, None),
        (NESTED, {"translation": pyarrow.map_(TEXT, TEXT)}),
        ([{"German": de, "English": en, "score": 0.5, "tags": ["a"], "image": b"\xff"} for en, de in PAIRS], None),
        ([{"src": de, "tgt": en, "src_lang": "deu_Latn", "tgt_lang": "eng_Latn"} for en, de in PAIRS], None),
        (
            [{"en": en.encode(), "de": de} for en, de in PAIRS],
            {"en": pyarrow.binary(), "de": pyarrow.dictionary("int8", TEXT)},
        ),
    ],
    ids=range(5),
)
def test_columns_are_read_as_libraries_write_them(tmp_path, records, schema):
    assert read(tmp_path / "c.parquet", as_parquet(records, schema and pyarrow.schema(schema))) == PAIRS


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda content: as_zip({"train.parquet": content})])
def test_a_file_is_known_by_its_content_even_if_packed(tmp_path, pack):
    assert read(tmp_path / "blob", pack(as_parquet(NESTED))) == PAIRS


def test_a_null_is_counted_at_its_row_across_groups(tmp_path):
    records = [{"translation": {"en": en, "de": de}} for en, de in make_pairs(6000)]
    records[5500]["translation"], records[5600]["translation"]["de"] = None, None
    path = saved(tmp_path / "c.parquet", as_parquet(records, row_group_size=700))
    assert outcome(path)[0] == [("row 5501", "missing_language"), ("row 5601", "missing_language")]


def test_other_languages_are_listed_and_a_file_cut_short_is_named(tmp_path):
    with pytest.raises(UserError, match=r"there are: 'id', 'translation\.de', 'translation\.en'"):
        read(tmp_path / "c.parquet", as_parquet(NESTED), target_lang="fr")
    with pytest.raises(UserError, match="damaged or cut short"):
        read(tmp_path / "c.parquet", as_parquet(NESTED)[:-20])


def test_a_missing_library_is_a_message_with_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"needs pyarrow.*pip install '\.\[formats\]'"):
        read(tmp_path / "c.parquet", b"PAR1\x15")


def test_a_column_that_is_not_used_is_never_read(tmp_path):
    content = bytearray(as_parquet([{"page": "<p>" * 99, "id": n, **row} for n, row in enumerate(NESTED)]))
    unused = pyarrow.parquet.read_metadata(pyarrow.BufferReader(content)).row_group(0).column(0)
    content[5 : 4 + unused.total_compressed_size] = bytes(unused.total_compressed_size - 1)
    path = saved(tmp_path / "c.parquet", bytes(content))
    assert dev_set(path).pairs() == dev_set(f"{path},{path}").pairs() == PAIRS
    with pytest.raises(UserError, match="damaged"):
        dev_set(path, columns="page,translation.de")


def test_a_lack_of_memory_is_not_called_damage(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise pyarrow.ArrowMemoryError("malloc of size 1073741824 failed")

    monkeypatch.setattr(pyarrow.parquet.ParquetFile, "iter_batches", fail)
    with pytest.raises(UserError, match="not enough memory to read"):
        read(tmp_path / "c.parquet", as_parquet(NESTED))
