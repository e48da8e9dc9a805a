import datetime

import pytest

from data_gen.base.errors import UserError
from tests.data_gen.formats import PAIRS, SKIPPED, SWAPPED, as_workbook, as_xlsx, as_zip, dev_set, outcome, saved
from tests.data_gen.samples import options, read, read_pairs

TABLE = [("English", "Deutsch"), *PAIRS]


def test_a_table_may_stand_anywhere_below_a_title(tmp_path):
    table = [[], [None, "Glossary 2026"], [], [None, "No", "DE", "EN"], *([None, 1, *pair] for pair in SWAPPED)]
    assert read(tmp_path / "c.xlsx", as_xlsx(Terms=table)) == [SKIPPED, *PAIRS]
    assert outcome(tmp_path / "c.xlsx")[0] == [("row 2 of sheet 'Terms'", "title_row")]
    assert dev_set(tmp_path / "c.xlsx", columns="4,3").pairs() == PAIRS


def test_numbers_and_dates_are_read_as_they_are_shown(tmp_path):
    table = [("en", "de"), (12, 0.1 + 0.2), (True, datetime.date(2026, 1, 2)), ("007", "two\nlines"), ("a", None)]
    assert read(tmp_path / "c.xlsx", as_xlsx(S=table)) == [
        ("12", "0.3"),
        ("TRUE", "2026-01-02"),
        ("007", "two lines"),
        ("a", ""),
    ]


def test_each_visible_sheet_with_the_languages_is_read_and_the_others_are_named(tmp_path):
    sheets = {"Notes": [("By", "Ann")], "A": TABLE, "Empty": [], "B": [("de", "en"), *SWAPPED], "Old": TABLE}
    assert read(tmp_path / "c.xlsx", as_xlsx(hidden=["Old"], **sheets)) == PAIRS * 2
    assert outcome(tmp_path / "c.xlsx")[1].warnings[0].endswith("are not read: 'Notes'.")


@pytest.mark.parametrize("sheets", [{"train": TABLE, "test": TABLE[:2]}, {"train": PAIRS, "more, later": PAIRS[:1]}])
def test_sheets_that_may_not_belong_together_are_chosen_by_name(tmp_path, sheets):
    path = saved(tmp_path / "c.xlsx", as_xlsx(**sheets))
    with pytest.raises(UserError, match=r"several sheets.*c\.xlsx::train"):
        dev_set(path)
    assert [dev_set(f"{path}::{name}").pairs() for name in sheets] == [PAIRS, PAIRS[:1]]
    with pytest.raises(UserError, match="has no sheet 'dev'; there are: 'train'"):
        dev_set(f"{path}::dev")


def test_two_workbooks_are_two_sides_in_which_a_blank_row_keeps_its_place(tmp_path):
    pairs = [*PAIRS[:2], ("", "Nichts"), *PAIRS[2:]]
    paths = [saved(tmp_path / f"{n}.xlsx", as_xlsx(S=[["text"], *([p[n] or None] for p in pairs)])) for n in (0, 1)]
    assert list(read_pairs(",".join(paths), options())) == pairs


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: as_xlsx(S=[*TABLE, *[[]] * 5000, {"XFD": "stray"}]), "spans over 20,000,000 cells"),
        (lambda: as_zip({"[Content_Types].xml": "", "xl/workbook.xml": bytes(101_000_000)}), "unpacks to over 100 MB"),
        (lambda: as_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "Office document"),
        (lambda: as_xlsx(S=TABLE)[:-50], "damaged or cut short"),
        (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as CSV"),
    ],
    ids=range(5),
)
def test_a_workbook_that_cannot_be_held_or_read_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "c.xlsx", content())


def test_a_row_whose_formulas_have_no_stored_value_is_counted(tmp_path):
    table = [*TABLE[:2], ("=A2", "=B2"), ("A cat", "=B2"), ("#N/A", "#N/A"), *TABLE[2:], ("=A2", "=B2")]
    path = saved(tmp_path / "c.xlsx", as_xlsx(S=table))
    assert outcome(path)[0] == [(f"row {row} of sheet 'S'", "formula_without_value") for row in (3, 4, 5, 9)]
    with pytest.raises(UserError, match="row 3 of sheet 'S': formula without value"):
        dev_set(path)


def test_formulas_without_values_matter_only_in_the_columns_that_are_read(tmp_path):
    table = [("en", "de", "length"), *((*pair, "=LEN(A2)") for pair in PAIRS)]
    assert read(tmp_path / "c.xlsx", as_xlsx(S=table)) == PAIRS
    with pytest.raises(UserError, match=r"row 2: a formula has no stored value\. Open the workbook"):
        read(tmp_path / "c.xlsx", as_xlsx(S=[TABLE[0], *((en, "=A2") for en, _ in PAIRS)]))


def test_the_stored_value_of_a_formula_is_read_even_if_it_is_empty(tmp_path):
    def cells(*values):
        return "<row>" + "".join(f'<c t="str"><f>A1</f><v>{value}</v></c>' for value in values) + "</row>"

    assert read(tmp_path / "c.xlsx", as_workbook(cells("en", "de") + cells("", "") + cells(*PAIRS[0]))) == PAIRS[:1]


def test_many_cells_that_share_a_long_text_are_refused(tmp_path):
    content = as_workbook('<row><c t="s"><v>0</v></c></row>' * 4000, shared=["word " * 6000])
    with pytest.raises(UserError, match="over 100 MB of text in its cells"):
        read(tmp_path / "c.xlsx", content)
