"""Times catalogues that are large in one way or another, with a translator that only changes the case.

    python -m tests.benchmarks.catalogues

Ten times the size should take about ten times as long.
"""

import time

from app.translation.documents import Document
from app.translation.results import Translation
from data_gen.text.languages import Direction


def each(template, count, between=""):
    return between.join(template.replace("#", str(number)) for number in range(count))


def entry(lines):
    return f'msgid ""\n{lines}msgstr ""\n'


def xliff(units):
    return f'<xliff version="1.2"><file><body>{units}</body></file></xliff>'


def unit(source, more=""):
    return f"<trans-unit><source>{source}</source>{more}</trans-unit>"


def segmented(count):
    marks = each('<mrk mtype="seg" mid="#">TEXT #</mrk>', count)
    target = f'<target state="translated">{marks.replace("TEXT", "Hund")}</target>'
    return unit("a", f"<seg-source>{marks.replace('TEXT', 'dog')}</seg-source>{target}{'<alt-trans/>' * count}")


CASES = {
    ("po", "entries"): lambda n: each(entry('"dog #"\n'), n),
    ("po", "lines of one sentence"): lambda n: entry(each('"the dog runs and\\n"\n', n)),
    ("po", "sentences of one entry"): lambda n: entry(each('"Dog #.\\n"\n', n)),
    ("po", "open braces"): lambda n: entry(each('"{a, plural, one {x "\n', n)),
    ("po", "open tags"): lambda n: entry('"</p>"\n' + each('"<a b=c <style x <!- <code>\\n"\n', n)),
    ("xliff", "units"): lambda n: xliff(each(unit("dog #"), n)),
    ("xliff", "codes of one unit"): lambda n: xliff(unit(each('a <g id="1">b</g><bx id="2"/>', n))),
    ("xliff", "segments of one unit"): lambda n: xliff(segmented(n)),
    ("json", "keys"): lambda n: "{" + each('"k#": "dog #"', n, ",") + "}",
    ("android", "keys"): lambda n: "<resources>" + each('<string name="k#">dog #</string>', n) + "</resources>",
    ("strings", "keys"): lambda n: each('"k#" = "dog #";\n', n),
    ("properties", "keys"): lambda n: each("k#=dog #\n", n),
}


def seconds(text, kind):
    start = time.process_time()
    document = Document(text, kind, "file", Direction.of("en", "de"))
    document.translated([Translation(segment.edited(str.upper), confidence=0.5) for segment in document.segments])
    return time.process_time() - start


if __name__ == "__main__":
    for (kind, name), make in CASES.items():
        _, small, large = (seconds(make(count), kind) for count in (10, 400, 4000))
        print(f"{kind:11}{name:24}400: {small:.2f} s   4,000: {large:.2f} s   {large / small:.0f} times")
