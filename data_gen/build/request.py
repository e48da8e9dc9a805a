"""What the data flags ask for: the options, with stored ones beneath them, and the corpora and sets that they name."""

import functools
import hashlib
import itertools
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.build import holding_out
from data_gen.build.cleaning import Cleaner, CorpusReport, Survey
from data_gen.build.encoding import tasks_of
from data_gen.build.eval_sets import SetReport, check_not_reserved, read_sets
from data_gen.build.survey import survey
from data_gen.checks.stated_languages import with_languages
from data_gen.corpora.by_direction import find_corpora
from data_gen.corpora.specs import CorpusFiles
from data_gen.dataset import Dataset, EvalSet
from data_gen.dataset.manifest import ROLES
from data_gen.dataset.provenance import STORED_OPTIONS, CorpusHashes, Provenance
from data_gen.options import DataOptions
from data_gen.storage.bucket_inputs import input_file
from data_gen.storage.copies import Stamp, stamp
from data_gen.text.directions import Directions, Task, language_tag
from data_gen.text.languages import Direction
from data_gen.vocabulary import Vocabulary, load_vocabulary, tag_token
from data_gen.vocabulary.pretrained import PretrainedVocabulary

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Previous:
    """What a data folder holds already: a dataset, or a vocabulary alone."""

    vocabulary: Vocabulary
    provenance: Provenance | None  # An imported dataset has none.
    dataset: Dataset | None = None
    cleaning: str | None = None  # Of a vocabulary alone: the digest of the `Cleaner` that chose its text.

    @classmethod
    def of(cls, dataset: Dataset) -> "Previous":
        return cls(dataset.vocabulary, dataset.provenance, dataset)


class Request:
    def __init__(
        self,
        options: DataOptions,
        given: Collection[str],
        previous: Previous | None = None,
        vocabulary: Vocabulary | None = None,
        needs_text: bool = True,
        directions: Directions | None = None,
    ) -> None:
        """`vocabulary` is that of weights to be fine-tuned. It stands in for --vocab_file.

        `directions` are those of the weights, which may keep some that no corpus has.
        """
        self._asked, earlier = options, previous.provenance if previous else None
        self.given, self.options = given, earlier.fill_in(options, given) if earlier else options
        for name in STORED_OPTIONS if needs_text else ():
            if (value := getattr(self.options, name)) != getattr(options, name):
                _log.info("Keeping the stored --%s (%s).", name, ", ".join(value) if type(value) is tuple else value)
        if needs_text and not earlier:
            self.options = with_languages(options, given)
        options = self.options

        self._fine_tunes = vocabulary is not None
        if options.vocab_file:
            vocabulary = load_vocabulary(input_file("vocab_file", options.vocab_file))
        elif previous and earlier and earlier.own_vocabulary and "vocab_file" not in given:
            vocabulary = vocabulary or previous.vocabulary
        self.own_vocabulary = vocabulary
        if options.both_directions and len(options.directions) == 1:
            raise UserError("--both_directions needs two languages. Check --source_lang and --target_lang.")

        specs = {flag: getattr(options, flag) for flag in ("train", *ROLES) if getattr(options, flag) or flag in given}
        self._download = None if options.train else options.download
        # A download that is stored already needs no network.
        if self._download and (needs_text or not earlier or earlier.download != self._download):
            from data_gen.download.catalogue import fetch_each  # Its libraries are slow to import.

            fetched = fetch_each(self._download, options.directions.pairs, options.download_dir)
            specs = {flag: value for flag, value in vars(fetched).items() if value} | specs | {"train": fetched.train}
        if options.hold_out:  # Its set takes the place of a download's own, and `--dev=` does not remove it.
            specs.pop("dev", None)

        self.corpora = find_corpora(specs.pop("train", ()), "train", options)
        if needs_text and not self.corpora:
            raise UserError("There is no training text. Give a corpus with --train, or name one with --download.")
        for files in self.corpora:
            check_not_reserved(files, options)
        if previous and previous.dataset and not needs_text:
            directions = previous.dataset.directions
        self.directions = directions or (self._with_text() if self.corpora else options.directions)
        self._stamps = {path: _stamp(path) for files in self.corpora for path in files.paths}
        self.reports: dict[str, SetReport] = {}  # Of the sets that were read from files, by name.
        # By role. A role is absent if no flag gives it.
        self.sets = {
            role: read_sets(specs[role], role, options, self.directions, self.reports)
            for role in ROLES
            if role in specs
        }

    def _with_text(self) -> Directions:
        """The directions that some corpus has. Where the vocabulary is given, its pieces say which have a tag."""
        found, own = with_text(self.options.directions, self.corpora), self.own_vocabulary
        if not own:
            return found
        if isinstance(own, PretrainedVocabulary):  # It has prefixes instead.
            if len(found) > 1 and not own.definition.prefixes:
                raise UserError(
                    "--vocab_file has the prefixes of one direction. Give its model as --warm_start_from instead."
                )
            return Directions(found, ())
        by_hand = {tag for files in self.corpora for tag in (files.tag or "").split()}
        pieces = {*own.pieces()} - {f"▁{tag_token(tag)}" for tag in by_hand}
        untagged = next((each for each in found.targets if f"▁{tag_token(language_tag(each))}" not in pieces), None)
        return Directions(found, (each for each in found.targets if each != untagged))

    def carry_over(self, old: Dataset, tags: Mapping[str, str]) -> None:
        """Takes the stored sets of each role that no flag gives. `tags` are theirs, if --corpus_tag is given."""
        directions, is_tagging = self.directions, "corpus_tag" in self.given
        for role in ROLES:
            if role in self.sets:
                if not is_tagging:  # A set that is read again keeps its stored tag.
                    stored = {each.name: each.tag for each in itertools.chain(*old.sets.values())}
                    self.sets[role] = [replace(each, tag=stored.get(each.name, each.tag)) for each in self.sets[role]]
                continue
            self.sets[role] = []
            for each in old.sets[role]:
                name = old.directions.given_name(each.name, each.direction)
                each = replace(each, tag=tags.get(name)) if is_tagging else each
                if each.direction.reversed in directions and each.direction.reversed not in old.directions:
                    rows = list(zip(each.sources, *each.references, strict=True))
                    self.sets[role] += EvalSet.in_each(directions, name, rows, each.task)
                elif each.direction in directions:
                    self.sets[role].append(replace(each, name=directions.name(name, each.direction)))

    @property
    def tasks(self) -> dict[str, Task]:
        """Of the corpora, by name."""
        return {files.name: files.task for files in self.corpora}

    def all_sets(self) -> list[EvalSet]:
        return [each for role in ROLES for each in self.sets.get(role, [])]

    @functools.cached_property
    def surveys(self) -> dict[str, Survey]:
        is_cut = self.own_vocabulary is not None and self.own_vocabulary.kind == "tokens"
        return survey(self.corpora, self.all_sets(), self.options, self._fine_tunes, is_cut)

    @functools.cached_property
    def cleaner(self) -> Cleaner:
        """What keeps the sets out of the training text. With --hold_out, the dev sets are first drawn from it."""
        options, test = self.options, self.sets.get("test", [])
        repairs = {kind for each in self.surveys.values() for side in each.repairs for kind in side}
        if not (options.hold_out and self.corpora):
            return Cleaner(options, self.all_sets(), repairs)
        cleaner = Cleaner(options, test, repairs)
        self.sets["dev"] = holding_out.draw(self.corpora, self.surveys, cleaner, options, self.directions, self.reports)
        return Cleaner(options, test, repairs, self.sets["dev"])

    def check_names(self, corpora: Mapping[str, Task]) -> None:
        """Each set needs a name of its own, and a name in a flag must be that of a corpus or a set."""
        set_names = [each.name for each in self.all_sets()]
        tasks = [*corpora.items(), *((each.name, each.task) for each in self.all_sets())]
        names = dict.fromkeys(self.directions.given_name(name, task.direction) for name, task in tasks)
        if clash := next((name for name in set_names if name == "train" or set_names.count(name) > 1), None):
            raise UserError(f"The name {clash} is taken, so a set cannot have it. Give another as NAME=PATH.")
        for flag, used in (("corpus_tag", self._asked.tags), ("columns", self._asked.chosen_columns)):
            for name in used:
                if name and name not in names:
                    raise UserError(f"--{flag} names {name}, but the corpora and sets are: {', '.join(names)}.")
        tags = {tag for task in corpora.values() for tag in (task.tag or "").split()}
        for each in self.all_sets():
            if not tags.issuperset((each.tag or "").split()):
                raise UserError(f"Set {each.name} has the tag {each.tag}, which no corpus has. Check --corpus_tag.")

    def provenance(self, reports: Mapping[str, CorpusReport], sampled: bool) -> Provenance:
        """`reports` are of the last pass over the corpora, if there was one."""
        texts = {name: report.text_digest for name, report in reports.items()}
        corpora = [CorpusHashes(files.name, file_digests(files), texts.get(files.name)) for files in self.corpora]
        for path, before in self._stamps.items():
            if _stamp(path) != before:
                raise UserError(f"{path} changed while it was being read. Run the command again once it is whole.")
        return Provenance(self.options, corpora, self._download, self.own_vocabulary is not None, sampled)


def with_text(wanted: Directions, corpora: Sequence[CorpusFiles], spared: Collection[Direction] = ()) -> Directions:
    """The directions that some corpus has, and those that are `spared` having one. Each language must be in some."""
    held = {*spared, *(task.direction for files in corpora for task in tasks_of(files, wanted))}
    found = Directions(each for each in wanted if each in held or (len(wanted) <= 2 and len(wanted.pairs) == 1))
    if lacking := [each for each in wanted.languages if each not in found.languages]:
        raise UserError(
            f"no corpus has text in {', '.join(lacking)}: --train gives only {found}. "
            "Add its files, or take it out of --source_lang and --target_lang."
        )
    return found


def _stamp(path: Path) -> Stamp:
    if not path.is_file():
        raise UserError(f"{path} is a pipe, a device or gone, but a corpus is read more than once. Give a file.")
    return stamp(path)


def file_digests(files: CorpusFiles) -> list[str]:
    def digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    with ThreadPoolExecutor(4) as threads:
        digests = list(threads.map(digest, files.paths))
    if files.members:  # Other members of the same archive are other text.
        digests.append(hashlib.sha256(os.fsencode("\n".join(files.members))).hexdigest())
    return digests
