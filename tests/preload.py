"""What the fork server imports once, so that the commands it starts need not each spend seconds on it."""

import contextlib

from app.runtime.process import prepare_process
from app.runtime.startup import load_tensorflow

prepare_process(verbose=False)
load_tensorflow()

import tensorboard.summary.v2  # noqa: E402, F401

import app.evaluation.evaluation  # noqa: E402
import app.main  # noqa: E402
import app.training.loop  # noqa: E402

with contextlib.suppress(ImportError):
    import s3fs  # noqa: F401

app.main.commands.all_commands()
