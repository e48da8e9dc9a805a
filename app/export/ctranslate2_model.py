"""A CTranslate2 model with its run's record and vocabulary, which Lockstep takes in place of the run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from app.config.decoding import BARE_MODEL
from app.config.settings import Settings
from app.engines.ctranslate2_engine import patience_for, piece_names
from app.export.ctranslate2_spec import positions_for, write_model
from app.export.source import GREEDY, Agreement, Source
from app.runs.exported import Export
from app.runs.trained_model import TrainedModel
from app.translation import detection
from app.translation.pipeline import Pipeline
from data_gen.storage.atomic import write_json
from data_gen.text.directions import Task
from data_gen.vocabulary import Vocabulary
from data_gen.vocabulary.pretrained import PretrainedVocabulary


class CTranslate2Export:
    def __init__(self, source: Source, folder: Path, quantization: str) -> None:
        self._source, self._folder, self._quantization = source, folder, quantization
        run, vocabulary = source.run, source.run.vocabulary
        write_model(source.trained, folder, quantization)
        _write_vocabulary(folder, vocabulary)
        write_json(folder / detection.LETTERS_FILE, detection.letter_counts(run))
        checkpoint, sha256 = source.trained.checkpoint, source.trained.sha256
        Export.describe_folder(folder, run.record, source.search, checkpoint, sha256, positions_for(run))
        sources, targets = piece_names(vocabulary.source), piece_names(vocabulary.target)
        self.facts = {
            "quantization": quantization,
            "positions": positions_for(run),
            "patience": patience_for(source.search),
            "source_prefix": [sources[token] for token in vocabulary.source.prefix],
            "target_prefix": [targets[token] for token in vocabulary.target.prefix],
            "banned": [[targets[token]] for token in vocabulary.banned_ids],
            "text_path": source.text_path,
            "eos": targets[vocabulary.eos_id],
        }

    def translate(self, lines: Sequence[str], task: Task) -> list[str]:
        """As `evaluate` does."""
        pipeline = self._pipeline({} if self._source.text_path else vars(BARE_MODEL))
        return pipeline.translate(lines, self._source.run.directions.source_tag(task))

    def check(self) -> str:
        """Compares the model as it was loaded back with its source, and says what was found."""
        return self.agreement().checked(exact=self._quantization == "float32")

    def agreement(self) -> Agreement:
        source, translator = self._source, self._pipeline(GREEDY).start()
        lines, targets = zip(*source.probes, strict=True)
        scores = [each.log_probabilities for each in translator.score(lines, targets, source.tag)]
        texts = [best.text for best, *_ in translator.translate(lines, tag=source.tag)]
        return source.agreement(scores, texts)

    def _pipeline(self, flags: dict[str, Any]) -> Pipeline:
        return Pipeline([TrainedModel.open(self._folder, "best")], Settings(flags))


def _write_vocabulary(folder: Path, vocabulary: Vocabulary) -> None:
    (folder / vocabulary.filename).write_bytes(vocabulary.content)
    if isinstance(vocabulary, PretrainedVocabulary):  # For callers without Lockstep.
        source = vocabulary.definition.source
        target = vocabulary.definition.target or source
        (folder / "source.spm").write_bytes(source.model)
        (folder / "target.spm").write_bytes(target.model)
        write_json(folder / "special_tokens.json", target.special)
