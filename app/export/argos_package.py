"""An `.argosmodel` for each direction: the zip archive that Argos Translate and LibreTranslate install."""

import json
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import sentencepiece

from app.config.decoding import SearchOptions
from app.engines.ctranslate2_engine import piece_names
from app.export.argos_sentences import sentence_model
from app.export.ctranslate2_spec import write_model
from app.export.source import Source
from data_gen.base.errors import UserError
from data_gen.text.directions import Directions, Task
from data_gen.text.languages import Direction, Language
from data_gen.text.lines import normalise
from data_gen.vocabulary import tag_token
from data_gen.vocabulary.pretrained import PretrainedVocabulary

_SEARCH = {"beam_size": 4, "length_penalty": 0.2, "max_batch_size": 64}  # Argos's own, whatever the package.
_LEAST_LENGTH = 0.8  # Of what the run writes.


class ArgosExport:
    def __init__(self, source: Source, folder: Path, quantization: str) -> None:
        self._source, self._quantization, run = source, quantization, source.run
        vocabulary = run.vocabulary
        is_pretrained = isinstance(vocabulary, PretrainedVocabulary)
        tokenizer = vocabulary.definition.source.model if is_pretrained else vocabulary.content  # type: ignore[attr-defined]
        self._tokenizer = sentencepiece.SentencePieceProcessor(model_proto=tokenizer)
        names, codes = piece_names(vocabulary.target), _codes(Directions(source.searches).languages)
        self._forced = {
            way: [names[token] for token in vocabulary.towards(way).target.prefix] for way in source.searches
        }
        # --source_tag is for its own direction.
        self._tasks = [source.task if way == source.direction else Task(way) for way in source.searches]
        starts = {task.direction: self._start_of(task) for task in self._tasks}
        self._packages = {
            way: folder / f"translate-{codes[way.source]}_{codes[way.target]}.argosmodel" for way in starts
        }
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            write_model(source.trained, Path(scratch), quantization, never=vocabulary.banned_ids)
            files = {f"model/{file.name}": file.read_bytes() for file in sorted(Path(scratch).iterdir())}
        files |= {"sentencepiece.model": tokenizer, "minisbd/sentences.onnx": sentence_model()}
        for way, start in starts.items():
            # Argos puts nothing before a source, but CTranslate2 can put one token there.
            config = json.loads(files["model/config.json"]) | (
                {"add_source_bos": True, "bos_token": start} if start else {}
            )
            own = {"model/config.json": json.dumps(config), "metadata.json": json.dumps(self._metadata(way, codes))}
            with zipfile.ZipFile(self._packages[way], "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in (files | own).items():
                    archive.writestr(f"{self._packages[way].stem}/{name}", content)
        self.facts = {
            "quantization": quantization,
            "packages": [path.name for path in self._packages.values()],
            "codes": [codes[each] for each in source.direction],
        }

    def translate(self, lines: Sequence[str], task: Task) -> list[str]:
        """As Argos translates a sentence. It turns each underscore into a space."""
        return [normalise(text.replace("_", " ")) for text in self._search(lines, task.direction, **_SEARCH)]

    def check(self) -> str:
        """Compares the model in the package, through Argos's tokenizer, with its source."""
        source = self._source
        lines, targets = zip(*source.probes, strict=True)
        names = piece_names(source.run.vocabulary.target)
        forced = self._forced[source.direction]
        pieces = [[*forced, *(names[token] for token in ids)] for ids in source.run.vocabulary.target.encode(targets)]
        results = self._model(source.direction).score_batch(self._encode(lines), pieces, max_batch_size=32)
        # Argos cannot forbid a token, so the model itself gives such a token's probability to the others.
        exact = self._quantization == "float32" and not source.run.vocabulary.banned_ids
        found = source.agreement([np.array(each.log_probs[len(forced) :]) for each in results]).checked(exact)
        for task in self._tasks:
            if source.searches[task.direction].alpha > SearchOptions.alpha:
                self._require_length([line for line, _ in source.pairs(task.direction)], task)
        return found

    def _require_length(self, lines: Sequence[str], task: Task) -> None:
        """A weak model leaves much out without its tuned search."""
        own = sum(len(best.text) for best, *_ in self._source.translator(task).translate(lines))
        if (length := sum(map(len, self.translate(lines, task)))) < _LEAST_LENGTH * own:
            raise UserError(
                "--format=argos cannot hold this run's search: with that of Argos, it writes only "
                f"{length / own:.0%} as much from {task.direction}. Give --format=ctranslate2, or accept that with "
                "--alpha=0.2."
            )

    def _start_of(self, task: Task) -> str | None:
        """The token that the model needs before a source."""
        run = self._source.run
        side, tag = run.vocabulary.towards(task.direction).source, run.directions.source_tag(task)
        ids = [*side.prefix, *(side.encode([tag_token(tag)])[0] if tag else ())]
        for name, pieces in (
            ("source", [piece_names(side)[token] for token in ids]),
            ("translation", self._forced[task.direction]),
        ):
            if len(pieces) > 1:
                raise UserError(
                    f"--format=argos cannot hold this model: it needs {' '.join(pieces)} before each {name}, and Argos "
                    "can put only one token there. Give --format=ctranslate2: `serve` has LibreTranslate's API."
                )
        return piece_names(side)[ids[0]] if ids else None

    def _metadata(self, direction: Direction, codes: dict[Language, str]) -> dict[str, Any]:
        # No package of Argos's own index has a higher version, so an update does not replace this one.
        metadata = {
            "package_version": "1000",
            "argos_version": "1.11.0",
            "target_prefix": "".join(self._forced[direction]),
        }
        for side, language in zip(("from", "to"), direction, strict=True):
            metadata |= {f"{side}_code": codes[language], f"{side}_name": language.english_name}
        return metadata

    def _model(self, direction: Direction) -> Any:
        with zipfile.ZipFile(self._packages[direction]) as archive:
            files = {Path(name).name: archive.read(name) for name in archive.namelist() if "/model/" in name}
        return ctranslate2.Translator(str(direction), files=files)

    def _encode(self, lines: Sequence[str]) -> list[list[str]]:
        return self._tokenizer.encode(list(lines), out_type=str)

    def _search(self, lines: Sequence[str], direction: Direction, **options: Any) -> list[str]:
        forced = self._forced[direction]
        prefixes = [forced] * len(lines) if forced else None
        results = self._model(direction).translate_batch(self._encode(lines), target_prefix=prefixes, **options)
        return [self._tokenizer.decode_pieces(each.hypotheses[0][len(forced) :]).replace("▁", " ") for each in results]


def _codes(languages: Sequence[Language]) -> dict[Language, str]:
    """Varieties of one language keep their whole tags."""
    short = list(map(_code, languages))
    return {
        each: code if short.count(code) == 1 else each.tag.lower() for each, code in zip(languages, short, strict=True)
    }


def _code(language: Language) -> str:
    """ISO 639, but for two codes of Argos's own."""
    if language.iso639 == "zh" and language.script == "Hant":
        return "zt"
    return "pb" if language.tag == "pt-BR" else language.iso639 or language.tag.lower()
