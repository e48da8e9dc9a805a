"""`t2t-trainer --schedule=evaluate`, which scores a model on the dev shard of `--problem`."""

import tempfile
from pathlib import Path

from app.config.general import local_path
from app.importing.t2t.data_folder import DataFolder
from app.importing.t2t.programs.command_line import CommandLine
from app.importing.t2t.programs.originals import as_run
from data_gen.errors import UserError
from data_gen.vocabulary import load_vocabulary


def evaluator(line: CommandLine, model: Path) -> None:
    with as_run(line, model) as run, tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        dev = _dev_text(line, Path(scratch))
        line.run("evaluate", {"output_dir": run, "checkpoint": "last", "dev": dev, **line.device_options()})


def _dev_text(line: CommandLine, scratch: Path) -> str | None:
    """The dev shard as a corpus in `scratch`. Without one, `evaluate` takes the run's own sets."""
    if not (line["data_dir"] and line.problem) or line.native.keys() & {"dev", "test"}:
        return None
    folder = DataFolder(line.path("data_dir", "the folder of the dev shard"))
    if not folder.problems():
        return None
    if not folder.shards(line.problem, "dev"):
        raise UserError(f"{folder.path} has no {line.problem.base}-dev shard. Check --problem and --data_dir.")
    named = line.native.get("vocab_file")
    if not (file := local_path("vocab_file", named) if named else folder.vocabulary_file(line.problem)):
        raise UserError(f"{folder.path} has no vocabulary (vocab.*). Give the problem's as --vocab_file.")
    from app.importing.t2t.shards import Shards  # Every command imports this module, and few read shards.

    (dev,) = Shards(folder, line.problem, load_vocabulary(file)).dev_sets()
    sides = {scratch / "source": dev.sources, scratch / "reference": dev.references[0]}
    for path, lines in sides.items():
        path.write_bytes("".join(f"{text}\n" for text in lines).encode())
    return ",".join(map(str, sides))
