"""The models of one server: which direction each translates, and loading them."""

import dataclasses
from collections.abc import Sequence

from app.config.general import CheckpointOptions, store_at
from app.config.serving import ServerOptions
from app.config.settings import Settings
from app.runs.trained_model import TrainedModel
from app.serving.batching import Batcher, Ranked
from app.translation.detection import Detector
from app.translation.directions import named_languages
from app.translation.documents import Document
from app.translation.memory.lookup import Memory
from app.translation.pipeline import Pipeline
from app.translation.translator import Advance
from data_gen.base.errors import UserError
from data_gen.base.machine import available_cores
from data_gen.text.directions import Task
from data_gen.text.languages import Direction
from data_gen.text.segment import Segment

_WARM_UP = "A dog runs. Two <b>men</b> see %s."  # The tag and the placeholder need graphs and scores of their own.


@dataclasses.dataclass(frozen=True, eq=False)
class Served:
    """One direction of one model."""

    pipeline: Pipeline
    tag: str | None
    memory: Memory | None = None  # In place of the pipeline's own.

    def translate(self, segments: list[Segment], advance: Advance) -> list[Ranked]:
        return self.pipeline.n_best_segments(segments, self.tag, advance=advance, memory=self.memory)

    def for_document(self, document: Document) -> "Served":
        """Call this before reading its segments. Its finished units are memory too, for itself alone."""
        memory = self.pipeline.memory_for(document, self.tag)
        return dataclasses.replace(self, memory=memory) if document.finished else self


class Models:
    """Making it checks the runs and reads the glossary. `load` starts the engines."""

    def __init__(self, runs: Sequence[str], settings: Settings) -> None:
        self.served: dict[Direction, Served] = {}
        self._pipelines = [_open(run, settings, is_alone=len(runs) == 1) for run in runs]
        targets = {each.direction.target for each in self._pipelines}
        if len(targets) < len(runs) and (settings.given.get("glossary") or settings.given.get("memory")):
            raise UserError("runs with one target language would share a memory or glossary. Serve them apart.")
        for pipeline in self._pipelines:
            self._add(pipeline, pipeline.direction, pipeline.tag())
            own = pipeline.trained[0].run.directions
            for way in () if named_languages(settings) else own[1:]:
                if way != pipeline.direction and all(way in each.run.directions for each in pipeline.trained):
                    self._add(pipeline, way, own.source_tag(Task(way)))
        self.directions = list(self.served)
        self.keeps_tags = self._pipelines[0].text_path.options.protect
        self.languages = list({each.tag: each for direction in self.directions for each in direction}.values())
        self.detector = Detector([each.trained[0].run for each in self._pipelines], self.languages)

    def _add(self, pipeline: Pipeline, direction: Direction, tag: str | None) -> None:
        if same := next((each for each in self.served if each.closeness(*direction) == 2), None):
            first, second = (each.trained[0].run.store for each in (self.served[same].pipeline, pipeline))
            raise UserError(f"{first} and {second} both translate {direction}. Give one run for each direction.")
        pipeline.text_path.towards(direction)  # Reads the glossary, which may be refused.
        self.served[direction] = Served(pipeline, tag)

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


def _open(run: str, settings: Settings, is_alone: bool) -> Pipeline:
    """Many a memory or glossary does not say its languages, so with several runs its path has to."""
    given = {**settings.given, "output_dir": run}
    glossary, memories = given.get("glossary"), given.get("memory", ())
    if not is_alone and (glossary or memories):
        if shared := next((each for each in (glossary, *memories) if each and "{lang}" not in each), None):
            raise UserError(
                f"{shared} would be used for every run, whatever its languages. "
                "Put {lang} in the path, which stands for each run's target language, as in terms.{lang}.tsv."
            )
        model = TrainedModel.open(store_at("runs", run), settings.section(CheckpointOptions).checkpoint)
        target = model.run.directions[0].target
        given["glossary"] = glossary and glossary.replace("{lang}", target)
        given["memory"] = tuple(each.replace("{lang}", target) for each in memories)
    return Pipeline.open(dataclasses.replace(settings, given=given))
