"""The languages that a model's files name, and the refusal to use it for others without training."""

import re
from collections.abc import Mapping
from typing import Any

from app.config.settings import section_of
from app.importing.huggingface.family import Config
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.prefixes import language_of
from data_gen.base.errors import UserError
from data_gen.options import DataOptions
from data_gen.text.directions import Directions
from data_gen.text.languages import Direction

_FLAGS = ("source_lang", "target_lang")
_UNNAMED = Direction.of("en", "de")  # For a model that is told its languages, so that any of them is right.
_FINE_TUNE = "To teach it other languages, give it as --warm_start_from with a corpus."


def chosen_directions(files: ModelFiles, config: Config, given: Mapping[str, Any], is_told_target: bool) -> Directions:
    """The languages that are given, or else those that the model names."""
    settings, languages = files.optional_json("tokenizer_config.json"), dict[str, Any]()
    for flag, short, unnamed in zip(_FLAGS, ("src_lang", "tgt_lang"), _UNNAMED, strict=True):
        own = settings.get(flag) or (settings.get(short) if settings.get("tgt_lang") else None)
        own = language_of(own).tag if isinstance(own, str) and language_of(own).is_one_language else None
        is_told = config.get("model_type", "") != "marian" or (is_told_target and flag == "target_lang")
        if not (language := given.get(flag) or own or (unnamed if is_told else None)):
            raise UserError(f"--{flag} is missing, and {files.name} does not name one language for it. Give that flag.")
        languages[flag] = str(language)
    options = section_of(DataOptions, languages | {"both_directions": given.get("both_directions", False)})
    return Directions(options.directions, tagged=())


def require_marians_own(files: ModelFiles, direction: Direction, is_told_target: bool) -> None:
    """Its tokenizer names a language or a group for each side, and its card lists those of a group."""
    settings = files.optional_json("tokenizer_config.json")
    names = [str(settings.get(flag) or "") for flag in _FLAGS]
    for flag, name, language in list(zip(_FLAGS, names, direction, strict=True))[: 1 if is_told_target else 2]:
        known = [language_of(each) for each in name.split("+")]
        if not all(each.is_one_language for each in known):
            known = [each for each in map(language_of, files.card_languages()) if each.is_one_language]
        if flag == "target_lang":
            fits = bool(language.closest_in_script(known))
        else:  # A model for Chinese reads both of its scripts, and Cantonese.
            fits = any(each.iso639 == language.macrolanguage or each.closeness(language.base) for each in known)
        if known and not fits:
            pair = f"translates {' to '.join(names)}" if all(names) else "has other languages"
            raise UserError(f"--{flag}={language}, but {files.name} {pair}. Give {', '.join(known[:30])}. {_FINE_TUNE}")


def task_prefix(config: Config, direction: Direction, must_be_listed: bool) -> str | None:
    """The prefix that T5's configuration lists for the direction. Asked for another, T5 writes one that it knows."""
    tasks: dict[str, Any] = config.get("task_specific_params", {})
    pairs = [match for name in tasks if (match := re.fullmatch(r"translation_(.+)_to_(.+)", name))]
    for pair in pairs:
        if direction.source.closest_in_script([pair[1]]) and direction.target.closest_in_script([pair[2]]):
            prefix = tasks[pair[0]].get("prefix") if isinstance(tasks[pair[0]], dict) else None
            return prefix.strip() or "none" if isinstance(prefix, str) else None
    if pairs and must_be_listed:
        listed = ", ".join(f"{pair[1]} to {pair[2]}" for pair in pairs)
        words = f"translate {direction.source.english_name} to {direction.target.english_name}:"
        raise UserError(
            f"{config.model} translates {listed}, not {direction}. If it does know that, as Flan-T5 may, give "
            f"--source_prefix='{words}'. {_FINE_TUNE}"
        )
    return None
