"""Write one self-contained HTML page about a run, live or finished, or about several runs overlaid.

RUN is a folder, a bucket's URL, or a pattern such as 'runs/*'. It only reads the runs' files.
"""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from app.commands._choices import RunListOptions, listed_runs
from app.config.general import LocationOptions, StreamOptions, local_path, store_at
from app.config.settings import Settings
from app.report.options import options_of
from app.runs.directory import Run
from app.runs.patterns import expand_patterns
from app.translation.streams import open_output
from data_gen.base.errors import UserError

log = logging.getLogger(__name__)

SECTIONS = (LocationOptions, RunListOptions, StreamOptions)
POSITIONAL = "runs"


def run(settings: Settings) -> None:
    stores = list(dict.fromkeys(store_at("runs", value) for value in expand_patterns(listed_runs(settings))))
    runs = [Run.open(store) for store in stores or [settings.section(LocationOptions).run]]
    output = settings.section(StreamOptions).output
    if not output and sys.stdout.isatty():
        raise UserError("--output is missing: give the file to write, such as report.html.")
    if output:
        _spare_files_of(runs, local_path("output", output).resolve())
    from app.evaluation.text_scores import TextScorer
    from app.report.page import render
    from app.report.view import RunView, SetLabels

    with open_output(output) as file:
        views, labels = [], SetLabels()
        for name, each in zip(_names(runs), runs, strict=True):
            scorers = {way: TextScorer(each.options.scoring, way.target) for way in each.directions}
            views.append(RunView.read(name, each, {way: one.metrics for way, one in scorers.items()}, labels))
        file.write(render(views, labels.warnings(), options_of(runs)).encode(errors="replace"))
    for warning in labels.warnings():
        log.warning("%s", warning)
    if output:
        log.info("Wrote %s.", output)


def _spare_files_of(runs: Sequence[Run], output: Path) -> None:
    """An earlier page may be replaced, inside a run too."""
    owner = next((each for each in runs if output.is_relative_to(each.path.resolve())), None)
    if owner and output.is_file() and output.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--output={output} is a file of the run {owner.path}. Give another, such as report.html.")


def _names(runs: Sequence[Run]) -> list[str]:
    """The folders' names, or the paths as given where two names are alike."""
    names = [run.path.resolve().name for run in runs]
    return names if len(set(names)) == len(names) else [str(run.store) for run in runs]
