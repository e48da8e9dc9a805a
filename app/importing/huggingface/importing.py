"""Reads a Hugging Face model as a run's record, vocabulary and weights."""

import dataclasses
import logging
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from app.config.model import ModelOptions
from app.config.pretrained import PrefixOptions
from app.config.settings import section_of
from app.importing.huggingface.family import Config, Family
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.m2m_100 import M2M_100
from app.importing.huggingface.marian import MARIAN
from app.importing.huggingface.prefixes import directed
from app.importing.huggingface.t5 import MT5, T5
from app.importing.huggingface.tokenizers import read_definition
from app.importing.huggingface.weights import read_weights
from app.importing.writing import check_free, write_import
from app.model.shapes import parameter_count
from app.runs.checkpoints import Arrays
from app.runs.directory import Run
from app.runs.record import BaseModel, Record
from data_gen.base.errors import UserError
from data_gen.base.machine import require_memory
from data_gen.options import DataOptions
from data_gen.text.languages import Direction, Language
from data_gen.vocabulary.pretrained import PretrainedVocabulary

log = logging.getLogger(__name__)

FAMILIES = {family.model_type: family for family in (T5, MT5, MARIAN, M2M_100)}


@dataclasses.dataclass(frozen=True)
class Imported:
    record: Record
    vocabulary: PretrainedVocabulary
    weights: Arrays

    def write_to(self, run: Run) -> None:
        check_free(run, self.vocabulary, [(0, self.weights)])
        write_import(run, self.record, self.vocabulary, [(0, self.weights)])


def read_model(files: ModelFiles, given: Mapping[str, Any], prefixes: PrefixOptions) -> Imported:
    """`given` may hold the languages. What can be refused without the weights is refused before they are read."""
    config = Config(files.name, files.json("config.json"))
    family = _family(config)
    options = family.read_config(config)
    _check_memory(files.name, options, max(config.get("vocab_size", 0), config.get("decoder_vocab_size", 0)))
    direction = _direction(files, config, given)
    if not prefixes.source_prefix:
        prefixes = dataclasses.replace(prefixes, source_prefix=_task_prefix(config, *direction))
    try:
        vocabulary = directed(read_definition(files, config), *direction, given=prefixes)
    except ValueError as error:
        raise UserError(f"the tokenizer of {files.name} cannot be used: {error}.") from None
    options, weights = read_weights(files.name, files.tensors(), family, options, vocabulary)
    card = files.card()
    base = BaseModel(
        files.repository or card.get("base_model") or files.folder.resolve().name,
        family.model_type,
        files.revision,
        card.get("license_name") or card.get("license"),
        max(float(np.abs([array.min(), array.max()]).max()) for array in weights.values()),
    )
    record = Record.of_import(dataclasses.asdict(options), direction, vocabulary)
    return Imported(dataclasses.replace(record, base_model=base), vocabulary, weights)


def describe(record: Record, vocabulary: PretrainedVocabulary) -> str:
    base, definition = record.base_model, vocabulary.definition
    assert base
    facts = [f"{base.name} ({base.type}, licence {base.license or 'not stated'}), from {record.directions}"]
    prefixes = {"source": definition.source_prefix, "target": definition.target_prefix}
    return ", ".join(facts + [f"with the {side} prefix {text!r}" for side, text in prefixes.items() if text])


def _family(config: Config) -> Family:
    family = FAMILIES[config.choice("model_type", "", FAMILIES)]
    for key in ("auto_map", "quantization_config"):  # Code that comes with the model, and quantised weights.
        if config.values.get(key):
            raise config.refusal(key, "models without it")
    config.require(is_encoder_decoder=True)
    if config.get("vocab_size", 0) < 1:
        raise config.refusal("vocab_size", "a positive number")
    return family


def _check_memory(model: str, options: ModelOptions, vocab_size: int) -> None:
    parameters = parameter_count(options, vocab_size)
    # Every command holds the weights twice, in float32: as they were read, and in the model.
    remedy = "Give a smaller model, or use a larger machine."
    require_memory(2 * 4 * parameters, f"{model} has {parameters:,} parameters, so it", remedy)


def _direction(files: ModelFiles, config: Config, given: Mapping[str, Any]) -> Direction:
    """The languages that are given, or else the one pair that the model names, or else the flags' defaults."""
    settings, languages = files.optional_json("tokenizer_config.json"), {}
    for flag, short in (("source_lang", "src_lang"), ("target_lang", "tgt_lang")):
        own = settings.get(flag) or (settings.get(short) if settings.get("tgt_lang") else None)
        own = Language(Language(own).tag) if isinstance(own, str) and Language(own).iso639 else None
        languages[flag] = str(given.get(flag) or own or getattr(DataOptions, flag))
        if own and config.get("model_type", "") == "marian" and not own.closest_in_script([languages[flag]]):
            log.warning("--%s=%s, but %s names %s as that language.", flag, languages[flag], files.name, own)
    return section_of(DataOptions, languages).direction  # Which checks the codes.


def _task_prefix(config: Config, source: Language, target: Language) -> str | None:
    """The prefix that T5's configuration lists for the pair."""
    tasks: dict[str, Any] = config.get("task_specific_params", {})
    pairs = [match for name in tasks if (match := re.fullmatch(r"translation_(.+)_to_(.+)", name))]
    for pair in pairs:
        if source.closest_in_script([pair[1]]) and target.closest_in_script([pair[2]]):
            prefix = tasks[pair[0]].get("prefix") if isinstance(tasks[pair[0]], dict) else None
            return prefix.strip() or "none" if isinstance(prefix, str) else None
    if pairs:
        listed = ", ".join(f"{pair[1]} to {pair[2]}" for pair in pairs)
        log.warning("%s lists only %s. For %s to %s it may need fine-tuning.", config.model, listed, source, target)
    return None
