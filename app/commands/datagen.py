"""Build a dataset from parallel text, and print its summary.

Downloads the corpus and learns the vocabulary if need be, then checks, cleans and encodes the pairs into
--data_dir. A dataset of the same text and flags is reused; one that differs is replaced only with --rebuild.
"""

from app.config.general import LocationOptions
from app.config.settings import Settings
from data_gen.options import DataOptions, RebuildOptions

SECTIONS = (LocationOptions, DataOptions, RebuildOptions)
MAIN_FLAGS = "train dev test source_lang target_lang download vocab_size data_dir rebuild"


def run(settings: Settings) -> None:
    from data_gen.build.stages import ensure_dataset

    options, data_dir = settings.section(DataOptions), settings.section(LocationOptions).dataset
    replace = settings.section(RebuildOptions).rebuild
    print(*ensure_dataset(options, settings.given, data_dir, replace=replace).summary(), sep="\n")
