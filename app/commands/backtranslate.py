"""Make a synthetic corpus from text in the target language, with a run that translates the other way.

--input is the text, one sentence a line. --output gets a JSON line with both sides of each pair, which --train
reads; both must be files. Run the same command again to resume, or share the work with --shard.
"""

import json
from pathlib import Path

from app.commands._choices import trained_model
from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions, TagOptions, TextOptions
from app.config.general import CheckpointOptions, LocationOptions, StreamOptions, local_path
from app.config.settings import Settings
from app.translation.directions import directions_of
from app.translation.pipeline import Pipelines
from app.translation.synthesis import ChunkOptions, synthesize
from data_gen.base.errors import UserError
from data_gen.storage.decompression import SUFFIXES

_DECODING = (TextOptions, SearchOptions, SamplingOptions, TagOptions, DeviceOptions)
SECTIONS = (LocationOptions, CheckpointOptions, StreamOptions, ChunkOptions, *_DECODING)
BORROWED = ("encoding", "seed", "source_lang", "target_lang")
MAIN_FLAGS = "output_dir input output sampling beam_size shard join"


def run(settings: Settings, backward: bool = True) -> None:
    text, output = text_and_corpus(settings.section(StreamOptions))
    trained, chunks = trained_model(settings), settings.section(ChunkOptions)
    pipelines = Pipelines([trained], settings.without("n_best"))
    if backward and len((directions := directions_of(pipelines.tasks)).sources) > 1:
        flags = " or ".join(f"--source_lang={source}" for source in reversed(directions.sources))
        raise UserError(
            f"the run in {trained.run.path} translates {directions}. Give the language of --input: {flags}."
        )
    pipeline = pipelines.chosen()
    if summary := synthesize(pipeline, text, pipeline.data.encoding, output, chunks, backward=backward):
        print(json.dumps(summary))


def text_and_corpus(streams: StreamOptions) -> tuple[Path, Path]:
    """The file to translate and the file to write."""
    text = local_path("input", streams.input, "the text to translate, one sentence a line")
    corpus = local_path("output", streams.output, "the corpus to write, such as synthetic.jsonl")
    if corpus.suffix.lower() in (".tsv", ".tab", ".csv", ".tmx", *SUFFIXES):
        raise UserError(f"--output={corpus} will hold plain JSON Lines, not {corpus.suffix}. End its name in .jsonl.")
    return text, corpus
