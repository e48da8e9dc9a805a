import concurrent.futures
import gzip
import hashlib
import io
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from sacrebleu.dataset import DATASETS

from app.config.settings import Parser
from data_gen.base.errors import UserError
from data_gen.download import catalogue
from data_gen.download.catalogue import fetch_corpus, knows
from data_gen.download.transfer import Remote
from data_gen.options import DataOptions
from tests.corpora import ROOT, shared_data
from tests.data_gen.samples import read_pairs

EUROPARL = "https://object.pouta.csc.fi/OPUS-Europarl/v8/moses/de-en.txt.zip"
EUROPARL_FILES = {
    "README": b"",
    "Europarl.de-en.de": b"Hallo\nWelt\n",
    "Europarl.de-en.en": b"Hello\nWorld\n",
}


def tar_of(files):
    """Text, in place of bytes, makes a symbolic link to that name."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def sgml(text):
    return f'<doc docid="a" genre="news" origlang="en">\n<seg id="1">{text}</seg>\n</doc>\n'.encode()


def pairs(specs, source_lang="en", target_lang="de"):
    (spec,) = specs
    return list(read_pairs(spec, DataOptions(source_lang=source_lang, target_lang=target_lang)))


@pytest.fixture
def serve_test_set(mirror, monkeypatch):
    def serve(name, *contents):
        monkeypatch.setattr(DATASETS[name], "md5", [hashlib.md5(content).hexdigest() for content in contents])
        for url, content in zip(DATASETS[name].data, contents, strict=True):
            mirror.put(url, content)

    return serve


def test_the_demo_needs_no_network_and_keeps_its_sets_out_of_training(mirror, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with caplog.at_level("INFO"):
        fetched = fetch_corpus("demo", "de", "en", None)
    splits = [pairs(specs, "de", "en") for specs in (fetched.train, fetched.dev, fetched.test)]
    assert [len(split) for split in splits] == [20_000, 200, 200]
    assert len({source for split in splits for source, _ in split}) == 20_400
    assert splits[1][0] == ("Das alte Kind hat das Buch gekauft.", "The old child bought the book.")
    assert fetched.train == (str(tmp_path / "lockstep/demo/train"),)
    assert "synthetic" in caplog.text
    assert not mirror.requests


def test_multi30k_matches_its_checksums_and_is_fetched_once(mirror, tmp_path):
    for path in shared_data("multi30k").iterdir():
        mirror.put(f"{catalogue._MULTI30K_URL}/{path.name}", path.read_bytes())
    for languages in (("en", "de"), ("fr", "en"), ("de", "fr")):
        fetched = fetch_corpus("multi30k", *languages, str(tmp_path))
        assert len(pairs(fetched.dev, *languages)) == 1014
    assert len(mirror.requests) == 9


def test_wmt14_joins_its_parts_without_shifting_a_line(mirror, monkeypatch, serve_test_set, tmp_path):
    texts = [(b"one\n", b"eins"), (b"two\r\n", b"zwei\n"), (b"three\rmore\nfour\n", b"drei\nvier\n")]
    for (stem, remote), (english, german) in zip(catalogue._WMT14.items(), texts, strict=True):
        content = tar_of({f"{stem}.en": english, f"./{stem}.de": german, "training/x.fr-en.en": b"other\n"})
        monkeypatch.setitem(catalogue._WMT14, stem, Remote(remote.url, hashlib.sha256(content).hexdigest()))
        mirror.put(remote.url, content)
    for name in ("wmt13", "wmt14/full"):
        source, reference = DATASETS[name].langpairs["en-de"]
        serve_test_set(name, tar_of({source: sgml(f"{name} source"), reference: sgml(f"{name} Referenz")}))

    fetched = fetch_corpus("wmt14", "en", "de", str(tmp_path))
    assert pairs(fetched.train) == [
        ("one", "eins"),
        ("two", "zwei"),
        ("three more", "drei"),
        ("four", "vier"),
    ]
    assert pairs(fetched.dev) == [("wmt13 source", "wmt13 Referenz")]
    assert pairs(fetched.test) == [("wmt14/full source", "wmt14/full Referenz")]

    shutil.rmtree(tmp_path / "originals")
    mirror.files.clear()
    assert fetch_corpus("wmt14", "en", "de", str(tmp_path)) == fetched


def test_sacrebleu_sets_in_xml_give_their_default_reference(serve_test_set, tmp_path):
    def side(tag, language, translator, text):
        return f'<{tag} lang="{language}" {translator}><p><seg id="1">{text}</seg></p></{tag}>'

    sides = [("src", "en", "", "Cat"), ("ref", "de", 'translator="A"', "Katze")]
    sides.append(("ref", "de", 'translator="C"', "Kater"))
    xml = f'<dataset><doc id="a" origlang="en">{"".join(side(*each) for each in sides)}</doc></dataset>'
    serve_test_set("wmt21/C", tar_of({"test/newstest2021.en-de.xml": xml.encode()}))
    fetched = fetch_corpus("sacrebleu:wmt21/C", "en", "de", str(tmp_path))
    assert (fetched.train, fetched.dev, pairs(fetched.test)) == ((), (), [("Cat", "Kater")])


def test_a_sacrebleu_set_keeps_all_of_its_references(serve_test_set, tmp_path):
    texts = [
        ("src", "en", "", "Cat"),
        ("ref", "de", "A", "Katze"),
        ("ref", "de", "C", "Kater"),
        ("ref", "de", "D", "Mieze"),
    ]
    sides = "".join(
        f'<{t} lang="{c}" translator="{who}"><p><seg id="1">{text}</seg></p></{t}>' for t, c, who, text in texts
    )
    xml = f'<dataset><doc id="a" origlang="en">{sides}</doc></dataset>'
    serve_test_set("wmt21/AC", tar_of({"test/newstest2021.en-de.xml": xml.encode()}))
    (files,) = fetch_corpus("sacrebleu:wmt21/AC", "en", "de", str(tmp_path)).test
    assert [Path(file).read_text() for file in files.split(",")] == ["Cat\n", "Katze\n", "Kater\n"]


def test_sacrebleu_sets_in_columns_and_in_loose_files(serve_test_set, tmp_path):
    serve_test_set("mtnt2019", tar_of({"MTNT2019/en-fr.final.tsv": b"1\t2\tCat\tChat\n"}))
    english = tar_of({"test_2018_flickr.en": "real", "real": b"Cat\n"})
    serve_test_set("multi30k/2018", english, *[gzip.compress(b"Chat\n", mtime=0)] * 3)
    for name in ("sacrebleu:mtnt2019", "sacrebleu:multi30k/2018"):
        assert pairs(fetch_corpus(name, "en", "fr", str(tmp_path)).test, "en", "fr") == [("Cat", "Chat")]


def test_opus_serves_both_directions_and_concurrent_jobs_from_one_download(mirror, tmp_path):
    mirror.put(EUROPARL, zip_of(EUROPARL_FILES))
    directions = [("en", "de"), ("de", "en")] * 2
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        (fetched,) = set(pool.map(lambda pair: fetch_corpus("opus:Europarl/v8", *pair, str(tmp_path)), directions))
    assert pairs(fetched.train, "de", "en") == [("Hallo", "Hello"), ("Welt", "World")]
    assert len(mirror.requests) == 1


def test_changed_text_is_kept_aside_and_unpacked_again(mirror, tmp_path):
    mirror.put(EUROPARL, zip_of(EUROPARL_FILES))
    english = Path(fetch_corpus("opus:Europarl/v8", "en", "de", str(tmp_path)).train[0] + ".en")
    english.write_text("Hel")
    fetch_corpus("opus:Europarl/v8", "en", "de", str(tmp_path))
    assert english.read_text() == "Hello\nWorld\n"
    assert [file.read_text() for file in tmp_path.glob(f"**/changed-*/*/{english.name}")] == ["Hel"]


def test_no_name_in_an_archive_reaches_the_disk(mirror, tmp_path):
    strays = {"../../../../../stray": b"x", str(tmp_path / "stray"): b"x", "._Europarl.de-en.en": b"x"}
    mirror.put(EUROPARL, zip_of(EUROPARL_FILES | strays))
    assert len(pairs(fetch_corpus("opus:Europarl/v8", "en", "de", str(tmp_path / "cache")).train)) == 2
    assert not list(tmp_path.rglob("stray"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>", "damaged or cut short.*not deleted"),
        (zip_of({"README": b""}), r"has no file \*\.de-en\.de"),
        (zip_of(EUROPARL_FILES | {"Europarl.de-en.en": b"Hello\n"}), "2 and 1 lines"),
        (None, "404"),
    ],
    ids=["no archive", "no text", "unequal", "absent"],
)
def test_a_bad_release_is_refused_and_leaves_no_corpus(mirror, tmp_path, content, message):
    mirror.put(EUROPARL, content)
    with pytest.raises(UserError, match=message):
        fetch_corpus("opus:Europarl/v8", "en", "de", str(tmp_path))
    assert not list(tmp_path.rglob("train.*"))


@pytest.mark.parametrize("name", ["", "multi31k", "opus:Europarl", "opus:../v8", "opus:a/..", "sacrebleu:wmt99"])
def test_an_unknown_name_lists_the_known_ones(name, tmp_path):
    assert not knows(name)
    with pytest.raises(UserError, match="demo, multi30k"):
        fetch_corpus(name, "en", "de", str(tmp_path))


@pytest.mark.parametrize("name", ["demo", "multi30k", "wmt14", "sacrebleu:wmt14/full", "opus:Europarl/v8"])
def test_impossible_languages_are_refused_before_any_request(mirror, name, tmp_path):
    assert knows(name)
    with pytest.raises(UserError, match="--target_lang"):
        fetch_corpus(name, "en", "en" if "opus" in name else "ja", str(tmp_path))
    assert not mirror.requests


def test_an_unusable_folder_names_the_flag(tmp_path):
    (tmp_path / "file").touch()
    for folder in (str(tmp_path / "file"), "hdfs://host/corpora"):
        with pytest.raises(UserError, match="--download_dir"):
            fetch_corpus("multi30k", "en", "de", folder)


def test_the_command_prints_a_flagfile(mirror, tmp_path):
    mirror.put(EUROPARL, zip_of(EUROPARL_FILES))
    folder = tmp_path / "my #1 corpora"
    command = [sys.executable, "-m", "app.main", "download", "--download=opus:Europarl/v8"]
    result = subprocess.run([*command, f"--download_dir={folder}"], capture_output=True, cwd=ROOT, check=True)
    (tmp_path / "corpus.flags").write_bytes(result.stdout)
    _, settings = Parser([DataOptions]).parse([f"--flagfile={tmp_path / 'corpus.flags'}"])
    assert pairs(settings.section(DataOptions).train) == [("Hello", "Hallo"), ("World", "Welt")]
