import pytest

from data_gen.base.errors import UserError
from tests.documents import HTML, changed, document, segments_of, translated
from tests.fake_models import WordByWord, text_path


def test_text_alt_title_and_lang_change_and_nothing_else_does():
    assert "The ‹1›small dog‹/1› sees ‹#2› in a café." in segments_of(HTML, "html")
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
        ("<td translate=no>Rex<td>A dog", ["A dog"]),
        ("<table><caption lang=fr>Chien<tr><td>A dog</table>", ["A dog"]),
        ("<body translate=no><p>Rex<p translate=yes>A dog", ["A dog"]),
        ('<html lang="de"><head><script src="a"/><title/></head><body><pre/>A <b>dog</b>', ["A ‹1›dog‹/1›"]),
        ("<noscript><p>A <b>dog</b></p></noscript><![dog]>", ["A ‹1›dog‹/1›"]),
        ("<div translate=no><div>Rex</div><p translate=yes>A dog</p>Rex</div>A cat", ["A dog", "A cat"]),
        ('He said <q lang="fr">bonjour</q> twice', ["He said ‹#1› twice"]),
        ("<a href=a>Home</a> | <a href=b>About us</a>", ["Home", "About us"]),
        ("<b>A dog</b> <i>runs</i>", ["‹1›A dog‹/1› ‹2›runs‹/2›"]),
        ("A dog<br>runs<br/>Main Street", ["A dog‹<br>›runs", "Main Street"]),
        ("A <!-- big --> dog", ["A ‹1/› dog"]),
        ("Tom&rsquo;s caf&eacute; &amp; bar&nbsp;&copy; &lt;b&gt;", ["Tom’s café ‹&amp;› bar‹&nbsp;›‹&copy;› <b>"]),
        ("A <b>big <i>black</b> dog</i> runs", ["A ‹1/›big ‹2›black‹3/› dog‹/2› runs"]),
        ("Use &lt;g1&gt; <b>here</b> now", ["Use <g1> ‹1›here‹/1› now"]),
        ("<svg><title>A dog</title><path/></svg><textarea placeholder='Name'>Rex</textarea>", ["Name"]),
        ('<meta name=description content="A dog"><meta name=viewport content="width=9">', ["A dog"]),
        ("1 < 2 & a dog", ["1 < 2 & a dog"]),
        ("<p>12 – 14</p></b>", []),
        ("", []),
    ],
)
def test_what_the_model_gets(text, lines):
    assert segments_of(text, "html") == lines
    assert translated(text, "html", str) == text


def test_a_repeated_text_is_translated_once_and_each_copy_keeps_its_own_codes():
    page = "<p>a <a href=1>b</a> <a href=1>c</a> d<p>a <a href=2>b</a> <a href=3>c</a> d"
    assert segments_of(page, "html") == ["a ‹1›b‹/1› ‹2›c‹/2› d"]
    output = translated(page, "html", lambda _: "‹2›C‹/2› ‹1›B‹/1›")
    assert output == "<p><a href=1>C</a> <a href=1>B</a><p><a href=3>C</a> <a href=2>B</a>"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("a dog<br>runs", "ein Hund<br>rennt"),
        ("the man sees AT&amp;T", "der Mann sieht Telekom"),
        ("the man sees AT&T", "der Mann sieht Telekom"),
        ("a cat &amp; dog runs &amp; sees", "ein Katz &amp; Maus rennt &amp; sieht"),
        ("AT&#38;T", "TELEKOM"),
    ],
)
def test_words_and_terms_are_found_as_a_reader_sees_them(page, expected, tmp_path):
    (terms := tmp_path / "terms.tsv").write_text("en\tde\nAT&T\tTelekom\ncat & dog\tKatz & Maus\n")
    opened = document(page, "html")
    found = text_path(glossary=str(terms)).translate(WordByWord(), opened.segments)
    assert opened.translated([best.text for best, *_ in found]) == expected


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
    "rest", ["<!-- a\n<p>b", '<a href="a\n', "<script>\na = 1", "<title>a", f"<p>&#{'9' * 5000};"], ids=range(5)
)
def test_a_broken_page_is_refused_with_its_line(rest):
    with pytest.raises(UserError, match="file, line 2: "):
        document(f"<p>A dog\n{rest}", "html")
