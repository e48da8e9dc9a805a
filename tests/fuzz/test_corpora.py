"""Each format of a corpus, and the specs that name their files."""

import csv
import io
import json
from unittest import mock
from xml.sax.saxutils import escape

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from data_gen.base.errors import UserError
from data_gen.build.eval_sets import read_eval_sets
from data_gen.corpora.specs import locate
from data_gen.formats import file
from data_gen.storage import decompression as compression
from data_gen.text.lines import normalise
from tests.data_gen import formats
from tests.data_gen.samples import make_pairs, options, read, seeded, write_corpus
from tests.fuzz.inputs import damaged, jumble, may_refuse

TEXT = jumble(["dog", "Tür", " ", ",", ";", "|", '"', "'", "\n", "&", "<", "\\", "{", "😀"], 6).map("a{}z".format)
# One cell of three lines that each look like a row is taken for rows, on purpose.
CELLS = TEXT.map(lambda text: text.replace("\n", " ", max(0, text.count("\n") - 1)))
PAIRS = st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5)
NUMBERED = [(f"{number} dog{number}", f"{number} Hund{number}") for number in range(100, 108)]
FRAGMENTS = [
    *'\n\n\r\t\t,,;|"" \0{}[]:a1\ufeff\udcff',
    *["en", "de", "sep=;", "sep=^\n", "sep=\\\n", "en\tde\n", "en,de\n", "a\tb\n", "a,b,c\n", "source", "target_de"],
    *['"en":', '"de":', '{"en":"a","de":"\\ud800"}', '{"translation":', "null", "NaN", "[" * 2000],
    *["<tmx>", "</tmx>", "<tu>", "</tu>", "<seg>", "</seg>", "<tuv lang='en'>", "<tuv lang='de'>", "</tuv>"],
    *["&#1;", "&x;", "&#xD800;", "<![CDATA[", "<?xml version='1.0' encoding='cp037'?>", "<!DOCTYPE tmx [%x;]>"],
    *["<xliff>", "<unit>", "<martif>", "<termEntry>", "<dataset>", "<refset>", "<src lang='en'>", "<ref>", "<doc>"],
    *['msgid "a"\n', 'msgid_plural "b"\n', 'msgstr "x"\n', 'msgstr[1] "y"\n', "#~ ", "#| ", "#, fuzzy\n", " ||| "],
    *['{"data":', '"columns":["en"]', '{"0":"a"}', "id,text\n", "src_lang", "deu\teng\t", "0:01.5 --> 0:02.5\n"],
]


def as_table(pairs, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([("en", "de"), *pairs])
    return text.getvalue()


def as_tmx(pairs):
    unit = '<tu><tuv xml:lang="en"><seg>{}&#x1;</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>\n'
    return f"<tmx><body>\n{''.join(unit.format(*map(escape, pair)) for pair in pairs)}</body></tmx>"


def one_line(pairs):
    return [[normalise(side) for side in pair] for pair in pairs]


def as_members(pairs):
    return {"c.en": formats.rows("{0}\n", one_line(pairs)), "c.de": formats.rows("{1}\n", one_line(pairs))}


WRITERS = {
    "c.csv": as_table,
    "semicolons.csv": lambda pairs: as_table(pairs, delimiter=";"),
    "c.tsv": lambda pairs: as_table(pairs, delimiter="\t"),
    "c.jsonl": lambda pairs: "".join(json.dumps({"en": s, "de": t}) + "\n" for s, t in pairs),
    "c.json": lambda pairs: json.dumps([{"translation": {"de": t, "en": s}} for s, t in pairs], indent=1),
    "c.tmx": as_tmx,
    "wrapped.json": lambda pairs: json.dumps({"data": [{"en": s, "de": t} for s, t in pairs]}),
    "pandas.json": lambda pairs: json.dumps(
        {x: dict(enumerate(p[n] for p in pairs)) for n, x in enumerate(["en", "de"])}
    ),
    "c.xlf": formats.as_xliff,
    "two.xlf": formats.as_xliff_2,
    "c.tbx": formats.as_tbx,
    "c.po": formats.as_po,
    "wmt.xml": formats.as_wmt_xml,
    "bars.txt": lambda pairs: formats.rows("{} ||| {}\n", one_line(pairs)),
}
BINARY_WRITERS = {
    "c.parquet": lambda pairs: formats.as_parquet([{"translation": {"en": s, "de": t}} for s, t in pairs]),
    "c.xlsx": lambda pairs: formats.as_xlsx(Pairs=[("en", "de"), *pairs]),
    "c.zip": lambda pairs: formats.as_zip(as_members(pairs)),
    "c.tgz": lambda pairs: formats.as_tar(as_members(pairs)),
    "c.tar": lambda pairs: formats.as_tar(as_members(pairs), "w"),
}


@seeded(150)
@given(st.sampled_from([*WRITERS, *BINARY_WRITERS]), PAIRS, st.sampled_from([5, 7, 64, 1 << 20]))
@example("c.csv", [("Yes, you\nand I", "Du\nund, ja, ich"), ("a,\nb", "c\n,d")], 64)
def test_what_a_library_wrote_is_read_back_in_blocks_of_any_size(tmp_path, name, pairs, size):
    assume(name != "bars.txt" or "|||" not in str(pairs))
    with mock.patch.object(compression, "_BLOCK_BYTES", size), mock.patch.object(file, "_HEAD_BYTES", 200):
        assert read(tmp_path / name, (WRITERS | BINARY_WRITERS)[name](pairs)) == [
            tuple(map(normalise, pair)) for pair in pairs
        ]


@seeded(150)
@given(st.sampled_from(list(WRITERS)), st.data())
def test_damage_in_one_place_leaves_the_other_pairs_whole_and_in_order(tmp_path, name, data):
    whole = WRITERS[name](NUMBERED).encode()
    content = data.draw(damaged(whole, start=whole.index(b"101")))
    assert read(tmp_path / name, whole, skip_undecodable=True) == NUMBERED
    # These formats have a record a line, so damage costs some rows and never the file.
    with may_refuse(valid=name in ("c.tsv", "c.csv", "c.jsonl", "bars.txt")):
        pairs = read(tmp_path / name, content, skip_undecodable=True)
        kept = [pair for pair in pairs if pair in NUMBERED]
        assert kept == sorted(set(kept))
        assert len(pairs) - len(kept) <= 3
        assert len(kept) >= len(NUMBERED) - 2 or whole.startswith(content)


@seeded(150)
@given(st.sampled_from(list(BINARY_WRITERS)), st.data())
def test_damage_to_a_binary_file_gives_its_pairs_in_order_or_a_message(tmp_path, name, data):
    content = data.draw(damaged(BINARY_WRITERS[name](NUMBERED), start=8))
    with may_refuse():
        kept = [pair for pair in read(tmp_path / name, content) if pair in NUMBERED]
        assert kept == sorted(kept)


@seeded(100)
@given(jumble(FRAGMENTS, 12), jumble(FRAGMENTS, 12), st.sampled_from(["csv", "tsv", "json", "txt"]))
def test_any_two_files_give_a_set_or_a_message_that_names_one(tmp_path, source, target, suffix):
    texts = {"a": source, "b": target}
    paths = [formats.saved(tmp_path / f"{n}.{suffix}", texts[n].encode(errors="surrogateescape")) for n in texts]
    try:
        dev = formats.dev_set(",".join(paths))
        assert {len(references) for references in dev.references} == {len(dev.sources)}
    except UserError as error:
        assert any(path in str(error) for path in paths)


@seeded(150)
@given(jumble(FRAGMENTS, 25), st.sampled_from([[], [], "1,2", "0,3", "2,2", "de,a", "1,2,3"]))
def test_any_content_gives_pairs_or_a_message_that_names_the_file(tmp_path, text, columns):
    for suffix in ("tsv", "csv", "jsonl", "tmx", "po", "txt"):
        path = tmp_path / f"c.{suffix}"
        try:
            pairs = read(path, text.encode(errors="surrogateescape"), columns=columns, skip_undecodable=True)
            assert all(side == normalise(side) for pair in pairs for side in pair)
            (dev,) = read_eval_sets([str(path)], "dev", options(columns=columns))
            assert {len(references) for references in dev.references} == {len(dev.sources)}
        except UserError as error:
            assert path.name in str(error)


@pytest.fixture
def among_files(tmp_path, monkeypatch):
    for prefix in ("c", "c.x", "p1", "p10", "sub/c", "sub/sub/c", "a=b", "[x]"):
        write_corpus(tmp_path / prefix, make_pairs(1))
    for name in ("c.tsv", "half.en", "p1.en.gz"):
        (tmp_path / name).touch()
    (tmp_path / "gone.tsv").symlink_to("nothing")
    monkeypatch.chdir(tmp_path)


# No fragment can lead out of the folder.
SPECS = jumble(["c", "p", "1", "sub/", "**/", "*", "*", "?", ".en", ".de", ".tsv", "gone", *",,=[]x \0", "~none"], 5)


FOUND = {
    "c": [("c.en", "c.de")],
    "c.tsv": [("c.tsv",)],
    "p*": [("p1.en", "p1.de"), ("p10.en", "p10.de")],
    "x=sub/c": [("sub/c.en", "sub/c.de")],
    "[x]": [("[x].en", "[x].de")],
    "c.en,c.de": [("c.en", "c.de")],
}


@pytest.mark.parametrize("spec", FOUND)
def test_a_valid_spec_gives_its_files(among_files, spec):
    (corpus,) = locate([spec], "dev", options())
    assert [tuple(map(str, part)) for part in corpus.parts] == FOUND[spec]


@seeded(200)
@given(st.lists(SPECS | st.sampled_from(list(FOUND)), min_size=1, max_size=2))
def test_a_spec_gives_files_that_exist_and_none_of_them_twice(among_files, specs):
    with may_refuse(valid=len(specs) == 1 and specs[0] in FOUND):
        for spec, corpus in zip(specs, locate(specs, "dev", options()), strict=True):
            assert corpus.name and "/" not in corpus.name
            assert corpus.paths and all(path.is_file() or path.is_symlink() for path in corpus.paths)
            assert all(len(set(side)) == len(side) for side in zip(*corpus.parts, strict=True))
            if "," not in spec:
                assert all(part[0].with_suffix(".de") == part[1] for part in corpus.parts if len(part) > 1)
