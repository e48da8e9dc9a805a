"""What the data flags ask for (options, files and sets), and how that differs from what is stored."""

import collections
import dataclasses
import functools
import hashlib
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from data_gen.base.errors import UserError
from data_gen.build import holding_out
from data_gen.build.cleaning import Cleaner, Findings, Screened
from data_gen.build.eval_sets import check_not_reserved, read_eval_sets
from data_gen.build.workers import workers
from data_gen.checks.health import Sample
from data_gen.corpora.specs import CorpusFiles, locate
from data_gen.dataset import EvalSet, check_set_name
from data_gen.dataset.manifest import ROLES
from data_gen.dataset.provenance import STORED_OPTIONS, CorpusHashes, Provenance
from data_gen.options import DataOptions
from data_gen.storage.bucket_inputs import input_file
from data_gen.text.directions import Task
from data_gen.vocabulary import Vocabulary, load_vocabulary

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Stored:
    """What a data folder holds: a dataset, or a vocabulary alone. An imported dataset has no provenance."""

    vocabulary: Vocabulary
    provenance: Provenance | None
    is_dataset: bool
    # Of a vocabulary alone: the digest of the `Cleaner` that chose its text.
    cleaning: str | None = None


class Request:
    def __init__(
        self, options: DataOptions, given: Collection[str], stored: Stored | None, vocabulary: Vocabulary | None = None
    ) -> None:
        """`vocabulary` is that of weights to be fine-tuned. It stands in for --vocab_file."""
        self.given, self.stored, self._vocabulary = given, stored, vocabulary
        self.earlier = stored.provenance if stored else None
        self.options = self.earlier.fill_in(options, given) if self.earlier else options
        self.download = None if options.train else options.download
        self.corpora: list[CorpusFiles] = []
        # By role. A role is absent if no flag gives it.
        self.sets: dict[str, list[EvalSet]] = {}
        self.readings: dict[str, list[str]] = {}  # How each of those sets was read, by its name.
        self.samples: dict[str, Sample] = {}  # Of their text before it was normalised.

    def find_files(self, building: bool) -> None:
        """Locates the corpora and reads the sets. A download that is stored already needs no network."""
        options, earlier = self.options, self.earlier
        specs = {flag: getattr(options, flag) for flag in ("train", *ROLES)}
        if self.download and (building or not earlier or earlier.download != self.download):
            from data_gen.download.catalogue import fetch_corpus  # Its libraries are slow to import.

            fetched = fetch_corpus(self.download, options.source_lang, options.target_lang, options.download_dir)
            specs = {flag: specs[flag] or getattr(fetched, flag) for flag in specs}
            specs |= {role: getattr(options, role) for role in ROLES if role in self.given}
        if building and not specs["train"]:
            raise UserError("There is no training text. Give a corpus with --train, or name one with --download.")
        if options.both_directions and options.source_lang == options.target_lang:
            raise UserError("--both_directions needs two languages. Check --source_lang and --target_lang.")
        if options.both_directions and self.own_vocabulary and self.own_vocabulary.kind == "pretrained":
            raise UserError(
                "--both_directions cannot go with a pretrained model, whose prefixes fix one direction. "
                "Fine-tune a run for each direction."
            )
        self.corpora = locate(specs["train"], "train", options)
        for files in self.corpora:
            check_not_reserved(files.name, options)
        # The held-out set takes the place of a download's own, and `--dev=` does not remove it.
        roles = [role for role in ROLES if role != "dev" or not options.hold_out]
        self.sets = {
            role: read_eval_sets(specs[role], role, options, self.readings, self.samples)
            for role in roles
            if specs[role] or role in self.given
        }

    def cleaner(self, sets: dict[str, list[EvalSet]]) -> Cleaner:
        """What keeps `sets` out of the training text. With --hold_out, it first draws their dev set from that text."""
        options = self.options
        if not (options.hold_out and self.corpora):
            return Cleaner(options, sets)
        others = {"test": sets.get("test", [])}
        sets["dev"] = holding_out.draw(self.corpora, Cleaner(options, others), options)
        names = ", ".join(files.name for files in holding_out.eligible(self.corpora, options.tags))
        reading = [f"held out of {names} with --seed={options.seed}"]
        self.readings |= {each.name: reading for each in sets["dev"] if each.direction == options.direction}
        return Cleaner(options, others, sets["dev"])

    def check_names(self, corpora: Sequence[str], sets: Mapping[str, Sequence[EvalSet]]) -> None:
        """Each set needs a name of its own, and a name in a flag must be that of a corpus or a set."""
        members = [each for role in sets for each in sets[role]]
        set_names = [each.name for each in members]
        names = dict.fromkeys([*corpora, *set_names])
        if clash := next((name for name in set_names if name == "train" or set_names.count(name) > 1), None):
            raise UserError(f"The name {clash} is taken, so a set cannot have it. Give another as NAME=PATH.")
        for flag, used in (("corpus_tag", self.options.tags), ("columns", self.options.chosen_columns)):
            inherited = getattr(self.earlier.options, flag) if self.earlier else ()
            for name in used:
                if name and name not in names and not any(old.startswith(f"{name}:") for old in inherited):
                    raise UserError(f"--{flag} names {name}, but the corpora and sets are: {', '.join(names)}.")
        tags = {self.options.tags.get(name) for name in corpora}
        for each in members:
            check_set_name(each.name)
            if each.tag and each.tag not in tags:
                raise UserError(f"Set {each.name} has the tag {each.tag}, which no corpus has. Check --corpus_tag.")

    @functools.cached_property
    def own_vocabulary(self) -> Vocabulary | None:
        """The vocabulary of --vocab_file, given now or when the stored data was made."""
        if self.options.vocab_file:
            return load_vocabulary(input_file("vocab_file", self.options.vocab_file))
        if self._vocabulary:
            return self._vocabulary
        brought = self.earlier and self.earlier.own_vocabulary and "vocab_file" not in self.given
        return self.stored.vocabulary if self.stored and brought else None

    def changes(self) -> list[str]:
        """How the request differs from what is stored, in ways that would give other bytes."""
        assert self.stored
        earlier, own = self.earlier, self.own_vocabulary
        if own and own.sha256 != self.stored.vocabulary.sha256:
            return ["--vocab_file is another vocabulary"]
        if own and not self.stored.is_dataset:
            return []
        if not earlier:
            needs_text = self.corpora or self.options.hold_out or self.options.both_directions
            return ["it was imported, not built from text"] if needs_text else []
        if earlier.own_vocabulary and not own:
            return ["its vocabulary came from --vocab_file"]
        # Other cleaning is no conflict for a vocabulary alone, which can be learnt again from the given text.
        cleaning = self.stored.is_dataset or not self.corpora
        changes = earlier.changed_options(self.options, bool(self.corpora), cleaning)
        return changes or (_changed_text(earlier, self.corpora, self.options) if self.corpora else [])

    def hash_files(self) -> None:
        """Call this before the corpora are read, and `provenance` after, which checks that they did not change."""
        self._states = self._file_states()
        self._digests = {files.name: _file_digests(files) for files in self.corpora}

    def provenance(self, text_digests: Mapping[str, str], sampled: bool) -> Provenance:
        if changed := next((path for path, state in self._file_states().items() if state != self._states[path]), None):
            raise UserError(f"{changed} changed while it was being read. Run the command again once it is whole.")
        corpora = [CorpusHashes(name, digests, text_digests.get(name)) for name, digests in self._digests.items()]
        return Provenance(self.options, corpora, self.download, self.own_vocabulary is not None, sampled)

    def _file_states(self) -> dict[Path, tuple[int, ...] | None]:
        states = {path: path.stat() if path.exists() else None for files in self.corpora for path in files.paths}
        return {path: s and (s.st_ino, s.st_size, s.st_mtime_ns) for path, s in states.items()}

    def log_inherited(self) -> None:
        for name in STORED_OPTIONS if self.stored else ():
            if name not in self.given and (value := getattr(self.options, name)) != getattr(DataOptions, name):
                shown = ", ".join(value) if isinstance(value, tuple) else value
                _log.info("Keeping the stored --%s (%s).", name, shown)


def _changed_text(earlier: Provenance, corpora: Sequence[CorpusFiles], options: DataOptions) -> list[str]:
    """Describes the corpora whose text differs. Files that were only moved or saved anew are the same."""
    old, new = [corpus.name for corpus in earlier.corpora], [files.name for files in corpora]
    if old != new:
        return [f"the training corpora were {', '.join(old)} and are now {', '.join(new)}"]
    return [
        f"the text of corpus {files.name} ({files.paths[0]}) has changed"
        for corpus, files in zip(earlier.corpora, corpora, strict=True)
        if not (earlier.reads_alike(options) and corpus.files == _file_digests(files))
        and corpus.text != _text_digest(files, options)
    ]


def _file_digests(files: CorpusFiles) -> list[str]:
    with ThreadPoolExecutor(4) as threads:
        digests = list(threads.map(_file_digest, files.paths))
    # Other members of the same archive are other text.
    return digests + [hashlib.sha256(os.fsencode("\n".join(files.members))).hexdigest()] * bool(files.members)


def _file_digest(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is a pipe or a device, but a corpus is read more than once. Save it to a file.")
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _no_result(_screened: Screened, _task: Task) -> None:
    """The job of a pass that is made only for its findings."""


def _text_digest(files: CorpusFiles, options: DataOptions) -> str:
    _log.info("The files of corpus %s differ, so their text is compared.", files.name)
    with workers(_no_result, "Comparing", [files], options) as results:
        collections.deque(results(files, found := Findings()), maxlen=0)
    return found.text_digest
