import pytest

from data_gen.base.errors import UserError
from data_gen.build.eval_sets import read_eval_sets
from data_gen.dataset import EvalSet
from tests.corpora import EN_DE
from tests.data_gen.samples import options, write_corpus


def test_sources_are_normalised_references_are_not_and_blanks_keep_their_place(tmp_path):
    spec = write_corpus(tmp_path / "c", [("a  b", " x\t y "), ("", "z"), ("c", "")])
    found = read_eval_sets([spec], "dev", options(corpus_tag="dev:<bt>", limit=1))
    assert found == [EvalSet("dev", ["a b", "", "c"], [[" x\t y", "z", ""]], EN_DE, "bt")]


def test_several_references_come_from_files_or_columns(tmp_path, caplog):
    prefix = write_corpus(tmp_path / "c", [("a", "x", "y")], ["en", "1", "2"])
    (tmp_path / "c.tsv").write_text("Title\na\tx\ty\n")
    specs = [f"files={prefix}.en,{prefix}.1,{prefix}.2", f"table={prefix}.tsv"]
    found = read_eval_sets(specs, "test", options(columns="1,2,3"))
    assert [each.references for each in found] == [[["x"], ["y"]]] * 2
    assert "c.tsv, line 1 is taken for a title" in caplog.text


def test_a_short_reference_is_an_error(tmp_path):
    prefix = write_corpus(tmp_path / "c", [("a", "x"), ("b", "y")])
    (tmp_path / "short").write_text("x\n")
    with pytest.raises(UserError, match=r"c\.en has 2 lines but .*short has 1"):
        read_eval_sets([f"{prefix}.en,{prefix}.de,{tmp_path}/short"], "dev", options())


@pytest.mark.parametrize("pairs", [[], [("", "x")], [("a", " ")]])
def test_an_empty_set_is_an_error(tmp_path, pairs):
    with pytest.raises(UserError, match=r"--dev set dev .* is empty"):
        read_eval_sets([write_corpus(tmp_path / "c", pairs)], "dev", options())


def test_a_row_that_cannot_be_scored_is_an_error(tmp_path):
    (tmp_path / "c.tsv").write_text("a\tx\nb\nc\tz\n")
    with pytest.raises(UserError, match="line 2: malformed row"):
        read_eval_sets([str(tmp_path / "c.tsv")], "dev", options())


def test_a_glob_over_both_kinds_of_file_leaves_neither_out_in_silence(tmp_path):
    write_corpus(tmp_path / "a", [("a", "x")])
    (tmp_path / "b.tsv").write_text("b\ty\n")
    with pytest.raises(UserError, match=r"matches both pairs of files and .*b\.tsv"):
        read_eval_sets([f"{tmp_path}/*"], "dev", options())
