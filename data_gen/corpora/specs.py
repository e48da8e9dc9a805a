"""Finds the files, and the members of archives, that `[NAME=]PATH` stands for."""

import dataclasses
import fnmatch
import glob
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.base.paths import expand_home, refuse_url
from data_gen.corpora import labels
from data_gen.corpora.files import Source, plain_name
from data_gen.formats import all_formats
from data_gen.options import DataOptions
from data_gen.storage import archives
from data_gen.storage.archives import SEPARATOR, Member
from data_gen.storage.bucket_inputs import BucketFiles
from data_gen.storage.decompression import SUFFIXES

_NAMED = re.compile(r"(\w[\w.+-]{0,99})=(.*)", re.DOTALL)
# A file with one of these suffixes seldom is a corpus by itself: it has one language, or describes the others.
_NOT_BILINGUAL = {".json", ".xml", ".sgm", ".sgml", ".srt", ".vtt", ".pot"}
_BILINGUAL = {suffix for each in all_formats() for suffix in each.suffixes} - _NOT_BILINGUAL
_PACKED = "|".join(map(re.escape, SUFFIXES))
_WITH_LANGUAGE = re.compile(
    rf"(.*?)\.([^./]+)(\.(txt|sgml?|xml|srt|vtt|jsonl?|csv|tsv|parquet))?({_PACKED})?", re.DOTALL
)
_ABOUT = re.compile(r"(?i)_?(readme|licen[cs]e|copying|about|notice|citation|changelog)(\.\w+)?|.*\.(md|pdf|html?)")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class CorpusFiles:
    """A corpus is read part by part. A part is one bilingual file, or a source file and its translations."""

    name: str
    parts: list[tuple[Source, ...]]

    @property
    def paths(self) -> list[Path]:
        """The files on the disk."""
        sources = [source for part in self.parts for source in part]
        containers = dict.fromkeys(source.archive for source in sources if isinstance(source, Member))
        return [source for source in sources if isinstance(source, Path)] + list(containers)

    @property
    def members(self) -> list[str]:
        return [source.name for part in self.parts for source in part if isinstance(source, Member)]

    def is_synthetic(self, tag: str | None) -> bool:
        """Whether it has back-translation's usual tag, or lies beside the chunks that a model translated for it."""
        return tag == "bt" or any(path.with_name(f"{plain_name(path).name}.chunks").is_dir() for path in self.paths)


def locate(specs: Sequence[str], flag: str, options: DataOptions) -> list[CorpusFiles]:
    """The files of each value of one flag."""
    corpora: list[CorpusFiles] = []
    in_buckets = BucketFiles(flag)
    for spec in map(in_buckets.lay_out, specs):
        refuse_url(flag, spec)
        named = None if os.path.lexists(spec) else _NAMED.fullmatch(spec)
        path = named[2] if named else spec
        parts = _in_archives(path, f"--{flag}={spec}") or _parts(path, f"--{flag}={spec}", options)
        name = named[1] if named else flag if len(specs) == 1 else _name_after(path)
        if any(corpus.name == name for corpus in corpora):
            raise UserError(f"Two values of --{flag} are both called {name}. Name each: --{flag}=NAME=PATH.")
        corpora.append(CorpusFiles(name, parts))
        if flag == "train" and len(parts[0]) > 2:
            raise UserError(f"--train={spec} has more than two files. Give SOURCE,TARGET, and repeat --train.")
    in_buckets.fetch(path for corpus in corpora for path in corpus.paths)
    return [_opened(corpus, f"--{flag}={spec}", options) for corpus, spec in zip(corpora, specs, strict=True)]


def one_file(path: Path, flag: str) -> Source:
    """The file, the member or the sheet that a path names. An archive stands for its only file."""
    (part,) = _in_archives(str(path), flag) or [(path,)]
    return _only_member(part[0], flag)


def _in_archives(path: str, flag: str) -> list[tuple[Source, ...]]:
    """The parts of a path with ARCHIVE::MEMBER in it. A member's name is as yet a pattern."""
    if SEPARATOR not in path or "\0" in path or os.path.lexists(path):
        return []
    pieces = path.split(",")
    # A sheet's name may have a comma.
    is_one = SEPARATOR not in "".join(pieces[1:]) and not any(map(_matches, pieces[1:]))
    sides = []
    for piece in [path] if is_one else pieces:
        file, mark, name = piece.partition(SEPARATOR)
        if not (found := _matches(file) or _matches(file.strip())):
            raise UserError(f"{flag}: there is no file {file}. Check the path.")
        sides.append([Member(each, name) if mark else each for each in found])
    if len(set(map(len, sides))) > 1:
        raise UserError(f"{flag}: its sides match different numbers of files. Each source needs its own translation.")
    return list(zip(*sides, strict=True))


def _opened(corpus: CorpusFiles, flag: str, options: DataOptions) -> CorpusFiles:
    """Puts the members that are to be read in the place of each archive."""
    parts: list[tuple[Source, ...]] = []
    for part in corpus.parts:
        first = part[0]
        archive, pattern = (first.archive, first.name) if isinstance(first, Member) else (first, "")
        if len(part) > 1 or archives.kind_of(archive) != "archive":
            parts.append(tuple(_only_member(source, flag) for source in part))
        else:
            parts += _parts(pattern, flag, options, archive) if pattern else _only_corpus(archive, flag, options)
    named = [_WITH_LANGUAGE.fullmatch(plain_name(source).name) for source in parts[0]]
    stated = tuple(each[2] for each in named if each)
    if len(stated) == len(named) == 2 and labels.direction(stated, *options.direction) < 0:
        _log.warning("%s: by their names, the first file is the target. If so, give the source first.", flag)
    return CorpusFiles(corpus.name, parts)


def _data_members(archive: Path) -> list[Member]:
    return [each for each in archives.matches(archive, "*") if not _ABOUT.fullmatch(Path(each.name).name)]


def _only_member(source: Source, flag: str) -> Source:
    archive, pattern = (source.archive, source.name) if isinstance(source, Member) else (source, "")
    if (kind := archives.kind_of(archive)) == "archive":
        found = archives.matches(archive, pattern) if pattern else _data_members(archive)
        if len(found) != 1:
            raise _choices(flag, f"{source} is not one file", list(map(str, found or _data_members(archive))))
        return found[0]
    if pattern and not kind:
        raise UserError(f"{flag}: {archive} is neither a zip or tar archive nor a workbook, so it has no {pattern}.")
    return Member(archive, pattern, is_sheet=True) if pattern else archive


def _only_corpus(archive: Path, flag: str, options: DataOptions) -> list[tuple[Source, ...]]:
    """What an archive holds in the two languages, beside a README or the ids and scores that OPUS adds."""
    members = _data_members(archive)
    sources, targets = _by_any_spelling("*", members, flag, options)
    found: dict[str, tuple[Source, ...]] = {key: (sources[key], targets[key]) for key in sources if key in targets}
    paired = {source for part in found.values() for source in part}
    others = [each for each in members if each not in paired]
    bilingual = [each for each in others if plain_name(each).suffix.lower() in _BILINGUAL]
    found |= {each.name: (each,) for each in (others if len(members) == 1 else bilingual)}
    if len(found) != 1:
        both = " and ".join(options.direction)
        cause = f"{archive} holds {'several corpora' if found else f'no corpus whose files are named after {both}'}"
        raise _choices(flag, cause, [str(Member(archive, name)) for name in found or [each.name for each in members]])
    return list(found.values())


def _choices(flag: str, cause: str, names: Sequence[str]) -> UserError:
    if not names:
        return UserError(f"{flag}: {cause}. It is empty.")
    shown = ", ".join(name.partition(SEPARATOR)[2][:100] for name in names[:12])
    if len(names) > 12:
        shown += ", ..."
    return UserError(
        f"{flag}: {cause}. It has: {shown}. Name a member, a prefix or a pattern, as in "
        f"{flag.partition('=')[0]}={names[0][:300]}, or two members as SOURCE,TARGET."
    )


def _name_after(path: str) -> str:
    first = Path(path.split(",")[0].rpartition(SEPARATOR)[2])
    is_prefix = "," not in path and not _matches(path)
    name = first.name if is_prefix else plain_name(first).stem
    return re.sub(r"[^\w.+-]+", "_", name).strip("_.+-")[:100] or "corpus"


def _natural_order(path: Source | str) -> tuple[list[str | int], str]:
    runs = re.split(r"([0-9]+)", str(path))
    return [int(run) if index % 2 else run for index, run in enumerate(runs)], str(path)


def _matches(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (the shell leaves a ~ after = or a comma)
    found = [pattern] if os.path.lexists(pattern) else glob.glob(pattern, recursive=True)  # noqa: PTH207
    # A pattern with ** twice finds some files twice.
    return sorted({path for path in map(Path, found) if not path.is_dir()}, key=_natural_order)


def _sources(pattern: str, archive: Path | None) -> Sequence[Source]:
    return sorted(archives.matches(archive, pattern), key=_natural_order) if archive else _matches(pattern)


def _own_name(source: Source) -> str:
    return source.name if isinstance(source, Member) else str(source)


def _with_language(prefix: str, language: str, archive: Path | None) -> dict[str, Source]:
    """The files PREFIX.LANGUAGE, by their prefix. An unpacked file wins over the archive beside it."""
    found: dict[str, Source] = {}
    for ending in (f".{language}{text}{packed}" for text in ("", ".txt") for packed in ("", *SUFFIXES)):
        for source in _sources(prefix + ending, archive):
            found.setdefault(_own_name(source).removesuffix(ending), source)
    return found


def _by_any_spelling(
    prefix: str, sources: Sequence[Source], flag: str, options: DataOptions
) -> list[dict[str, Source]]:
    """As `_with_language` for both languages, in any spelling and before a format's suffix: mt.eng, film.German.srt."""
    direction = options.direction
    ranked: list[dict[str, dict[str, tuple[float, Source]]]] = [{}, {}]
    for source in sorted(sources, key=lambda each: len(str(each))):
        match = _WITH_LANGUAGE.fullmatch(_own_name(source))
        if not match or not (match[1] == prefix or fnmatch.fnmatchcase(match[1], prefix)):
            continue
        # corpus.en-de has both languages in it, and is not in Germany's English.
        scores = [0 if labels.direction_in(match[2], *direction) else each.closeness(match[2]) for each in direction]
        if scores[0] != scores[1]:
            ranked[scores[1] > scores[0]].setdefault(match[1], {}).setdefault(match[2], (max(scores), source))
    sides: list[dict[str, Source]] = [{}, {}]
    for side, language, found in zip(sides, direction, ranked, strict=True):
        for key, spellings in found.items():
            best = max(score for score, _ in spellings.values())
            side[key], *rivals = (source for score, source in spellings.values() if score == best)
            if rivals:
                raise UserError(f"{flag}: {side[key]} and {rivals[0]} could each be {language}. Give SOURCE,TARGET.")
    return sides


def _parts(path: str, flag: str, options: DataOptions, archive: Path | None = None) -> list[tuple[Source, ...]]:
    """The files that a path stands for, on the disk or in an archive."""
    if not path or "\0" in path:
        raise UserError(f"{flag} names no file. Give a prefix, SOURCE,TARGET or one bilingual file.")
    direction, prefix, files = options.direction, path.removesuffix("."), _sources(path, archive)
    is_file = [Member(archive, path)] == files if archive else Path(path).is_file()
    sources, targets = ({} if is_file else _with_language(prefix, language, archive) for language in direction)
    if not is_file and not (sources and targets):
        prefix = prefix if archive else str(expand_home(prefix))
        beside = _sources(f"{glob.escape(prefix)}.*", archive) or _sources(f"{prefix}.*", archive)
        if all(spelt := _by_any_spelling(prefix, beside, flag, options)) or not (files or sources or targets):
            sources, targets = spelt
    if sources or targets:
        if direction[0] == direction[1]:
            raise UserError(f"{flag} is a prefix, but both languages are {direction[0]}. Give SOURCE,TARGET.")
        if lone := sorted(sources.keys() ^ targets.keys()):
            found, lacking = (sources, direction[1]) if lone[0] in sources else (targets, direction[0])
            raise UserError(
                f"{flag}: found {found[lone[0]]} but not {lone[0]}.{lacking}. "
                "Check --source_lang and --target_lang, or give SOURCE,TARGET."
            )
        others = set(files) - {*sources.values(), *targets.values()}
        if other := next(
            (file for file in files if file in others and plain_name(file).suffix.lower() in _BILINGUAL), None
        ):
            raise UserError(f"{flag} matches both pairs of files and {other}. Give each kind a flag of its own.")
        return [(sources[key], targets[key]) for key in sorted(sources, key=lambda k: _natural_order(Path(k)))]
    if files:
        return [(file,) for file in files]
    if archive:
        raise _choices(flag, f"{archive} has no {path}", list(map(str, _data_members(archive))))
    if "," in path:
        return _side_by_side(path.split(","), flag)
    raise UserError(
        f"{flag}: found neither the file {path} nor {path}.{direction[0]} and {path}.{direction[1]}. "
        "Check the path, --source_lang and --target_lang."
    )


def _side_by_side(patterns: list[str], flag: str) -> list[tuple[Source, ...]]:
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
