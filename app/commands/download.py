"""Fetch a corpus by name, and print the flags that use its files.

The output is a flagfile. `datagen` and `train` take --download too, so this is only needed to fetch ahead of
time or to combine several corpora.
"""

import shlex

from app.config.settings import Settings
from data_gen.base.errors import UserError
from data_gen.options import DataOptions

SECTIONS = ()
BORROWED = ("download", "download_dir", "source_lang", "target_lang")


def run(settings: Settings) -> None:
    from data_gen.download.catalogue import NAMES, fetch_each  # Its libraries are slow to import.

    options = settings.section(DataOptions)
    if not options.download:
        raise UserError(f"download needs --download=NAME. Use {NAMES}.")
    fetched = fetch_each(options.download, options.directions.pairs, options.download_dir)
    print(f"--source_lang={options.source_lang}\n--target_lang={options.target_lang}")
    for flag, specs in (("train", fetched.train), ("dev", fetched.dev), ("test", fetched.test)):
        for spec in specs:
            print(f"--{flag}={shlex.quote(spec)}")
