"""Translate text with a trained run: one line out for every line in.

A line that is typed, or sent down a pipe, is answered at once; bulk input is batched. With --score_pairs,
scores given translations instead. A catalogue, subtitles, or an HTML or Markdown page is written out with only its
text translated. With {lang} in --output, each target language gets a file.
"""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Iterable
from typing import Any, BinaryIO

from app.config.decoding import TranslationOptions
from app.config.general import LocationOptions, StreamOptions, local_path
from app.config.settings import Settings
from app.translation import pipeline
from app.translation.directions import directions_of
from app.translation.documents import FORMATS, Document, format_of, format_of_file
from app.translation.given_pairs import GivenPairs
from app.translation.memory import bands
from app.translation.pipeline import LimitCounts, Pipeline, Pipelines
from app.translation.results import Translation
from app.translation.streams import InputLines, in_chunks, open_output
from app.translation.translator import Advance
from data_gen.base.console import progress
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.corpora.specs import EACH_LANGUAGE
from data_gen.text.lines import normalise
from data_gen.text.segment import Segment

log = logging.getLogger(__name__)


# The flags whose other values make no sense for a document, which has room for one translation of each text.
_FIXED = {"n_best": (1,), "output_format": ("text", None), "score_pairs": (None,), "protect": (True,)}


@dataclasses.dataclass(frozen=True)
class DocumentOptions(Section):
    """Documents."""

    input_format: str | None = option(
        None,
        "A document is written out with only its text translated. By default the suffix of --input decides.",
        choices=tuple(FORMATS),
    )
    min_confidence: float = option(
        0.0, "Units whose confidence is lower stay untranslated, unless they are exact matches.", minimum=0, maximum=1
    )


@dataclasses.dataclass(frozen=True)
class ResultOptions(Section):
    """What to write."""

    output_format: str | None = option(
        None,
        "jsonl adds confidence, match, scores and repairs, and is the default with --n_best above 1. text puts tabs "
        "between a line's translations.",
        choices=("text", "jsonl"),
    )
    score_pairs: str | None = option(
        None,
        "A corpus, written like --train, or any file of SOURCE<TAB>TARGET lines. Writes each pair's mean negative "
        "log-likelihood per target token, in place of translating.",
    )


SECTIONS = (LocationOptions, StreamOptions, DocumentOptions, ResultOptions, *pipeline.SECTIONS)
BORROWED = ("encoding", "seed", "columns", "source_lang", "target_lang")
MAIN_FLAGS = (
    "output_dir input output input_format memory glossary min_confidence checkpoint beam_size n_best output_format"
)


def run(settings: Settings) -> None:
    streams, options = settings.section(StreamOptions), settings.section(ResultOptions)
    for flag, unset in (("input", None), ("n_best", 1), ("sampling", False), ("glossary", None), ("memory", ())):
        if options.score_pairs and flag in settings.typed and settings.given[flag] != unset:
            raise UserError(f"--score_pairs scores the pairs that it names, and takes no --{flag}. Remove one.")
    pipelines = Pipelines.open(settings)
    if pipelines.reads_matches and not pipelines.memories and not options.score_pairs:
        log.info("This model does best with a translation memory, such as its training corpus: add --memory=CORPUS.")
    jobs = {model: _with_language(streams, model.direction.target) for model in _models(pipelines, streams)}
    if len(jobs) > 1:
        _require_own_files(list(jobs.values()), options)
    for model, own in jobs.items():
        if len(jobs) > 1:
            log.info("%s: translating from %s.", own.output, model.direction)
        _run_one(model, dataclasses.replace(settings, given={**settings.given, **vars(own)}))


def _models(pipelines: Pipelines, streams: StreamOptions) -> list[Pipeline]:
    """With {lang} in --output, one for each target."""
    directions = directions_of(pipelines.tasks)
    if len(directions.sources) == 1 and EACH_LANGUAGE in (streams.output or ""):
        return list(map(pipelines.of, pipelines.tasks))
    if len(directions.sources) == 1 < len(directions):
        raise UserError(
            f"the run in {pipelines.runs[0].path} can translate {directions}. Choose one, as in "
            f"--target_lang={directions[-1].target}, or write a file for each with --output=NAME.{EACH_LANGUAGE}."
        )
    if EACH_LANGUAGE in (streams.output or "") and not directions.is_two_way:
        sources = ", ".join(directions.sources)
        raise UserError(f"--source_lang is missing: give the language of the input, one of {sources}.")
    return [pipelines.chosen()]


def _with_language(streams: StreamOptions, language: str) -> StreamOptions:
    return StreamOptions(
        **{flag: path and path.replace(EACH_LANGUAGE, language) for flag, path in vars(streams).items()}
    )


def _require_own_files(jobs: list[StreamOptions], options: ResultOptions) -> None:
    if options.score_pairs:
        raise UserError("--score_pairs scores one direction. Give one --target_lang.")
    inputs = [local_path("input", each.input, "a file, since it is read for each language").resolve() for each in jobs]
    for each, path in zip(jobs, inputs, strict=True):
        if not path.is_file():
            raise UserError(f"--input={each.input} is not a file. Give one, since it is read for each language.")
        if (output := local_path("output", each.output).resolve()) in inputs and inputs.count(output) > (
            output == path
        ):
            raise UserError(f"{each.output} would replace the input of another language. Give another --output.")


def _run_one(model: Pipeline, settings: Settings) -> None:
    streams, options = settings.section(StreamOptions), settings.section(ResultOptions)
    if (kind := settings.section(DocumentOptions).input_format or format_of_file(streams.input)) != "text":
        _translate_document(model, settings, kind)
        return
    if settings.section(DocumentOptions).min_confidence:
        raise UserError("--min_confidence is for a document. For lines, --output_format=jsonl gives each confidence.")
    several = settings.section(TranslationOptions).n_best > 1 and not options.score_pairs
    as_json = options.output_format == "jsonl" or (several and not options.output_format)
    with contextlib.ExitStack() as stack:
        pairs = options.score_pairs
        given = GivenPairs(pairs, model.data, stack) if pairs else InputLines(streams.input, model.data.encoding)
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


def _translate_document(model: Pipeline, settings: Settings, kind: str) -> None:
    for flag, allowed in _FIXED.items():
        if (value := settings.given.get(flag, allowed[0])) not in allowed:
            raise UserError(
                f"--{flag}={str(value).lower()} cannot be used for a document ({kind}). "
                "Remove it, or give --input_format=text to translate the file line by line."
            )
    streams, least = settings.section(StreamOptions), settings.section(DocumentOptions).min_confidence
    if (named := format_of(streams.output)) not in ("text", kind):
        raise UserError(
            f"--output={streams.output} is named as {named}, but a document keeps its format ({kind}). "
            "Give it the input's suffix."
        )
    if least:
        model.require_confidence()
    path = None if streams.input in (None, "-") else local_path("input", streams.input)
    with open_output(streams.output) as output:  # First, so that it notices an edit of the input that it replaces.
        document = Document.read(path, kind, model.data.encoding, model.direction)
        memory, translations = model.memory_for(document), list[Translation[Segment]]()
        if document.segments:
            model.start(len(document.segments))
        with progress("Translating", len(document.segments)) as advance:
            for chunk in in_chunks(document.segments):
                found = model.n_best_segments(chunk, len(translations), advance, memory)
                translations += [best for best, *_ in found]
        if memory.parts and (translations or document.recalled):
            units = zip(document.segments, translations, document.repeats, strict=True)
            for line in bands.summary([*units, *((whole, found, 1) for whole, found in document.recalled)]):
                log.info("%s", line)
        output.write(document.translated(translations, min_confidence=least, report=True).encode())


def _translate(model: Pipeline, lines: InputLines, output: BinaryIO, as_json: bool, advance: Advance) -> None:
    if lines.count is None:
        model.translate(["a"])  # Builds the graph now, so that the first line does not wait for it.
        if output.isatty():
            log.info("Ready to translate from %s. Ctrl-D ends.", model.direction)
    done, limits = 0, LimitCounts()
    for chunk in lines.chunks(verbatim=True):
        found = model.n_best(chunk, first_line=done, advance=advance)
        _write(output, map(_as_json, chunk, found) if as_json else map(_as_columns, found))
        for number, (best, *_) in enumerate(found, done + 1):
            if remark := _remark(best):
                log.warning("%s, line %d: %s.", lines.name, number, remark)
        done += len(chunk)
        limits.add(found)
    limits.warn(lines.name)


def _remark(translation: Translation[str]) -> str:
    if translation.cut_off:
        return "not translated whole: the translation reached the length limit"
    if translation.failed:
        return "not translated whole: no translation kept all that must stay, so the source is written"
    repairs = ", ".join(normalise(f"{repair.kind} {repair.text[:60]}") for repair in translation.repairs)
    return repairs and f"repaired: {repairs}"


def _score(model: Pipeline, pairs: GivenPairs, output: BinaryIO, as_json: bool, advance: Advance) -> None:
    for chunk in in_chunks(pairs):
        sources, targets = zip(*chunk, strict=True)
        scored = zip(chunk, model.score(sources, targets), strict=True)
        if as_json:
            _write(output, (_json(source=s, target=t, **dataclasses.asdict(score)) for (s, t), score in scored))
        else:
            _write(output, (f"{score.loss:.6f}" for _, score in scored))
        advance(len(chunk))


def _as_json(line: str, ranked: list[Translation[str]]) -> str:
    return _json(
        source=normalise(line), translations=[dataclasses.asdict(each) | {"failed": each.failed} for each in ranked]
    )


def _as_columns(ranked: list[Translation[str]]) -> str:
    return ranked[0].text if len(ranked) == 1 else "\t".join(each.text.replace("\t", " ") for each in ranked)


def _json(**fields: Any) -> str:
    return json.dumps(fields, ensure_ascii=False)


def _write(output: BinaryIO, lines: Iterable[str]) -> None:
    output.write("".join(f"{line}\n" for line in lines).encode())
    output.flush()
