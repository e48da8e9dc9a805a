"""Lockstep from Python.

    from app.api import load, train

    model, history = train("runs/multi30k", flagfile="configs/multi30k_fast.flags")
    model = load("runs/multi30k", beam_size=5)
    model.translate(["A dog runs on the beach."])

Bad input raises `UserError`, with the message that the command line would print.
"""

import os
import typing
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from app.config.cluster import ClusterOptions, DeviceOptions
from app.config.decoding import SearchOptions
from app.config.general import LocationOptions
from app.config.hooks import named_function
from app.config.run_options import RUN_SECTIONS
from app.config.settings import Parser, Settings, names_of, nearest_name
from app.config.training import StartOptions
from app.hooks.callbacks import Callback, Hooks, Metric, check_metric_names, imported
from app.hooks.caller import train_in_child
from app.runs.history import Event, History
from app.translation.directions import chosen_task
from app.translation.pipeline import SECTIONS, LimitCounts, PairScore, Pipeline, Pipelines
from app.translation.results import Translation
from data_gen.base.errors import RunFailure, TemporaryError, UserError
from data_gen.corpora.in_memory import corpus_values, kept_files
from data_gen.options import DataOptions
from data_gen.text.directions import Task

__all__ = ["Model", "PairScore", "RunFailure", "TemporaryError", "Trained", "Translated", "UserError", "load", "train"]

_CORPORA = ("train", "dev", "test")


class Translated(str):
    """The text of a translation, with the fields of its `Translation`: `failed`, `repairs`, `confidence` and more."""

    _translation: Translation[str]

    @classmethod
    def of(cls, translation: Translation[str]) -> "Translated":
        text = cls(translation.text)
        text._translation = translation
        return text

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._translation, name)


class Model:
    """A run with its weights. Each call may give a `source_lang`, a `target_lang` and a `source_tag`."""

    def __init__(self, pipelines: Pipelines) -> None:
        self._pipelines, self.trained = pipelines, pipelines.trained
        self.directions = [(str(source), str(target)) for source, target in pipelines.directions]
        if (first := pipelines.tasks[0]) in pipelines.runs[0].record.tasks:
            pipelines.of(first)  # A bad memory or glossary shows now.

    @property
    def source_lang(self) -> str:
        return str(self._task().direction.source)

    @property
    def target_lang(self) -> str:
        return str(self._task().direction.target)

    @property
    def search(self) -> SearchOptions:
        return self._pipelines.search(self._task().direction)

    def translate(self, lines: Iterable[str], source_tag: str | None = None, **languages: Any) -> list[str]:
        """A `Translated` for each line. The logger `app` is told how many failed or were repaired."""
        limits = LimitCounts()
        limits.add(found := self.n_best(lines, source_tag, **languages))
        limits.warn("translate", "Each result has `failed` and `repairs`")
        return [Translated.of(best) for best, *_ in found]

    def n_best(
        self, lines: Iterable[str], source_tag: str | None = None, *, first_line: int = 0, **languages: Any
    ) -> list[list[Translation[str]]]:
        """The `n_best` translations of each line, best first. A sample depends on its line's number."""
        return self.pipeline(source_tag, **languages).n_best(lines, first_line=first_line)

    def score(
        self, sources: Iterable[str], targets: Iterable[str], source_tag: str | None = None, **languages: Any
    ) -> list[PairScore]:
        """How likely the model finds each target as the translation of its source."""
        return self.pipeline(source_tag, **languages).score(sources, targets)

    def pipeline(
        self, source_tag: str | None = None, *, source_lang: str | None = None, target_lang: str | None = None
    ) -> Pipeline:
        return self._pipelines.of(self._task(source_tag=source_tag, source_lang=source_lang, target_lang=target_lang))

    def _task(self, **asked: str | None) -> Task:
        """What a call does not name is as `load` was told."""
        given = {**self._pipelines.settings.given, **{flag: value for flag, value in asked.items() if value}}
        return chosen_task(self._pipelines.runs[0], Settings(given), self._pipelines.directions)


class Trained(NamedTuple):
    model: Model  # The best checkpoint.
    history: list[Event]  # The lines of metrics.jsonl, from the run's first step.


def train(
    output_dir: str | os.PathLike[str],
    flagfile: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
    callbacks: Callback | str | Iterable[Callback | str] | None = None,
    metrics: Metric | str | Iterable[Metric | str] | Mapping[str, Metric | str] | None = None,
    **flags: Any,
) -> Trained:
    """Starts or resumes the run that `lockstep train` would with these flags, which win over the flagfile's.

    `train`, `dev` and `test` may also be pairs or records. A callback takes an event, and returns True to stop.
    A metric takes the sources, the hypotheses and the references, and returns a number. An interrupt saves the
    run, and then raises KeyboardInterrupt.
    """
    hooks = Hooks()
    hooks.callbacks = [_named("callbacks", each) for each in _listed(callbacks)]
    if isinstance(metrics, Mapping):
        named = [(str(name), _named("metrics", each)[1]) for name, each in metrics.items()]
    else:
        named = [_named("metrics", each) for each in _listed(metrics)]
    check_metric_names([name for name, _ in named])
    hooks.metrics = dict(named)

    with kept_files() as held:
        given = {"flagfile": flagfile} if flagfile else {}
        given |= {name: corpus_values(name, each, held) if name in _CORPORA else each for name, each in flags.items()}
        given["output_dir"] = output_dir
        train_in_child(Settings({name: _flag_value(name, value) for name, value in given.items()}).arguments(), hooks)

    model = load(output_dir, **({"device": flags["device"]} if "device" in flags else {}))
    return Trained(model, History(model.trained[0].run.path).read())


def _listed(value: Any) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


def _named(flag: str, function: Any) -> tuple[str, Any]:
    """A function, or its [NAME=]MODULE:FUNCTION, with the name that messages and scores give it."""
    if isinstance(function, str):
        name, path = named_function(function)
        return name, imported(flag, path)
    if not callable(function):
        raise UserError(f"{flag}= has {function!r:.80}, which is not a function.")
    return getattr(function, "__name__", type(function).__name__), function


def _flag_value(name: str, value: Any) -> Any:
    """The command line would take the last of several values for a flag that has one, and say nothing."""
    items = tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in _listed(value))
    for section in (DataOptions, StartOptions, DeviceOptions, ClusterOptions, *RUN_SECTIONS):
        kind = typing.get_type_hints(section).get(name)
        if kind and typing.get_origin(kind) is not tuple and len(items) > 1:
            raise UserError(f"{name}= takes one value. Write it as on the command line: {','.join(map(str, items))!r}.")
    return items


def load(run: str | os.PathLike[str], **options: Any) -> Model:
    """Opens a run. `options` are the flags of `translate`, such as `checkpoint="average"` or `beam_size=1`."""
    known = [*names_of(*SECTIONS), "seed", "encoding", "columns", "source_lang", "target_lang"]
    for name in options.keys() - known:
        nearest = nearest_name(name, known)
        remedy = f"Did you mean {nearest}?" if nearest else f"Choose from {', '.join(known)}."
        raise UserError(f"unknown option {name}. {remedy}")
    # Through the parser of flags, which checks each value's type.
    lists = {name: tuple(_listed(options.get(name))) for name in ("ensemble", "memory")}
    arguments = Settings({**options, **lists, "output_dir": os.fspath(run)}).arguments()
    return Model(Pipelines.open(Parser((*SECTIONS, LocationOptions, DataOptions)).parse(arguments)[1]))
