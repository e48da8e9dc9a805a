"""What a person sees of training: a bar on a terminal, plain lines in a log, and a table per evaluation."""

import logging
import time
from collections.abc import Collection, Iterable, Sequence

from app.config.metrics import TITLES
from app.config.training import LimitOptions
from app.runs.history import MEAN, Event, Result, mean_score
from app.runs.state import Progress, share_done
from data_gen.base.console import console, new_bar
from data_gen.dataset import EvalSet
from data_gen.text.lines import normalise

log = logging.getLogger(__name__)

_WHOLE = 1_000_000
_SAMPLES, _MOST_NAMED = 2, 3
_SAMPLE_WIDTH = 300
_COLUMNS = TITLES | {"length_ratio": "length", "loss": "loss", "accuracy": "accuracy"}


class _Stopwatch:
    """Reads as the time since it was made, whenever the bar is drawn."""

    def __init__(self) -> None:
        self._started = time.monotonic()

    def __str__(self) -> str:
        return "{}:{:02} so far".format(*divmod(int(time.monotonic() - self._started), 60))


class Display:
    def __init__(self, limits: LimitOptions, visible: bool) -> None:
        self.limits, self._visible, self._first = limits, visible, True
        self._bar = new_bar()
        total = None if share_done(limits, Progress()) is None else _WHOLE
        self._task = self._bar.add_task("starting", total=total, visible=visible, note="")
        self._evaluation = self._bar.add_task("", total=None, visible=False, note="")

    def __enter__(self) -> "Display":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def step(self, progress: Progress, loss: float, tokens_per_second: float) -> None:
        done = int(_WHOLE * (share_done(self.limits, progress) or 0))
        if self._first:  # What earlier processes did must not count as speed.
            self._bar.reset(self._task, completed=done)
            self._first = False
        note = f"loss {loss:.3f}  {tokens_per_second:,.0f} tokens/s"
        self._bar.update(self._evaluation, visible=False)
        description = f"step {progress.step:,}"
        self._bar.update(self._task, description=description, completed=done, note=note, visible=self._visible)

    def evaluating(self, steps: Sequence[int], sets: Sequence[EvalSet]) -> None:
        """Takes the place of the training bar until the next step, if there are `steps` to score."""
        if steps:
            names, count = ", ".join(each.name for each in sets), sum(len(each.sources) for each in sets)
            names = names if len(sets) <= _MOST_NAMED else f"{len(sets)} sets"
            size = "1 sentence" if count == 1 else f"{count:,} sentences"
            description = f"evaluating step {steps[0]:,} on {names} ({size})"
            self._bar.update(self._task, visible=False)
            self._bar.update(self._evaluation, description=description, note=_Stopwatch(), visible=self._visible)

    def trained(self, event: Event) -> None:
        if self._visible and not console.is_terminal:
            log.info(
                "step %d  epoch %.2f  loss %.4f  rate %.3g  %.0f tokens/s",
                *(event[key] for key in ("step", "epoch", "loss", "learning_rate", "tokens_per_second")),
            )

    def scored(
        self, results: Sequence[Result], sets: Sequence[EvalSet], chosen_by: Collection[str], own: Iterable[str] = ()
    ) -> None:
        """`chosen_by` names the sets that make this step the best so far, if it is. `own` names the user's metrics."""
        if not self._visible:
            return
        events = [event for event, _ in results]
        if mean := mean_score(events, sets):
            events.append(mean)
            chosen_by = [MEAN] if {*chosen_by} == {*mean["of"]} else chosen_by
        columns = {key: title for key, title in _COLUMNS.items() if key in events[0]}
        columns |= {name: f"  {name}" for name in own if all(name in event for event in events)}
        width = max(len(event["set"]) for event in events) + 2
        log.info("\n%8s  %s%s", "step", "set".ljust(width), "".join(f"{title:>10}" for title in columns.values()))
        for event in events:
            cells = "".join(
                f"{event[key]:>{max(10, len(title))}.{2 if key in TITLES else 3}f}" for key, title in columns.items()
            )
            notes = ["best so far"] if event["set"] in chosen_by else []
            if event.get("trained_on"):
                notes.append(f"{event['trained_on']:.1%} trained on")
            if event.get("cut_off"):
                notes.append(f"{event['cut_off']} cut off")
            log.info("%8d  %s%s  %s", event["step"], event["set"].ljust(width), cells, ", ".join(notes))
        filled = [number for number, source in enumerate(sets[0].sources) if source]
        for number in filled[:: max(1, len(filled) // _SAMPLES)][:_SAMPLES]:
            texts = (sets[0].sources[number], results[0].hypotheses[number], sets[0].references[0][number])
            for label, text in zip(("source", "output", "reference"), texts, strict=True):
                log.info("%14s  %s", label, normalise(text)[:_SAMPLE_WIDTH])
        log.info("")
