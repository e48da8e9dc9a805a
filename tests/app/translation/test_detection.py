import json

import pytest

from app.translation.detection import LETTERS_FILE, Detector, letter_counts
from data_gen.base.errors import UserError
from data_gen.dataset import EvalSet
from data_gen.text.languages import Direction, Language
from data_gen.text.lines import read_lines
from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.corpora import shared_data
from tests.untrained_runs import empty_run

SMALL = ("bzd", "shp", "gn", "aym", "cni", "nah", "oto")


def run_for(path, source, target):
    return empty_run(path, TokenListVocabulary(["<pad>", "<EOS>", "a"]), {"source_lang": source, "target_lang": target})


def american(language, name):
    return list(read_lines(shared_data("americasnlp") / language / f"{name}.gz"))


def share_right(detector, lines):
    right = [detector.ranked(line)[0][0] == language for language, own in lines.items() for line in own[:100]]
    return sum(right) / len(right)


def test_widely_written_languages_need_no_sets(tmp_path):
    lines = {each: list(read_lines(shared_data("multi30k") / f"val.{each}.gz")) for each in ("en", "de", "fr")}
    assert share_right(Detector([run_for(tmp_path, "en", "de")], list(map(Language, lines))), lines) >= 0.99


def test_other_languages_are_known_from_the_sets_of_their_runs_or_from_an_export(tmp_path):
    runs = [run_for(tmp_path / each, "es", each) for each in SMALL]
    for run, each in zip(runs, SMALL, strict=True):
        dev = EvalSet(
            "dev", american(each, "dev.es")[:300], [american(each, f"dev.{each}")[:300]], Direction.of("es", each)
        )
        run.write_sets([dev], [])
    exported = run_for(tmp_path / "export", "es", "bzd")
    (exported.path / LETTERS_FILE).write_text(json.dumps(letter_counts(runs[0])))
    lines = {each: american(each, f"test.{each}") for each in SMALL} | {"es": american("bzd", "test.es")}
    assert share_right(Detector([exported, *runs[1:]], list(map(Language, lines))), lines) >= 0.97


def test_a_language_that_nothing_describes_is_not_guessed(tmp_path):
    es, bzd = Direction.of("es", "bzd")
    detector = Detector([run_for(tmp_path, es, bzd)], [es, bzd])
    assert detector.among("Hola.", [es]) == (es, 0)
    with pytest.raises(UserError, match="cannot be detected"):
        detector.among("Hola.", [es, bzd])
