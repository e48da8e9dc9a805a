"""Serve trained runs or exports over HTTP, with LibreTranslate's API and a page to try it.

If LOCKSTEP_API_KEY is set, a request to translate must have that key. SIGTERM or Ctrl-C lets the requests in
flight finish.
"""

import os

from app.commands._choices import RunListOptions, listed_runs
from app.config.decoding import SamplingOptions
from app.config.general import LocationOptions
from app.config.serving import KEY_VARIABLE, ServerOptions
from app.config.settings import Settings
from app.runs.patterns import expand_patterns
from app.translation import pipeline
from data_gen.base.errors import UserError
from data_gen.base.extras import require

_TRANSLATING = [each for each in pipeline.SECTIONS if each is not SamplingOptions]
SECTIONS = (LocationOptions, RunListOptions, ServerOptions, *_TRANSLATING)
BORROWED = ("source_lang", "target_lang", "encoding", "columns")  # The last two are for the glossary.
MAIN_FLAGS = "output_dir runs host port public glossary checkpoint beam_size allow_origin"


def run(settings: Settings) -> None:
    for module in ("starlette", "uvicorn", "python_multipart"):
        require(module, "serve", "serve")
    if settings.section(SamplingOptions).sampling:  # From a flagfile.
        raise UserError("serve gives one text the same translation each time, so it takes no --sampling. Remove it.")
    key = os.environ.get(KEY_VARIABLE)
    if key is not None and not key.strip():
        raise UserError(f"{KEY_VARIABLE} is empty. Put the key in it, or unset it to serve without one.")
    from app.serving.models import Models
    from app.serving.server import serve

    runs = expand_patterns(listed_runs(settings)) or [str(settings.section(LocationOptions).run)]
    # A key that was read from a file often ends in a line break, which no client would send.
    serve(Models(list(dict.fromkeys(runs)), settings), settings.section(ServerOptions), key and key.strip())
