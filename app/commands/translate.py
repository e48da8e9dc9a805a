"""Translate text with a trained run: one line out for every line in.

A line that is typed, or sent down a pipe, is answered at once; bulk input is batched. With --score_pairs,
scores given translations instead. A PO, XLIFF, SRT or HTML file is written out with only its text translated.
"""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

from app import api
from app.commands._choices import warn_of_idle_flags
from app.commands._documents import DocumentOptions, input_format, translate_document
from app.config.decoding import TranslationOptions
from app.config.general import LocationOptions, StreamOptions
from app.config.settings import Settings
from app.translation.given_pairs import GivenPairs
from app.translation.pipeline import LimitCounts
from app.translation.streams import InputLines, in_chunks, open_output
from data_gen.base.console import progress
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.options import DataOptions
from data_gen.text.lines import normalise

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ResultOptions(Section):
    """What to write."""

    output_format: str | None = option(
        None,
        "jsonl adds scores and repairs, and is the default with --n_best above 1. text puts tabs between a line's "
        "translations.",
        choices=("text", "jsonl"),
    )
    score_pairs: str | None = option(
        None,
        "A corpus, written like --train, or any file of SOURCE<TAB>TARGET lines. Writes each pair's mean negative "
        "log-likelihood per target token, in place of translating.",
    )


SECTIONS = (LocationOptions, StreamOptions, DocumentOptions, ResultOptions, *api.SECTIONS)
BORROWED = ("encoding", "seed", "columns", "source_lang", "target_lang")

_Advance = Callable[[float], None]


def run(settings: Settings) -> None:
    streams, options = settings.section(StreamOptions), settings.section(ResultOptions)
    _check(settings, options)
    model = api.Model.of(settings)
    model.tag()
    if input_format(settings) != "text":
        translate_document(settings, model)
        return
    several = settings.section(TranslationOptions).n_best > 1 and not options.score_pairs
    as_json = options.output_format == "jsonl" or (several and not options.output_format)
    data = dataclasses.replace(
        settings.section(DataOptions), source_lang=model.source_lang, target_lang=model.target_lang
    )
    with contextlib.ExitStack() as stack:
        pairs = options.score_pairs
        given = GivenPairs(pairs, data, stack) if pairs else InputLines(streams.input, data.encoding)
        output = stack.enter_context(open_output(streams.output))
        if given.count == 0:
            return
        model.start(given.count or 1)
        task = "Scoring" if pairs else "Translating"
        # A bar would garble text that is typed or shown on the same terminal.
        silent = given.count is None or output.isatty()
        advance = (lambda _: None) if silent else stack.enter_context(progress(task, given.count))
        if isinstance(given, GivenPairs):
            _score(model, given, output, as_json, advance)
        else:
            _translate(model, given, output, as_json, advance)


def _check(settings: Settings, options: ResultOptions) -> None:
    for flag, unset in (("input", None), ("n_best", 1), ("sampling", False), ("glossary", None)):
        if options.score_pairs and flag in settings.typed and settings.given[flag] != unset:
            raise UserError(f"--score_pairs scores the pairs that it names, and takes no --{flag}. Remove one.")
    warn_of_idle_flags(settings)


def _translate(model: api.Model, lines: InputLines, output: BinaryIO, as_json: bool, advance: _Advance) -> None:
    if lines.count is None:
        model.translate(["a"])  # Builds the graph now, so that the first line does not wait for it.
        if output.isatty():
            log.info("Ready to translate from %s to %s. Ctrl-D ends.", model.source_lang, model.target_lang)
    done, limits = 0, LimitCounts()
    for chunk in lines.chunks(verbatim=True):
        found = model.n_best(chunk, first_line=done, advance=advance)
        if as_json:
            listed = ([dataclasses.asdict(each) for each in ranked] for ranked in found)
            _write(
                output,
                (_json(source=normalise(line), translations=each) for line, each in zip(chunk, listed, strict=True)),
            )
        else:
            _write(output, (_columns([each.text for each in ranked]) for ranked in found))
        done += len(chunk)
        limits.add(found)
    limits.warn(lines.name)


def _score(model: api.Model, pairs: GivenPairs, output: BinaryIO, as_json: bool, advance: _Advance) -> None:
    for chunk in in_chunks(pairs):
        sources, targets = zip(*chunk, strict=True)
        scored = zip(chunk, model.score(sources, targets), strict=True)
        if as_json:
            _write(output, (_json(source=s, target=t, **dataclasses.asdict(score)) for (s, t), score in scored))
        else:
            _write(output, (f"{score.loss:.6f}" for _, score in scored))
        advance(len(chunk))


def _columns(texts: list[str]) -> str:
    return texts[0] if len(texts) == 1 else "\t".join(text.replace("\t", " ") for text in texts)


def _json(**fields: Any) -> str:
    return json.dumps(fields, ensure_ascii=False)


def _write(output: BinaryIO, lines: Iterable[str]) -> None:
    output.write("".join(f"{line}\n" for line in lines).encode())
    output.flush()
