"""Parses the flags, runs one command, and turns errors into exit codes."""

import contextlib
import errno
import faulthandler
import importlib.metadata
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from absl import app, flags

from app import commands
from app.cluster.children import Failure
from app.cluster.exits import Terminated, raise_on_stop_signals
from app.config.general import GeneralOptions
from app.config.settings import nearest_name
from app.importing.t2t.programs.dispatch import is_tensor2tensor, run_program
from app.importing.t2t.programs.originals import refuse_originals
from app.runtime.process import discard_output, open_closed_streams, prepare_process
from data_gen.base.errors import RETRY, Interrupted, RunFailure, TemporaryError, UserError
from data_gen.base.extras import needing_the_trainer
from data_gen.corpora.in_memory import with_keywords
from data_gen.storage import mounts
from data_gen.storage.copies import remove_copies, with_urls

log = logging.getLogger("app")

_CHANGE_TRANSLATIONS = {"ensemble", "glossary", "memory", "placeholder", "sampling", "min_confidence", "source_tag"}
_USER_ERRNOS = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.EROFS, errno.ENAMETOOLONG)


def _dispatch(arguments: Sequence[str]) -> None:
    known = commands.all_commands()
    if not arguments or arguments[0] == "help":
        arguments = ["--help", *arguments[1:]]
    words, settings = commands.parser().parse(arguments)
    name = words[0] if words else "train"
    if name not in known:
        nearest = nearest_name(name, known)
        remedy = f"Did you mean {nearest}?" if nearest else f"Choose from {', '.join(sorted(known))}."
        raise UserError(f"unknown command {name!r}. {remedy}")
    command, general = known[name], settings.section(GeneralOptions)
    if len(words) > 1:
        if not hasattr(command, "POSITIONAL"):
            raise UserError(f"unexpected argument {words[1]!r}. Write flags as --name=value.")
        settings = settings.with_typed(command.POSITIONAL, words[1:])
    if general.version:
        for package in ("lockstep-mt", "tensorflow", "keras", "sacrebleu"):
            print(package, _version(package))
    elif general.helpfull:
        print(commands.describe(name, command))
    elif general.help and not words:
        print(commands.overview())
    elif general.help:
        print(commands.describe(name, command, full=False))
    else:
        prepare_process(general.verbose)
        commands.check_flags(command, settings)
        if unused := sorted(settings.typed - commands.flags_of(command)):
            if lost := sorted({*unused} & _CHANGE_TRANSLATIONS):
                raise UserError(
                    f"{name} does not use --{lost[0]}, so its result would not be what you ask for. Remove it."
                )
            log.warning("%s does not use --%s.", name, ", --".join(unused))
        for each in (each for each in settings.replaced if each.name in commands.flags_of(command)):
            log.info(
                "%s--%s=%s is not used: a list that is given again replaces it.", each.place, each.name, each.value
            )
        if name != "import_t2t":
            refuse_originals(settings.given)
        command.run(settings)
    sys.stdout.flush()


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "is not installed under this name"


def run(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit code."""
    try:
        with mounts.outages_as_temporary(), needing_the_trainer():
            if is_tensor2tensor(arguments):
                run_program(arguments, commands.parser(), _dispatch)
            else:
                _dispatch(arguments)
    except SystemExit as request:
        return int(request.code or 0)
    except UserError as error:
        return _end(str(error), 2)
    except RunFailure as error:
        return _end(str(error), 1)
    except TemporaryError as error:
        return _end(str(error), RETRY)
    except Interrupted as error:
        return _end(str(error), error.code, label="")
    except KeyboardInterrupt:
        return _end("Interrupted.", 128 + signal.SIGINT, label="")
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would complain again when it flushes at exit.
        discard_output(sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return _end(f"the disk is full ({error}). Free some space and run the command again.", 1)
        if error.errno in _USER_ERRNOS:
            remedy = mounts.ownership(error) or " Check the path and its permissions."
            return _end(f"{error.filename}: {error.strerror}.{remedy}", 2)
        raise
    return 0


def _end(message: str, code: int, label: str = "Error: ") -> int:
    message = with_keywords(with_urls(message))
    print(label + message, file=sys.stderr)
    Failure(code, message).tell_parent()
    return code


def _own_flags(argv: list[str]) -> list[str]:
    """Keeps absl's global flags out of the way: Lockstep's are generated and parsed in `_dispatch`."""
    flags.FLAGS.mark_as_parsed()
    return argv[1:]


def _run_and_leave(arguments: Sequence[str]) -> NoReturn:
    try:
        open_closed_streams()
        faulthandler.enable(2, all_threads=False)  # A crash in native code would otherwise leave no trace.
        raise_on_stop_signals()
        # A script's background job starts with SIGINT ignored. `serve &` should end on it as `train &` does.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        code = run(arguments)
    except Terminated as stop:
        remove_copies()
        # Everything is cleaned up. Dying of the signal tells the parent why the command ended.
        signal.signal(stop.args[0], signal.SIG_DFL)
        signal.raise_signal(stop.args[0])
        code = 128 + stop.args[0]  # A container's first process outlives that.
    except Exception as error:
        traceback.print_exc()
        code = 1
        Failure(code, f"{type(error).__name__}: {error}").tell_parent()
    remove_copies()
    if "tensorflow" not in sys.modules:
        sys.exit(code)
    # TensorFlow takes seconds to shut down, and hangs in it when a peer is gone. Every file is closed by now.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(code)


def main() -> None:
    app.run(_run_and_leave, flags_parser=_own_flags)


if __name__ == "__main__":
    main()
