"""Each family against transformers: on the way in, and on the way back out."""

import re

import msgspec
import numpy as np
import pytest

from app.config.decoding import SearchOptions
from app.config.pretrained import PrefixOptions
from app.export.ctranslate2_model import CTranslate2Export
from app.export.exporting import model_card, write_export
from app.export.huggingface_model import HuggingFaceExport
from app.export.huggingface_tokenizer import in_tokenizers_order, write_tokenizer
from app.export.source import Source
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.importing import read_model
from app.model.positions import relative_bias
from app.runs.directory import Run
from app.runs.trained_model import TrainedModel
from data_gen.base.errors import UserError
from data_gen.build.encoding import BulkEncoder
from data_gen.dataset import EvalSet
from data_gen.text.directions import Task
from data_gen.vocabulary.pretrained import PretrainedVocabulary
from data_gen.vocabulary.sentence_piece import parse_model
from tests.corpora import EN_DE
from tests.huggingface_models import BUILDERS, PAIRS, Judge

GREEDY = SearchOptions(beam_size=1, min_length=0)
TASK = "translate English to German: "
PREFIXES = {"t5": TASK, "mt5": TASK, "madlad": "<2de> ", "marian": ">>deu<< "}
# Characters that the tokenizers normalise, and some that they lack.
SOURCES, TARGETS = zip(*PAIRS[:5], ("The ﬁrst ｄog ☃☃ sleeps… ü", "Der Hund\u00a0schläft ☃ ½."), strict=True)
SCORES = {"bleu": 0, "chrf": 0, "length_ratio": 1, "signature": ""}


def imported(model, path):
    read_model(ModelFiles(str(model)), {}, PrefixOptions()).write_to(Run(path))
    return Source(
        TrainedModel.open(path, "best"),
        {EN_DE: GREEDY},
        Task(EN_DE),
        [EvalSet("dev", list(SOURCES), [list(TARGETS)], EN_DE)],
    )


def stored_ids(vocabulary):
    """As a dataset holds them."""
    sides = (
        BulkEncoder(vocabulary).encode(list(SOURCES), vocabulary.source),
        BulkEncoder(vocabulary).encode(list(TARGETS)),
    )
    return tuple([row.tolist() for row in np.split(ids, np.cumsum(lengths)[:-1])] for ids, lengths in sides)


def card_example(card, folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], names := {})
    return names["translate"]


class Case:
    def __init__(self, kind, model, folder):
        self.kind, self.model, self.source = kind, model, imported(model, folder)
        translator = self.source.translator(search=GREEDY)
        self.source.translator = lambda *_, **__: translator  # Traced once for all tests.
        self.scores = [each.log_probabilities for each in translator.score(SOURCES, TARGETS)]
        self.texts = [best.text for best, *_ in translator.translate(SOURCES)]

    def assert_equal_in_transformers(self, folder):
        judge = Judge(folder, PREFIXES.get(self.kind, ""))
        assert stored_ids(self.source.run.vocabulary) == judge.ids(SOURCES, TARGETS)
        expected = np.concatenate(judge.log_probabilities(SOURCES, TARGETS))
        np.testing.assert_allclose(np.concatenate(self.scores), expected, atol=1e-3)
        assert self.texts == judge.greedy(SOURCES) and len(set(self.texts)) > 1


@pytest.fixture(scope="module", params=BUILDERS)
def case(request, published, tmp_path_factory):
    return Case(request.param, published(request.param), tmp_path_factory.mktemp("run"))


def test_an_import_gives_the_ids_scores_and_text_of_transformers(case):
    case.assert_equal_in_transformers(case.model)


def test_the_export_loads_in_transformers_and_keeps_the_base_models_name_and_licence(case, tmp_path, monkeypatch):
    write_export(case.source, "huggingface", "float32", tmp_path, lambda *_: SCORES)
    case.assert_equal_in_transformers(tmp_path)
    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert ModelFiles(str(tmp_path)).card()["license"] == "cc-by-nc-4.0" and f"`{case.kind}`" in card
    assert "bare model" in card
    # The folder's own settings name the languages. Its length limit is longer than Lockstep's.
    (tmp_path / "generation_config.json").write_text(
        re.sub(r'"max_length": \d+', '"max_length": 90', (tmp_path / "generation_config.json").read_text())
    )
    (text,) = card_example(card, tmp_path, monkeypatch)(list(SOURCES[:1]))
    assert " ".join(text.split()).startswith(case.texts[0])


def test_the_export_tells_transformers_of_a_ban_on_repeats(case, tmp_path, monkeypatch):
    from transformers import GenerationConfig

    monkeypatch.setitem(case.source.searches, EN_DE, SearchOptions(no_repeat=3))
    HuggingFaceExport(case.source, tmp_path)
    assert GenerationConfig.from_pretrained(tmp_path).no_repeat_ngram_size == 3


def test_ctranslate2_gives_the_same_scores_and_text(case, tmp_path, monkeypatch):
    export = CTranslate2Export(case.source, tmp_path, "float32")
    found = export.agreement()
    assert found.largest_gap < 1e-3 and found.same_text == found.pairs == len(SOURCES)
    card = model_card("ctranslate2", case.source, scores=[], check="", **export.facts)
    texts = card_example(card, tmp_path, monkeypatch)([*SOURCES, ""])
    assert [" ".join(text.split()) for text in texts] == [*case.texts, ""]


def test_a_character_that_the_vocabulary_lacks_gets_one_warning(case, monkeypatch):
    from app.translation import translator as module

    warnings, translator = [], Source.translator(case.source, search=GREEDY)  # The shared one has given its warning.
    monkeypatch.setattr(module.log, "warning", lambda text, line: warnings.append(line))
    monkeypatch.setattr(translator.engine, "search", lambda sources, *_: [[] for _ in sources])
    translator.translate(["a dog", "a ᚠ dog", "ᚢ"])
    assert warnings == ["ᚠ"]


def test_special_tokens_are_never_text(case):
    vocabulary = case.source.run.vocabulary
    for side, table in ((vocabulary.source, vocabulary.definition.source),):
        special = [table.pieces.index(piece) for piece in table.special]
        assert len(special) >= 3 and side.decode([special]) == [""]
        assert set(side.encode([" ".join(table.special)])[0]) & set(special) <= {side.unknown_id}


@pytest.mark.parametrize("kind", ["t5", "marian", "m2m_100", "nllb"])
def test_a_vocabulary_that_gained_and_lost_pieces_is_exported_with_its_new_ids(kind, published, tmp_path):
    import transformers

    definition = read_model(ModelFiles(str(published(kind))), {}, PrefixOptions()).vocabulary.definition
    model = parse_model(definition.source.model)
    lost = max((entry.piece for entry in model.pieces if entry.type == entry.NORMAL), key=len)
    model.pieces.remove(next(entry for entry in model.pieces if entry.piece == lost))
    model.pieces.add(piece="☃", score=-999)
    pieces = [piece for piece in definition.source.pieces if piece != lost] + ["☃"]
    table = msgspec.structs.replace(definition.source, model=model.SerializeToString(), pieces=pieces)
    rows = {"embedding/table": np.array(pieces)}
    changed, rows = in_tokenizers_order(
        PretrainedVocabulary(msgspec.structs.replace(definition, source=table, target=None)), rows
    )
    write_tokenizer(tmp_path, changed, ("en", "de"))
    text = f"{lost.replace('▁', ' ')} ☃ {SOURCES[0]}".strip()
    ids = transformers.AutoTokenizer.from_pretrained(tmp_path)(PREFIXES.get(kind, "") + text)["input_ids"]
    assert ids == [*changed.source.prefix, *changed.source.encode([text])[0], changed.eos_id]
    assert "☃" in rows["embedding/table"][ids]


@pytest.mark.parametrize("causal", [False, True])
def test_every_distance_has_the_bucket_that_transformers_gives_it(causal):
    import torch
    from transformers.models.t5.modeling_t5 import T5Attention

    keys = np.arange(301 if causal else 600, dtype=np.int32)
    ours = relative_bias(np.arange(32)[:, None], np.array([300], np.int32), keys, causal)[0, 0, 0]
    assert np.array_equal(ours, T5Attention._relative_position_bucket(torch.tensor(keys - 300).long(), not causal))


def test_the_real_t5_small_gives_the_scores_and_text_of_transformers(tmp_path):
    try:
        files = ModelFiles("hf:google-t5/t5-small")
        files.tensors()
    except UserError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(f"needs the Hugging Face Hub: {error}")
    source = imported(files.address, tmp_path)
    translator, judge = source.translator(search=GREEDY), Judge(files.folder, TASK)
    sources, targets = zip(("Two dogs play in the snow.", "Zwei Hunde spielen im Schnee."), PAIRS[0], strict=True)
    ours = np.concatenate([each.log_probabilities for each in translator.score(sources, targets)])
    np.testing.assert_allclose(ours, np.concatenate(judge.log_probabilities(sources, targets)), atol=1e-3)
    texts = [best.text for best, *_ in translator.translate(sources)]
    assert texts == judge.greedy(sources) and texts[0] == targets[0]
    base = source.run.record.base_model
    assert (base.name, base.license, len(base.revision)) == ("google-t5/t5-small", "apache-2.0", 40)
