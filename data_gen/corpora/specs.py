"""Finds the files, and the members of archives, that `[NAME=]PATH` stands for."""

import collections
import dataclasses
import fnmatch
import functools
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from data_gen.base.errors import NotFound, UserError
from data_gen.base.paths import refuse_url
from data_gen.corpora import labels
from data_gen.corpora.files import Source, is_synthetic, plain_name
from data_gen.formats import all_formats
from data_gen.options import DataOptions
from data_gen.storage import archives
from data_gen.storage.archives import SEPARATOR, Member
from data_gen.storage.bucket_inputs import BucketFiles
from data_gen.storage.decompression import SUFFIXES
from data_gen.text.directions import Task
from data_gen.text.languages import Direction, Language

EACH_LANGUAGE = "{lang}"
_NAMED = re.compile(r"(\w[\w.+-]{0,99})=(.*)", re.DOTALL)
# A file with one of these suffixes seldom is a corpus by itself: it has one language, or describes the others.
_NOT_BILINGUAL = {".json", ".xml", ".sgm", ".sgml", ".srt", ".vtt", ".pot", ".arb", ".properties", ".strings"}
_BILINGUAL = {suffix for each in all_formats() for suffix in each.suffixes} - _NOT_BILINGUAL
_NO_LANGUAGES = {"txt", "tmp", "bak", "ids", "src", "tgt", "trg", "tsv", "csv"}
_PACKED = "|".join(map(re.escape, SUFFIXES))
_ENDING = rf"(\.(txt|sgml?|xml|srt|vtt|jsonl?|csv|tsv|parquet))?({_PACKED})?"
_ABOUT = re.compile(r"(?i)_?(readme|licen[cs]e|copying|about|notice|citation|changelog)(\.\w+)?|.*\.(md|pdf|html?)")


class _Sought(NamedTuple):
    flag: str  # With its value, for messages.
    direction: Direction
    others: Sequence[Language]


@dataclasses.dataclass(frozen=True)
class CorpusFiles:
    """A corpus is read part by part. A part is one bilingual file, or a source file and its translations."""

    name: str  # In `direction`, which is how the files are read.
    parts: list[tuple[Source, ...]]
    direction: Direction
    given_name: str  # The same in every direction. Flags use it.
    tag: str | None = None
    states_languages: bool = True  # False where only the flags say what they are.
    notes: Sequence[str] = ()  # Lines of the summary.

    @property
    def task(self) -> Task:
        return Task(self.direction, self.tag)

    @property
    def paths(self) -> list[Path]:
        """The files on the disk."""
        sources = [source for part in self.parts for source in part]
        containers = dict.fromkeys(source.archive for source in sources if isinstance(source, Member))
        return [source for source in sources if isinstance(source, Path)] + list(containers)

    @property
    def members(self) -> list[str]:
        return [source.name for part in self.parts for source in part if isinstance(source, Member)]

    @property
    def is_synthetic(self) -> bool:
        """Whether it has back-translation's usual tag, or any machine text."""
        return "bt" in (self.tag or "").split() or self.machine_text is not None

    @functools.cached_property
    def machine_text(self) -> Source | None:
        """The first file that a model wrote."""
        return next((file for file, *others in self.parts if not others and is_synthetic(file)), None)


def locate(specs: Sequence[str], flag: str, options: DataOptions, checks_order: bool = True) -> list[CorpusFiles]:
    """The files of each value of one flag, in the options' first direction."""
    corpora, direction = [], options.direction
    for name, spec in named(specs, flag):
        parts = parts_of(spec, flag, direction)
        corpora.append(CorpusFiles(name, parts, direction, name, options.tags.get(name)))
        # With tags, one model may learn several directions.
        if checks_order and not options.corpus_tag:
            check_order(parts[0], f"--{flag}={spec}", direction)
    return corpora


def named(specs: Sequence[str], flag: str) -> list[tuple[str, str]]:
    """The values of one flag, each after the name of its corpus."""
    found = []
    for spec in specs:
        name, path = _split_spec(spec)
        if not path or "\0" in path:
            raise UserError(f"--{flag}={spec} names no file. Give a prefix, SOURCE,TARGET or one bilingual file.")
        found.append((name or (flag if len(specs) == 1 else _name_after(path)), spec))
    return found


def parts_of(spec: str, flag: str, direction: Direction, others: Sequence[Language] = ()) -> list[tuple[Source, ...]]:
    """What one value of a flag stands for. `others` are the further languages that are listed."""
    in_buckets, sought = BucketFiles(flag), _Sought(f"--{flag}={spec}", direction, others)
    refuse_url(flag, local := in_buckets.lay_out(spec))
    parts = _parts(_split_spec(local)[1], sought)
    if flag == "train" and len(parts[0]) > 2:
        raise UserError(f"--train={spec} has more than two files. Give SOURCE,TARGET, and repeat --train.")
    in_buckets.fetch(CorpusFiles("", parts, direction, "").paths)
    found, absent = [], []
    for part in parts:
        try:
            found += _opened(part, sought)
        except NotFound as error:
            absent.append(error)
            if len(parts) > 1 and not (others and _of_several_languages(_data_members(_archive(part[0])), direction)):
                raise UserError(str(error)) from None  # The other archives may have these languages.
    if not found:
        raise absent[0]
    return found


def _split_spec(spec: str) -> tuple[str | None, str]:
    match = None if os.path.lexists(spec) else _NAMED.fullmatch(spec)
    return (match[1], match[2]) if match else (None, spec)


def one_file(path: Path, flag: str) -> Source:
    """The file, the member or the sheet that a path names. An archive stands for its only file."""
    file, _, member = str(path).partition(SEPARATOR)
    return _only_member(Member(Path(file), member) if member and not os.path.lexists(path) else path, flag)


def _archive(source: Source) -> Path:
    return source.archive if isinstance(source, Member) else source


def _opened(part: tuple[Source, ...], sought: _Sought) -> list[tuple[Source, ...]]:
    """Puts the members that are to be read in the place of an archive."""
    archive, pattern = _archive(first := part[0]), first.name if isinstance(first, Member) else ""
    if len(part) > 1 or archives.kind_of(archive) != "archive":
        return [tuple(_only_member(source, sought.flag) for source in part)]
    return _parts(pattern, sought, archive) if pattern else _only_corpus(archive, sought)


def check_order(part: Sequence[Source], flag: str, direction: Direction) -> None:
    named = [_split_name(plain_name(source).name, direction) for source in part]
    stated = tuple(each[2] for each in named if each)
    if len(stated) == len(named) == 2 and labels.direction(stated, *direction) < 0:
        raise UserError(
            f"{flag}: by their names, the first file is {direction.target} and the second {direction.source}, but "
            f"{direction} is asked for. Give the source first, or change --source_lang and --target_lang."
        )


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
        raise UserError(f"{flag}: there is no zip or tar archive or workbook {archive}. Check the path.")
    return Member(archive, pattern, is_sheet=True) if pattern else archive


def _only_corpus(archive: Path, sought: _Sought) -> list[tuple[Source, ...]]:
    """What an archive holds in the two languages, beside a README or the ids and scores that OPUS adds."""
    members = _data_members(archive)
    sources, targets = _by_language("*", members, sought)
    found: dict[str, tuple[Source, ...]] = {key: (sources[key], targets[key]) for key in sources if key in targets}
    others = members if len(members) == 1 else _bilingual(members, [each for part in found.values() for each in part])
    found |= {each.name: (each,) for each in others}
    if len(found) != 1:
        both = " and ".join(sought.direction)
        cause = f"{archive} holds {'several corpora' if found else f'no corpus whose files are named after {both}'}"
        names = [str(Member(archive, name)) for name in found or [each.name for each in members]]
        raise _choices(sought.flag, cause, names, UserError if found else NotFound)
    return list(found.values())


def _bilingual(files: Sequence[Source], paired: Sequence[Source]) -> list[Source]:
    others = set(files).difference(paired)
    return [file for file in files if file in others and plain_name(file).suffix.lower() in _BILINGUAL]


def _choices(flag: str, cause: str, names: Sequence[str], kind: type[UserError] = UserError) -> UserError:
    if not names:
        return UserError(f"{flag}: {cause}. It is empty.")
    shown = ", ".join(name.partition(SEPARATOR)[2][:100] for name in names[:12])
    if len(names) > 12:
        shown += ", ..."
    return kind(
        f"{flag}: {cause}. It has: {shown}. Name a member, a prefix or a pattern, as in "
        f"{flag.partition('=')[0]}={names[0][:300]}, or two members as SOURCE,TARGET."
    )


def _name_after(path: str) -> str:
    first = Path(path.replace(EACH_LANGUAGE, "").split(",")[0].rpartition(SEPARATOR)[2])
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


def _split_name(name: str, direction: Direction) -> re.Match[str] | None:
    """Its groups are the prefix and the language. Only a language of the user's own may have a dot."""
    return re.fullmatch(rf"(?s)(.*?)\.({'|'.join(map(re.escape, direction))}|[^./]+){_ENDING}", name)


def _by_language(prefix: str, files: Sequence[Source], sought: _Sought) -> list[dict[str, Source]]:
    """The files of each language, by their prefix: c.en, mt.eng.gz, film.German.srt. An unpacked file wins."""
    flag, direction, others = sought
    spelt: list[dict[str, dict[str, Source]]] = [{}, {}]
    for file in sorted(files, key=lambda each: len(str(each))):
        if not (match := _split_name(file.name if isinstance(file, Member) else str(file), direction)):
            continue
        # On the disk, the glob has matched the folders already. In an archive, * also matches /.
        name, pattern = (each if isinstance(file, Member) else Path(each).name for each in (match[1], prefix))
        if name != pattern and not fnmatch.fnmatchcase(name, pattern):
            continue
        source, target = (_fit(language, match[2]) for language in direction)
        # corpus.en-de has both languages in it, and is not in Germany's English.
        is_theirs = source != target and any(_fit(language, match[2]) > max(source, target) for language in others)
        if source != target and not is_theirs and not labels.direction_in(match[2], *direction):
            spelt[target > source].setdefault(match[1], {}).setdefault(match[2], file)
    sides: list[dict[str, Source]] = [{}, {}]
    for side, language, found in zip(sides, direction, spelt, strict=True):
        for key, spellings in found.items():
            best = max(_fit(language, each) for each in spellings)
            side[key], *rivals = (file for each, file in spellings.items() if _fit(language, each) == best)
            if rivals:
                raise UserError(f"{flag}: {side[key]} and {rivals[0]} could each be {language}. Give SOURCE,TARGET.")
    return sides


def _of_several_languages(files: Sequence[Source], direction: Direction) -> set[str]:
    """The prefixes that have files in more than one language."""
    matches = (_split_name(file.name if isinstance(file, Member) else str(file), direction) for file in files)
    counts = collections.Counter(
        prefix for prefix, _ in {match.group(1, 2) for match in matches if match and match[2] not in _NO_LANGUAGES}
    )
    return {prefix for prefix, count in counts.items() if count > 1}


def _fit(language: Language, spelling: str) -> float:
    return language.closeness(spelling) + (spelling == language)


def _parts(path: str, sought: _Sought, archive: Path | None = None) -> list[tuple[Source, ...]]:
    """The files that a path stands for, on the disk or in an archive."""
    flag, direction, _ = sought
    if not archive and SEPARATOR in path and not os.path.lexists(path):
        return _listed(path, flag)
    files = _sources(path, archive)
    if [Member(archive, path)] == files if archive else Path(path).is_file():
        return [(files[0],)]
    prefix = path.removesuffix(".")
    beside = _sources(f"{glob.escape(prefix)}.*", archive) or _sources(f"{prefix}.*", archive)
    sources, targets = _by_language(prefix, beside, sought)
    are_bilingual = files and files == _bilingual(files, [])  # As web.de.tsv is, with no web.en.tsv beside it.
    if (sources and targets) or ((sources or targets) and not are_bilingual):
        paired = sources.keys() & targets.keys()
        lone = sorted(sources.keys() ^ targets.keys())
        # Where more languages are listed, a file's partner may be in another.
        lost = sorted({*lone} - _of_several_languages(beside, direction)) if sought.others else lone
        if lost or not paired:
            key = (lost or lone)[0]
            found, lacking = (sources, direction[1]) if key in sources else (targets, direction[0])
            raise (UserError if lost else NotFound)(
                f"{flag}: found {found[key]} but not {key}.{lacking}. "
                "Check --source_lang and --target_lang, or give SOURCE,TARGET."
            )
        if others := _bilingual(files, [*sources.values(), *targets.values()]):
            raise UserError(f"{flag} matches both pairs of files and {others[0]}. Give each kind a flag of its own.")
        return [(sources[key], targets[key]) for key in sorted(paired, key=lambda k: _natural_order(Path(k)))]
    if files:
        return [(file,) for file in files]
    if archive:
        raise _choices(flag, f"{archive} has no {path}", list(map(str, _data_members(archive))), NotFound)
    if "," in path:
        return _listed(path, flag)
    raise NotFound(
        f"{flag}: found neither the file {path} nor {path}.{direction[0]} and {path}.{direction[1]}. "
        "Check the path, --source_lang and --target_lang, or give SOURCE,TARGET."
    )


def _listed(path: str, flag: str) -> list[tuple[Source, ...]]:
    """The parts of SOURCE,TARGET. Each side may be a glob, and may end in ::MEMBER, which is as yet a pattern."""
    patterns = path.split(",")
    if SEPARATOR in patterns[0] and not any(SEPARATOR in each or _matches(each) for each in patterns[1:]):
        patterns = [path]  # The comma is in the name of a sheet.
    sides: list[dict[str, Source]] = []
    for pattern in patterns:
        file, _, member = pattern.partition(SEPARATOR)
        if not (files := _matches(file) or _matches(file.strip())):
            raise NotFound(f"{flag}: there is no file {file}. Check the path.")
        sides.append({part: Member(each, member) if member else each for part, each in _by_part(files).items()})
        first, last = sides[0], sides[-1]
        if len(first) != len(last):
            raise UserError(
                f"{flag}: {patterns[0]} matches {len(first)} files but {pattern} matches {len(last)}. "
                "Each source file needs its own translation."
            )
        if first.keys() & last.keys() and first.keys() != last.keys():
            lone, stray = first[min(first.keys() - last.keys())], last[min(last.keys() - first.keys())]
            raise UserError(f"{flag}: {lone} and {stray} each lack their other side. Add it, or narrow the globs.")
    return list(zip(*(side.values() for side in sides), strict=True))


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
