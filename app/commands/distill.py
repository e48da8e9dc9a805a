"""Make a synthetic corpus from text in the source language, for a smaller model to learn a run's translations.

--input is the text, one sentence a line. --output gets a JSON line with both sides of each pair, which --train
reads; both must be files. Run the same command again to resume, or share the work with --shard.
"""

from app.commands import backtranslate
from app.config.settings import Settings

SECTIONS = backtranslate.SECTIONS
BORROWED = backtranslate.BORROWED
MAIN_FLAGS = backtranslate.MAIN_FLAGS


def run(settings: Settings) -> None:
    backtranslate.run(settings, backward=False)
