"""The standard test sets that sacreBLEU knows. It gives the addresses, the checksums and the text."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from sacrebleu import DATASETS

from data_gen.base.errors import UserError
from data_gen.download.archives import build_once, extract, fetch_original
from data_gen.download.transfer import Remote

_ARCHIVES = (".tgz", ".tar.gz", ".zip")
# sacreBLEU reads the place of its cache from $SACREBLEU when it is imported, so it runs in a process of its own.
_LIST_FILES = """
import os, sys, sacrebleu
for path in sacrebleu.get_source_file(*sys.argv[1:]), *sacrebleu.get_reference_files(*sys.argv[1:]):
    print(os.path.relpath(path, sacrebleu.SACREBLEU_DIR))
"""


def fetch_test_set(name: str, source_lang: str, target_lang: str, root: Path) -> str:
    """Returns the set as --test takes it, with all the references that the `sacrebleu` command reads."""
    pair = f"{source_lang}-{target_lang}"
    if pair not in DATASETS[name].langpairs:
        raise UserError(
            f"--download=sacrebleu:{name} has no {pair}. Set --source_lang and --target_lang to one of "
            f"{', '.join(sorted(DATASETS[name].langpairs))}."
        )

    def fill(folder: Path) -> None:
        work = folder / "work"
        _fill_cache(name, pair, work, root)
        command = [sys.executable, "-P", "-c", _LIST_FILES, name, pair]
        listing = subprocess.check_output(command, env=os.environ | {"SACREBLEU": str(work)}, text=True)
        source, *references = (work / path for path in listing.splitlines())
        references.sort()  # sacreBLEU lists them in an order that differs from run to run.
        if not references:
            raise UserError(f"--download=sacrebleu:{name} has no reference for {pair}. Choose another set.")
        source.replace(folder / f"test.{source_lang}")
        references[0].replace(folder / f"test.{target_lang}")
        for number, reference in enumerate(references[1:], start=2):
            reference.replace(folder / f"reference-{number}.{target_lang}")
        shutil.rmtree(work)

    folder = root / "sacrebleu" / name.replace("/", "_") / pair
    build_once(folder, fill)
    if others := sorted(folder.glob("reference-*")):
        return ",".join(map(str, [folder / f"test.{source_lang}", folder / f"test.{target_lang}", *others]))
    return str(folder / "test")


def _fill_cache(name: str, pair: str, cache: Path, root: Path) -> None:
    """Puts the set's files where sacreBLEU looks for them. Its own download has no resume, retry or mirror."""
    dataset = DATASETS[name]
    raw = cache / dataset.name / "raw"
    raw.mkdir(parents=True)
    files = dataset.langpairs[pair]
    # A TSV file is listed as COLUMN:PATH.
    members = [entry.rpartition(":")[2] for entry in ([files["path"]] if isinstance(files, dict) else files)]
    destinations = {member: raw / member for member in members}
    for url, checksum in zip(dataset.data or (), dataset.md5 or (), strict=True):
        original = fetch_original(Remote(url, checksum, "md5"), root)
        shutil.copyfile(original, raw / f"{dataset.name.replace('/', '_')}.{original.name}")
        if url.endswith(_ARCHIVES):
            extract(original, destinations.get)
