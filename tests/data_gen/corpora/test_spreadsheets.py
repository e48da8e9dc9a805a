import datetime

import pytest

from data_gen.base.errors import UserError
from tests.data_gen.formats import PAIRS, SKIPPED, SWAPPED, as_xlsx, as_zip, dev_set, outcome, saved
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
