"""A small document of each format, and a translator without a model whose changes are easy to see."""

import itertools
import re

from app.translation.documents import Document
from app.translation.results import Translation
from data_gen.text.languages import Direction
from data_gen.text.segment import Code, Kind, Segment

PO = r"""# The kennel's messages.
msgid ""
msgstr ""
"Project-Id-Version: kennel 1\n"
"Language: de\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

#. Shown at the door.
#: door.c:10
msgctxt "greeting"
msgid "The dog sees a café."
msgstr ""

#: door.c:12
#, c-format
msgid "%s sees %d dog."
msgid_plural "%s sees %d dogs."
msgstr[0] ""
msgstr[1] ""

msgid "The cat sleeps."
msgstr "Die Katze schläft."

#| msgid "Older"
msgid ""
"\n"
"The man sees a <b>dog</b>.\n"
"\tThe \"cat\" runs.\n"
msgstr ""

#. A comment of an obsolete entry.
#: old.c:1
#~ msgid "Gone"
#~ msgstr ""
"""

XLIFF_1 = """<?xml version='1.0' encoding='UTF-8'?>
<!-- Exported by hand. -->
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
\t<file source-language="en-US" original="a" datatype="html"><body>
\t\t<trans-unit id="1">
\t\t\t<source>The <g id="1" ctype='bold'>dog</g> sees <ph id="2">{name}</ph> &amp; a café.</source>
\t\t\t<note>A note.</note>
\t\t</trans-unit>
\t\t<trans-unit id="2"><source>The cat.</source><target state="final">Die Katze.</target></trans-unit>
\t\t<group translate="no"><trans-unit id="3"><source>Rex</source></trans-unit></group>
\t</body></file>
</xliff>
"""

XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">
 <file id="f">
  <unit id="1">
   <segment>
    <source>The <pc id="1">dog</pc> sees <mrk id="m" translate="no">Rex</mrk> in a café<ph id="2"/>.</source>
   </segment>
   <ignorable><source> </source></ignorable>
   <segment state="final"><source>The cat.</source><target>Die Katze.</target></segment>
  </unit>
  <unit id="2" translate="no"><segment><source>Kennel</source></segment></unit>
 </file>
</xliff>
"""

SRT = """1
00:00:01,000 --> 00:00:02,500
The old man sees a
<i>small</i> dog in the café.

2
00:00:03,000 --> 00:00:04,000 X1:10 X2:20
{\\an8}- Who runs?
- The cat.

3
00:00:05,000 --> 00:00:06,000
42
"""

HTML = """<!DOCTYPE html>
<html lang="en">
<head><meta charset="utf-8"><title>The dog</title>
<style>p::after { content: "a dog" }</style>
<script>if (1 < 2) document.write("<p>a dog</p>")</script></head>
<body>
<!-- A comment. -->
<P CLASS=intro>
  The <a href="dog.html?a=1&amp;b" title='A dog'>small dog</a> sees
  <code>cat()</code> in a café.
<p translate=no>Kennel Club
<p><img src=dog.png alt="The cat"> The man sees <span class="notranslate">Rex</span>.
<pre>
  a   dog
</pre>
</body>
</html>
"""

JSON = r"""{
	"menu": {"open": "Open the café", "depth": 3, "none": null},
	"tips": ["Say \"hi\"\nThen go", {"text": "A {{dog}} runs"}],
	"dog_one": "One dog",
	"dog_other": "Many dogs"
}
"""

ANDROID = r"""<?xml version="1.0" encoding="UTF-8"?>
<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">
  <!-- The café. -->
  <string name="name" translatable="false">Kennel</string>
  <string name="alias">@string/name</string>
  <string name="sees">The <b>dog\'s</b> café
      sees <xliff:g id="who">%1$s</xliff:g> &amp; runs</string>
  <string name="link"><![CDATA[Read <a href="x">this</a>]]></string>
  <string name="spaced">"Dog: "</string>
  <string-array name="pets"><item>Dog</item><item>Cat</item></string-array>
  <plurals name="dogs">
    <item quantity="one">%d dog</item>
    <item quantity="other">%d dogs</item>
  </plurals>
</resources>
"""

STRINGS = r"""/* "not" = "this"; */
"door.open" = "Open the \"caf\U00e9\""; // "nor" = "this";
bark = "Bark\nLoudly"; "Sit";
"""

PROPERTIES = r"""# The kennel.
door.open = Open the \
    caf\u00e9: now
a\:b  Sit down
empty
sees:{0} sees it
"""

SAMPLES = {"a.po": PO, "a.xlf": XLIFF_1, "b.xliff": XLIFF_2, "a.srt": SRT, "a.html": HTML}
SAMPLES |= {"a.json": JSON, "a.xml": ANDROID, "a.strings": STRINGS, "a.properties": PROPERTIES}


def shout(line):
    """Capitals, apart from what the text path would protect."""
    return re.sub(
        r"(‹.*?›|<[^<>]*>|&#?\w+;|%(?:\(\w+\))?\w|\{\w*\})|.", lambda found: found[1] or found[0].upper(), line
    )


def document(text, kind, target="de"):
    return Document(text, kind, "file", Direction.of("en", target))


def labelled(segment):
    """A label for each of its codes: ‹1› and ‹/1› for a pair, ‹1/› for a lone tag, ‹#1› for a placeholder."""
    forms = {Kind.OPEN: "‹{}›", Kind.CLOSE: "‹/{}›", Kind.TAG: "‹{}/›", Kind.PLACEHOLDER: "‹#{}›"}
    labels, opened, numbers = [], [], itertools.count(1)
    for code in segment.codes:
        number = opened.pop() if code.kind is Kind.CLOSE else next(numbers) if code.kind in forms else None
        if code.kind is Kind.OPEN:
            opened.append(number)
        labels.append(forms[code.kind].format(number) if number else f"‹{code.markup}›")
    return labels


def drawn(segment):
    labels = iter(labelled(segment))
    return "".join(next(labels) if isinstance(part, Code) else part for part in segment.parts())


def segments_of(text, kind):
    return list(map(drawn, document(text, kind).segments))


def written(opened, translate=shout):
    """The document, where `translate` takes and gives each segment as it is `drawn`."""
    translations = []
    for segment in opened.segments:
        codes = dict(zip(labelled(segment), segment.codes, strict=True))
        pieces = re.split("(‹.*?›)", translate(drawn(segment)))
        translations.append(Translation(Segment.of(codes.get(piece, piece) for piece in pieces)))
    return opened.translated(translations, report=True)


def translated(text, kind, translate=shout, target="de"):
    return written(document(text, kind, target), translate)


def changed(text, *replacements):
    """The text with each (old, new) replaced, so that a test shows what changes and asserts that nothing else does."""
    for old, new in replacements:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text
