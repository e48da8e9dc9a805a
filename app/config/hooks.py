"""The options that name the user's own code, and a tracker. No run stores them, so opening one imports nothing."""

import dataclasses
import re

from data_gen.base.errors import UserError
from data_gen.base.schema import Section, option

_FUNCTION = r"(?!\d)\w+(\.(?!\d)\w+)*:(?!\d)\w+(\.(?!\d)\w+)*"


@dataclasses.dataclass(frozen=True)
class MetricOptions(Section):
    """Your own metrics."""

    metrics: tuple[str, ...] = option(
        (),
        "[NAME=]MODULE:FUNCTION, which turns sources, hypotheses and references into a number. "
        "In training, --stop_metric may name it.",
    )

    def check(self) -> None:
        _check_functions("metrics", self.metrics, "([^=]*=)?")


@dataclasses.dataclass(frozen=True)
class HookOptions(MetricOptions):
    """Your own code, and MLflow. The run does not remember these flags."""

    callbacks: tuple[str, ...] = option(
        (),
        "MODULE:FUNCTION, called with each event: start, train, eval, checkpoint and end. It returns True to stop.",
    )
    mlflow_uri: str | None = option(None, "The MLflow server to send options and scores to, as http://HOST:PORT.")
    mlflow_experiment: str = option("lockstep", "The MLflow experiment. It is created if it is absent.")

    def check(self) -> None:
        super().check()
        _check_functions("callbacks", self.callbacks)
        if self.mlflow_uri and not re.fullmatch(r"https?://\S+", self.mlflow_uri):
            raise UserError("--mlflow_uri must be a server's address, such as http://127.0.0.1:5000.")
        if not self.mlflow_experiment.strip():
            raise UserError("--mlflow_experiment is empty. Give a name.")


def _check_functions(flag: str, entries: tuple[str, ...], name: str = "") -> None:
    for entry in entries:
        if not re.fullmatch(name + _FUNCTION, entry):
            raise UserError(
                f"--{flag}={entry} is not allowed: write MODULE:FUNCTION, such as mine:check for the function "
                "check in mine.py. Repeat the flag for several."
            )


def named_function(entry: str) -> tuple[str, str]:
    """Splits [NAME=]MODULE:FUNCTION. By default the name is the function's."""
    name, _, function = entry.rpartition("=")
    return name or re.split("[:.]", function)[-1], function
