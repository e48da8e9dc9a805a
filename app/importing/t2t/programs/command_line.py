"""One tensor2tensor command line, and the way to run the Lockstep commands that it stands for."""

import contextlib
import dataclasses
import logging
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from app.config.flagfiles import split_arguments
from app.config.general import local_path
from app.config.settings import Parser, Settings, names_of
from app.importing.t2t.folders import Problem
from app.importing.t2t.hparams import typed
from app.importing.t2t.options import DATA_FLAGS, ImportOptions
from app.importing.t2t.programs.flag_tables import DEFAULTS, UNSUPPORTED
from data_gen.errors import UserError

log = logging.getLogger(__name__)

Dispatch = Callable[[Sequence[str]], None]


def spell(command: str, options: Mapping[str, Any]) -> list[str]:
    """The arguments of a Lockstep command. An option that is None is left out."""
    return [command, *Settings({name: value for name, value in options.items() if value is not None}).arguments()]


@dataclasses.dataclass(frozen=True)
class CommandLine:
    given: Mapping[str, Any]  # tensor2tensor's flags.
    native: Mapping[str, Any]  # Lockstep's own flags on the same line, which override the translated ones.
    dispatch: Dispatch

    @classmethod
    def parse(cls, arguments: Sequence[str], parser: Parser, dispatch: Dispatch) -> "CommandLine":
        def takes_value(name: str) -> bool:
            return not isinstance(DEFAULTS[name], bool) if name in DEFAULTS else parser.takes_value(name)

        words, assignments = split_arguments(arguments, takes_value)
        given, others = {}, []
        for each in assignments:
            name, value = each.name, each.value
            if value is None and name not in DEFAULTS and isinstance(DEFAULTS.get(name.removeprefix("no")), bool):
                name, value = name.removeprefix("no"), "false"
            if name not in DEFAULTS:
                others.append(f"--{name}" if value is None else f"--{name}={value}")
            elif value is None and takes_value(name):
                raise UserError(f"{each.place}--{name} needs a value: --{name}=VALUE.")
            elif value not in ("", "None"):  # As flags_t2t.txt writes a flag that is not set.
                flag = f"{each.place}--{name}"
                given["problem" if name == "problems" else name] = typed(flag, value or "true", DEFAULTS[name])
        native = parser.parse(others)[1].given
        if words:
            raise UserError(f"unexpected argument {words[0]!r}. Write flags as --name=value.")
        for name, (default, remedy) in UNSUPPORTED.items():
            if given.get(name, default) != default:
                raise UserError(f"--{name}={given[name]} is not supported. {remedy}.")
        return cls(given, native, dispatch)

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, DEFAULTS[name])

    def path(self, name: str, purpose: str) -> Path:
        return local_path(name, self[name], purpose)

    @property
    def problem(self) -> Problem | None:
        return Problem(self["problem"]) if self["problem"] else None

    def device_options(self) -> dict[str, Any]:
        return {"device": "cpu"} if self["worker_gpu"] == 0 else {"num_replicas": self.given.get("worker_gpu")}

    def run(self, command: str, options: Mapping[str, Any]) -> None:
        """Prints a Lockstep command and runs it, with those of Lockstep's own flags that are meant for it."""
        for_import = {*names_of(ImportOptions), *DATA_FLAGS}
        if command == "import_t2t":
            own = {name: value for name, value in self.native.items() if name in for_import}
        else:
            skipped = for_import.difference(DATA_FLAGS if command in ("train", "datagen") else ())
            own = {name: value for name, value in self.native.items() if name not in skipped}
        rest = {name: value for name, value in options.items() if name not in own}
        arguments = [*spell(command, rest), *Settings(own).arguments()]
        log.info("Running: lockstep %s", shlex.join(arguments))
        # An import's summary goes to stderr, so that stdout holds only the results of the command that follows.
        with contextlib.redirect_stdout(sys.stderr if command == "import_t2t" else sys.stdout):
            self.dispatch(arguments)
