"""The models of one server: which direction each translates, and loading them."""

import dataclasses
from collections.abc import Sequence

from app.config.serving import ServerOptions
from app.config.settings import Settings
from app.serving.batching import Batcher, Ranked
from app.translation.detection import Detector
from app.translation.documents import Document
from app.translation.memory.lookup import Memory
from app.translation.pipeline import Pipeline, Pipelines
from app.translation.translator import Advance
from data_gen.base.errors import UserError
from data_gen.base.machine import available_cores
from data_gen.corpora.specs import EACH_LANGUAGE
from data_gen.text.languages import Direction
from data_gen.text.segment import Segment

_WARM_UP = "A dog runs. Two <b>men</b> see %s."  # The tag and the placeholder need graphs and scores of their own.


@dataclasses.dataclass(frozen=True, eq=False)
class Served:
    """One direction of one model."""

    pipeline: Pipeline
    memory: Memory | None = None  # In place of the pipeline's own.

    def translate(self, segments: list[Segment], advance: Advance) -> list[Ranked]:
        return self.pipeline.n_best_segments(segments, advance=advance, memory=self.memory)

    def for_document(self, document: Document) -> "Served":
        """Call this before reading its segments. Its finished units are memory too, for itself alone."""
        memory = self.pipeline.memory_for(document)
        return dataclasses.replace(self, memory=memory) if document.finished else self


class Models:
    """Making it checks the runs and reads the glossary. `load` starts the engines."""

    def __init__(self, runs: Sequence[str], settings: Settings) -> None:
        self.served: dict[Direction, Served] = {}
        self._pipelines: list[Pipeline] = []
        paths = [each for each in (settings.given.get("glossary"), *settings.given.get("memory", ())) if each]
        # Many a memory or glossary does not say its languages, so with several runs its path has to.
        if len(runs) > 1 and (shared := next((each for each in paths if EACH_LANGUAGE not in each), None)):
            raise UserError(
                f"{shared} would be used for every run, whatever its languages. "
                "Put {lang} in the path, which stands for each run's target language, as in terms.{lang}.tsv."
            )
        models = [
            Pipelines.open(dataclasses.replace(settings, given={**settings.given, "output_dir": run})) for run in runs
        ]
        targets = [target for each in models for target in {pair.target for pair in each.directions.pairs}]
        if paths and len({*targets}) < len(targets):
            raise UserError("runs with one target language would share a memory or glossary. Serve them apart.")
        for each in models:
            for task in each.tasks:
                self._add(each.of(task))
        self.directions = list(self.served)
        self.keeps_tags = self._pipelines[0].text_path.options.protect
        self.languages = list({each.tag: each for direction in self.directions for each in direction}.values())
        self.detector = Detector([each.runs[0] for each in models], self.languages)

    def _add(self, pipeline: Pipeline) -> None:
        direction = pipeline.direction
        if same := next((each for each in self.served if each.closeness(*direction) == 2), None):
            first, second = (each.trained[0].run.store for each in (self.served[same].pipeline, pipeline))
            raise UserError(f"{first} and {second} both translate {direction}. Give one run for each direction.")
        self._pipelines.append(pipeline)
        self.served[direction] = Served(pipeline)

    def load(self, options: ServerOptions) -> Batcher:
        size = self._pipelines[0].search.decode_batch_size
        lanes = max(each.start(lines_at_once=size * available_cores()).engine.lanes for each in self._pipelines)
        for served in self.served.values():
            served.translate([Segment(_WARM_UP)], lambda _: None)
        return Batcher(
            lambda segments, served, advance: served.translate(segments, advance),
            lanes,
            size,
            options.max_queued_characters,
        )
