"""Make a synthetic corpus from text in the target language, with a run that translates the other way.

--input is the text, one sentence a line. --output gets a JSON line with both sides of each pair, which --train
reads; both must be files. Run the same command again to resume, or share the work with --shard.
"""

from app.config.cluster import DeviceOptions
from app.config.decoding import SamplingOptions, SearchOptions, TagOptions
from app.config.general import CheckpointOptions, LocationOptions, StreamOptions
from app.config.settings import Settings
from app.config.synthetic import ChunkOptions

NAME = "backtranslate"
SECTIONS = (
    LocationOptions,
    CheckpointOptions,
    StreamOptions,
    ChunkOptions,
    SearchOptions,
    SamplingOptions,
    TagOptions,
    DeviceOptions,
)
BORROWED = ("encoding", "seed")


def run(settings: Settings) -> None:
    from app.translation.synthesis import Synthesis

    Synthesis(settings, backward=True).complete()
