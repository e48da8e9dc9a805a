import re
from xml.sax.saxutils import escape

import pytest

from data_gen.base.errors import UserError
from tests.data_gen.planted_faults import real_lines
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
        with pytest.raises(UserError, match=r"the entity word .* is never expanded"):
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


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("<ph>%s</ph>", "%s"),
        ('<ph x="1">{name}</ph>', "{name}"),
        ('<ph x="1"/>', "{1}"),
        ('<ph x="2">&lt;var name="user"/></ph>', "{2}"),
        ('<ph>&lt;mq:rxt displaytext="%s" val="%s" /></ph>', "%s"),
        ('you<ph>&lt;mq:ch val="\t" /></ph>two', "you two"),
        ("<ph>&amp;amp;</ph>", "&"),
        ("you<ph>&lt;br/></ph>two", "you two"),
        ('you<ph type="image"/><ph>{\\b }</ph>', "you"),
    ],
)
def test_a_placeholder_stays_a_placeholder(tmp_path, code, text):
    content = tmx(unit(("en", f"Hello {code}, welcome"), ("de", f"Hallo {code}")))
    assert read(tmp_path / "c.tmx", content) == [(f"Hello {text}, welcome", f"Hallo {text}")]


def test_units_without_segments_are_named_as_the_cause(tmp_path):
    with pytest.raises(UserError, match="line 2: no unit has a <seg>"):
        read(tmp_path / "c.tmx", tmx('<tu><tuv xml:lang="en">dog</tuv><tuv xml:lang="de">Hund</tuv></tu>'))


def test_a_shift_is_reported_at_the_lines_of_its_units(tmp_path):
    sources, targets = (real_lines("multi30k", language)[:1000] for language in ("en", "de"))
    targets.insert(699, targets.pop(299))
    units = [unit(("en", escape(s)), ("de", escape(t))) + "\n" * 9 for s, t in zip(sources, targets, strict=True)]
    (tmp_path / "c.tmx").write_text(tmx(*units))
    (warning,) = build(tmp_path / "data", train=tmp_path / "c.tmx", vocab_size=400).manifest["warnings"]
    first, last = map(int, re.match(r"train: lines (\d+)-(\d+) ", warning).groups())
    assert abs(first - 3000) < 100 and abs(last - 7000) < 100
    assert tmx(*units).split("\n")[first - 1].startswith("<tu>")


@pytest.mark.parametrize(
    ("authors", "is_read"), [('creationid="MT!"', False), ('creationid="MT!" changeid="anna"', True), ("", True)]
)
def test_a_machines_unit_is_left_out_until_a_person_changes_it(tmp_path, authors, is_read):
    content = tmx(unit(("en", "dog"), ("de", "Hund")).replace("<tu>", f"<tu {authors}>"))
    assert read(tmp_path / "c.tmx", content) == [("dog", "Hund") if is_read else ("", "")]
