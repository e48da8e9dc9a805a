"""The models of one server: which direction each translates, and loading them."""

import dataclasses
from collections.abc import Sequence

from app.config.serving import ServerOptions
from app.config.settings import Settings
from app.serving.batching import Batcher, Ranked
from app.translation.detection import Detector
from app.translation.directions import named_languages
from app.translation.pipeline import Pipeline
from app.translation.translator import Advance
from data_gen.base.errors import UserError
from data_gen.base.machine import available_cores
from data_gen.text.directions import Task
from data_gen.text.languages import Direction
from data_gen.text.segment import Segment

_WARM_UP = "A dog runs. Two <b>men</b> see %s."  # The tag and the placeholder need graphs and scores of their own.


@dataclasses.dataclass(frozen=True)
class _Served:
    pipeline: Pipeline
    tag: str | None


class Models:
    """Making it checks the runs and reads the glossary. `load` starts the engines."""

    def __init__(self, runs: Sequence[str], settings: Settings) -> None:
        self._served: dict[Direction, _Served] = {}
        self._pipelines = [
            Pipeline.open(dataclasses.replace(settings, given={**settings.given, "output_dir": run})) for run in runs
        ]
        for pipeline in self._pipelines:
            self._add(pipeline, pipeline.direction, pipeline.tag())
            own = pipeline.trained[0].run.directions
            for way in () if named_languages(settings) else own[1:]:
                if way != pipeline.direction and all(way in each.run.directions for each in pipeline.trained):
                    self._add(pipeline, way, own.source_tag(Task(way)))
        self.directions = list(self._served)
        self.keeps_tags = self._pipelines[0].text_path.options.protect
        self.languages = list({each.tag: each for direction in self.directions for each in direction}.values())
        self.detector = Detector([each.trained[0].run for each in self._pipelines], self.languages)

    def _add(self, pipeline: Pipeline, direction: Direction, tag: str | None) -> None:
        if same := next((each for each in self._served if each.closeness(*direction) == 2), None):
            first, second = (each.trained[0].run.store for each in (self._served[same].pipeline, pipeline))
            raise UserError(f"{first} and {second} both translate {direction}. Give one run for each direction.")
        pipeline.text_path.towards(direction)  # Reads the glossary, which may be refused.
        self._served[direction] = _Served(pipeline, tag)

    def load(self, options: ServerOptions) -> Batcher:
        size = self._pipelines[0].search.decode_batch_size
        lanes = max(each.start(lines_at_once=size * available_cores()).engine.lanes for each in self._pipelines)
        for direction in self.directions:
            self._translate([Segment(_WARM_UP)], direction, lambda _: None)
        return Batcher(self._translate, lanes, size, options.max_queued_characters)

    def _translate(self, segments: list[Segment], direction: Direction, advance: Advance) -> list[Ranked]:
        served = self._served[direction]
        return served.pipeline.n_best_segments(segments, served.tag, advance=advance)
