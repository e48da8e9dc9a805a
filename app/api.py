"""Lockstep from Python.

    from app.api import load

    model = load("runs/multi30k", beam_size=5)
    model.translate(["A dog runs on the beach."])

Bad input raises `UserError`, with the message that the command line would print.
"""

import dataclasses
import difflib
import os
from collections.abc import Iterable
from typing import Any

from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions, TagOptions, TextOptions, TranslationOptions
from app.config.general import CheckpointOptions, LocationOptions
from app.config.settings import Parser, Settings, names_of
from app.runs.trained_model import TrainedModel
from app.translation.directions import chosen_tag
from app.translation.pipeline import PairScore, Pipeline
from data_gen.errors import UserError
from data_gen.options import DataOptions

__all__ = ["Model", "PairScore", "UserError", "load"]

_DECODING = (SearchOptions, SamplingOptions, TagOptions, DeviceOptions)
SECTIONS = (CheckpointOptions, TranslationOptions, TextOptions, *_DECODING)


def load(run: str | os.PathLike[str], **options: Any) -> "Model":
    """Opens a run. `options` are the flags of `translate`, such as `checkpoint="average"` or `beam_size=1`."""
    known = [*names_of(*SECTIONS), "seed", "encoding", "columns", "source_lang", "target_lang"]
    for name in options.keys() - known:
        nearest = difflib.get_close_matches(name, known, n=1)
        remedy = f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
        raise UserError(f"unknown option {name}. {remedy}")
    others = options.get("ensemble") or ()
    others = tuple(others) if isinstance(others, Iterable) and not isinstance(others, str) else (others,)
    # Through the parser of flags, which checks each value's type.
    arguments = Settings({**options, "ensemble": others, "output_dir": os.fspath(run)}).arguments()
    return Model.of(Parser((*SECTIONS, LocationOptions, DataOptions)).parse(arguments)[1])


class Model(Pipeline):
    """A pipeline whose options are flags. Where a search flag is not given, the first run's own value holds."""

    def __init__(self, snapshots: list[TrainedModel], settings: Settings) -> None:
        count, sampling = settings.section(TranslationOptions).n_best, settings.section(SamplingOptions)
        search = settings.section(SearchOptions, snapshots[0].run.record.options)
        if count > search.beam_size and not sampling.sampling:
            if "beam_size" in settings.typed:
                raise UserError(f"--n_best={count} needs a --beam_size of at least {count}.")
            search = dataclasses.replace(search, beam_size=count)
        data, tag = settings.section(DataOptions), chosen_tag(snapshots[0].run, settings.given, settings.typed)
        devices, text = settings.section(DeviceOptions), settings.section(TextOptions)
        super().__init__(
            snapshots, devices, search, sampling, n_best=count, seed=data.seed, source_tag=tag, text=text, data=data
        )
        self.snapshots = snapshots  # The released name of `trained`.

    @classmethod
    def of(cls, settings: Settings) -> "Model":
        choice, others = settings.section(CheckpointOptions).checkpoint, settings.section(TranslationOptions).ensemble
        first = TrainedModel.open(settings.section(LocationOptions).run, choice)
        # A step number refers to the first run only, so the others take their best checkpoint.
        choice = "best" if choice.isdecimal() else choice
        return cls([first, *(TrainedModel.named("ensemble", value, choice) for value in others)], settings)
