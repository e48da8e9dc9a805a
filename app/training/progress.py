"""All that the outer loop knows. It is stored in every checkpoint."""

import dataclasses

from app.inputs.plan import Cursor


@dataclasses.dataclass
class Progress:
    step: int = 0
    cursor: Cursor = dataclasses.field(default_factory=list)  # Empty at the start.
    data_key: str = ""  # What the cursor is a position in.
    epoch: float = 0.0
    minutes: float = 0.0
    restarts: list[int] = dataclasses.field(default_factory=list)  # The steps that training resumed from.
    history_bytes: int = 0

    # Sums since the last `train` event.
    window_loss: float = 0.0
    window_tokens: int = 0
    window_seconds: float = 0.0

    # Only the chief keeps the rest up to date.
    pending: list[int] = dataclasses.field(default_factory=list)  # Steps that wait for a dev score.
    scored_step: int = -1
    basis: str = ""  # What the scores below were measured by.
    best_step: int | None = None
    best_score: float | None = None
    last_gain_score: float | None = None
    evaluations_without_gain: int = 0
    stopped_by: str = ""  # The limit that ended training. A late score must not undo that decision.
    tested: str = ""  # The step and basis of the last test scores.
    test_lines: list[str] = dataclasses.field(default_factory=list)  # Those scores, as they are printed.
