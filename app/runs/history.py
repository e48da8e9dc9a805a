"""`metrics.jsonl`: one JSON object a line, each with `event` and `step`."""

import json
import os
from pathlib import Path
from typing import Any

Event = dict[str, Any]


class History:
    def __init__(self, run_dir: Path) -> None:
        self.path = run_dir / "metrics.jsonl"

    def append(self, event: Event) -> None:
        with self.path.open("ab") as file:
            file.write(json.dumps(event, ensure_ascii=False).encode() + b"\n")

    def commit(self) -> int:
        """Flushes the history to disk and returns its length, for a checkpoint to keep."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def rewind(self, length: int) -> None:
        """Forgets what was written after a checkpoint, since those steps are about to be taken again."""
        if self.path.exists() and self.path.stat().st_size > length:
            os.truncate(self.path, length)

    def read(self) -> list[Event]:
        """Every whole event. A live run may be in the middle of its last line."""
        events = []
        for line in self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []:
            try:
                events.append(json.loads(line))
            except ValueError:
                continue
        return [event for event in events if isinstance(event, dict) and "event" in event and "step" in event]
