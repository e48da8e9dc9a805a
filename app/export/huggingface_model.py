"""A folder for transformers' `from_pretrained`, in the family of the model that the run descends from."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from app.config.model import ModelOptions
from app.export.huggingface_tokenizer import cannot_hold, in_tokenizers_order, write_tokenizer
from app.export.source import Source, failed_check
from app.importing.huggingface.family import Config
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.importing import FAMILIES, read_model
from app.importing.huggingface.prefixes import as_given, directed
from app.importing.huggingface.weights import as_tensors
from data_gen.options import direction_flags
from data_gen.storage.atomic import write_json
from data_gen.text.directions import Directions, Task
from data_gen.vocabulary.pretrained import PretrainedVocabulary


class HuggingFaceExport:
    def __init__(self, source: Source, folder: Path) -> None:
        run, base, options = source.run, source.run.record.base_model, source.model.options
        assert base and isinstance(run.vocabulary, PretrainedVocabulary)
        self._source, self._folder, self._family = source, folder, FAMILIES[base.type]
        prefixes = as_given(run.vocabulary, source.direction)
        one_way = directed(run.vocabulary.definition, Directions([source.direction]), prefixes, {})
        self._vocabulary, self._weights = in_tokenizers_order(one_way, source.trained.weights)
        definition, tokens = self._vocabulary.definition, self._token_ids()
        write_json(folder / "config.json", self._config(options) | tokens)
        write_json(folder / "generation_config.json", self._generation_config() | tokens)
        write_tokenizer(folder, self._vocabulary, source.direction)
        # Transformers reads only files that say they are PyTorch's.
        tensors = save(as_tensors(self._weights, self._family, options), {"format": "pt"})
        (folder / "model.safetensors").write_bytes(tensors)
        self.facts = {
            "architecture": self._family.architecture,
            # A language token on both sides is the tokenizer's work. Any other prefix is the caller's.
            "prefix": "" if definition.target_prefix else definition.source_prefix,
            "is_on_hub": bool(re.fullmatch(r"[\w.-]+/[\w.-]+", base.name)),
        }

    def translate(self, lines: Sequence[str], task: Task) -> list[str]:
        """With Lockstep's own search, since transformers need not be installed."""
        return [best.text for best, *_ in self._source.translator(task).translate(lines)]

    def check(self) -> str:
        """Imports the folder again, and compares the result with the run."""
        ours, prefixes = self._vocabulary, as_given(self._vocabulary, self._source.direction)
        languages = direction_flags([self._source.direction])
        found = read_model(ModelFiles(str(self._folder)), languages, prefixes)
        for name, array in self._weights.items():
            # A table that equals the target's is read back as tied to it.
            if not np.array_equal(found.weights.get(name, found.weights["embedding/table"]), array):
                raise failed_check(f"{name} is read back with other values")
        sides = (ours.source, found.vocabulary.source), (ours.target, found.vocabulary.target)
        for (own, other), texts in zip(sides, zip(*self._source.probes, strict=True), strict=True):
            if (own.prefix, own.encode(texts)) != (other.prefix, other.encode(texts)):
                raise failed_check("its tokenizer gives other ids")
        return f"Imported again, it gave the run's weights, and the run's token ids on {len(texts)} pairs."

    def _config(self, options: ModelOptions) -> dict[str, Any]:
        family, vocabulary, languages = self._family, self._vocabulary, self._source.direction
        config = {
            "model_type": family.model_type,
            "architectures": [family.architecture],
            "is_encoder_decoder": True,
            "vocab_size": vocabulary.source.size,
            "tie_word_embeddings": options.tied_output,
            **family.write_config(options),
        }
        held = dataclasses.replace(family.read_config(Config("the export", config)), tied_output=options.tied_output)
        if lost := [name for name, value in dataclasses.asdict(options).items() if getattr(held, name) != value]:
            raise cannot_hold(f"{family.architecture} lacks this run's --{lost[0]}={getattr(options, lost[0])}")
        if family.model_type == "marian":
            config["decoder_vocab_size"] = vocabulary.target.size
        if vocabulary.definition.tokenizer == "t5":
            prefix = f"{vocabulary.definition.source_prefix} ".lstrip()
            config["task_specific_params"] = {"translation_{}_to_{}".format(*languages): {"prefix": prefix}}
        return config

    def _token_ids(self) -> dict[str, Any]:
        vocabulary = self._vocabulary
        return {
            "decoder_start_token_id": vocabulary.start_id,
            "eos_token_id": vocabulary.eos_id,
            "pad_token_id": vocabulary.padding_id,
        }

    def _generation_config(self) -> dict[str, Any]:
        vocabulary, search = self._vocabulary, self._source.search
        longest = int(self._source.run.record.longest_source * search.max_length_ratio) + search.extra_length
        config: dict[str, Any] = {"num_beams": search.beam_size, "max_length": min(longest, 1024)}
        if search.beam_size > 1:
            config |= {"length_penalty": search.alpha, "early_stopping": True}
        if search.forbidden_run:
            config |= {"no_repeat_ngram_size": search.forbidden_run, "renormalize_logits": True}
        if search.min_length:
            config["min_new_tokens"] = search.min_length + len(vocabulary.target.prefix)
        if vocabulary.banned_ids:
            config["bad_words_ids"] = [[token] for token in vocabulary.banned_ids]
        if vocabulary.target.prefix:
            config["forced_bos_token_id"] = vocabulary.target.prefix[0]
        return config
