import json

import pytest

from data_gen.errors import UserError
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
