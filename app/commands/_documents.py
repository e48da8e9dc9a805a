"""What `translate` does with a document in place of lines of text."""

import dataclasses

from app.config.general import StreamOptions, local_path
from app.config.settings import Settings
from app.translation.documents import FORMATS, Document, format_of
from app.translation.pipeline import LimitCounts, Pipeline
from app.translation.streams import in_chunks, open_output
from data_gen.base.console import progress
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option
from data_gen.options import DataOptions
from data_gen.text.segment import Segment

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


def input_format(settings: Settings) -> str:
    return settings.section(DocumentOptions).input_format or format_of(settings.section(StreamOptions).input)


def translate_document(settings: Settings, pipeline: Pipeline) -> None:
    streams, kind = settings.section(StreamOptions), input_format(settings)
    for flag, allowed in _FIXED.items():
        if (value := settings.given.get(flag, allowed[0])) not in allowed:
            raise UserError(
                f"--{flag}={str(value).lower()} cannot be used for a document ({kind}). "
                "Remove it, or give --input_format=text to translate the file line by line."
            )
    path = None if streams.input in (None, "-") else local_path("input", streams.input)
    document = Document.read(path, kind, settings.section(DataOptions).encoding, pipeline.direction)
    with open_output(streams.output) as output:
        translations: list[Segment] = []
        limits = LimitCounts()
        if document.segments:
            pipeline.start(len(document.segments))
        with progress("Translating", len(document.segments)) as advance:
            for chunk in in_chunks(document.segments):
                found = pipeline.n_best_segments(chunk, first_line=len(translations), advance=advance)
                translations += [best.text for best, *_ in found]
                limits.add(found)
        limits.warn(str(path or "stdin"), "Review the translation")
        output.write(document.translated(translations, report=True).encode())
