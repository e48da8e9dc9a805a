"""Learn the vocabulary alone, and print the path of its file.

It is a joint SentencePiece model that can spell any text. `datagen` and `train` then use it when they are
given the same --data_dir and corpus.
"""

from app.config.general import LocationOptions
from app.config.settings import Settings
from data_gen.options import DataOptions, RebuildOptions
from data_gen.storage.copies import with_urls

SECTIONS = (LocationOptions, DataOptions, RebuildOptions)
MAIN_FLAGS = "train source_lang target_lang download vocab_size data_dir rebuild"


def run(settings: Settings) -> None:
    from data_gen.build.stages import ensure_vocabulary

    options, data_dir = settings.section(DataOptions), settings.section(LocationOptions).dataset
    replace = settings.section(RebuildOptions).rebuild
    print(with_urls(str(ensure_vocabulary(options, settings.given, data_dir, replace=replace))))
