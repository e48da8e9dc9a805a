"""Serve a trained run over HTTP, with LibreTranslate's API and a page to try it.

If LOCKSTEP_API_KEY is set, a request to translate must have that key. SIGTERM or Ctrl-C lets the requests in
flight finish.
"""

import os

from app.config.decoding import SamplingOptions
from app.config.general import LocationOptions
from app.config.serving import KEY_VARIABLE, ServerOptions
from app.config.settings import Settings
from app.translation import pipeline
from app.translation.directions import named_languages
from data_gen.base.errors import UserError
from data_gen.base.extras import require
from data_gen.text.directions import Task

SECTIONS = (LocationOptions, ServerOptions, *(each for each in pipeline.SECTIONS if each is not SamplingOptions))
BORROWED = ("source_lang", "target_lang", "encoding", "columns")  # The last two are for the glossary.
MAIN_FLAGS = "output_dir host port glossary checkpoint beam_size allow_origin"


def run(settings: Settings) -> None:
    for module in ("starlette", "uvicorn", "python_multipart"):
        require(module, "serve", "serve")
    if settings.section(SamplingOptions).sampling:
        raise UserError("serve gives one text the same translation each time, so it takes no --sampling. Remove it.")
    key = os.environ.get(KEY_VARIABLE)
    if key is not None and not key.strip():
        raise UserError(f"{KEY_VARIABLE} is empty. Put the key in it, or unset it to serve without one.")
    from app.serving.server import serve

    model = pipeline.Pipeline.open(settings)
    model.tag()
    own, directions = model.trained[0].run.directions, {model.direction: model.source_tag}
    if not named_languages(settings):
        shared = (way for way in own[1:] if all(way in each.run.directions for each in model.trained))
        directions |= {way: own.source_tag(Task(way)) for way in shared}
    # A key that was read from a file often ends in a line break, which no client would send.
    serve(model, directions, settings.section(ServerOptions), key and key.strip())
