"""Reads a Hugging Face model as a run's record, vocabulary and weights."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from app.config.model import ModelOptions
from app.config.pretrained import PrefixOptions
from app.config.run_options import RunOptions
from app.importing.huggingface.family import Config, Family
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.languages import chosen_directions, require_marians_own, task_prefix
from app.importing.huggingface.m2m_100 import M2M_100
from app.importing.huggingface.marian import MARIAN
from app.importing.huggingface.prefixes import directed, language_tokens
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
from data_gen.text.directions import Task
from data_gen.vocabulary.pretrained import PretrainedVocabulary

FAMILIES = {family.model_type: family for family in (T5, MT5, MARIAN, M2M_100)}


@dataclasses.dataclass(frozen=True)
class Imported:
    record: Record
    vocabulary: PretrainedVocabulary
    weights: Arrays

    def write_to(self, run: Run) -> None:
        check_free(run, self.vocabulary, [(0, self.weights)])
        write_import(run, self.record, self.vocabulary, [(0, self.weights)])


def read_model(
    files: ModelFiles, given: Mapping[str, Any], prefixes: PrefixOptions | None, as_it_is: bool = False
) -> Imported:
    """`given` may hold the languages, which must be the model's own if it is to be used `as_it_is`, without training.

    What can be refused without the weights is refused before they are read. Without `prefixes` the vocabulary gets
    none, for a caller that has yet to add a language's token.
    """
    config = Config(files.name, files.json("config.json"))
    family = _family(config)
    options = family.read_config(config)
    _check_memory(files.name, options, max(config.get("vocab_size", 0), config.get("decoder_vocab_size", 0)))
    try:
        definition = read_definition(files, config)
        is_told_target = bool(language_tokens(definition))
        directions, listed = chosen_directions(files, config, given, is_told_target), {}
        for each in directions:
            if as_it_is and family is MARIAN:
                require_marians_own(files, each, is_told_target)
            if prefixes and not prefixes.source_prefix and not is_told_target:
                listed[each] = PrefixOptions(task_prefix(config, each, as_it_is))
        vocabulary = (
            directed(definition, directions, prefixes, listed) if prefixes else PretrainedVocabulary(definition)
        )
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
    stored, tasks = RunOptions.of(dataclasses.asdict(options)), list(map(Task, directions))
    record = Record(stored, directions, tasks, vocabulary.filename, vocabulary.sha256, base_model=base)
    return Imported(record, vocabulary, weights)


def describe(record: Record, vocabulary: PretrainedVocabulary) -> str:
    base = record.base_model
    assert base
    facts = [f"{base.name} ({base.type}, licence {base.license or 'not stated'}), from {record.directions}"]
    by_direction = (vocabulary.towards(each).prefixes for each in record.directions)
    for side, texts in zip(("source", "target"), zip(*by_direction, strict=True), strict=True):
        if shown := [repr(text) for text in dict.fromkeys(texts) if text]:
            facts.append(f"with the {side} prefix {' or '.join(shown)}")
    return ", ".join(facts)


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
