import collections
import random
import re

import pytest
from markdown_it import MarkdownIt

from data_gen.base.errors import UserError
from tests.data_gen.formats import dev_set, outcome, saved
from tests.documents import changed, segments_of, translated

PAGE = """---
layout: page
---
The café
========

A *small* dog sees [a cat](cat.md "The cat") and `mice`[^1].

> It runs
> far away.

1. [x] Feed it
   - with **meat**

```sh
feed the dog
```

| Dog | Age |
|:----|----:|
| Rex \\| Fido | 3 |

<p align="center"><img src="a.png" alt="A dog"></p>

[^1]: Two mice.

[unused]: <a b.md> 'Stays'
"""


def markup_of(text):
    """As another parser sees it."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    inline = [each for block in blocks for each in block.children or () if each.type not in ("text", "softbreak")]
    return [block.type for block in blocks], collections.Counter((each.type, each.attrs.get("href")) for each in inline)


def test_only_the_text_changes():
    texts = ["The café", "small", "dog sees", "a cat", "The cat", "and ", "It runs", "far away", "Feed it", "with"]
    texts += ["meat", "Dog ", "Age", "Rex", "Fido", "A dog", "Two mice"]
    assert translated(PAGE, "markdown") == changed(PAGE, *((text, text.upper()) for text in texts))
    assert translated(PAGE, "markdown", str) == PAGE


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            "A ***big* dog** ~~runs~~ to <http://a.b> and $x_1$",
            ["A ‹1›‹2›big‹/2› dog‹/1› ‹3›runs‹/3› to ‹#4› and ‹#5›"],
        ),
        ("\\*A snake\\_case &copy; 2 * 3 \\\\ &quot;", ['*A snake_case ‹&copy;› 2 * 3 \\ "']),
        ("A dog  \nA cat\\\nA man\n    runs", ["A dog", "A cat", "A man runs"]),
        ("[![Build](a.svg)](b) [Docs](c) | [help](d)", ["Build", "Docs", "help"]),
        (
            "See [the docs] and [more][] or [](a)\n\n[the docs]: a\n[more]: b",
            ["See ‹1›the docs‹/1› and ‹2›more‹/2› or"],
        ),
        ("Press <kbd>Enter</kbd> in the <title> of <var> a\n\nGo on", ["Press ‹#1› in the ‹#2› of ‹#3›", "Go on"]),
        ("<div translate=no>\n\nRex *runs*\n\n</div>\n\nA dog", ["A dog"]),
        ("> <p>A big\n> dog</p>", ["A big dog"]),
        ("<div>\n<!-- a\n\nA dog", ["A dog"]),
        ("{% if a_b > c_d %}\nA [dog]({{ site.url }}/a) of {{ b }}\n{% endif %}", ["A ‹1›dog‹/1› of ‹#2›"]),
        ("Type `{{` and then `}}`", ["Type ‹#1› and then ‹#2›"]),
        ('!!! note "Mind"\n    A dog\n\n:::tip\nA cat\n:::\n\n> [!NOTE]\n> A man', ["Mind", "A dog", "A cat", "A man"]),
        ("# A dog {#dog}\n\nA cat\n{: .big }", ["A dog", "A cat"]),
        ("---\n\nA dog\n\n---\nA cat\n---\n\n    code", ["A dog", "A cat"]),
        ("(label)=\n\nSee {ref}`a b` now.[^1]\n\n[^1]: `c`", ["See ‹#1› now."]),
        ("", []),
    ],
)
def test_what_the_model_gets(text, lines):
    assert segments_of(text, "markdown") == lines
    assert translated(text, "markdown", str) == text


@pytest.mark.parametrize(
    ("text", "translation", "expected"),
    [
        ("A snake_case & B > c", "Ein snake_case & B > c", "Ein snake_case & B > c"),
        ("A snake\\_case &lt;b&gt;", "Ein snake_case <b>", "Ein snake\\_case &lt;b&gt;"),
        ("First of May", "1. Mai", "1\\. Mai"),
        ("# 1. May", "1. Mai", "# 1. Mai"),
        ("> one\n> two", "einige - zwei", "> einige\n> \\- zwei"),
        ("| a |\n|---|", "b | *c*", "| b \\| \\*c\\* |\n|---|"),
        ("The _file_ name", "Der ‹1›Datei‹/1›name", "Der <em>Datei</em>name"),
        ("A **dog** runs", "Ein ‹1›Hund ‹/1›rennt", "Ein <strong>Hund </strong>rennt"),
        ("See [docs] now\n\n[docs]: a", "Siehe ‹1›Doku‹/1›", "Siehe [Doku][docs]\n\n[docs]: a"),
        ("[docs][]\n\n[docs]: a", "Doku", "[Doku][docs]\n\n[docs]: a"),
        ('[`a`](b "A dog")', 'Ein "Hund"', '[`a`](b "Ein \\"Hund\\"")'),
        ("# A dog\n# A cat\n[`b`](#a-dog)", "Tier", '# <a id="a-dog"></a>Tier\n# Tier\n[`b`](#a-dog)'),
    ],
)
def test_a_translation_is_written_so_that_it_means_what_it_says(text, translation, expected):
    assert translated(text, "markdown", lambda _: translation) == expected


def test_a_translation_that_would_break_the_markup_is_left_out_with_its_line(caplog):
    text = "---\ntitle: Dogs\n---\n\nSee [this](a) now"
    assert translated(text, "markdown", lambda _: "Achtung!‹1›hier‹/1›") == text.replace("See ", "Achtung\\!").replace(
        "this](a) now", "hier](a)"
    )
    assert translated(text := "\n\nUse `a` and `b`", "markdown", lambda _: "Nimm ‹#1›‹#2›") == text
    assert "line 2: not translated: the title is front matter" in caplog.text
    assert "line 3: not translated: the translation would have changed the markup" in caplog.text


def test_no_translation_changes_the_structure():
    generator = random.Random(1)
    noise = [*'*_`[]()<>|#-+=!&\\~:"', " ", " ", "a", "1.", "**", "<b>", "---"]

    def spoil(line):
        pieces = re.split("(‹.*?›| )", line)
        return "".join(piece + "".join(generator.choices(noise, k=generator.randrange(3))) for piece in pieces).strip()

    page = PAGE.partition("page\n---\n")[2].replace("[^1]", "")
    for _ in range(100):
        blocks, inline = markup_of(output := translated(page, "markdown", spoil))
        as_html = inline.pop(("html_inline", None), 0)
        assert blocks == markup_of(page)[0], output
        assert inline <= markup_of(page)[1] and inline.total() + as_html == markup_of(page)[1].total(), output


ADMONITIONS = """!!! note

    A *dog* sees
    [a cat][cat].

    ```sh
    feed it

    twice
    ```

    ???+ warning inline "Setup"
        - It bites

              more code

        === "On Sundays"

            It sleeps.

                its code

    [cat]: cat.md

## Setup

[Back](#setup)

    !!! note "An example"

        in code
"""


@pytest.mark.parametrize("indent", ["    ", "\t"])
def test_the_text_and_the_title_of_an_admonition_are_translated_but_not_its_code(indent):
    page = re.sub("(?m)^    ", indent, ADMONITIONS)
    texts = ["A *dog* sees", "a cat]", '"Setup"', "It bites", "On Sundays", "It sleeps", "Back"]
    heading = ("## Setup", '## <a id="setup"></a>SETUP')
    assert translated(page, "markdown") == changed(page, heading, *((each, each.upper()) for each in texts))


def test_admonitions_are_paired_as_text(tmp_path):
    source, target = (
        '!!! tip "Mind"\n\n    A dog\n\n!!! note\n    Go',
        '!!! tip "Achtung"\n    Ein Hund\n\n??? note\n\n    Los',
    )
    spec = f"{saved(tmp_path / 'en.md', source)},{saved(tmp_path / 'de.md', target)}"
    assert dev_set(spec).pairs() == [("Mind", "Achtung"), ("A dog", "Ein Hund"), ("Go", "Los")]


def test_two_files_are_paired_by_their_blocks(tmp_path):
    source = "---\na: b\n---\n# A *dog*\n\nIt\nruns.\n\n- Use `ls`\n- Go\n\n```\ncode\n```\n<p>The <b>end</b></p>\n"
    target = "Ein Hund\n===\n<!-- neu -->\n\nEr [rennt](a).\n\n* Nimm `ls`\n\n* Los\n\n~~~\nCode\n~~~\n\n<p>Ende</p>"
    spec = (
        f"{saved(tmp_path / 'en.md', source)},{saved(tmp_path / 'de.md', target.replace(chr(10), chr(13) + chr(10)))}"
    )
    pairs = [
        ("A dog", "Ein Hund"),
        ("It runs.", "Er rennt."),
        ("Use ls", "Nimm ls"),
        ("Go", "Los"),
        ("The end", "Ende"),
    ]
    assert dev_set(spec).pairs() == pairs
    assert outcome(spec)[1].lines() == ["read as Markdown; paired by blocks", "line 4: A dog -> Ein Hund"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("# a\n\n## b\n", r"en\.md, line 3 has a paragraph where .*de\.md, line 3 has a heading 2"),
        ("# a\n\nb\n\n- c\n", r"en\.md has ended where .*de\.md, line 5 has an item"),
    ],
)
def test_files_whose_structure_differs_are_refused(tmp_path, target, message):
    with pytest.raises(UserError, match=message):
        dev_set(",".join([saved(tmp_path / "en.md", "# a\n\nb\n"), saved(tmp_path / "de.md", target)]))
