"""What `--warm_start_from` names, a run or a Hugging Face model, and the directions in which it goes on."""

import dataclasses
import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from app.config.fine_tuning import ReplayOptions
from app.config.general import CheckpointOptions, store_at
from app.config.pretrained import PrefixOptions
from app.config.settings import Layer, Settings
from app.config.training import AdaptationOptions
from app.importing.huggingface.files import ModelFiles, is_model
from app.importing.huggingface.importing import describe, read_model
from app.runs.checkpoints import Arrays
from app.runs.directory import Run
from app.runs.record import Origin, Record
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import UserError
from data_gen.build.request import with_text
from data_gen.checks.stated_languages import LANGUAGE_FLAGS, stated_languages
from data_gen.corpora.by_direction import find_corpora
from data_gen.corpora.specs import EACH_LANGUAGE
from data_gen.dataset import Dataset
from data_gen.options import DataOptions, direction_flags
from data_gen.storage.store import Store
from data_gen.text.directions import Directions
from data_gen.text.languages import Direction, Language
from data_gen.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Parent:
    origin: Origin
    record: Record
    vocabulary: Vocabulary
    weights: Arrays
    vocabulary_file: Path | None = None  # None once the vocabulary has been changed for the new run.
    run: Run | None = None  # None for a published model.


def with_parent(settings: Settings, store: Store) -> tuple[Settings, Parent, Directions]:
    """The settings with the new run's languages, the parent, and the new run's directions.

    The languages are those of the flags, of a dataset in `store` or of the files, or else the parent's own.
    """
    name, built = settings.values["warm_start_from"], Dataset.open(store).directions if Dataset.exists(store) else None
    if built:
        settings = settings.with_layer(Layer.PARENT, direction_flags(built))
    if is_model(name):
        stated = {} if built else stated_languages(settings.section(DataOptions), settings.given)
        parent = _published(settings := _given(settings, stated))
        languages = direction_flags(parent.record.directions)
        # A model of many languages has none of its own.
        is_own = not built and parent.record.base_model and parent.record.base_model.type == "marian"
        settings = _given(settings, languages) if is_own else settings.with_layer(Layer.PARENT, languages)
        return settings, parent, built or Directions(_with_text(settings.section(DataOptions)), tagged=())

    parent = _trained(settings)
    own = parent.record.directions
    settings = respelt(settings, built or own)
    if built:
        return settings, parent, built
    settings, kept = _given(settings, _stated(settings, own)), list[Direction]()
    options = _given(settings, _unnamed(settings, own)).section(DataOptions)
    if settings.section(ReplayOptions).replay and parent.record.data_fingerprint and _names_languages(settings):
        kept = list(parent.record.shared_with(options.directions).values())
    directions = _with_text(options, kept, is_asked=_names_languages(settings))
    shared = parent.record.shared_with(directions)
    if shared and (left := [each for each in own if each not in shared]):
        log.info("The parent's %s will be forgotten. To keep a direction, list its languages.", Directions(left))
    directions = Directions(directions, ()) if parent.vocabulary.kind == "pretrained" else _tagged(directions, own)
    return _given(settings, direction_flags(directions)), parent, directions


def respelt(settings: Settings, own: Directions) -> Settings:
    """The languages of the flags as a run spells them, unless paths are spelt as the flags are."""
    if any(EACH_LANGUAGE in spec for flag in ("train", "dev", "test") for spec in settings.given.get(flag, ())):
        return settings
    flags = {
        flag: ",".join(_spelling(Language(each.strip()), own.languages) for each in settings.given[flag].split(","))
        for flag in LANGUAGE_FLAGS
        if flag in settings.given
    }
    return dataclasses.replace(settings, given={**settings.given, **flags})


def _spelling(language: Language, known: Sequence[Language]) -> Language:
    found = language.closest(known)
    return Language(found) if found and language.closeness(found) == 2 else language


def _published(settings: Settings) -> Parent:
    files, adds_tokens = (
        ModelFiles(settings.values["warm_start_from"]),
        settings.section(AdaptationOptions).new_languages,
    )
    imported = read_model(files, settings.values, None if adds_tokens else settings.section(PrefixOptions))
    log.info("Starting from %s.", describe(imported.record, imported.vocabulary))
    return Parent(Origin(files.address, "0"), imported.record, imported.vocabulary, imported.weights)


def _trained(settings: Settings) -> Parent:
    name = settings.values["warm_start_from"]
    trained = TrainedModel.open(store_at("warm_start_from", name), settings.section(CheckpointOptions).checkpoint)
    run = trained.run
    if run.vocabulary.kind != "pretrained" and settings.section(PrefixOptions) != PrefixOptions():
        raise UserError(f"--source_prefix and --target_prefix are for pretrained models, and {name} is not one.")
    origin = Origin(run.store.location, trained.checkpoint.path.name.removeprefix("step-"))
    return Parent(origin, run.record, run.vocabulary, trained.weights, run.path / run.record.vocabulary_file, run)


def _given(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """As if the user had given those that they did not."""
    return dataclasses.replace(settings, given={**values, **settings.given})


def _names_languages(settings: Settings) -> bool:
    return any(flag in settings.given for flag in LANGUAGE_FLAGS)


def _stated(settings: Settings, own: Directions) -> dict[str, Any]:
    """The languages that the files state. Nothing if the parent has several directions that can choose among those."""
    options = _given(settings, direction_flags(own[:1])).section(DataOptions)
    try:
        stated = stated_languages(options, settings.given)
    except UserError:  # Each file may have another of the parent's pairs.
        if len(own.pairs) == 1:
            raise
        return {}
    stated = {flag: _spelling(Language(value), own.languages) for flag, value in stated.items()}
    return {} if len(own) > 1 and tuple(stated.values()) in own else stated


def _unnamed(settings: Settings, own: Directions) -> dict[str, Any]:
    """The parent's languages, for the flags that are not given: those that go with the side that is, if any do."""
    if not _names_languages(settings):
        return direction_flags(own)
    flags = direction_flags(own)
    for side, flag in enumerate(LANGUAGE_FLAGS):
        named = [Language(each) for each in settings.given.get(LANGUAGE_FLAGS[1 - side], "").split(",") if each]
        if partners := [each[side] for each in own if any(other.closeness(each[1 - side]) for other in named)]:
            flags[flag] = ",".join(dict.fromkeys(partners))
    return flags | {"both_directions": False}


def _with_text(options: DataOptions, kept: Collection[Direction] = (), is_asked: bool = True) -> Directions:
    """Without the directions that no corpus has, but for those that are `kept` by the parent's text."""
    wanted = options.directions
    if len(wanted) == 1 or not options.train:
        return wanted
    corpora = find_corpora(options.train, "train", options)
    if not is_asked:
        wanted = Directions(each for each in wanted if any({*each} == {*files.direction} for files in corpora))
    return with_text(wanted, corpora, kept)


def _tagged(directions: Directions, parents: Directions) -> Directions:
    """A target has a tag if it had one. A new one may only take the place of an untagged one that is not kept."""
    if set(directions) == set(parents):
        return Directions(directions, parents.tagged)
    bare = next((each for each in parents.targets if each not in parents.tagged), None)
    heir = bare and bare.closest(each for each in directions.targets if each not in parents.tagged)
    if bare and not heir:
        heir = next((each for each in directions.targets if each not in (*directions.tagged, *parents.tagged)), None)
    return Directions(directions, (each for each in directions.targets if each != heir))
