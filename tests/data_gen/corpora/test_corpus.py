import csv
import gzip
import io
import json
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_gen.base.errors import UserError
from data_gen.corpora.by_direction import find_corpora
from data_gen.corpora.specs import locate
from tests.data_gen.samples import SENTENCES, make_pairs, options, read, read_pairs, seeded, write_corpus


def two_files(tmp_path, source, target, **flags):
    (tmp_path / "c.en").write_bytes(source)
    (tmp_path / "c.de").write_bytes(target)
    return list(read_pairs(str(tmp_path / "c"), options(**flags)))


def test_a_carriage_return_inside_a_line_does_not_shift_the_pairs(tmp_path):
    assert two_files(tmp_path, b"a\rb\nc\r\n", b"x\ny\n") == [("a b", "x"), ("c", "y")]


@pytest.mark.parametrize("counts", [(3, 4), (4, 3)])
@pytest.mark.parametrize("limit", [None, 2])
def test_unequal_line_counts_name_both_files_and_counts(tmp_path, counts, limit):
    with pytest.raises(UserError, match=r"c\.en has {} lines but .*c\.de has {}\.".format(*counts)):
        two_files(tmp_path, b"a\n" * counts[0], b"x\n" * counts[1], limit=limit)


def test_surplus_blank_lines_at_the_end_are_harmless(tmp_path):
    assert two_files(tmp_path, b"a\n", b"x\n\n \r\n") == [("a", "x")]


def test_files_longer_than_one_read_stay_in_step(tmp_path):
    pairs = [(f"{n}", f"{n} {'x' * 200}") for n in range(12_000)]
    assert list(read_pairs(write_corpus(tmp_path / "c", pairs), options())) == pairs


@pytest.mark.parametrize("spec", ["{0}/part*", "{0}/part*.en,{0}/part*.de*"])
def test_a_glob_is_read_in_natural_order(tmp_path, spec):
    pairs = make_pairs(11)
    for number, pair in enumerate(pairs, 1):
        write_corpus(tmp_path / f"part{number}", [pair])
    (tmp_path / "part2.de.gz").write_bytes(gzip.compress((tmp_path / "part2.de").read_bytes()))
    (tmp_path / "part2.de").unlink()
    assert list(read_pairs(spec.format(tmp_path), options())) == pairs


def test_a_glob_that_finds_a_file_twice_reads_it_once(tmp_path):
    write_corpus(tmp_path / "sub/c", pairs := make_pairs(2))
    assert list(read_pairs(f"{tmp_path}/**/**/c.en,{tmp_path}/**/**/c.de", options())) == pairs


def test_corpora_are_named_by_the_user_by_their_flag_or_after_their_file(tmp_path):
    news, web = (write_corpus(tmp_path / name, make_pairs(1)) for name in ("lang=x/news", "web [2]"))
    assert [files.name for files in locate([news], "dev", options())] == ["dev"]
    found = locate([news, f"{web}.en,{web}.de", f"mine={web}"], "train", options())
    assert [files.name for files in found] == ["news", "web_2", "mine"]


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        (["{}/absent"], r"neither the file .*absent nor .*absent\.en"),
        (["{}/half"], r"found .*half\.en but not .*half\.de"),
        (["{0}/c.en,{0}/absent"], "there is no file .*absent"),
        (["{0}/*.en,{0}/*.de"], "matches 2 files but .* matches 1"),
        (["{0}/c.en,{0}/c.de,{0}/c.de"], "more than two files"),
        (["{}/c", "{}/c"], "both called c"),
        (["name="], "names no file"),
        (["a\0/*", "b"], "names no file"),
        (["a=file://{}/c"], "is a URL.*mount"),
    ],
)
def test_a_corpus_that_cannot_be_found_is_explained(tmp_path, specs, message):
    write_corpus(tmp_path / "c", make_pairs(1))
    write_corpus(tmp_path / "half", make_pairs(1), ["en"])
    with pytest.raises(UserError, match=message):
        find_corpora([spec.format(tmp_path) for spec in specs], "train", options())


def as_table(pairs, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([("en", "de"), *pairs])
    return text.getvalue()


@seeded(100)
@given(st.lists(st.tuples(SENTENCES, SENTENCES).filter(all), min_size=1, max_size=4))
def test_any_normalised_text_survives_each_reader(tmp_path, pairs):
    assert list(read_pairs(write_corpus(tmp_path / "c", pairs), options())) == pairs
    records = "".join(json.dumps({"translation": {"en": s, "de": t}}) + "\n" for s, t in pairs)
    assert read(tmp_path / "c.jsonl", records) == pairs
    assert read(tmp_path / "c.csv", as_table(pairs)) == pairs
    assert read(tmp_path / "c.csv", as_table(pairs, delimiter=";")) == pairs
    assert read(tmp_path / "c.tsv", as_table(pairs, delimiter="\t")) == pairs
    assert read(tmp_path / "c.tsv", as_table(pairs, delimiter="\t", quoting=csv.QUOTE_ALL)) == pairs
    text = "".join(map("".join, pairs))
    if '""' not in text:  # That is how a quoted cell is told from dialogue.
        assert read(tmp_path / "c.tsv", "en\tde\n" + "".join(f"{s}\t{t}\n" for s, t in pairs)) == pairs
    if not {"\ufffe", "\uffff"} & set(text):  # XML has no way to write these.
        unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>'
        units = "".join(unit.format(*map(escape, pair)) for pair in pairs)
        assert read(tmp_path / "c.tmx", f"<tmx><body>{units}</body></tmx>") == pairs


def test_two_globs_pair_their_files_whatever_the_endings_do_to_the_order(tmp_path):
    pairs = make_pairs(2)
    write_corpus(tmp_path / "c", pairs[:1])
    write_corpus(tmp_path / "c.ecb", pairs[1:])
    assert list(read_pairs(f"{tmp_path}/*.en,{tmp_path}/*.de", options())) == pairs


def test_two_globs_that_each_lack_another_part_are_refused(tmp_path):
    for number, languages in enumerate([("en", "de"), ["en"], ["de"]]):
        write_corpus(tmp_path / f"part{number}", make_pairs(1), languages)
    with pytest.raises(UserError, match=r"part1\.en and .*part2\.de each lack their other side"):
        locate([f"{tmp_path}/*.en,{tmp_path}/*.de"], "train", options())
