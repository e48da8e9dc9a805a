"""What a person sees of training: a bar on a terminal, plain lines in a log, and a table per evaluation."""

import logging
from collections.abc import Sequence

from app.config.training import LimitOptions
from app.runs.history import Event, Result
from app.training.schedule import share_done
from app.training.state import Progress
from data_gen.base.console import console, new_bar
from data_gen.base.lines import normalise
from data_gen.dataset import EvalSet

log = logging.getLogger(__name__)

_WHOLE = 1_000_000
_SAMPLES = 2
_SAMPLE_WIDTH = 300
_COLUMNS = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER", "loss": "loss", "accuracy": "accuracy"}


class Display:
    def __init__(self, limits: LimitOptions, visible: bool) -> None:
        self._limits, self._visible, self._first = limits, visible, True
        self._bar = new_bar()
        total = None if share_done(limits, Progress()) is None else _WHOLE
        self._task = self._bar.add_task("starting", total=total, visible=visible, note="")

    def __enter__(self) -> "Display":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def step(self, progress: Progress, loss: float, tokens_per_second: float) -> None:
        done = int(_WHOLE * (share_done(self._limits, progress) or 0))
        if self._first:  # What earlier processes did must not count as speed.
            self._bar.reset(self._task, completed=done)
            self._first = False
        note = f"loss {loss:.3f}  {tokens_per_second:,.0f} tokens/s"
        self._bar.update(self._task, description=f"step {progress.step:,}", completed=done, note=note)

    def trained(self, event: Event) -> None:
        if self._visible and not console.is_terminal:
            log.info(
                "step %d  epoch %.2f  loss %.4f  rate %.3g  %.0f tokens/s",
                *(event[key] for key in ("step", "epoch", "loss", "learning_rate", "tokens_per_second")),
            )

    def scored(self, results: Sequence[Result], sets: Sequence[EvalSet], best: bool) -> None:
        if not self._visible:
            return
        columns = {key: title for key, title in _COLUMNS.items() if key in results[0].event}
        width = max(len(each.name) for each in sets) + 2
        log.info("\n%8s  %s%s", "step", "set".ljust(width), "".join(f"{title:>10}" for title in columns.values()))
        for event, _ in results:
            cells = "".join(f"{event[key]:>10.{3 if key in ('loss', 'accuracy') else 2}f}" for key in columns)
            notes = ["best so far"] * best + [f"{event['cut_off']} cut off"] * bool(event["cut_off"])
            log.info("%8d  %s%s  %s", event["step"], event["set"].ljust(width), cells, ", ".join(notes))
        filled = [number for number, source in enumerate(sets[0].sources) if source]
        for number in filled[:: max(1, len(filled) // _SAMPLES)][:_SAMPLES]:
            texts = (sets[0].sources[number], results[0].hypotheses[number], sets[0].references[0][number])
            for label, text in zip(("source", "output", "reference"), texts, strict=True):
                log.info("%14s  %s", label, normalise(text)[:_SAMPLE_WIDTH])
        log.info("")
