import gzip
import json

import pytest

from data_gen.base.errors import UserError
from data_gen.checks.stated_languages import with_languages
from data_gen.download import demo
from tests.corpora import shared_data
from tests.data_gen.samples import options

TEXT = "Hola, amigo.\nBuenos días.\nHasta luego.\n"
TABLE = "Hola, amigo.\tÌs be' shkèna.\nBuenos días.\tBua'ë.\nHasta luego.\tYe' mìa.\n"
XLIFF = """<xliff version="1.2"><file source-language="fr" target-language="pt-BR"><body>
<trans-unit id="1"><source>Bonjour</source><target>Bom dia</target></trans-unit></body></file></xliff>"""
TMX = """<tmx version="1.4"><header srclang="es"/><body><tu><tuv xml:lang="es"><seg>Hola</seg></tuv>
<tuv xml:lang="bzd"><seg>Ìs</seg></tuv></tu></body></tmx>"""
PO = 'msgid ""\nmsgstr "Language: uk\\n"\n\nmsgid "Open"\nmsgstr "Відкрити"\n'


@pytest.fixture
def languages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def find(train, files=None, **flags):
        for name, text in (files or dict.fromkeys(train.split(","), TEXT)).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return str(with_languages(options(train=train.split(), **flags), flags).direction)

    return find


@pytest.mark.parametrize(
    ("train", "expected"),
    [
        ("a.es,a.bzd", "es to bzd"),
        ("a.de,a.en", "de to en"),
        ("a.es.txt.gz,a.bzd.txt", "es to bzd"),
        ("news.fr-en.fr,news.fr-en.en", "fr to en"),
        ("train_es.txt,train_gn.txt", "es to gn"),
        ("es/train.txt,pt-BR/train.txt", "es to pt-BR"),
        ("a.eng_Latn,a.zho_Hant", "en to zh-Hant"),
        ("Spanish.txt,French.txt", "es to fr"),
    ],
)
def test_the_names_of_two_files_give_their_languages(languages, train, expected):
    assert languages(train) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.xlf", XLIFF, "fr to pt-BR"),
        ("a.tmx", TMX, "es to bzd"),
        ("a.po", PO, "en to uk"),
        ("a.tsv", f"es\tbzd\n{TABLE}", "es to bzd"),
        ("a.tsv", f"de\ten\n{TABLE}", "en to de"),
        ("a.es-fr.tsv", TABLE, "es to fr"),
        ("a.jsonl", json.dumps({"translation": {"de": "Hallo", "en": "Hello"}}), "en to de"),
    ],
)
def test_a_bilingual_file_gives_its_languages(languages, name, text, expected):
    assert languages(name, {name: text}) == expected


def test_a_prefix_with_english_and_german_needs_no_flags(languages):
    files = dict.fromkeys(["train.en", "train.de", "train.fr"], TEXT)
    assert (languages("train", files), languages("train", files, target_lang="fr")) == ("en to de", "en to fr")


def test_one_flag_chooses_the_way_through_a_bilingual_file(languages):
    assert languages("a.tmx", {"a.tmx": TMX}, target_lang="es") == "bzd to es"


@pytest.mark.parametrize(
    ("train", "files", "flags"),
    [
        ("a.src,a.tgt", None, {}),
        ("a.in,a.out", None, {}),
        ("source.txt,target.txt", None, {"target_lang": "fr"}),
        ("a.en,a.de", None, {"target_lang": "fr"}),
        ("a.tsv", {"a.tsv": TABLE}, {}),
        ("a.jsonl", {"a.jsonl": '{"source": "Hola", "target": "Ìs"}'}, {}),
        ("a.jsonl", {"a.jsonl": '{"bzd": "Ìs", "es": "Hola"}'}, {}),
        ("a", {"a.es": TEXT, "a.bzd": TEXT}, {}),
        ("x=a.es,a.bzd y=a.en,a.de", dict.fromkeys(["a.es", "a.bzd", "a.en", "a.de"], TEXT), {}),
    ],
)
def test_languages_that_nothing_gives_are_asked_for(languages, train, files, flags):
    with pytest.raises(UserError, match="--source_lang"):
        languages(train, files, **flags)


@pytest.mark.parametrize("train", ["t.en,t.tra", "t.sl,t.tl"])
def test_an_ending_that_the_text_contradicts_is_no_language(languages, train):
    sides = ("\n".join(side) for side in zip(*demo.generate(90, seed=1), strict=True))
    with pytest.raises(UserError, match="--target_lang"):
        languages(train, dict(zip(train.split(","), sides, strict=True)))


@pytest.mark.parametrize("code", ["bzd", "shp", "gn", "aym", "cni", "nah", "oto"])
def test_a_language_that_the_identifier_does_not_know_keeps_its_code(code):
    files = ",".join(str(next(shared_data("americasnlp").rglob(f"*{code}*/dev.{side}*"))) for side in ("es", code))
    assert with_languages(options(train=files), ()).direction == ("es", code)
