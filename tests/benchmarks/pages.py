"""Translates pages, Markdown and subtitles with a real model, and has other parsers compare each with its source.

    python -m tests.benchmarks.pages RUN OUTPUT_FOLDER FILE...

Each file goes through the `translate` command, in one process that loads the model once. Read the outputs too.
"""

import collections
import re
import sys
from pathlib import Path
from unittest import mock

import html5lib
import jinja2
import pysubs2
from markdown_it import MarkdownIt

from app import main
from app.translation.pipeline import Pipelines

_CODE = ("pre", "code", "script", "style", "mat-icon")


def of_html(text):
    """Each element with its parent and its address, the text of code and icons, and what a template engine reads."""
    found = collections.Counter()
    if "{%" in text:
        tokens = jinja2.Environment().lex(text)
        found.update(value for _, kind, value in tokens if kind not in ("data", "whitespace"))
    for parent in html5lib.parse(text, namespaceHTMLElements=False).iter():
        for each in parent:
            is_kept = each.tag in _CODE or "material-" in each.get("class", "")
            found[parent.tag, each.tag, each.get("href"), each.get("src"), each.text if is_kept else None] += 1
    return found


def of_markdown(text):
    """Each block and inline mark in its place. Anchors for headings, and emphasis as HTML, are meant."""
    found, parser = collections.Counter(), MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for place, block in enumerate(parser.parse(re.sub(r'<a id="[^"]*"></a>', "", text))):
        found[place, block.type, block.content if block.type in ("fence", "code_block") else ""] += 1
        for each in block.children or ():
            if each.type not in ("text", "softbreak"):
                kind = each.content if each.type == "html_inline" else f"<{'/' if each.nesting < 0 else ''}{each.tag}>"
                code = each.content if each.type == "code_inline" else ""
                found[place, kind.split()[0], each.attrs.get("href"), code] += 1
    return found


def of_subtitles(text):
    cues = pysubs2.SSAFile.from_string(text)
    return collections.Counter((cue.start, cue.end, *re.findall(r"\d+", cue.plaintext)) for cue in cues)


def translate_all(run, folder, *paths):
    judges = {".html": of_html, ".md": of_markdown, ".srt": of_subtitles, ".vtt": of_subtitles}
    opened, real_open, faults = [], Pipelines.open, 0

    def open_once(*arguments, **options):
        opened[:] = opened or [real_open(*arguments, **options)]
        return opened[0]

    for path in map(Path, paths):
        output, judge = Path(folder, path.name), judges[path.suffix]
        with mock.patch.object(Pipelines, "open", open_once):
            code = main.run(["translate", f"--output_dir={run}", f"--input={path}", f"--output={output}"])
        before, after = (judge(each.read_text(encoding="utf-8-sig")) for each in (path, path if code else output))
        faults += bool(code) or before != after
        print(f"{path.name}: exit {code}; lost {list(before - after)[:3]}; gained {list(after - before)[:3]}")
    return faults


if __name__ == "__main__":
    sys.exit(translate_all(*sys.argv[1:]))
