import collections
import json
import zipfile

import pytest

from data_gen.base.errors import UserError
from data_gen.build.lookup import trained_sentences
from data_gen.corpora.by_direction import find_corpora
from data_gen.corpora.files import SYNTHETIC
from data_gen.dataset import EvalSet
from data_gen.download import catalogue as downloads
from data_gen.options import DataOptions, direction_flags
from data_gen.text.lines import read_lines
from tests.corpora import shared_data
from tests.data_gen.samples import build, stored_pairs

LANGUAGES = ("en", "de", "fr")
ALL = {"source_lang": "en,de,fr", "target_lang": "en,de,fr", "vocab_size": 600}
FROM_ENGLISH = {"source_lang": "en", "target_lang": "de,fr", "vocab_size": 600}


@pytest.fixture(scope="module")
def rows():
    columns = [list(read_lines(shared_data("multi30k") / f"val.{each}.gz"))[:300] for each in LANGUAGES]
    found = [dict(zip(LANGUAGES, row, strict=True)) for row in zip(*columns, strict=True)]
    return [row for row in found if not set("".join(row.values())) & set('"&<\\\t\xa0')]


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def prefix(path, rows, languages=LANGUAGES):
    for each in languages:
        write(path.with_name(f"{path.name}.{each}"), (row[each] for row in rows))
    return path


def catalogue(path, rows, language, header=None):
    head = f"Language: {header}\\n" if header else ""
    entries = (f'msgid "{row["en"]}"\nmsgstr "{row[language]}"\n' for row in rows)
    write(path, [f'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n{head}"\n', *entries])


def stored(dataset):
    return {corpus.name: stored_pairs(dataset, number) for number, corpus in enumerate(dataset.corpora)}


def layouts(folder, rows):
    """Each way of keeping the same text, as a value of --train."""
    for each in ("de", "fr"):
        prefix(folder / "folders" / each / "train", rows, ("en", each))
        for side, language in (("src", "en"), ("tgt", each)):
            write(folder / f"sides/en-{each}/train.{side}", (row[language] for row in rows))
        (folder / "opus").mkdir(exist_ok=True)
        with zipfile.ZipFile(folder / f"opus/en-{each}.txt.zip", "w") as archive:
            for language in ("en", each):
                archive.write(folder / f"folders/{each}/train.{language}", f"Books.en-{each}.{language}")
        write(folder / "tables" / f"news.en-{each}.tsv", (f"{row['en']}\t{row[each]}" for row in rows))
        table = (f"{row['en']}\t{row[each]}" for row in rows)
        write(folder / "half_named" / f"{each}.tsv", ["English\tTranslation", *table])
        catalogue(folder / "locale" / each / "LC_MESSAGES" / "app.po", rows, each, header=f"{each}_{each.upper()}")
        catalogue(folder / "bare" / each / "LC_MESSAGES" / "app.po", rows, each)
    catalogue(folder / "locale/it/LC_MESSAGES/app.po", rows[:5], "fr", header="it")
    for each in LANGUAGES:
        write(folder / "files" / f"{each}.txt", (row[each] for row in rows))
        keyed = {f"app.caption_{number}": row[each] for number, row in enumerate(rows)}
        write(folder / "keys" / f"{each}.json", [json.dumps(keyed, indent=1)])
        strings = (f'<string name="{key}">{text}</string>'.replace("'", "\\'") for key, text in keyed.items())
        write(folder / f"values-{each}/strings.xml".replace("-en", ""), ["<resources>", *strings, "</resources>"])
    variants = ("".join(f'<tuv xml:lang="{key}"><seg>{text}</seg></tuv>' for key, text in row.items()) for row in rows)
    write(
        folder / "all.tmx", ['<tmx version="1.4"><body>', *(f"<tu>{each}</tu>" for each in variants), "</body></tmx>"]
    )
    write(folder / "all.tsv", ["French\tEnglish\tGerman", *(f"{row['fr']}\t{row['en']}\t{row['de']}" for row in rows)])
    write(folder / "all.jsonl", (json.dumps({"translation": row}) for row in rows))


@pytest.mark.parametrize(
    "spec",
    [
        "folders/{lang}/train",
        "folders/*/train",
        "folders/{lang}/train.en,FOLDER/folders/{lang}/train.{lang}",
        "files/{lang}.txt",
        "files/en.txt,FOLDER/files/{lang}.txt",
        "files/{lang}.txt,FOLDER/files/en.txt",
        "values/strings.xml,FOLDER/values-{lang}/strings.xml",
        "sides/*/train.src,FOLDER/sides/*/train.tgt",
        "keys/{lang}.json",
        "opus/*.zip",
        "tables/*.tsv",
        "half_named/*.tsv",
        "locale/*/LC_MESSAGES/*.po",
        "locale/{lang}/LC_MESSAGES/*.po",
        "bare/*/LC_MESSAGES/*.po",
        "all.tmx",
        "all.tsv",
        "all.jsonl",
    ],
)
def test_every_layout_gives_the_dataset_of_a_prefix(tmp_path, rows, spec):
    layouts(tmp_path, rows[:60])
    flags = FROM_ENGLISH | {"both_directions": True, "filter": False}
    plain = build(tmp_path / "plain", train=prefix(tmp_path / "train", rows[:60]), **flags)
    dataset = build(tmp_path / "data", train=f"{tmp_path}/{spec}".replace("FOLDER", str(tmp_path)), **flags)
    assert [each.name for each in dataset.corpora] == ["train.en-de", "train.de-en", "train.en-fr", "train.fr-en"]
    assert dataset.fingerprint == plain.fingerprint and not dataset.manifest["warnings"]
    assert stored(dataset)["train.fr-en"][0] == (f"<2en> {rows[0]['fr']}", rows[0]["en"])


def test_one_language_is_taken_from_the_catalogues_of_many_without_its_varieties(tmp_path, rows):
    layouts(tmp_path, rows[:20])
    catalogue(tmp_path / "locale/de_CH/LC_MESSAGES/app.po", rows[20:30], "de", header="de")
    catalogue(tmp_path / "locale/de/LC_MESSAGES/app.po", rows[:20], "de", header="de")
    dataset = build(tmp_path / "data", train=f"{tmp_path}/locale/*/LC_MESSAGES/*.po", target_lang="de")
    assert stored(dataset) == {"train": [(row["en"], row["de"]) for row in rows[:20]]}
    assert "  files that have none of the directions: 3, such as de_CH/LC_MESSAGES/app.po" in dataset.summary()


def test_a_held_out_sentence_is_out_of_all_six_directions_and_costs_each_only_once(tmp_path, rows):
    dataset = build(tmp_path / "data", train=prefix(tmp_path / "train", rows), hold_out=20, filter=False, **ALL)
    assert [len(each.sources) for each in dataset.sets["dev"]] == [20] * 6 and not dataset.manifest["warnings"]
    held = {text for each in dataset.sets["dev"] for pair in each.pairs() for text in pair}
    assert len(held) == 60
    for pairs in stored(dataset).values():
        assert len(pairs) == len(rows) - 20
        assert held.isdisjoint(text for source, target in pairs for text in (source.partition(" ")[2], target))


def test_a_dev_sentence_is_not_trained_on_in_a_direction_that_its_set_lacks(tmp_path, rows, caplog):
    caplog.set_level("INFO")
    dev = prefix(tmp_path / "dev", rows[:10], ("en", "de"))
    dataset = build(tmp_path / "data", train=prefix(tmp_path / "train", rows[:50]), dev=dev, **ALL)
    assert [each.name for each in dataset.sets["dev"]] == ["dev.en-de", "dev.de-en"]
    assert "--dev has no set from en to fr; de to fr; fr to en, de." in caplog.text
    assert {entry["dropped"]["overlap"] for entry in dataset.manifest["corpora"].values()} == {10}


def test_the_tags_of_a_corpus_follow_its_languages_in_both_directions(tmp_path, rows):
    train = prefix(tmp_path / "train", rows[:30])
    tags = ["train:captions", "train:short"]
    dataset = build(tmp_path / "data", train=train, corpus_tag=tags, both_directions=True, **FROM_ENGLISH)
    assert stored(dataset)["train.fr-en"][0][0] == f"<2en> <captions> <short> {rows[0]['fr']}"
    assert len(dataset.vocabulary.encode(["<2en> <captions> <short>"])[0]) == 3


def test_a_synthetic_corpus_trains_only_the_direction_that_it_was_made_for(tmp_path, rows):
    records = ({"translation": {"fr": row["fr"], "en": row["en"]}, "made_by": SYNTHETIC} for row in rows[30:60])
    train = [
        f"real={prefix(tmp_path / 'real', rows[:30])}",
        f"bt={write(tmp_path / 'bt.jsonl', map(json.dumps, records))}",
    ]
    dataset = build(tmp_path / "data", train=train, corpus_tag="bt:bt", both_directions=True, **FROM_ENGLISH)
    assert [name for name in stored(dataset) if name.startswith("bt")] == ["bt.fr-en"]
    assert stored(dataset)["bt.fr-en"][0] == (f"<2en> <bt> {rows[30]['fr']}", rows[30]["en"])


def test_a_small_language_gets_more_pieces_at_a_higher_temperature(tmp_path, rows):
    train = [f"a={prefix(tmp_path / 'a', rows, ('en', 'de'))}", f"b={prefix(tmp_path / 'b', rows[:25], ('en', 'fr'))}"]
    tokens = collections.Counter()
    for temperature in (1, 100):
        dataset = build(tmp_path / str(temperature), train=train, sampling_temperature=temperature, **FROM_ENGLISH)
        tokens[temperature] = len(dataset.corpora[1].target.ids)
    assert tokens[100] < 0.85 * tokens[1]


@pytest.mark.parametrize(
    ("spec", "languages", "message"),
    [
        ("folders/{lang}/train", "de,fr,it", "no corpus has text in it: --train gives only en to de and en to fr"),
        ("a.txt,FOLDER/b.txt", "de,fr", "nothing in .*a.txt or in its name says which of the languages it has"),
        ("lone/*/train", "de,fr", "found .*fr/train.fr but not .*fr/train.en"),
        ("mixed/*.tsv", "de,fr", "nothing in .*more.tsv or in its name says which"),
        ("half.tsv", "de,fr", "nothing in .*half.tsv or in its name says which"),
        ("folders/de/train", "de-AT,de-CH", "train.de could be en to de-AT or en to de-CH"),
        ("files/en.txt,FOLDER/files/de.txt", "de-AT,de-CH", "nothing in .*en.txt or in its name says which"),
        ("folders/{lang}/train", "pt_BR,pt-BR", "pt_BR and pt-BR are one language"),
        ("folders/{lang}/train", "de,deu_Latn", "de and deu_Latn are one language"),
        ("folders/{lang}/train", "de,de", "may list each language once"),
    ],
)
def test_text_that_cannot_be_placed_is_refused(tmp_path, rows, spec, languages, message):
    layouts(tmp_path, rows[:20])
    for name, each in (("a.txt", "en"), ("b.txt", "de"), ("lone/fr/train.fr", "fr")):
        write(tmp_path / name, (row[each] for row in rows))
    prefix(tmp_path / "lone/de/train", rows, ("en", "de"))
    (tmp_path / "half_named/de.tsv").rename(tmp_path / "half.tsv")
    for name in ("en-de", "more"):
        write(tmp_path / f"mixed/{name}.tsv", (f"{row['en']}\t{row['de']}" for row in rows))
    with pytest.raises(UserError, match=message):
        build(tmp_path / "data", train=f"{tmp_path}/{spec}".replace("FOLDER", str(tmp_path)), target_lang=languages)


def test_a_dataset_of_many_directions_is_reused_and_takes_further_sets(tmp_path, rows):
    flags = FROM_ENGLISH | {"train": prefix(tmp_path / "train", rows[:50])}
    first = build(tmp_path / "data", **flags)
    assert build(tmp_path / "data", **flags).fingerprint == first.fingerprint
    again = build(tmp_path / "data", dev=prefix(tmp_path / "dev", rows[50:70]))
    assert [each.name for each in again.sets["dev"]] == ["dev.en-de", "dev.en-fr"]
    assert again.directions.tagged == ("de", "fr")
    with pytest.raises(UserError, match="--target_lang was de,fr and is now de"):
        build(tmp_path / "data", target_lang="de")


@pytest.mark.parametrize("both", [False, True])
@pytest.mark.parametrize("lists", [("en", "de"), ("es", "bzd,shp"), ("en,de,fr", "en,de,fr"), ("de,fr", "en")])
def test_the_flags_of_directions_ask_for_the_same_again(lists, both):
    directions = DataOptions(source_lang=lists[0], target_lang=lists[1], both_directions=both).directions
    assert DataOptions(**direction_flags(directions)).directions == directions


def test_a_file_beside_a_path_with_lang_is_not_its_own_translation(tmp_path, rows):
    train = prefix(tmp_path / "train", rows[:30])
    spec = f"{train}.en,{train}.{{lang}}"
    (dev,) = build(tmp_path / "data", train=prefix(tmp_path / "more", rows[30:60]), dev=spec).sets["dev"]
    assert dev.references == [[row["de"] for row in rows[:30]]]
    with pytest.raises(UserError, match="has one file on both sides"):
        build(tmp_path / "back", train=spec, source_lang="de", target_lang="en")


def test_named_columns_with_the_same_text_are_each_their_own_language(tmp_path):
    names = write(tmp_path / "names.csv", ["en,de,fr", "Lockstep,Lockstep,Lockstep"])
    found = find_corpora([str(names)], "glossary", DataOptions(target_lang="de,fr"))
    assert [files.direction.target for files in found] == ["de", "fr"]


def test_two_languages_that_share_no_row_of_a_table_are_no_direction(tmp_path, rows):
    german, french = (
        (f"{row['en']}\t{row['de']}\t" for row in rows[:30]),
        (f"{row['en']}\t\t{row['fr']}" for row in rows[30:60]),
    )
    dataset = build(tmp_path / "data", train=write(tmp_path / "all.tsv", ["en\tde\tfr", *german, *french]), **ALL)
    assert {name: len(pairs) for name, pairs in stored(dataset).items()} == dict.fromkeys(
        ["train.en-de", "train.de-en", "train.en-fr", "train.fr-en"], 30
    )


@pytest.mark.parametrize(("spec", "name"), [("folders/{}/train", "train"), ("tables/news.en-{}.tsv", "news")])
def test_a_flag_for_each_language_needs_no_names(tmp_path, rows, spec, name):
    layouts(tmp_path, rows[:30])
    dataset = build(
        tmp_path / "data", train=[f"{tmp_path}/{spec.format(each)}" for each in ("de", "fr")], **FROM_ENGLISH
    )
    assert list(stored(dataset)) == [f"{name}.en-de", f"{name}.en-fr"]


def test_a_download_with_a_folder_for_each_pair_is_one_corpus(tmp_path, rows, monkeypatch):
    layouts(tmp_path, rows[:30])
    monkeypatch.setattr(
        downloads,
        "fetch_corpus",
        lambda _name, _source, target, _folder: downloads.Fetched.of(tmp_path / f"folders/{target}/train"),
    )
    dataset = build(tmp_path / "data", download="opus:Books/v1", **FROM_ENGLISH)
    assert list(stored(dataset)) == ["train.en-de", "train.en-fr"]


def test_a_source_is_found_in_the_training_text_under_any_tags(tmp_path, rows):
    train = [
        f"a={prefix(tmp_path / 'a', rows[:30], ('en', 'de'))}",
        f"b={prefix(tmp_path / 'b', rows[30:60], ('en', 'fr'))}",
    ]
    dataset = build(tmp_path / "data", train=train, corpus_tag="b:news", filter=False, **FROM_ENGLISH)
    dev = EvalSet.of_rows("dev", [(rows[n]["en"], "Nichts.") for n in (0, 70, 40)], dataset.directions[0])
    assert trained_sentences(dataset, [dev]) == [{0, 2}]


def test_a_folder_may_spell_a_language_as_gettext_does(tmp_path, rows):
    catalogue(tmp_path / "pt_BR/LC_MESSAGES/app.po", rows[:20], "fr", header="pt_BR")
    catalogue(tmp_path / "de/LC_MESSAGES/app.po", rows[:20], "de", header="de")
    dataset = build(tmp_path / "data", train=f"{tmp_path}/{{lang}}/LC_MESSAGES/*.po", target_lang="de,pt-BR")
    assert [each.name for each in dataset.corpora] == ["train.en-de", "train.en-pt-BR"]


def test_a_language_that_the_two_lists_spell_differently_is_one():
    assert DataOptions(source_lang="en,de", target_lang="eng,deu").directions == (("en", "de"), ("de", "en"))


def test_a_file_whose_only_partner_is_in_no_language_is_not_passed_over(tmp_path, rows):
    prefix(tmp_path / "a", rows[:20])
    for name in ("b.en", "b.txt"):
        write(tmp_path / name, (row["en"] for row in rows[20:40]))
    with pytest.raises(UserError, match=r"found .*b\.en but not"):
        build(tmp_path / "data", train=f"{tmp_path}/?", **FROM_ENGLISH)
