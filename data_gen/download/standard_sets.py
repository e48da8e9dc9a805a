"""The standard test sets that sacreBLEU knows. It gives the addresses, the checksums and the text."""

import copy
import logging
import shutil
from pathlib import Path
from typing import Any

from sacrebleu.dataset import DATASETS

from data_gen.download.archives import build_once, extract, fetch_original
from data_gen.download.transfer import Remote
from data_gen.errors import UserError

_ARCHIVES = (".tgz", ".tar.gz", ".zip")

_log = logging.getLogger(__name__)


def is_test_set(name: str) -> bool:
    return name in DATASETS


def fetch_test_set(name: str, source_lang: str, target_lang: str, root: Path) -> Path:
    """Returns the prefix of two files that hold the set as the `sacrebleu` command reads it."""
    pair = f"{source_lang}-{target_lang}"
    if pair not in DATASETS[name].langpairs:
        raise UserError(
            f"--download=sacrebleu:{name} has no {pair}. Set --source_lang and --target_lang to one of "
            f"{', '.join(sorted(DATASETS[name].langpairs))}."
        )

    def fill(folder: Path) -> None:
        work = folder / "work"
        dataset = _unpacked(name, pair, work, root)
        source, references = dataset.get_source_file(pair), dataset.get_reference_files(pair)
        if not references:
            raise UserError(f"--download=sacrebleu:{name} has no reference for {pair}. Choose another set.")
        if len(references) > 1:
            _log.warning("%s has %d references, and only the first is used.", name, len(references))
        Path(source).replace(folder / f"test.{source_lang}")
        Path(references[0]).replace(folder / f"test.{target_lang}")
        shutil.rmtree(work)

    folder = root / "sacrebleu" / name.replace("/", "_") / pair
    build_once(folder, fill)
    return folder / "test"


def _unpacked(name: str, pair: str, work: Path, root: Path) -> Any:
    """A copy of sacreBLEU's dataset that finds its raw files in `work`, and has nothing left to download.

    sacreBLEU's own download has no resume, retry or mirror, and exits the process on an error.
    """
    dataset: Any = copy.copy(DATASETS[name])
    raw = work / "raw"
    raw.mkdir(parents=True)
    files = dataset.langpairs[pair]
    # A TSV file is listed as COLUMN:PATH.
    members = [entry.rpartition(":")[2] for entry in ([files["path"]] if isinstance(files, dict) else files)]
    wanted = {member: raw / member for member in members}
    for url, checksum in zip(dataset.data, dataset.md5, strict=True):
        original = fetch_original(Remote(url, checksum, "md5"), root)
        if url.endswith(_ARCHIVES):
            extract(original, wanted.get)
        else:
            shutil.copyfile(original, raw / dataset._get_tarball_filename(url))
    dataset.data, dataset.md5, dataset._outdir, dataset._rawdir = [], [], str(work), str(raw)
    return dataset
