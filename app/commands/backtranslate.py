"""Make a synthetic corpus from text in the target language, with a run that translates the other way.

--input is the text, one sentence a line. --output gets a JSON line with both sides of each pair, which --train
reads; both must be files. Run the same command again to resume, or share the work with --shard.
"""

import json

from app.commands._choices import trained_model, warn_of_idle_flags
from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions, TagOptions
from app.config.general import CheckpointOptions, LocationOptions, StreamOptions
from app.config.settings import Settings
from app.config.synthetic import ChunkOptions, text_and_corpus
from app.translation.pipeline import Pipeline
from data_gen.options import DataOptions

NAME = "backtranslate"
_DECODING = (SearchOptions, SamplingOptions, TagOptions, DeviceOptions)
SECTIONS = (LocationOptions, CheckpointOptions, StreamOptions, ChunkOptions, *_DECODING)
BORROWED = ("encoding", "seed")


def run(settings: Settings, backward: bool = True) -> None:
    from app.translation.synthesis import synthesize

    text, output = text_and_corpus(settings.section(StreamOptions))
    trained, data = trained_model(settings), settings.section(DataOptions)
    search, sampling = settings.section(SearchOptions, trained.run.record.options), settings.section(SamplingOptions)
    tag = settings.section(TagOptions).source_tag
    pipeline = Pipeline([trained], settings.section(DeviceOptions), search, sampling, seed=data.seed, source_tag=tag)
    warn_of_idle_flags(settings)
    if summary := synthesize(pipeline, text, data.encoding, output, settings.section(ChunkOptions), backward=backward):
        print(json.dumps(summary))
