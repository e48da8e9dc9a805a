import pytest

from data_gen.errors import UserError
from tests.data_gen.samples import build, read


def unit(*segments):
    variants = (f'<tuv xml:lang="{code}"><note>no</note><seg>{text}</seg></tuv>' for code, text in segments)
    return f"<tu>{''.join(variants)}</tu>\n"


def tmx(*units, prolog=""):
    return f'{prolog}<tmx version="1.4"><header/><body>\n{"".join(units)}</body></tmx>'


def test_segments_are_chosen_by_language_in_any_order(tmp_path):
    content = tmx(unit(("fr", "un"), ("DE-de", "eins"), ("en_US", "one")), unit(("en", "two"), ("de", "zwei")))
    assert read(tmp_path / "c.tmx", content) == [("one", "eins"), ("two", "zwei")]
    assert read(tmp_path / "c.xml", content, columns="fr,en") == [("un", "one"), ("", "")]


def test_markup_goes_and_its_text_stays(tmp_path):
    marked = 'A <bpt i="1">&lt;b></bpt><hi>big</hi><ept i="1">&lt;/b></ept>&#xB;dog<ph>{<sub>x</sub>}</ph>&#1;'
    content = tmx(unit(("en", marked), ("de", "R&amp;D&nbsp;<![CDATA[<1>]]>")))
    assert read(tmp_path / "c.tmx", content) == [("A big dog", "R&D\xa0<1>")]


def test_a_unit_that_lacks_a_side_is_counted(tmp_path):
    (tmp_path / "c.tmx").write_text(tmx(unit(("en", "a"), ("de", "x")), unit(("en", "b"))))
    corpus = build(tmp_path / "data", train=tmp_path / "c.tmx").manifest["corpora"]["train"]
    assert corpus["dropped"] == {"missing_language": 1}
    assert corpus["examples"]["missing_language"][0]["where"] == "line 3"


@pytest.mark.parametrize("encoding", ["UTF-16", "ISO-8859-1", "UTF-8"])
def test_the_declared_encoding_is_used(tmp_path, encoding):
    prolog = f'<?xml version="1.0" encoding="{encoding}"?>'
    content = tmx(unit(("en", "door"), ("de", "Tür")), prolog=prolog)
    assert read(tmp_path / "c.tmx", content.encode(encoding)) == [("door", "Tür")]


def test_no_entity_is_expanded_and_no_other_file_is_read(tmp_path):
    (tmp_path / "tmx14.dtd").write_text('<!ENTITY word "outside">')
    body = unit(("en", "&word;"), ("de", "x"))
    external = f'<!DOCTYPE tmx SYSTEM "{tmp_path}/tmx14.dtd">'
    assert read(tmp_path / "c.tmx", tmx(body, prolog=external)) == [("&word;", "x")]
    for value in ('"inside"', f'SYSTEM "{tmp_path}/tmx14.dtd"'):
        with pytest.raises(UserError, match="declares the entity word"):
            read(tmp_path / "c.tmx", tmx(body, prolog=f"<!DOCTYPE tmx [<!ENTITY word {value}>]>"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tmx(unit(("en", "a"), ("fr", "x"))), "there are: 'en', 'fr'"),
        (tmx(unit(("en", "a"), ("de-AT", "x"), ("de-CH", "y"))), "could each be de"),
        (tmx(unit(("en", "a"), ("de", "x")))[:-9], "line 3: not valid XML"),
    ],
    ids=range(3),
)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "c.tmx", content)
