"""What is decided about a file is said, and what is no corpus is named."""

import sys

import pytest

from data_gen import formats
from data_gen.base.errors import UserError
from tests.data_gen.formats import PAIRS, as_parquet, as_wmt_xml, as_xlsx, dev_set, rows, saved
from tests.data_gen.samples import build, make_pairs, read, write_corpus

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'c' * 64}\nsize 991234\n"


def test_the_summary_says_how_each_corpus_and_set_was_read(tmp_path):
    train = saved(tmp_path / "news.en-de.tsv", rows("0.{n}\t{0}\t{1}\n", pairs := make_pairs(9)))
    dev = saved(tmp_path / "dev.xlsx", as_xlsx(Dev=[["Title"], ["de", "en"], ["Tür", "door"]]))
    build(tmp_path / "data", train=train, dev=dev)
    summary = build(tmp_path / "data", test=saved(tmp_path / "test.xml", as_wmt_xml(PAIRS))).summary()
    assert [line for line in summary if line.startswith("  ")] == [
        "  read as TSV; no header; the source is column 2 and the target column 3",
        f"  line 1: {pairs[0][0]} -> {pairs[0][1]}",
        "  the filter has too little evidence to tell misaligned or incomplete pairs, and keeps them",
        "  read as xlsx; in sheet 'Dev', the header is row 2; the source is 'en' and the target 'de'",
        "  row 3 of sheet 'Dev': door -> Tür",
        "  read as WMT test set; the source is 'source_en' and the target 'reference_de'",
        "  line 4: A dog runs. -> Ein Hund läuft.",
    ]


def test_another_format_of_the_same_text_is_the_same_dataset_with_its_own_places(tmp_path):
    pairs = [*make_pairs(30), make_pairs(30)[0]]
    plain = build(tmp_path / "plain", train=write_corpus(tmp_path / "c", pairs))
    for part, some in enumerate([pairs[:20], pairs[20:]]):
        saved(tmp_path / f"part{part}.parquet", as_parquet([{"en": en, "de": de} for en, de in some]))
    assert build(tmp_path / "plain", train=tmp_path / "part*").fingerprint == plain.fingerprint
    anew = build(tmp_path / "anew", train=tmp_path / "part*")
    assert anew.fingerprint == plain.fingerprint
    assert "  dropped 1: duplicate (row 11 of file 2)" in anew.summary()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.tsv", POINTER, "Git LFS pointer.*git lfs pull"),
        ("c.parquet", POINTER.replace("\n", "\r\n"), "Git LFS pointer"),
        ("c.zip", "<!DOCTYPE html>\n<html><body>Not found", "a web page"),
        ("c.xml", "<project><string>a</string></project>", "XML with the root <project>"),
        ("c.mo", b"\xde\x12\x04\x95\0\0\0\0", "not text but a binary file"),
        ("mt.eng", rows("{0}\n"), "text in one language.*by their prefix.*backtranslate"),
        ("c.csv", rows("{0}\n"), "text in one language"),
        ("c.fr", rows("d&apos;{0}\n"), "text in one language"),
        ("c.tsv", "\t".join(["word " * 500] * 500), "found no columns"),
        ("c.jsonl", "{" + ",".join(f'"{"k" * 500}{n}": "a b"' for n in range(500)) + "}", "found no record"),
    ],
    ids=range(10),
)
def test_a_file_that_is_no_corpus_is_refused_briefly_with_the_real_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(tmp_path / name, content)
    assert len(str(refusal.value)) < 1000


def test_a_new_format_is_one_module(tmp_path, monkeypatch):
    (tmp_path / "arrows.py").write_text(
        "from data_gen.formats import Format, Unit\n"
        "def read(file):\n"
        "    return (Unit(number, ('de', 'en'), line.split(' => ')) for number, line in file.lines())\n"
        "FORMAT = Format('arrows', ('.arrows',), read)\n"
    )
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setattr(formats, "all_formats", formats.all_formats.__wrapped__)
    assert read(tmp_path / "c.arrows", rows("{1} => {0}\n")) == PAIRS
    del sys.modules["data_gen.formats.arrows"]


def test_two_pointers_are_not_three_pairs(tmp_path):
    with pytest.raises(UserError, match="Git LFS pointer"):
        dev_set(",".join(saved(tmp_path / name, POINTER) for name in ("c.en", "c.de")))
