"""Writes pairs in each format as its own tools do, for the tests of the readers."""

import io
import json
import tarfile
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import pyarrow
import pyarrow.parquet

from data_gen.build.eval_sets import read_eval_sets
from data_gen.corpora.corpus import ReadReport, read_batches
from data_gen.corpora.specs import locate
from tests.data_gen.samples import options

PAIRS = [
    ("A dog runs.", "Ein Hund läuft."),
    ("Yes, please.", "Ja, bitte."),
    ("Two girls play", "Zwei Mädchen spielen"),
    ("The door is open", "Die Tür ist offen"),
]
SWAPPED = [pair[::-1] for pair in PAIRS]
SKIPPED = ("", "")


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def rows(template, pairs=PAIRS):
    """The template for each pair: {0} and {1} are its sides, and {n} is its number."""
    return "".join(template.format(*pair, n=number) for number, pair in enumerate(pairs, 1))


def dev_set(spec, **flags):
    return read_eval_sets([str(spec)], "dev", options(**flags))[0]


def outcome(spec, **flags):
    """The place and reason of each row of a training corpus that holds no pair, and how the corpus was read."""
    report, chosen = ReadReport(), options(**flags)
    batches = list(read_batches(locate([str(spec)], "train", chosen)[0], chosen, report=report))
    return [(b.place(b.lines[index]), fault.reason) for b in batches for index, fault in b.faults.items()], report


def as_parquet(records, schema=None, **settings):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records, schema), content := io.BytesIO(), **settings)
    return content.getvalue()


def as_xlsx(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in table:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def as_workbook(rows, shared=()):
    """With the XML of its rows as given."""
    with zipfile.ZipFile(io.BytesIO(as_xlsx(S=[]))) as empty:
        members = {name: empty.read(name) for name in empty.namelist()}
    members["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    members["xl/sharedStrings.xml"] = "<sst>" + "".join(f"<si><t>{text}</t></si>" for text in shared) + "</sst>"
    return as_zip(members)


def as_zip(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def as_tar(members, mode="w:gz"):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=mode) as archive:
        for name, text in members.items():
            data, entry = text if isinstance(text, bytes) else text.encode(), tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def _escaped(pairs):
    return [tuple(map(escape, pair)) for pair in pairs]


def as_po(pairs, header="Language: de\\n"):
    quoted = [[json.dumps(text, ensure_ascii=False) for text in pair] for pair in pairs]
    return f'msgid ""\nmsgstr "{header}"\n' + rows("\n#: main.c:{n}\nmsgid {0}\nmsgstr {1}\n", quoted)


def xliff_1(body, languages='source-language="en" target-language="de"'):
    root = '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
    return f'<?xml version="1.0"?>\n{root}<file {languages}><body>\n{body}</body></file></xliff>'


def xliff_2(body):
    root = '<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en-US" trgLang="de-DE">'
    return f'{root}<file id="f">\n{body}</file></xliff>'


def as_xliff(pairs, **settings):
    unit = '<trans-unit id="{n}"><source>{0}</source><target>{1}</target></trans-unit>\n'
    return xliff_1(rows(unit, _escaped(pairs)), **settings)


def as_xliff_2(pairs):
    unit = '<unit id="{n}"><segment><source>{0}</source><target>{1}</target></segment></unit>\n'
    return xliff_2(rows(unit, _escaped(pairs)))


def as_tbx(pairs):
    side = '<langSet xml:lang="{}"><tig><term>{{{}}}</term></tig></langSet>'
    entries = rows(f"<termEntry>{side.format('de', 1)}{side.format('en', 0)}</termEntry>\n", _escaped(pairs))
    return f'<martif type="TBX" xml:lang="en"><text><body>\n{entries}</body></text></martif>'


def segments(texts):
    return "".join(f'<seg id="{number}">{text}</seg>\n' for number, text in enumerate(texts, 1))


def as_wmt_xml(pairs):
    source, target = map(segments, zip(*_escaped(pairs), strict=True))
    sides = f'<src lang="en"><p>\n{source}</p></src>\n<ref lang="de" translator="A"><p>\n{target}</p></ref>'
    return f'<?xml version="1.0"?>\n<dataset id="test"><doc id="d" origlang="en">\n{sides}</doc></dataset>\n'
