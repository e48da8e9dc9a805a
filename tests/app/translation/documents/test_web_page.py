import random

import html5lib
import jinja2
import pytest

from app.translation.documents import Document
from data_gen.base.errors import UserError
from data_gen.text.languages import Direction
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
        ('<head><script src="a"/><title/></head><body><pre/>A <b>dog</b>', ["A ‹1›dog‹/1›"]),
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
        ("<p><span lang=fr>Chien<p>A dog", ["A dog"]),
        ("<p><b translate=no>Rex<p>Fido</b> runs", ["‹#1› runs"]),
        ("<ul><li translate=no>Rex</ul></li>A dog", ["A dog"]),
        ("<table translate=no>A dog<td>Rex</table>", ["A dog"]),
        ("<button><i class=material-icons>delete</i></button><mat-icon>search</mat-icon>", []),
        (
            '<a href=a><span aria-hidden="true" title=Gear> settings </span> Page settings</a>',
            ["Gear", "Page settings"],
        ),
        ("Press <span class=material-symbols-sharp>arrow_back</span> to go", ["Press ‹#1› to go"]),
        ("<span class=icon-label>Save all</span><p><i>delete</i>", ["Save all", "delete"]),
        (
            "<nav><span>Open file</span><span>Close <span>this</span> window</span></nav>",
            ["Open file", "Close ‹1›this‹/1› window"],
        ),
        (
            "<span>Open</span>\n<span><a href=a>new</a> <a href=b>old</a></span>",
            ["‹1›Open‹/1› ‹2›‹3›new‹/3› ‹4›old‹/4›‹/2›"],
        ),
        ("<span>Open</span> <span><a href=a>New</a> <a href=b>old</a></span>", ["Open", "New", "old"]),
        ("<p><span>The dog </span><span>Rex runs.</span>", ["‹1›The dog ‹/1›‹2›Rex runs.‹/2›"]),
        ("<p><span>T</span><span>he dog</span>", ["‹1›T‹/1›‹2›he dog‹/2›"]),
        ("Press <button>Save</button> or <label>wait</label> here", ["Press ‹1›Save‹/1› or ‹2›wait‹/2› here"]),
        ("<button>Save</button> <button>cancel</button>", ["Save", "cancel"]),
        ("<label><input type=checkbox> Remember me</label>", ["Remember me"]),
        ("Show <select><optgroup label=Few><option>Ten</select> rows", ["Few", "Ten", "Show ‹#1› rows"]),
        ("<input type=submit value=Send><input type=RESET value=Clear><input value=Rex>", ["Send", "Clear"]),
        ("<th abbr=Age><track label=Notes><div label=x abbr=y>", ["Age", "Notes"]),
        ('<meta property="og:title" content="A dog"><meta property="og:type" content="website">', ["A dog"]),
        ('<iframe srcdoc="<p>A &quot;dog&quot;"></iframe>', ['A "dog"']),
        ("<p>{% if a > 1 %}A dog{% else %}A cat{% endif %}", ["A dog", "A cat"]),
        ("<p>{{#if a}}A dog{{else}}A {{{b}}} cat{{/if}}{{ end }}", ["A dog", "A ‹#1› cat"]),
        ('A <?= $a->b ?> dog<?php if ($a > 1): ?>runs<% a = "<p>" %>{# <p>No #}', ["A ‹#1› dog", "runs"]),
        (
            '<img {% if a > 1 %}alt="A {{ f("b") }} dog"{% endif %} title="A {{ f("b") }} cat">',
            ["A ‹#1› dog", "A ‹#1› cat"],
        ),
        ("Type <code>{{</code> and then <code>}}</code>", ["Type ‹#1› and then ‹#2›"]),
        ("---\nlayout: page\n---\nA dog", ["A dog"]),
        ("<h1>A dog<span><a href=#a title=Link>¶</a></span></h1>", ["Link", "A dog"]),
        ("{% comment %}No{% endcomment %}A dog{% highlight ruby %}puts a{% endhighlight %}", ["A dog"]),
        ("{% block bodyclass %}wide login{% endblock %}{% block title %}A dog{% endblock %}", ["A dog"]),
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
    assert opened.translated([best for best, *_ in found]) == expected


def test_a_translation_stays_text():
    output = translated("<img alt=dog title='cat'>A dog", "html", lambda _: """<script>"a' & b""")
    text = "&lt;script&gt;{}a{} &amp; b".format
    assert output == f"""<img alt="{text("&quot;", "'")}" title='{text('"', "&#x27;")}'>{text('"', "'")}"""


@pytest.mark.parametrize(
    ("page", "target", "expected"),
    [
        ("<html><p lang=en-GB>a", "de", '<html lang="de"><p lang="de">A'),
        ("<html lang='en' xml:lang='en'>a", "German", "<html lang='de' xml:lang='de'>A"),
        ("<div lang=fr>un <p lang=en>a</div>", "de", '<div lang=fr>un <p lang="de">A</div>'),
        ("<html lang=en>a", "zho_Hant", '<html lang="zh-Hant">A'),
        ("<html lang=en><body dir=ltr><p dir=ltr>a", "ar", '<html lang="ar" dir="rtl"><body dir="rtl"><p dir=ltr>A'),
        ('<html lang="{{ site.lang }}">a', "de", '<html lang="{{ site.lang }}">A'),
    ],
)
def test_the_language_and_the_direction_of_writing_are_set(page, target, expected):
    assert translated(page, "html", target=target) == expected


def test_a_page_in_another_language_is_refused():
    with pytest.raises(UserError, match="line 2: the file says that it is in fr, but the model translates en to de"):
        document("<!doctype html>\n<html lang=fr>Un chien", "html")


@pytest.mark.parametrize(
    "rest", ["<!-- a\n<p>b", '<a href="a\n', "<script>\na = 1", "<title>a", f"<p>&#{'9' * 5000};"], ids=range(5)
)
def test_a_broken_page_is_refused_with_its_line(rest):
    with pytest.raises(UserError, match="file, line 2: "):
        document(f"<p>A dog\n{rest}", "html")


def test_a_template_renders_as_before():
    page = '{% for a in b if a > 1 %}<p title="a {{ a ~ "<" }}">{{ a }} dogs\n{%- endfor %}{# a "note" #}'
    output = translated(page, "html", lambda text: text.replace("dogs", "Hunde & Katzen").replace("a ", '"ein" '))
    assert jinja2.Template(output).render(b=[1, 2]) == '<p title="&quot;ein&quot; 2<">2 Hunde &amp; Katzen'


def test_a_form_sends_what_it_sent_before(caplog):
    page = '<select name=s><option>a "b"<option value=1>c</select>\n<input type=submit name=do value=go>'
    assert translated(page, "html") == changed(
        page, ('<option>a "b"', '<option value="a &quot;b&quot;">A "B"'), (">c<", ">C<")
    )
    assert "line 2: not translated: the form sends this button's value" in caplog.text


@pytest.mark.parametrize("rest", ["<y then</p><p>", "<y then stop"])
def test_what_a_browser_takes_for_a_tag_stays_and_is_reported(rest, caplog):
    assert translated(f"<p>a\n<p>if x{rest}", "html") == f"<p>A\n<p>IF X{rest}"
    assert "line 2: not translated: a browser takes '<y then" in caplog.text


@pytest.mark.parametrize("head", ["", "<meta charset=ascii>", "<!-- <meta charset=utf-8> -->"])
def test_a_browser_reads_the_letters_of_a_translation(head):
    output = translated(f"<html><head>{head}</head><p>Door", "html", lambda _: "Tür")
    assert html5lib.parse(output.encode(), namespaceHTMLElements=False, useChardet=False).find(".//p").text == "Tür"


@pytest.mark.parametrize(("label", "codec", "word"), [("iso-8859-1", "cp1252", "“a”"), ("Shift_JIS", "cp932", "a①")])
def test_an_encoding_is_read_as_browsers_read_it(label, codec, word):
    data = f"<script>'<meta charset=koi8-r>'</script><meta charset={label}><p>{word}".encode(codec)
    assert Document.of_bytes(data, "html", "a", Direction.of("en", "de")).segments[0].text == word


def test_another_parser_agrees_on_which_words_of_careless_markup_are_translated():
    def words(element, is_on=True):
        is_on = {"no": False, "yes": True}.get(element.get("translate"), is_on)
        yield from ((word, is_on) for word in (element.text or "").split())
        for child in element:
            yield from words(child, is_on)
            yield from ((word, is_on) for word in (child.tail or "").split())

    generator, names = random.Random(1), ["p", "div", "span", "b", "ul", "li", "dd", "table", "caption", "tr", "td"]
    forms = ["<{}>", "<{}>", "</{}>", "<{} translate=no>", "<{} translate=yes>", " dog ", " dog "]
    for _ in range(200):
        page = "<!doctype html><body>" + "".join(
            generator.choice(forms).format(generator.choice(names)) for _ in range(15)
        )
        found = words(html5lib.parse(translated(page, "html")))
        assert all(word.isupper() == is_on for word, is_on in found), page
