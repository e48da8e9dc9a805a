"""Turns transformers' tensors into a checkpoint's weights, and back."""

import dataclasses
import re

import numpy as np

from app.config.model import ModelOptions
from app.importing.huggingface.family import Family
from app.importing.huggingface.files import Tensors
from app.model.shapes import all_weights
from app.runs.checkpoints import Arrays
from data_gen.base.errors import UserError
from data_gen.vocabulary import Vocabulary

_OUTPUT_TABLE, _OUTPUT_BIAS = "lm_head.weight", "final_logits_bias"


def read_weights(
    model: str, tensors: Tensors, family: Family, options: ModelOptions, vocabulary: Vocabulary
) -> tuple[ModelOptions, Arrays]:
    """Also returns the options with the ties that the tensors show. Every tensor must have a use."""
    left = dict(tensors)
    weights = _take_embedding(model, left, family, options)
    tied = {f"tied_{key}": f"embedding/{key}_table" not in weights for key in ("source", "output")}
    options = dataclasses.replace(options, **tied)  # type: ignore[arg-type]
    for name, shape in all_weights(options, vocabulary.target.size, vocabulary.source.size).items():
        theirs = [name] if name in weights else _tensor_names(name, family, options)
        parts = [weights[name]] if name in weights else [_take(model, left, each) for each in theirs]
        is_kernel = name.endswith("_kernel")
        rows, *rest = shape[::-1] if is_kernel else shape
        for each, part in zip(theirs, parts, strict=True):
            if part.shape != (needed := (rows // len(parts), *rest)):
                raise UserError(f"{model}: {each} has the shape {part.shape}, but config.json calls for {needed}.")
            if not np.isfinite(part).all():
                raise UserError(f"{model}: {each} holds values that are not finite. Give another checkpoint.")
        joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
        weights[name] = np.ascontiguousarray(joined.T if is_kernel else joined)
    if unknown := [name for name in left if not re.fullmatch(family.unused, name)]:
        raise UserError(
            f"{model} has the tensor {unknown[0]}, which {family.architecture} lacks with this config.json. "
            "Lockstep would compute something else without it."
        )
    return options, weights


def as_tensors(weights: Arrays, family: Family, options: ModelOptions) -> Arrays:
    """A table that is tied is written once, as transformers does."""
    shared, source, target = _table_names(family)
    table = weights["embedding/table"]
    if options.tied_source and (options.tied_output or not family.ties_all_or_none):
        tensors = {shared: table}
    elif options.tied_source:
        tensors = dict.fromkeys((shared, source, target), table)
    else:
        tensors = {source: weights["embedding/source_table"], target: table}
    if not options.tied_output:
        tensors[_OUTPUT_TABLE] = weights["embedding/output_table"]
    if options.output_bias:
        tensors[_OUTPUT_BIAS] = weights["embedding/output_bias"][None]
    for name, array in weights.items():
        if not name.startswith("embedding/"):
            theirs = _tensor_names(name, family, options)
            parts = np.split(array.T if name.endswith("_kernel") else array, len(theirs))
            tensors.update(zip(theirs, map(np.ascontiguousarray, parts), strict=True))
    return tensors


def _tensor_names(name: str, family: Family, options: ModelOptions) -> list[str]:
    block, key = name.split("/")
    part, _, kind = key.rpartition("_")
    modules = family.modules(block, options)[part or key]
    return [f"{module}.{'bias' if kind == 'bias' else 'weight'}" for module in modules]


def _table_names(family: Family) -> list[str]:
    return [f"{family.root}{name}.weight" for name in ("shared", "encoder.embed_tokens", "decoder.embed_tokens")]


def _take_embedding(model: str, left: Tensors, family: Family, options: ModelOptions) -> Arrays:
    """A checkpoint holds a tied table under any of its names, or under all of them.

    Where the configuration ties them, only the first counts: some OPUS-MT files have random numbers as their lm_head.
    """
    shared, source, target = _table_names(family)
    all_tied = options.tied_source and options.tied_output
    order = (shared, target, source, _OUTPUT_TABLE) if all_tied else (target, shared, source, _OUTPUT_TABLE)
    found = {name: left.pop(name) for name in order if name in left}
    if not found:
        raise _missing(model, shared)
    first = next(iter(found))
    weights = {"embedding/table": found[first]()}
    for key, name in (("source", source if source in found else shared), ("output", _OUTPUT_TABLE)):
        is_tied = all_tied if key == "source" else options.tied_output
        if (
            not is_tied
            and name in found
            and name != first
            and not np.array_equal(own := found[name](), weights["embedding/table"])
        ):
            weights[f"embedding/{key}_table"] = own
    if not options.tied_source and "embedding/source_table" not in weights:
        weights["embedding/source_table"] = weights["embedding/table"]
    if options.output_bias:
        zeros = np.zeros(len(weights["embedding/table"]), np.float32)
        weights["embedding/output_bias"] = left.pop(_OUTPUT_BIAS, lambda: zeros)().ravel()
    return weights


def _take(model: str, left: Tensors, name: str) -> np.ndarray:
    if name not in left:
        raise _missing(model, name)
    return left.pop(name)()


def _missing(model: str, name: str) -> UserError:
    return UserError(f"{model} lacks the tensor {name}. Give a whole model for translation, with its own config.json.")
