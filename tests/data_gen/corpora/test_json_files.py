import json

import pytest

from data_gen.base.errors import UserError
from data_gen.formats import json_files
from data_gen.storage import decompression
from tests.data_gen.formats import PAIRS, outcome, saved
from tests.data_gen.samples import build, read

RECORDS = [{"id": 1, "translation": {"de": "Tür", "en": "door"}}, {"translation": {"en": "12.50", "de": 12.5}}]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(json.dumps, RECORDS)),
        "\r\n\r\n".join(json.dumps(record["translation"]) for record in RECORDS),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        '{"EN": "door", "de-DE": "Tür"}\n{"src": "12.50", "tgt": "12.5"}\n',
    ],
    ids=range(6),
)
@pytest.mark.parametrize("name", ["c.jsonl", "c"])
def test_records_are_read_in_their_usual_shapes(tmp_path, name, content):
    assert read(tmp_path / name, content) == [("door", "Tür"), ("12.50", "12.5")]


def test_bad_records_are_counted_and_the_rest_are_kept(tmp_path):
    lines = ['{"en": "a", "de": "x"}', '{"en": "b', '{"en": "c", "de": null}', '{"en": "\\ud83d", "de": "y"}']
    (tmp_path / "c.jsonl").write_text("\n".join([*lines, "[" * 5000, '{"en": "d", "de": "z"}']))
    corpus = build(tmp_path / "data", train=tmp_path / "c.jsonl").manifest["corpora"]["train"]
    assert corpus["kept"] == 2
    assert corpus["dropped"] == {"malformed_row": 2, "missing_language": 1, "undecodable": 1}


def test_other_keys_are_listed_and_can_be_chosen(tmp_path):
    content = '{"q": {"text": "a"}, "answer": "x"}\n'
    with pytest.raises(UserError, match=r"there are: 'q\.text', 'answer'.*--columns"):
        read(tmp_path / "c.jsonl", content)
    assert read(tmp_path / "c.jsonl", content, columns="q.text,answer") == [("a", "x")]


def test_a_broken_array_is_refused_with_its_line(tmp_path):
    with pytest.raises(UserError, match="line 3: this is not valid JSON"):
        read(tmp_path / "c.json", '[\n{"en": "a", "de": "x"},\n{"en": oops}\n]')


def test_other_keys_do_not_compete_with_the_languages_of_a_translation(tmp_path):
    record = json.dumps({"id": "7", "source": "web", "translation": {"en": "dog", "de": "Hund", "id": "anjing"}})
    assert read(tmp_path / "c.jsonl", record) == [("dog", "Hund")]
    assert read(tmp_path / "c.jsonl", record, target_lang="id") == [("dog", "anjing")]


EN, DE = map(list, zip(*PAIRS, strict=True))
ROWS = [{"en": source, "de": target} for source, target in PAIRS]
DOCUMENTS = {
    "wrapped": {"version": "1", "data": [{"translation": row} for row in ROWS]},
    "beside others": {"authors": [{"name": "Ann"}], "sentences": ROWS},
    "viewer": {"features": [{"name": "translation"}], "rows": [{"row": {"translation": row}} for row in ROWS]},
    "columns": {"de": dict(enumerate(DE)), "en": dict(enumerate(EN))},
    "nested columns": {"translation": dict(enumerate(ROWS))},
    "index": dict(enumerate(ROWS)),
    "split": {"columns": ["de", "en"], "index": [0, 1, 2, 3], "data": [[de, en] for en, de in PAIRS]},
    "table": {"schema": {"fields": [{"name": "en"}, {"name": "de"}]}, "data": ROWS},
    "values": PAIRS,
    "all numbered": {number: dict(enumerate(pair)) for number, pair in enumerate(PAIRS)},
    "lists": {"en": EN, "de": DE},
    "by key": {"en": dict(zip("abcd", EN, strict=True)), "de": dict(zip("dcba", DE[::-1], strict=True))},
}


@pytest.mark.parametrize("shape", DOCUMENTS)
@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_document_is_read_in_the_shapes_of_pandas_and_of_wrappers(tmp_path, shape, indent):
    assert read(tmp_path / "c.json", json.dumps(DOCUMENTS[shape], indent=indent)) == PAIRS


def test_a_lone_record_of_json_lines_may_hold_a_list_of_objects(tmp_path):
    assert read(tmp_path / "c.jsonl", json.dumps({**ROWS[0], "notes": [{"text": "by Ann"}]})) == PAIRS[:1]


def test_an_array_may_be_larger_than_the_limit_of_one_value(tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "MAX_LINE_CHARACTERS", 1000)
    monkeypatch.setattr(decompression, "_BLOCK_BYTES", 100)
    assert read(tmp_path / "c.json", json.dumps(ROWS * 500)) == PAIRS * 500
    with pytest.raises(UserError, match=r"over 1,000 characters.*a record a line"):
        read(tmp_path / "c.json", json.dumps({"en": EN * 2000, "de": DE * 2000}))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"train": ROWS, "test": ROWS}, "several lists of records: 'train', 'test'"),
        ({"en": EN, "de": DE[1:]}, "3 to 4 items"),
        ([{"id": 1, "text": "A dog runs."}], "one language: only one column or key has text"),
        ([{"src_lang": "en", "tgt_lang": "fr", "src": "A dog", "tgt": "Un chien"}], "is en to fr.*train:src,tgt"),
    ],
    ids=range(4),
)
def test_a_document_that_is_no_corpus_of_these_languages_is_refused_with_the_cause(tmp_path, document, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "c.json", json.dumps(document))


@pytest.mark.parametrize(
    "record",
    [
        lambda en, de: {"src_lang": "de", "tgt_lang": "en", "src": de, "tgt": en},
        lambda en, de: {"sourceLanguage": "German", "source": de, "target": en},
        lambda en, de: {"lp": "de-en_US", "source": de, "target": en, "original_target": "x"},
        lambda en, de: {"source": {"lang": "deu", "text": de}, "target": {"lang": "eng", "text": en}},
        lambda en, de: {"lang1": "de", "lang2": "en", "sentence1": de, "sentence2": en},
    ],
)
def test_the_languages_that_a_record_states_are_followed(tmp_path, record):
    assert read(tmp_path / "c.jsonl", "\n".join(json.dumps(record(*pair)) for pair in PAIRS)) == PAIRS


def test_records_on_one_line_are_placed_by_their_number(tmp_path):
    path = saved(tmp_path / "c.json", json.dumps([*ROWS, {"en": "alone"}]))
    assert outcome(path)[0] == [("record 5", "missing_language")]
