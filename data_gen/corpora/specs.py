"""Finds the files that `[NAME=]PATH` stands for."""

import dataclasses
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from data_gen.base.decompression import SUFFIXES
from data_gen.base.paths import refuse_url
from data_gen.buckets.corpora import BucketFiles
from data_gen.errors import UserError
from data_gen.options import DataOptions

_NAMED = re.compile(r"(\w[\w.+-]{0,99})=(.*)", re.DOTALL)
_BILINGUAL = (".tsv", ".csv", ".jsonl", ".tmx")


@dataclasses.dataclass(frozen=True)
class CorpusFiles:
    """A corpus is read part by part. A part is one bilingual file, or a source file and its translations."""

    name: str
    parts: list[tuple[Path, ...]]

    @property
    def paths(self) -> list[Path]:
        return [path for part in self.parts for path in part]


def locate(specs: Sequence[str], flag: str, options: DataOptions) -> list[CorpusFiles]:
    """The files of each value of one flag."""
    corpora: list[CorpusFiles] = []
    in_buckets = BucketFiles(flag)
    for spec in map(in_buckets.lay_out, specs):
        refuse_url(flag, spec)
        named = None if os.path.lexists(spec) else _NAMED.fullmatch(spec)
        path = named[2] if named else spec
        parts = _parts(path, f"--{flag}={spec}", options)
        name = named[1] if named else flag if len(specs) == 1 else _name_after(path)
        if any(corpus.name == name for corpus in corpora):
            raise UserError(f"Two values of --{flag} are both called {name}. Name each: --{flag}=NAME=PATH.")
        corpora.append(CorpusFiles(name, parts))
        if flag == "train" and len(parts[0]) > 2:
            raise UserError(f"--train={spec} has more than two files. Give SOURCE,TARGET, and repeat --train.")
    in_buckets.fetch(path for corpus in corpora for path in corpus.paths)
    return corpora


def plain_name(path: Path) -> Path:
    """The path without the suffix of its compression."""
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path


def _name_after(path: str) -> str:
    first = Path(path.split(",")[0])
    is_prefix = "," not in path and not _matches(path)
    name = first.name if is_prefix else plain_name(first).stem
    return re.sub(r"[^\w.+-]+", "_", name).strip("_.+-")[:100] or "corpus"


def _natural_order(path: Path | str) -> tuple[list[str | int], str]:
    runs = re.split(r"([0-9]+)", str(path))
    return [int(run) if index % 2 else run for index, run in enumerate(runs)], str(path)


def _matches(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (the shell leaves a ~ after = or a comma)
    found = [pattern] if os.path.lexists(pattern) else glob.glob(pattern, recursive=True)  # noqa: PTH207
    # A pattern with ** twice finds some files twice.
    return sorted({path for path in map(Path, found) if not path.is_dir()}, key=_natural_order)


def _with_language(prefix: str, language: str) -> dict[str, Path]:
    """The files PREFIX.LANGUAGE, by their prefix. An unpacked file wins over the archive beside it."""
    found: dict[str, Path] = {}
    for ending in (f".{language}{text}{packed}" for text in ("", ".txt") for packed in ("", *SUFFIXES)):
        for path in _matches(prefix.removesuffix(".") + ending):
            found.setdefault(str(path).removesuffix(ending), path)
    return found


def _parts(path: str, flag: str, options: DataOptions) -> list[tuple[Path, ...]]:
    if not path or "\0" in path:
        raise UserError(f"{flag} names no file. Give a prefix, SOURCE,TARGET or one bilingual file.")
    languages = options.source_lang, options.target_lang
    sources, targets = (_with_language(path, language) for language in languages)
    if (sources or targets) and not Path(path).is_file():
        if languages[0] == languages[1]:
            raise UserError(f"{flag} is a prefix, but both languages are {languages[0]}. Give SOURCE,TARGET.")
        if lone := sorted(sources.keys() ^ targets.keys()):
            found, lacking = (sources, languages[1]) if lone[0] in sources else (targets, languages[0])
            raise UserError(
                f"{flag}: found {found[lone[0]]} but not {lone[0]}.{lacking}. "
                "Check --source_lang and --target_lang, or give SOURCE,TARGET."
            )
        if other := next((file for file in _matches(path) if plain_name(file).suffix.lower() in _BILINGUAL), None):
            raise UserError(f"{flag} matches both pairs of files and {other}. Give each kind a flag of its own.")
        return [(sources[key], targets[key]) for key in sorted(sources, key=lambda k: _natural_order(Path(k)))]
    if files := _matches(path):
        return [(file,) for file in files]
    if "," in path:
        return _side_by_side(path.split(","), flag)
    raise UserError(
        f"{flag}: found neither the file {path} nor {path}.{languages[0]} and {path}.{languages[1]}. "
        "Check the path, --source_lang and --target_lang."
    )


def _side_by_side(patterns: list[str], flag: str) -> list[tuple[Path, ...]]:
    sides = [_matches(pattern) or _matches(pattern.strip()) for pattern in patterns]
    for pattern, files in zip(patterns, sides, strict=True):
        if not files:
            raise UserError(f"{flag}: there is no file {pattern}. Check the path.")
        if len(files) != len(sides[0]):
            raise UserError(
                f"{flag}: {patterns[0]} matches {len(sides[0])} files but {pattern} matches {len(files)}. "
                "Each source file needs its own translation."
            )
    first, *others = map(_by_part, sides)
    for other in others:
        if first.keys() & other.keys() and (lone := [path for part, path in first.items() if part not in other]):
            stray = next(path for part, path in other.items() if part not in first)
            raise UserError(f"{flag}: {lone[0]} and {stray} each lack their other side. Add it, or narrow the globs.")
    return list(zip(*(side.values() for side in (first, *others)), strict=True))


def _by_part(files: list[Path]) -> dict[str, Path]:
    """The files of one side in order, by what tells them apart.

    Their shared ending must not decide the order: c.ecb.en comes before c.en, but c.de before c.ecb.de.
    """
    names = [str(plain_name(path)) for path in files]
    if len(set(names)) < len(names):
        names = list(map(str, files))
    backwards = [name[::-1] for name in names]
    start, end = (len(os.path.commonprefix(texts)) for texts in (names, backwards))  # noqa: RUF071 (by character)
    stems = {name[: len(name) - end]: path for name, path in zip(names, files, strict=True)}
    start = min(start, *map(len, stems))
    return {stem[start:]: stems[stem] for stem in sorted(stems, key=_natural_order)}
