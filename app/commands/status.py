"""Show whether runs are alive, their step, time left and best score, and the options that differ.

RUN is a folder, a bucket's URL, or a pattern such as 'runs/*'. It only reads the runs' files.
"""

import dataclasses
import datetime
import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from app.commands._choices import RunListOptions, listed_runs
from app.config.general import LocationOptions, store_at
from app.config.settings import Settings
from app.report.options import differences, in_brief, options_of
from app.report.status import RunStatus
from app.runs.directory import Run
from app.runs.patterns import expand_patterns
from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class StatusOptions(Section):
    """The form of the status."""

    json: bool = option(False, "Print one JSON line for each run, in place of the table.")


SECTIONS = (LocationOptions, RunListOptions, StatusOptions)
POSITIONAL = "runs"

_HEADINGS = ("RUN", "STATE", "STEP", "ETA", "BEST", "DIFFERENCES")


def run(settings: Settings) -> None:
    if not (names := expand_patterns(listed_runs(settings))):
        raise UserError("no run is given. Name one or more, as in `lockstep status runs/*`.")
    runs: dict[str, Run] = {}
    statuses, faults, others = {}, [], []
    for name in names:
        try:
            if (store := store_at("runs", name)) not in [each.store for each in runs.values()]:
                runs[name] = Run(store)
                statuses[name] = RunStatus.read(runs[name])
        except (OSError, RuntimeError) as fault:  # `Path.resolve` raises the second for a link that loops.
            runs.pop(name, None)
            faults.append(f"{name} cannot be read: {getattr(fault, 'strerror', None) or fault}.")
        except UserError as fault:
            # A shell's runs/* matches anything.
            if len(names) > 1 and name in runs and runs[name].path.exists() and not runs[name].exists():
                others.append(name)
            else:
                faults.append(str(fault))
    if others:
        log.info("Left out, as they have no run.json: %s.", ", ".join(others))
    recorded = [name for name, status in statuses.items() if runs[name].exists()]
    differing = dict(zip(recorded, differences(options_of([runs[name] for name in recorded])), strict=True))
    if settings.section(StatusOptions).json:
        for name, status in statuses.items():
            line = {"run": name, **dataclasses.asdict(status), "differences": differing.get(name, {})}
            print(json.dumps(line, ensure_ascii=False))
    elif statuses:
        print(_table([_row(name, status, differing.get(name, {})) for name, status in statuses.items()]))
    if faults or not statuses:
        raise UserError(" ".join(faults) or "none of these is a run. Give the --output_dir that you trained in.")


def _row(name: str, status: RunStatus, differing: Mapping[str, Any]) -> list[str]:
    step = f"{status.step:,}" + (f"/{status.train_steps:,}" if status.train_steps else "")
    eta = "-" if status.eta_seconds is None else str(datetime.timedelta(seconds=status.eta_seconds))
    if status.state == "stalled":
        eta = f"no step for {datetime.timedelta(seconds=status.silent_seconds or 0)}"
    best = "-"
    if status.best_score is not None:
        digits = 3 if abs(status.best_score) < 10 else 2
        best = f"{status.stop_metric} {status.best_score:.{digits}f} at {status.best_step:,}"
        if scores := ", ".join(f"{way} {score:.{digits}f}" for way, score in status.direction_scores.items()):
            best += f" (the mean of {scores})"
    cells = [name, status.state, step, eta, best, " ".join(in_brief(differing))]
    return [cell if cell.isprintable() else ascii(cell) for cell in cells]


def _table(rows: Sequence[Sequence[str]]) -> str:
    """One line for each run, never cut or folded, so that `grep` finds all of it."""
    rows = [_HEADINGS if any(row[-1] for row in rows) else (*_HEADINGS[:-1], ""), *rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
