"""Translate text with a trained run: one line out for every line in."""

import contextlib
import itertools
import sys

from app.cluster.process import load_tensorflow
from app.cluster.team import Team
from app.config.cluster import DeviceOptions
from app.config.decoding import SearchOptions, TagOptions
from app.config.general import CheckpointOptions, LocationOptions, StreamOptions, local_path
from app.config.settings import Settings
from app.runs.directory import Run
from data_gen.atomic import atomic_file
from data_gen.lines import read_lines, stream_lines
from data_gen.options import DataOptions

NAME = "translate"
SECTIONS = (LocationOptions, CheckpointOptions, StreamOptions, SearchOptions, TagOptions, DeviceOptions)
BORROWED = ("encoding",)

_CHUNK_LINES = 2048


def run(settings: Settings) -> None:
    trained, streams = Run.open(settings.section(LocationOptions).run), settings.section(StreamOptions)
    checkpoint = trained.checkpoint(settings.section(CheckpointOptions).checkpoint)
    tag, encoding = (
        trained.check_tag(settings.section(TagOptions).source_tag),
        settings.section(DataOptions).encoding,
    )
    search, vocabulary = settings.section(SearchOptions, trained.record.options), trained.vocabulary
    if streams.input:
        lines = read_lines(local_path("input", streams.input), encoding)
    else:
        lines = stream_lines(sys.stdin.buffer, "stdin", encoding)

    load_tensorflow()
    from app.decoding.decoder import Decoder
    from app.decoding.loading import load_model
    from app.decoding.translator import Translator, warn_of_limits

    team = Team(settings.section(DeviceOptions))
    decoder = Decoder([load_model(trained, checkpoint, team.strategy)], vocabulary, search)
    translator = Translator(decoder, team.devices, trained.record.longest_source)
    split = cut_off = 0
    with (
        atomic_file(local_path("output", streams.output))
        if streams.output
        else contextlib.nullcontext(sys.stdout.buffer) as output
    ):
        while chunk := list(itertools.islice(lines, _CHUNK_LINES)):
            for best, *_ in translator.translate(chunk, tag=tag):
                output.write(f"{best.text}\n".encode())
                split, cut_off = split + (best.pieces > 1), cut_off + best.cut_off
    warn_of_limits(split, cut_off, streams.input or "stdin")
