"""The bar, on a real terminal."""

import contextlib
import os
import re

from data_gen.base.console import console
from data_gen.dataset import EvalSet
from tests.app.training.test_loop import Scripted, bleu
from tests.corpora import EN_DE
from tests.processes import wait_for


def test_the_bar_names_each_evaluation_while_it_runs_and_then_the_steps_again(tmp_path, monkeypatch):
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    expected = iter(["step 1 on news (1 sentence)", "step 2 on news (1 sentence)", "step 1 on [b]held (1 sentence)"])

    def await_bar(text, absent):
        drawn = bytearray()

        def is_shown():
            with contextlib.suppress(BlockingIOError):
                drawn.extend(os.read(screen, 1 << 16))
            frame = re.sub(r"\x1b\[[\d;?]*\w", "", drawn.decode(errors="replace").rpartition("\r\x1b[2K")[2])
            return text in frame and absent not in frame

        wait_for(is_shown, drawn.decode)

    class Watched(Scripted):
        def evaluate(self, step, sets, final=False):
            await_bar(f"evaluating {next(expected)}", absent="%")
            return super().evaluate(step, sets)

        def arrays(self):
            if self.state.progress.step == 2:
                await_bar("step 2 ━", absent="evaluating")
            return super().arrays()

    script = Watched(tmp_path, bleu(30, 10))
    script.run.write_sets([], [EvalSet("[b]held", ["a"], [["b"]], EN_DE)])
    monkeypatch.setattr(console, "_environ", {"TERM": "xterm", "COLUMNS": "100"})
    with open(screen, "rb"), open(terminal, "w", encoding="utf-8") as file:  # noqa: PTH123
        monkeypatch.setattr(console, "_file", file)
        monkeypatch.setattr(console, "is_interactive", True)
        script.train()
    assert next(expected, None) is None
