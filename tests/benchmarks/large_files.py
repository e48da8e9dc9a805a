"""Measures the time and memory that reading large or careless files takes, each in a process under a cap. Linux only.

    python -m tests.benchmarks.large_files [NAME...]

Tables go through `datagen`. Documents are read and written with a translator that only makes capitals, at two sizes.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_BYTES, MOST_SECONDS = 1500 << 20, 60
TIMES = "00:00:01,000 --> 00:00:02,000\n"
DOCUMENTS = {
    "unclosed.html": lambda count: "<p><font>word " * count,
    "colours.html": lambda count: "".join(f"<p><font color=#{n:06x}>word " for n in range(count)),
    "nested.html": lambda count: "<div><span>word " * count,
    "table.html": lambda count: "<table>" + "<tr><td>a</td><td>1</td></tr>" * count,
    "braces.html": lambda count: '{{ a {% b {# c <% d "e ' * count,
    "cue.srt": lambda count: f"1\n{TIMES}" + "a dog runs\n" * count,
    "paragraph.md": lambda count: "a *dog* [runs\n" * count,
}
TRANSLATE = """
import sys, pathlib
from app.translation.documents import Document, format_of
from app.translation.results import Translation
from data_gen.text.languages import Direction
document = Document.read(pathlib.Path(sys.argv[1]), format_of(sys.argv[1]), None, Direction.of("en", "de"))
document.translated([Translation(each.edited(str.upper)) for each in document.segments])
"""


def write_workbook(path):
    """100,000 rows that share one text of 32,000 characters."""
    from tests.data_gen.formats import as_workbook

    row = '<row r="{0}"><c r="A{0}" t="s"><v>0</v></c><c r="B{0}"><v>{0}</v></c></row>'
    path.write_bytes(as_workbook("".join(map(row.format, range(1, 100_001))), ["word " * 6400]))


def write_parquet(path):
    """1,000 pairs, and a column that unpacks to 1 GB."""
    import pyarrow.parquet

    columns = {code: [f"{word} {n}." for n in range(1000)] for code, word in (("en", "A dog"), ("de", "Ein Hund"))}
    page = pyarrow.array(["<p>" * 350_000] * 100)
    table = pyarrow.table({"page": pyarrow.chunked_array([page] * 10), **columns})
    pyarrow.parquet.write_table(table, path, compression="zstd", use_dictionary=False)


def measure(path, *arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))

    with subprocess.Popen([sys.executable, *arguments], preexec_fn=limit, stdout=-1, stderr=subprocess.STDOUT) as child:
        last = child.stdout.read().decode().strip().rpartition("\n")[2]
        _, status, used = os.wait4(child.pid, 0)
    print(
        f"{path.name:15} {path.stat().st_size / 1e6:6.2f} MB: exit {os.waitstatus_to_exitcode(status)}, "
        f"{used.ru_utime + used.ru_stime:5.1f} CPU-s, {used.ru_maxrss / 1024:4.0f} MB. {last[-150:]}"
    )


def main(names):
    tables = {"shared.xlsx": write_workbook, "wide.parquet": write_parquet}
    with tempfile.TemporaryDirectory() as folder:
        for name in names or [*tables, *DOCUMENTS]:
            path = Path(folder, name)
            if name in tables:
                if not os.fork():  # A child counts the memory of its parent.
                    tables[name](path)
                    os._exit(0)
                os.wait()
                flags = [f"--train={path}", f"--data_dir={path}.data", "--source_lang=en", "--target_lang=de"]
                measure(path, "-m", "app.main", "datagen", *flags)
            for count in (2_000, 20_000) if name in DOCUMENTS else ():
                path.write_text(DOCUMENTS[name](count))
                measure(path, "-c", TRANSLATE, path)


if __name__ == "__main__":
    main(sys.argv[1:])
