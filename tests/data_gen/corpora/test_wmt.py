import pytest

from data_gen.base.errors import UserError
from data_gen.corpora.columns import Selection
from data_gen.corpora.scored_files import read_scored
from data_gen.text.languages import Direction
from tests.data_gen.formats import PAIRS, SWAPPED, as_wmt_xml, dev_set, saved, segments

EN = {"a": ["Tom & Ann < 3", "R&amp;D"], "b": ["&copy=1"]}
DE = {"a": ["Tom & Ann", "F&#38;E"], "b": [" drei "]}
OTHER = {"b": ["3"], "a": ["1", "2"]}


def sgml(root, *systems):
    documents = (
        f'<DOC sysid="ref{number}" docid="{name}">\n<p>\n{segments(texts)}</p>\n</DOC>\n'
        for number, system in enumerate(systems)
        for name, texts in system.items()
    )
    return f'<{root} setid="test" srclang="any">\n{"".join(documents)}</{root}>\n'


def scored(hypotheses, references, language="de"):
    return read_scored([hypotheses], [references], Selection(Direction.of("und", language)), None)


@pytest.mark.parametrize(
    "wrap", ["{}", '<?xml version="1.0"?>\n<!DOCTYPE mteval SYSTEM "m.dtd">\n<mteval>\n{}</mteval>']
)
def test_sgml_gives_its_segments_with_every_reference_in_the_order_of_the_source(tmp_path, wrap):
    source = saved(tmp_path / "src.sgm", wrap.format(sgml("srcset", EN)))
    found = dev_set(f"{source},{saved(tmp_path / 'ref', wrap.format(sgml('refset', OTHER, DE)))}")
    assert found.sources == ["Tom & Ann < 3", "R&D", "&copy=1"]
    assert found.references == [["1", "2", "3"], ["Tom & Ann", "F&E", "drei"]]


def test_files_to_score_are_their_segments_and_may_be_mixed_with_plain_text(tmp_path):
    saved(references := tmp_path / "ref.sgm", sgml("refset", DE, OTHER))
    saved(marked := tmp_path / "out.sgm", sgml("tstset", OTHER))
    saved(plain := tmp_path / "out.txt", "1\n2 \n3\n")
    expected = [["1", "2", "3"]], [["Tom & Ann", "F&E", "drei"], ["1", "2", "3"]]
    assert scored(marked, references) == scored(plain, references) == expected
    saved(marked, sgml("tstset", {"a": ["1"], "b": ["2", "3"]}))
    with pytest.raises(UserError, match="has the id 'b 1"):
        scored(marked, references)
    with pytest.raises(UserError, match="holds 2 versions"):
        scored(references, references)


def test_xml_gives_every_reference_and_leaves_out_documents_that_have_none(tmp_path, caplog):
    def side(tag, language, *texts, by=""):
        return f'<{tag} lang="{language}" translator="{by}"><p>{segments(texts)}</p></{tag}>'

    documents = [
        side("src", "en", "a", "b") + side("ref", "de", "w", "x", by="A") + side("ref", "de", "W", "X", by="B"),
        side("src", "en", "suite"),
        side("src", "en", "c") + side("ref", "de", "y", by="A") + side("ref", "cs", "z") + side("hyp", "de", "no"),
    ]
    body = "".join(f'<doc id="{number}">{each}</doc>' for number, each in enumerate(documents))
    saved(path := tmp_path / "test.xml", f'<dataset id="t"><collection id="general">{body}</collection></dataset>')
    expected = [["w", "x", "y"], ["W", "X", "y"]]
    assert (dev_set(path).sources, dev_set(path).references) == (["a", "b", "c"], expected)
    assert "left out 1 as not translated" in caplog.text
    for text in ("1\n2\n3\n", "1\n2\nsuite\n3\n"):
        saved(tmp_path / "out", text)
        assert scored(tmp_path / "out", path) == ([["1", "2", "3"]], expected)


def test_references_to_score_are_never_the_source(tmp_path):
    saved(path := tmp_path / "test.xml", as_wmt_xml(PAIRS))
    assert scored(path, path, language="en")[1] == [[target for _, target in PAIRS]]


def test_xml_goes_in_the_direction_of_the_flags(tmp_path):
    path = saved(tmp_path / "test.xml", as_wmt_xml(PAIRS))
    assert dev_set(path, source_lang="de", target_lang="en").pairs() == SWAPPED
    with pytest.raises(UserError, match="for en and fr; there are: 'source_en', 'reference_de'"):
        dev_set(path, target_lang="fr")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (sgml("srcset", EN), "one language.*SOURCE,TARGET"),
        (as_wmt_xml(PAIRS).replace("play</seg>", "play"), "line 6: this <seg> has no </seg>"),
        (as_wmt_xml(PAIRS).partition('<seg id="4">Die')[0], "cut short"),
    ],
    ids=range(3),
)
def test_a_set_that_is_not_whole_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        dev_set(saved(tmp_path / "test", content))
