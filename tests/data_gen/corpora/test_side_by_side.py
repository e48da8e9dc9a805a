"""Two files that are not plain text."""

import json

import pytest

from data_gen.base.errors import UserError
from data_gen.corpora.columns import Selection
from data_gen.corpora.scored_files import read_scored
from data_gen.text.languages import Direction
from tests.data_gen.formats import PAIRS, SKIPPED, as_parquet, as_po, dev_set, rows, saved
from tests.data_gen.samples import options, read_pairs

EN, DE = zip(*PAIRS, strict=True)


def each(template):
    return lambda texts: rows(template, [[text] for text in texts])


def records(texts, ids=range(9)):
    return "".join(json.dumps({"id": n, "source": "web", "text": t}) + "\n" for n, t in zip(ids, texts, strict=False))


def both(tmp_path, source, target, suffix=""):
    return f"{saved(tmp_path / f'a{suffix}', source)},{saved(tmp_path / f'b{suffix}', target)}"


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".jsonl", records),
        (".txt", records),
        ("", each('{{"line": "{0}", "n": {n}}}\n')),
        (".jsonl", each('"{0}"\n')),
        (".json", json.dumps),
        (".json", lambda texts: json.dumps(texts, indent=1)),
        (".json", lambda texts: json.dumps({"menu": dict(zip("abc", texts, strict=False)), "end": texts[3]}, indent=1)),
        (".json", lambda t: json.dumps({"app": {"title": t[0], "ok": t[1]}, "nav": {"title": t[2], "ok": t[3]}})),
        (".csv", lambda texts: "id,text\n" + each('{n},"{0}"\n')(texts)),
        (".csv", lambda texts: "id, text\n" + each('{n}, "{0}"\n')(texts)),
        (".csv", lambda texts: "My export,\n,\nid,text\n" + each('{n},"{0}"\n')(texts)),
        (".txt", lambda texts: "id;text\n" + each("s{n};{0}\n")(texts)),
        (".csv", lambda texts: ",0\r\n" + each('{n},"{0}"\r\n')(texts)),
        (".csv", lambda texts: "Sentence\n" + each('"{0}"\n')(texts)),
        (".csv", each("{0}\n")),
        (".csv", lambda texts: "0\n" + each('"{0}"\n')(texts)),
        (".tsv", each('"{0}"\n')),
        (".tsv", each("{n}\teng\t{0}\n")),
        (".txt", each("{n}\t{0}\n")),
        (".parquet", lambda texts: as_parquet([{"id": n, "text": text} for n, text in enumerate(texts)])),
    ],
)
def test_two_structured_files_give_their_text(tmp_path, suffix, write):
    assert dev_set(both(tmp_path, write(EN), write(DE), suffix)).pairs() == PAIRS
    assert read_scored(
        [tmp_path / f"a{suffix}"], [tmp_path / f"b{suffix}"], Selection(Direction.of("und", "de")), None
    ) == (
        [list(EN)],
        [list(DE)],
    )


@pytest.mark.parametrize(
    "first",
    [
        '{"name": "Aromi"}',
        "<b>Bold</b>",
        "id, please",
        "1\tone",
        "[Music]",
        "text",
        "<doc>",
        "{1}{2} files",
        "<!-- x --><b>Hi</b>",
        '{"text": "x"} is JSON',
    ],
)
def test_plain_text_that_begins_oddly_is_still_plain_text(tmp_path, first):
    found = dev_set(both(tmp_path, f"{first}\n" + each("{0}\n")(EN), "Erste\n" + each("{0}\n")(DE)))
    assert found.pairs() == [(first.replace("\t", " "), "Erste"), *PAIRS]


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize("first", [("Yes, good", "Ja, gut"), ("No, no", "Nein, nein"), ("Hi, Tom", "Hi, Tom")])
def test_one_column_is_not_split_at_the_commas_of_its_sentences(tmp_path, suffix, first):
    pairs = [first, *[(f"Go on, number {n}", f"Weiter, Nummer {n}") for n in range(20)], PAIRS[0]]
    assert dev_set(both(tmp_path, rows("{0}\n", pairs), rows("{1}\n", pairs), suffix)).pairs() == pairs


def test_one_column_loses_the_quotes_that_excel_adds_where_it_separates_by_semicolons(tmp_path):
    content = 'Ja, gut\n"Groß; alt"\n"Ein ""Hund"""\n"Eins; zwei"\n'
    assert dev_set(both(tmp_path, content, content, ".csv")).sources == [
        "Ja, gut",
        "Groß; alt",
        'Ein "Hund"',
        "Eins; zwei",
    ]


def test_plain_text_with_the_suffix_of_json_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(UserError, match=r"a\.json, line 1: this is not valid JSON.*the suffix \.txt"):
        dev_set(both(tmp_path, rows("{0}\n"), rows("{1}\n"), ".json"))


def test_rows_are_paired_by_their_ids(tmp_path):
    assert dev_set(both(tmp_path, records(EN), records(DE[::-1], [3, 2, 1, 0]))).pairs() == PAIRS
    assert dev_set(both(tmp_path, records(EN), records(DE, range(70, 80)))).pairs() == PAIRS
    spec = both(tmp_path, records(EN), records(DE, [0, 1, 3, 4]))
    with pytest.raises(UserError, match=r"a, line 3 has the id '2', but .*b, line 3 has '3'"):
        dev_set(spec)
    assert dev_set(spec, columns="text,text").pairs() == PAIRS


def test_catalogues_are_paired_by_their_keys(tmp_path):
    english, german = (list(zip("abcd", texts, strict=True)) for texts in (EN, DE))
    assert dev_set(both(tmp_path, as_po(english, "Language: en\\n"), as_po(german[::-1]), ".po")).pairs() == PAIRS
    bundles = [json.dumps({"@@locale": "x", **dict(each)}, indent=1) for each in (english, german[::-1])]
    assert dev_set(both(tmp_path, *bundles, ".arb")).pairs() == PAIRS


def test_a_broken_record_costs_its_own_pair_only(tmp_path):
    spec = both(tmp_path, records(EN), records(DE).replace('"id": 1,', "oops"))
    assert list(read_pairs(spec, options())) == [PAIRS[0], SKIPPED, *PAIRS[2:]]


def test_two_bilingual_files_are_not_taken_for_two_sides(tmp_path):
    with pytest.raises(UserError, match=r"is to give one language.*Give a bilingual file by itself"):
        dev_set(both(tmp_path, rows("{0}\t{1}\n"), rows("{0}\t{1}\n"), ".tsv"))


def test_references_and_hypotheses_may_be_columns_of_bilingual_files(tmp_path):
    saved(table := tmp_path / "c.tsv", "en\tde\thypothesis\n" + rows("{0}\t{1}\tout {n}\n"))
    saved(catalogue := tmp_path / "de.po", as_po(PAIRS))
    found = read_scored([table], [table, catalogue], Selection(Direction.of("und", "de")), None)
    assert found == ([[f"out {n}" for n in (1, 2, 3, 4)]], [list(DE)] * 2)


def cues(*spans, mark=","):
    times = "00:00:{:06.3f} --> 00:00:{:06.3f}".format
    return "".join(
        f"{n}\r\n{times(a, b).replace('.', mark)}\r\n{text}\r\n\r\n" for n, (a, b, text) in enumerate(spans, 1)
    )


def test_subtitles_are_paired_by_time(tmp_path):
    source = cues((1, 3, "<i>A dog</i>\nruns."), (4, 6, "Yes,"), (6, 8, "please."), (9, 10, "[music]"), (12, 14, "Go"))
    target = cues((1.1, 3.2, "{\\an8}Ein Hund läuft."), (4, 8, "Ja, bitte."), (12, 14, "Los"), mark=".")
    spec = both(tmp_path, source, "WEBVTT\n\nNOTE by me\n\n" + target)
    assert list(read_pairs(spec, options())) == [*PAIRS[:2], SKIPPED, ("Go", "Los")]
    with pytest.raises(UserError, match="line 15: cue without counterpart"):
        dev_set(spec)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (cues((2.5, 4.5, "x"), (7.5, 9.5, "y")), "subtitles whose times differ"),
        ("x\ny\n", "holds subtitles, which are paired by time"),
        ("[Script Info]\nTitle: x\n", "subtitles in a format that is not read"),
    ],
    ids=range(3),
)
def test_subtitles_that_cannot_be_paired_are_refused_by_name(tmp_path, target, message):
    with pytest.raises(UserError, match=message):
        dev_set(both(tmp_path, cues((1, 3, "a"), (6, 8, "b")), target))


def template(each, whole="{}"):
    return lambda messages, language: whole.replace("LANGUAGE", language).format(
        "\n".join(each.format(*m) for m in messages)
    )


CATALOGUES = {
    ".po": lambda messages, language: as_po(messages, f"Language: {language}\\n"),
    ".pot": lambda messages, _: as_po(messages, ""),
    ".json": lambda messages, _: json.dumps(dict(messages) | {"@depth": 1, "@none": None}, indent=1),
    ".arb": lambda messages, language: json.dumps(
        {"@@locale": language, **dict(messages), "@a": {"description": "No"}}
    ),
    "-chrome.json": lambda messages, _: json.dumps({k: {"message": text, "description": "No"} for k, text in messages}),
    ".properties": template("{} = {}"),
    ".strings": template('"{}" = "{}"; // A comment'),
    ".xml": template('<string name="{}">{}</string>', "<resources>{}</resources>"),
    ".csv": template('{},"{}"', "key,LANGUAGE\n{}"),
    "-named.csv": template('{},"{}"', "name,LANGUAGE\n{}"),
    ".xlf": template(
        "<trans-unit><source>{}</source><target>{}</target></trans-unit>",
        '<xliff><file source-language="en" target-language="LANGUAGE"><body>{}</body></file></xliff>',
    ),
}
KEYS = ["dog.runs", "yes.please", "menu.third", "menu.fourth"]


@pytest.mark.parametrize("suffix", CATALOGUES)
def test_catalogues_are_paired_by_key_however_few_they_share(tmp_path, suffix):
    write, english, german = CATALOGUES[suffix], *(list(zip(KEYS, texts, strict=True)) for texts in (EN, DE))
    assert dev_set(both(tmp_path, write(english[:2], "en"), write(german[1::-1], "de"), suffix)).pairs() == PAIRS[:2]
    others = [("old.one", "Alt"), ("old.two", "Älter"), german[1]]
    spec = both(tmp_path, write([*english[:2], ("new.one", "New")], "en"), write(others, "de"), suffix)
    assert list(read_pairs(spec, options())) == [SKIPPED, PAIRS[1], SKIPPED, SKIPPED, SKIPPED]
    with pytest.raises(UserError, match=r"has the id 'dog\.runs', but .* has 'old\.one'"):
        dev_set(both(tmp_path, write(english[:2], "en"), write(others[:2], "de"), suffix))


@pytest.mark.parametrize("suffix", CATALOGUES)
def test_keys_are_never_read_as_sources(tmp_path, suffix):
    path = saved(tmp_path / f"de{suffix}", CATALOGUES[suffix](list(zip(KEYS[:2], DE, strict=False)), "de"))
    with pytest.raises(UserError, match="is text in one language"):
        dev_set(path)


def test_catalogues_in_the_wrong_order_are_refused(tmp_path):
    german, english = (CATALOGUES[".arb"]([("a.b", "Text")], language) for language in ("de", "en"))
    with pytest.raises(UserError, match="the text is in de, but this file is to give en"):
        dev_set(both(tmp_path, german, english, ".arb"))


def test_two_translations_of_one_template_are_paired_through_their_sources(tmp_path):
    french = as_po([(EN[1], "Oui"), (EN[0], "Un chien")], "Language: fr\\n")
    found = read_pairs(both(tmp_path, as_po(PAIRS[:2]), french, ".po"), options(source_lang="de", target_lang="fr"))
    assert list(found) == [(DE[0], "Un chien"), (DE[1], "Oui")]
