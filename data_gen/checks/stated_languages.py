"""The languages of a corpus that no flag names: those that its files state, or else a question to the user."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from data_gen.base.errors import UserError
from data_gen.checks.languages import identified
from data_gen.corpora.by_direction import find_corpora, gives_pairs, ignores_languages
from data_gen.corpora.corpus import selection_for
from data_gen.corpora.files import InputFile, Source, plain_name
from data_gen.corpora.labels import direction_in
from data_gen.corpora.specs import EACH_LANGUAGE, locate
from data_gen.formats import BILINGUAL, delimited, recognise
from data_gen.formats.headings import heading_of, is_language
from data_gen.options import DataOptions
from data_gen.text.languages import Direction, Language, closest_direction

LANGUAGE_FLAGS = ("source_lang", "target_lang")

# Each is the code of some language too.
_USUAL_ENDINGS = "in inp out old new ref hyp raw tok bpe txt tmp dev tsv csv po"
_MAJOR_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "ru", "zh", "ja", "ko", "ar")
_SAMPLED_UNITS = 50


def with_languages(options: DataOptions, given: Collection[str]) -> DataOptions:
    """Fills in each language that is not `given`. Its value in `options` holds only where the files have it."""
    if not options.train or not (missing := [flag for flag in LANGUAGE_FLAGS if flag not in given]):
        return options
    if stated := stated_languages(options, given):
        return dataclasses.replace(options, **stated)
    if _is_listed(options):
        if any(files.states_languages for files in find_corpora(options.train, "train", options)):
            return options
    elif any(_has_direction(part, name, spec, options) for part, name, spec in _first_parts(options)):
        return options
    examples = {"source_lang": "es", "target_lang": "bzd"}
    raise UserError(
        f"nothing in --train={options.train[0]} says what languages it is in. Give "
        f"{' and '.join(f'--{flag}' for flag in missing)}, as in {' '.join(f'--{f}={examples[f]}' for f in missing)}."
    )


def stated_languages(options: DataOptions, given: Collection[str]) -> dict[str, Any]:
    """The values of the flags that are not `given`, if files say which language is the source and which the target."""
    found: dict[Direction, str] = {}
    asked = [getattr(options, flag) if flag in given else None for flag in LANGUAGE_FLAGS]
    for part, name, spec in () if all(asked) or _is_listed(options) else _first_parts(options, lenient=True):
        direction = _in_file(part[0], name, options) if len(part) == 1 else _in_names(part, spec, options.direction)
        if direction and len(part) > 1 and _is_contradicted(direction, part, options):
            continue
        if direction:
            # A bilingual file can be read either way, so a language that is given may be on either side of it.
            orders = [direction, direction.reversed] if len(part) == 1 else [direction]
            if closest := closest_direction(orders, *asked):
                found.setdefault(closest, spec)
    if options.corpus_tag:  # The others may be in any languages.
        found = dict(itertools.islice(found.items(), 1))
    values = {}
    for side, flag in enumerate(LANGUAGE_FLAGS):
        if flag in given or not (spellings := {each[side]: spec for each, spec in found.items()}):
            continue
        if len({each.base for each in spellings}) > 1:
            listed = ", and ".join(f"{spec} is {each}" for each, spec in found.items())
            raise UserError(f"the files state different languages: {listed}. Give --source_lang and --target_lang.")
        first, own = next(iter(spellings)), options.direction[side]
        values[flag] = first.base if len(spellings) > 1 else own if own.closeness(first) == 2 else first
    return values


def _is_listed(options: DataOptions) -> bool:
    """Whether the flags choose among the files' languages, so that the files cannot choose for them."""
    specs = (*options.train, *options.dev, *options.test)
    return "," in options.source_lang + options.target_lang or any(EACH_LANGUAGE in spec for spec in specs)


def _first_parts(options: DataOptions, lenient: bool = False) -> Iterator[tuple[Sequence[Source], str, str]]:
    """Of each corpus and set, with its name and its flag's value. `lenient` passes over those that are not found."""
    for flag in ("train", "dev", "test"):
        specs, corpora = getattr(options, flag), []
        with contextlib.suppress(UserError) if lenient else contextlib.nullcontext():
            corpora = locate(specs, flag, options, checks_order=not lenient)
        for files, spec in zip(corpora, specs, strict=False):
            if len(files.parts[0]) > 1 or all(path.is_file() for path in files.paths):  # A pipe is read only once.
                yield files.parts[0], files.name, spec


def _in_names(part: Sequence[Source], spec: str, wanted: Direction) -> Direction | None:
    """By the words in which the paths of SOURCE,TARGET differ. A prefix was found by its languages, and states none."""
    if "," not in spec:
        return None
    paths = [str(plain_name(source)) for source in part[:2]]
    for separator in (r"[./]", r"[./_-]"):  # Whole words first, for pt-BR.
        for one, other in zip(*(reversed(re.split(separator, path)) for path in paths), strict=False):
            if one != other and (direction := _as_direction([one, other], wanted)):
                return direction
    return None


def _is_contradicted(direction: Direction, part: Sequence[Source], options: DataOptions) -> bool:
    """Whether a side is surely in a major language that neither name gives, as in x.ori,x.tra.

    The identifier takes a language that it does not know for one of the rarer ones, so those do not count.
    """
    for source in part[:2]:
        file = InputFile(source, options.encoding, lenient=True)
        found = None if recognise(file) else identified([line for _, line in file.first_lines])
        if found in _MAJOR_LANGUAGES and found not in [each.base for each in direction]:
            return True
    return False


def _in_file(source: Source, name: str, options: DataOptions) -> Direction | None:
    """By --columns, the languages of its first units, its header, or its name. The keys of a record are in no order."""
    file, wanted = InputFile(source, options.encoding, lenient=True), options.direction
    format_ = recognise(file) or delimited.FORMAT
    units = format_.read(file)
    first_sheet = next(iter(units.values()), iter(())) if isinstance(units, dict) else units
    sample = list(itertools.islice(first_sheet, _SAMPLED_UNITS))
    candidates: list[Iterable[str | None]] = [selection_for(name, options).columns]
    for unit in sample[:1] if format_.is_table else sample:
        by_label = dict(zip(unit.labels, unit.texts, strict=False))
        if target := by_label.get(BILINGUAL[1]):  # gettext's sources are English unless a file says otherwise.
            candidates.append([by_label.get(BILINGUAL[0]) or ("en" if "PO" in format_.name else None), target])
        elif format_.is_table or format_.name == "TMX":
            headings = (heading_of(label or "") for label in (unit.texts if format_.is_table else unit.labels))
            candidates.append([each.rest for each in headings if _could_be_language(each.rest) and each.rest != "id"])
    named = re.findall(r"(?<![^._])([a-z]{2})[-_2]([a-z]{2})(?![^._])", file.plain_name.name)
    candidates += [pair for pair in named if all(map(is_language, pair))]
    found = next(filter(None, (_as_direction(list(filter(None, each)), wanted) for each in candidates)), None)
    if found and wanted.closeness(*found.reversed) and _labels_languages([source], name, options):
        return wanted  # It can be read either way.
    return found


def _could_be_language(label: str) -> bool:
    is_code = Language(label).is_code and heading_of(label).rest and label.lower() not in _USUAL_ENDINGS.split()
    return bool(label) and bool(is_code or is_language(label))


def _as_direction(labels: Sequence[str], wanted: Direction) -> Direction | None:
    """Nearly any three letters are a code, so one of the two must be more than that."""
    if len(labels) != 2 or labels[0] == labels[1]:
        return None
    if not all(_could_be_language(label) or label in wanted for label in labels):
        return None
    if not any(is_language(label) or len(re.split("[-_]", label)[0]) == 2 or label in wanted for label in labels):
        return None
    return Direction.of(*(_as_code(Language(label)) for label in labels))


def _as_code(language: Language) -> str:
    """A name becomes its code, and a code gets its usual capitals."""
    if not language.is_code:
        return language.base
    return language.lower() if language.isalpha() else language.tag


def _has_direction(part: Sequence[Source], name: str, spec: str, options: DataOptions) -> bool:
    """Whether the files were found by the two languages, are named after them, or label their texts with them."""
    if len(part) > 1:
        return "," not in spec
    return direction_in(plain_name(part[0]).name, *options.direction) > 0 or _labels_languages(part, name, options)


def _labels_languages(part: Sequence[Source], name: str, options: DataOptions) -> bool:
    """False for a file that gives pairs whichever languages are asked for."""
    # Reading it in earnest tells what is wrong with one that gives none.
    return not gives_pairs(part, name, options, options.direction) or not ignores_languages(part, name, options)
