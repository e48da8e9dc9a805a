"""A CTranslate2 model with its run's record and vocabulary, which Lockstep takes in place of the run."""

from collections.abc import Sequence
from pathlib import Path

from app.config.decoding import BARE_MODEL
from app.config.settings import Settings
from app.engines.ctranslate2_engine import patience_for, piece_names
from app.export.ctranslate2_spec import positions_for, write_model
from app.export.source import GREEDY, Agreement, Source
from app.runs.exported import Export
from app.runs.trained_model import TrainedModel
from app.translation import detection
from app.translation.pipeline import Pipelines
from data_gen.storage.atomic import write_json
from data_gen.text.directions import Task
from data_gen.vocabulary import Vocabulary
from data_gen.vocabulary.pretrained import PretrainedVocabulary


class CTranslate2Export:
    def __init__(self, source: Source, folder: Path, quantization: str) -> None:
        self._source, self._quantization = source, quantization
        run, vocabulary = source.run, source.vocabulary
        write_model(source.trained, folder, quantization)
        _write_vocabulary(folder, vocabulary)
        write_json(folder / detection.LETTERS_FILE, detection.letter_counts(run))
        checkpoint, sha256 = source.trained.checkpoint, source.trained.sha256
        Export.describe_folder(folder, run.record, source.searches, checkpoint, sha256, positions_for(run))
        self._loaded = [TrainedModel.open(folder, "best")]
        self._pipelines = Pipelines(self._loaded, Settings({} if source.text_path else vars(BARE_MODEL)))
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
        return self._pipelines.of(task).translate(lines)

    def check(self) -> str:
        """Compares the model as it was loaded back with its source, and says what was found."""
        return self.agreement().checked(exact=self._quantization == "float32")

    def agreement(self) -> Agreement:
        source, translator = self._source, Pipelines(self._loaded, Settings(GREEDY)).translator(self._source.task)
        lines, targets = zip(*source.probes, strict=True)
        scores = [each.log_probabilities for each in translator.score(lines, targets)]
        texts = [best.text for best, *_ in translator.translate(lines)]
        return source.agreement(scores, texts)


def _write_vocabulary(folder: Path, vocabulary: Vocabulary) -> None:
    (folder / vocabulary.filename).write_bytes(vocabulary.content)
    if isinstance(vocabulary, PretrainedVocabulary):  # For callers without Lockstep.
        source = vocabulary.definition.source
        target = vocabulary.definition.target or source
        (folder / "source.spm").write_bytes(source.model)
        (folder / "target.spm").write_bytes(target.model)
        write_json(folder / "special_tokens.json", target.special)
