import gzip
import tarfile
import zipfile

import pytest

from data_gen.base.errors import UserError
from data_gen.storage import archives
from tests.data_gen.formats import PAIRS, SWAPPED, as_tar, as_zip, dev_set, rows, saved
from tests.data_gen.samples import build, read

EN, DE = rows("{0}\n"), rows("{1}\n")
OPUS = {"README": "x", "LICENSE": "x", "B.de-en.de": DE, "B.de-en.en": EN, "B.de-en.ids": "1\t2", "B.de-en.xml": "<a/>"}
SPLITS = {"./v1/train.en": EN, "./v1/train.de": DE, "./v1/dev.en": DE, "./v1/dev.de": EN, "v1/test.tsv": "a\tx\n"}


@pytest.mark.parametrize("pack", [as_zip, as_tar, lambda m: as_tar(m, "w"), lambda m: as_tar(m, "w:bz2")])
@pytest.mark.parametrize(
    "members",
    [
        OPUS,
        {"d/c.eng.gz": gzip.compress(EN.encode()), "d/c.deu": DE, "d/c.fra": EN, "__MACOSX/d/._c.deu": "\0"},
        {"_about.txt": "x", "deu.txt": rows("{0}\t{1}\n")},
        {"README": "x", "ids.xml": "<a/>", "c.csv": "en;de\n" + rows("{0};{1}\n")},
    ],
    ids=range(4),
)
def test_an_archive_gives_the_one_corpus_in_it(tmp_path, pack, members):
    assert read(tmp_path / "download", pack(members)) == PAIRS


@pytest.mark.parametrize("pack", [as_zip, as_tar])
def test_one_of_several_corpora_is_named_by_member_prefix_or_pattern(tmp_path, pack):
    path = saved(tmp_path / "c.pack", pack(SPLITS))
    with pytest.raises(UserError, match=r"several corpora. It has: v1/dev, v1/train, v1/test\.tsv.*c\.pack::v1/dev,"):
        dev_set(path)
    with pytest.raises(UserError, match=r"has no val\. It has: v1/train\.en"):
        dev_set(f"{path}::val")
    found = {"v1/train": PAIRS, "*dev": SWAPPED, "v1/test.tsv": [("a", "x")], f"v1/dev.de,{path}::*train.de": PAIRS}
    assert {name: dev_set(f"{path}::{name}").pairs() for name in found} == found


def test_a_prefix_in_an_archive_is_matched_with_its_folders(tmp_path):
    path = saved(tmp_path / "c.zip", as_zip({"c.en": EN, "c.de": DE, "c.old/c.en": DE, "c.old/c.de": EN}))
    assert [dev_set(f"{path}::{prefix}").pairs() for prefix in ("c", "c.o*")] == [PAIRS, SWAPPED]


def test_each_side_may_be_an_archive_of_its_own(tmp_path):
    paths = saved(tmp_path / "a.zip", as_zip({"a.txt": EN})), saved(tmp_path / "b.tgz", as_tar({"b.txt": DE}))
    assert dev_set(",".join(paths)).pairs() == PAIRS


def test_other_members_of_the_same_archive_are_not_served_stale(tmp_path):
    path = saved(tmp_path / "c.zip", as_zip(SPLITS))
    first = build(tmp_path / "data", train=f"{path}::v1/train")
    assert build(tmp_path / "data", train=f"{path}::v1/train").fingerprint == first.fingerprint
    with pytest.raises(UserError, match="has changed"):
        build(tmp_path / "data", train=f"{path}::v1/dev")


@pytest.mark.parametrize("pack", [as_zip, as_tar])
def test_no_member_is_written_anywhere(tmp_path, monkeypatch, pack):
    (folder := tmp_path / "inner").mkdir()
    monkeypatch.chdir(folder)
    assert read(folder / "c.pack", pack({"../c.en": EN, "../c.de": DE, f"{tmp_path}/notes": "x"})) == PAIRS
    assert sorted(tmp_path.rglob("*")) == [folder, folder / "c.pack"]


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    with tarfile.open(path := tmp_path / "c.tar", "w") as archive:
        link = tarfile.TarInfo("c.tsv")
        link.type, link.linkname = tarfile.SYMTYPE, saved(tmp_path / "outside.tsv", "a\tx\n")
        archive.addfile(link)
    with pytest.raises(UserError, match="It is empty"):
        dev_set(path)


@pytest.mark.parametrize("pack", [as_zip, as_tar, lambda members: as_tar({"c.gz": gzip.compress(members["c"])})])
def test_an_archive_that_unpacks_beyond_the_limit_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(archives, "_FLOOR_BYTES", 1_000_000)
    with pytest.raises(UserError, match="over 1 MB and over 100 times its size"):
        read(tmp_path / "c.pack", pack({"c": b"a\tx\n" * 500_000}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (as_zip(OPUS)[:-30], "damaged or cut short"),
        (as_tar(OPUS)[:-30], "damaged or cut short"),
        (as_tar(SPLITS, "w").replace(b"v1/dev.en", b"v1/dev.xx"), "damaged or cut short"),
        (as_zip(OPUS, zipfile.ZIP_BZIP2), "another method than deflate"),
        (as_zip({"c.fr": EN, "c.en": EN}), r"no corpus whose files are named after en and de. It has: c\.fr, c\.en"),
    ],
    ids=range(5),
)
def test_an_unusable_archive_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "c.pack", content)
