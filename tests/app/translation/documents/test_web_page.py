import pytest

from data_gen.base.errors import UserError
from tests.documents import HTML, changed, document, translated


def test_text_alt_title_and_lang_change_and_nothing_else_does():
    assert "The <g1>small dog</g1> sees {2} in a café." in document(HTML, "html").lines
    assert translated(HTML, "html") == changed(
        HTML,
        ('lang="en"', 'lang="de"'),
        ("<title>The dog", "<title>THE DOG"),
        ("The <a", "THE <a"),
        ("'A dog'>small dog</a> sees\n  ", "'A DOG'>SMALL DOG</a> SEES "),
        ("in a café.", "IN A CAFÉ."),
        ('"The cat"> The man sees', '"THE CAT"> THE MAN SEES'),
    )


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("<ul><li>A dog<li translate=no>Rex<li>A cat</ul>", ["A dog", "A cat"]),
        ("<table><tr><td translate=no><p>Rex<td>A dog</table>", ["A dog"]),
        ("<div translate=no><div>Rex</div><p translate=yes>A dog</p>Rex</div>A cat", ["A dog", "A cat"]),
        ('He said <q lang="fr">bonjour</q> twice', ["He said {1} twice"]),
        ("<a href=a>Home</a> | <a href=b>About us</a>", ["Home", "About us"]),
        ("<b>A dog</b> <i>runs</i>", ["<g1>A dog</g1> <g2>runs</g2>"]),
        ("A dog<br>runs<br/>Main Street", ["A dog<x1/>runs", "Main Street"]),
        ("A <!-- big --> dog", ["A <x1/> dog"]),
        ("Tom&rsquo;s caf&eacute; &amp; bar&nbsp;&copy; &lt;b&gt;", ["Tom’s café &amp; bar&nbsp;&copy; <b>"]),
        ("A <b>big <i>black</b> dog</i> runs", ["A <x1/>big <g2>black<x3/> dog</g2> runs"]),
        ("Use &lt;g1&gt; <b>here</b> now", ["Use <g1> <g2>here</g2> now"]),
        ("<svg><title>A dog</title><path/></svg><textarea placeholder='Name'>Rex</textarea>", ["Name"]),
        ('<meta name=description content="A dog"><meta name=viewport content="width=9">', ["A dog"]),
        ("1 < 2 & a dog", ["1 < 2 & a dog"]),
        ("<p>12 – 14</p></b>", []),
        ("", []),
    ],
)
def test_what_the_model_gets(text, lines):
    assert document(text, "html").lines == lines
    assert translated(text, "html", str) == text


def test_a_translation_stays_text():
    output = translated("<img alt=dog title='cat'>A dog", "html", lambda _: """<script>"a' & b""")
    text = "&lt;script&gt;{}a{} &amp; b".format
    assert output == f"""<img alt="{text("&quot;", "'")}" title='{text('"', "&#x27;")}'>{text('"', "'")}"""


def test_the_language_is_set_and_another_one_is_reported(caplog):
    assert translated("<html><p lang=en-GB>a", "html") == '<html lang="de"><p lang="de">A'
    assert not caplog.text
    assert translated("<html lang='fr' xml:lang='fr'>a", "html") == "<html lang='de' xml:lang='de'>A"
    assert "says lang=fr, and was translated as en" in caplog.text


@pytest.mark.parametrize(
    "rest", ["<!-- a\n<p>b", '<a href="a\n', "<script>\na = 1", "<![dog]>", f"<p>&#{'9' * 5000};"], ids=range(5)
)
def test_a_broken_page_is_refused_with_its_line(rest):
    with pytest.raises(UserError, match="file, line 2: "):
        document(f"<p>A dog\n{rest}", "html")
