"""Hashes of the training corpora, which tell whether their text is still the same."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from data_gen.build.cleaning import normalised
from data_gen.build.workers import Workers
from data_gen.corpora.batch import Batch
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset.recipe import Recipe
from data_gen.errors import UserError
from data_gen.options import DataOptions


class CorpusHashes:
    """The hashes of the training files, taken before they are read, and proof that they then stood still."""

    def __init__(self, corpora: Sequence[CorpusFiles]) -> None:
        self._corpora = corpora
        self._before = self._states()
        self._digests = [_file_digests(files) for files in corpora]

    def entries(self, text_digests: Mapping[str, str]) -> list[dict[str, Any]]:
        """The `corpora` of a recipe."""
        if moved := next((path for path, state in self._states().items() if state != self._before[path]), None):
            raise UserError(f"{moved} changed while it was being read. Run the command again once it is whole.")
        return [
            {"name": files.name, "files": digests, "text": text_digests.get(files.name)}
            for files, digests in zip(self._corpora, self._digests, strict=True)
        ]

    def _states(self) -> dict[Path, tuple[int, ...] | None]:
        paths = [path for files in self._corpora for path in files.paths]
        states = {path: path.stat() if path.exists() else None for path in paths}
        return {path: s and (s.st_ino, s.st_size, s.st_mtime_ns) for path, s in states.items()}


def changed_text(recipe: Recipe, corpora: Sequence[CorpusFiles], options: DataOptions) -> list[str]:
    """Describes the corpora whose text differs. Files that were only moved or saved anew are the same."""
    old, new = [corpus["name"] for corpus in recipe.corpora], [files.name for files in corpora]
    if old != new:
        return [f"the training corpora were {', '.join(old)} and are now {', '.join(new)}"]
    return [
        f"the text of corpus {files.name} ({files.paths[0]}) has changed"
        for corpus, files in zip(recipe.corpora, corpora, strict=True)
        if not (recipe.reads_alike(options) and corpus["files"] == _file_digests(files))
        and corpus["text"] != _text_digest(files, options)
    ]


def _file_digests(files: CorpusFiles) -> list[str]:
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(_file_digest, files.paths))


def _file_digest(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is a pipe or a device, but a corpus is read more than once. Save it to a file.")
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _content(batch: Batch, _tag: str | None) -> bytes:
    return normalised(batch).content()


def _text_digest(files: CorpusFiles, options: DataOptions) -> str:
    logging.getLogger(__name__).info("The files of corpus %s differ, so their text is compared.", files.name)
    digest = hashlib.sha256()
    with Workers(_content, [files], options) as workers:
        for content in workers.run("Comparing", files):
            digest.update(content)
    return digest.hexdigest()
