"""Which of the listed directions each corpus holds: by its files' names, or by the languages that they state."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from data_gen.base.errors import NotFound, UserError
from data_gen.corpora.batch import Fault
from data_gen.corpora.corpus import selection_for
from data_gen.corpora.files import InputFile, Source, is_synthetic, plain_name
from data_gen.corpora.labels import direction_in
from data_gen.corpora.parts import open_part
from data_gen.corpora.specs import EACH_LANGUAGE, CorpusFiles, check_order, named, parts_of
from data_gen.formats import BILINGUAL, Unit, recognise
from data_gen.formats.headings import is_language
from data_gen.options import DataOptions
from data_gen.text.languages import Direction, Language

_NOBODYS = Direction.of("qaa", "qab")  # Codes for private use.
_CATALOGUES = (".po", ".xlf", ".xliff", ".sdlxliff")
_TABLES = (".tsv", ".csv", ".tmx", ".tbx", ".xlsx", ".parquet", ".jsonl", ".zip", ".tar", ".tgz")

Part = tuple[Source, ...]


class _Held(NamedTuple):
    direction: Direction  # In the order of the files, or of a file's own sides.
    is_stated: bool = True
    fit: float = 2  # Less for a variety of a listed language.


def find_corpora(specs: Sequence[str], flag: str, options: DataOptions) -> list[CorpusFiles]:
    """Each value of a flag, once for each pair of languages that it holds. A synthetic one is there for each way.

    Values in different languages may share a name.
    """
    found, taken = [], set[tuple[str, frozenset[Language]]]()
    for name, spec in named(specs, flag):
        if len(options.directions.pairs) > 1 and not spec.startswith(f"{name}="):  # As from news.en-de.tsv.
            name = min((options.directions.given_name(name, each) for each in options.directions), key=len)
        own = list(_Finder(name, spec, flag, options).corpora())
        if not taken.isdisjoint(keys := {(name, frozenset(files.direction)) for files in own}):
            raise UserError(f"Two values of --{flag} are both called {name}. Name each: --{flag}=NAME=PATH.")
        found += own
        taken |= keys
    return found


def gives_pairs(part: Sequence[Source], name: str, options: DataOptions, direction: Direction) -> bool:
    """Whether its first rows have a pair in the direction."""
    reading = open_part(part, selection_for(name, options, direction), options.encoding, lenient=True)
    rows = (row for batch in itertools.islice(reading.batches, 1) for _, row, _ in batch.rows())
    return any(not isinstance(row, Fault) for row in rows)


def ignores_languages(part: Sequence[Source], name: str, options: DataOptions) -> bool:
    """Whether it gives pairs whichever languages are asked for."""
    try:
        return gives_pairs(part, name, options, _NOBODYS)
    except UserError:
        return False


class _Finder:
    def __init__(self, name: str, spec: str, flag: str, options: DataOptions) -> None:
        self._name, self._spec, self._flag, self._options = name, spec, flag, options
        self._wanted, self._pairs = options.directions, options.directions.pairs
        self._languages, self._tag = options.directions.languages, options.tags.get(name)
        self._absent: list[NotFound] = []
        self._catalogues: dict[str, list[Part]] = {}
        self._stated = functools.cache(self._read_stated)
        self._named = functools.cache(self._read_names)
        self._texts = functools.cache(self._read_texts)

    def corpora(self) -> Iterator[CorpusFiles]:
        found = {pair: self._parts(pair) for pair in self._pairs}
        if not (parts := list(dict.fromkeys(itertools.chain(*found.values())))):
            raise self._absent[0]
        if len(self._wanted) == len(parts) == 1 and EACH_LANGUAGE not in self._spec:
            yield self._as_given(parts)
            return
        held = {pair: {part: own for part in found[pair] if (own := self._held(part, pair))} for pair in found}
        if not any(held.values()):
            yield self._as_given(parts)  # Reading it tells what is wrong.
            return
        self._refuse_shared(held)
        if any(map(self._stated, _unused(parts, held))):
            held = {pair: _best_fitting(own) for pair, own in held.items()}
        notes = self._accounted_for(_unused(parts, held), next(pair for pair in held if held[pair]))
        first, *others = (files for own in held.values() if own for files in self._grouped(own))
        yield from (dataclasses.replace(first, notes=notes), *others)

    def _refuse_shared(self, held: dict[Direction, dict[Part, _Held]]) -> None:
        """train.pt fits both pt-BR and pt-PT."""
        owners: dict[Part, Direction] = {}
        for pair, part in ((pair, part) for pair, own in held.items() for part in own if len(part) > 1):
            if owners.setdefault(part, pair) != pair:
                raise UserError(
                    f"--{self._flag}={self._spec}: {part[0]} and {part[1]} could be {owners[part]} or {pair}. "
                    f"Put the whole codes into the names, or {EACH_LANGUAGE} into the path."
                )

    def _as_given(self, parts: list[Part]) -> CorpusFiles:
        if not self._options.corpus_tag:  # With tags, one model may learn several directions.
            check_order(parts[0], f"--{self._flag}={self._spec}", self._wanted[0])
        return self._corpus(parts, self._wanted[0], is_stated=False)

    def _corpus(self, parts: list[Part], direction: Direction, is_stated: bool) -> CorpusFiles:
        name = self._wanted.name(self._name, direction)
        return CorpusFiles(name, parts, direction, self._name, self._tag, is_stated)

    @functools.cached_property
    def _varying_side(self) -> int | None:
        """Of SOURCE,TARGET: the one side with {lang}, if the other's flag lists only one language."""
        source, *targets = (EACH_LANGUAGE in each for each in self._spec.split(","))
        fixed = self._options.target_lang if source else self._options.source_lang
        return int(not source) if targets and source != any(targets) and "," not in fixed else None

    def _parts(self, pair: Direction) -> list[Part]:
        """What the path may have in two languages. With {lang}, each may have a folder, or each a file."""
        if EACH_LANGUAGE not in self._spec:
            return self._at(self._spec, pair)
        source, target = (self._spec_of(language, pair) for language in pair)
        if self._varying_side is not None:
            return self._at((source, target)[self._varying_side], pair)
        sources, targets = self._at(source, pair), self._at(target, pair)
        files = [part[0] for part in sources + targets if len(part) == 1]
        if not (sources and targets and len(files) == len(sources + targets)):
            return list(dict.fromkeys(targets + sources))
        is_bilingual = plain_name(files[0]).suffix.lower() in (*_CATALOGUES, *_TABLES)
        if is_bilingual and any(self._held(part, pair) for part in targets + sources):
            return list(dict.fromkeys(targets + sources))
        return self._at(f"{source},{target.removeprefix(f'{self._name}=')}", pair)

    def _spec_of(self, language: Language, pair: Direction) -> str:
        """A path may spell the language as the flag does, as gettext does or as the web does: pt_BR or pt-BR."""
        spellings = dict.fromkeys(filter(None, (language, language.gettext, language.tag)))
        specs = [self._spec.replace(EACH_LANGUAGE, each) for each in spellings]
        return next((each for each in specs if len(specs) > 1 and self._at(each, pair)), specs[0])

    def _at(self, spec: str, pair: Direction) -> list[Part]:
        if spec in self._catalogues:
            return self._catalogues[spec]
        try:
            parts = parts_of(spec, self._flag, pair, [each for each in self._languages if each not in pair])
            if EACH_LANGUAGE in self._spec and any(part[0] in part[1:] for part in parts):
                raise NotFound(f"--{self._flag}={spec} has one file on both sides. Give the source first.")
        except NotFound as error:
            self._absent.append(error)
            return []
        if all(map(_is_catalogue, parts)):
            self._catalogues[spec] = parts  # They are the same for any languages, and may be thousands.
        return parts

    def _held(self, part: Part, pair: Direction) -> _Held | None:
        if stated := self._stated(part):
            fitting = (self._fitted(each) for each in stated)
            return next((each for each in fitting if each and {*each.direction} == {*pair}), None)
        if len(part) > 1 and ("," not in self._spec or self._varying_side is not None):  # Found by its languages.
            return _Held(pair)
        if len(self._wanted) == 1:
            return _Held(pair, is_stated=self._named(part) == pair)
        if len(part) == 1 and len(self._pairs) > 1 and not ignores_languages(part, self._name, self._options):
            texts = self._texts(part)
            if texts[pair] is None:
                return None
            if [*texts.values()].count(texts[pair]) == 1:  # A column called Translation would fit every target.
                return _Held(self._order_of(part, pair))
        if direction := self._named(part):
            return _Held(direction) if {*direction} == {*pair} else None
        if len(self._pairs) > 1:
            raise UserError(
                f"--{self._flag}={self._spec}: nothing in {part[0]} or in its name says which of the languages it has. "
                f"Put both codes into the names, as in train.{pair[0]},train.{pair[1]} or train.{'-'.join(pair)}.tsv."
            )
        return _Held(self._order_of(part, pair), is_stated=False)

    def _read_texts(self, part: Part) -> dict[Direction, int | None]:
        """For each pair of languages that a file has text in, a hash of the labels and the first rows that it gets."""
        found: dict[Direction, int | None] = dict.fromkeys(self._pairs)
        for pair in self._pairs:
            selection = selection_for(self._name, self._options, pair)
            with contextlib.suppress(UserError):  # If no pair gets anything from the file, `_accounted_for` says why.
                reading = open_part(part, selection, self._options.encoding, lenient=True)
                for batch in reading.batches:
                    rows = (tuple(row[:2]) for _, row, _ in batch.rows() if not isinstance(row, Fault))
                    if filled := tuple(row for row in rows if all(map(str.strip, row))):
                        found[pair] = hash((reading.how, filled))
                        break
        return found

    def _order_of(self, part: Part, pair: Direction) -> Direction:
        """A synthetic record has the source of training first."""
        if pair.reversed in self._wanted and len(part) == 1 and is_synthetic(part[0]):
            for unit in itertools.islice(self._units(part[0]), 1):
                listed = (self._listed(label.rpartition(".")[2]) for label in unit.labels)
                return pair.reversed if next(filter(None, listed), None) == pair.target else pair
        return pair

    def _units(self, source: Source) -> Iterator[Unit]:
        format_ = recognise(file := InputFile(source, self._options.encoding, lenient=True))
        units = format_.read(file) if format_ and not format_.is_table else iter(())
        return iter(()) if isinstance(units, dict) else units

    def _read_stated(self, part: Part) -> list[Direction]:
        """The directions of a catalogue. Its path may give the target, and a lone listed source is the source."""
        if not _is_catalogue(part):
            return []
        units = (unit for unit in self._units(part[0]) if unit.labels == BILINGUAL and unit.texts[2] is not None)
        sources = self._options.source_lang.split(",")
        usual = sources[0] if len(sources) == 1 else "en"  # gettext's own.
        by_path = _locale_in(part[0])
        is_po = plain_name(part[0]).suffix.lower() == ".po"  # Its header speaks for all of it.
        stated = dict.fromkeys((unit.texts[0], unit.texts[1]) for unit in itertools.islice(units, 1 if is_po else None))
        # The path knows the variety better: the catalogues in sr@latin often say sr.
        stated = dict.fromkeys(
            (source, by_path if not target or Language(target).closeness(by_path) else target)
            for source, target in stated
        )
        # The catalogue of the only source language is that of a model into English.
        return [
            Direction.of(source or ("en" if Language(usual).closeness(target) else usual), target)
            for source, target in stated
            if target
        ]

    def _fitted(self, stated: Direction) -> _Held | None:
        source, target = map(self._listed, stated)
        return (
            _Held(Direction(source, target), fit=Direction(source, target).closeness(*stated))
            if source and target
            else None
        )

    def _listed(self, label: str) -> Language | None:
        """None too where it is as much a variety of one listed language as of another."""
        if not (label and (found := Language(label).closest(self._languages))):
            return None
        fits = list(map(Language(label).closeness, self._languages))
        return Language(found) if max(fits) == 2 or fits.count(max(fits)) == 1 else None

    def _read_names(self, part: Part) -> Direction | None:
        """By the words in which two paths differ, by --columns or a file's name, or by a language of one pair alone."""
        words = [_words(source) for source in part[:2]]
        own = [[word for word in one if word not in other] for one, other in zip(words, words[::-1], strict=True)]
        for labels in (own, [[column] for column in selection_for(self._name, self._options).columns[:2]]):
            sides = [next(filter(None, map(self._listed, each)), None) for each in labels]
            if len(sides) == 2 and sides[0] and sides[1] and sides[0] != sides[1]:
                return Direction(sides[0], sides[1])
        for pair in self._pairs if len(part) == 1 else ():
            if step := direction_in(plain_name(part[0]).name, *pair):
                return pair if step > 0 else pair.reversed
        for pair in self._pairs if len(part) > 1 and len(self._pairs) > 1 else ():
            if step := direction_in(plain_name(part[0]).parent.name, *pair):
                return pair.reversed if step < 0 and pair.reversed in self._wanted else pair
        shared = (word for word in words[0] if word in words[-1] and len(self._pairs) > 1)
        language = next(filter(None, map(self._listed, shared)), None)
        pairs = [pair for pair in self._pairs if language in pair]
        return pairs[0] if len(pairs) == 1 else None

    def _accounted_for(self, unused: Sequence[Part], pair: Direction) -> list[str]:
        """Only a file that says that it is in other languages may be left out. Returns a line that tells of those."""
        for part in (
            part for part in unused if not (self._stated(part) or self._named(part) or self._is_template(part))
        ):
            reading = open_part(part, selection_for(self._name, self._options, pair), self._options.encoding)
            collections.deque(reading.batches, maxlen=0)
            raise UserError(f"--{self._flag}={self._spec}: {part[0]} has no pair in these languages. Narrow the path.")
        examples = ["/".join(plain_name(part[0]).parts[-3:]) for part in unused[:1]]
        return [f"files that have none of the directions: {len(unused):,}, such as {each}" for each in examples]

    def _is_template(self, part: Part) -> bool:
        """A catalogue that has nothing translated loses nothing."""
        return _is_catalogue(part) and not any(unit.texts[-1] for unit in self._units(part[0]))

    def _grouped(self, held: dict[Part, _Held]) -> Iterator[CorpusFiles]:
        """The parts of one pair of languages as one corpus, or as one for each way if they are synthetic."""
        first, is_stated = next(iter(held.values())).direction, all(each.is_stated for each in held.values())
        ways = [each for each in self._wanted if {*each} == {*first}]
        whole = self._corpus(list(held), first, is_stated)
        if len(ways) > 1 and whole.is_synthetic:
            for way in ways:
                if parts := [part for part in held if held[part].direction == way]:
                    yield self._corpus(parts, way, is_stated)
            return
        # Further references, and a table without a header, cannot be turned round.
        is_fixed = any(len(part) > 2 or (len(part) == 1 and self._named(part)) for part in held)
        way = first if is_fixed and first in ways else ways[0]
        parts = [part[1::-1] if len(part) > 1 and own.direction != way else part for part, own in held.items()]
        yield self._corpus(parts, way, is_stated)


def _is_catalogue(part: Part) -> bool:
    return len(part) == 1 and plain_name(part[0]).suffix.lower() in _CATALOGUES


def _unused(parts: Sequence[Part], held: dict[Direction, dict[Part, _Held]]) -> list[Part]:
    used = {file for own in held.values() for part in own for file in part}
    return [part for part in parts if not used.issuperset(part)]


def _best_fitting(held: dict[Part, _Held]) -> dict[Part, _Held]:
    """Among the catalogues of many languages, sr@latin is not sr where there is sr itself."""
    best = max((each.fit for each in held.values()), default=0)
    return {part: each for part, each in held.items() if each.fit == best}


def _words(source: Source) -> list[str]:
    """Of the end of a path, the last first. Whole words come before their parts, for pt-BR."""
    path = "/".join(plain_name(source).parts[-3:])
    return [word for separator in (r"[./]", r"[./_-]") for word in reversed(re.split(separator, path)) if word]


def _locale_in(source: Source) -> str:
    """As gettext lays catalogues out: de/LC_MESSAGES/x.po, or else de.po."""
    path = plain_name(source)
    if path.parent.name == "LC_MESSAGES":
        return path.parent.parent.name
    return path.stem if is_language(path.stem) else ""
