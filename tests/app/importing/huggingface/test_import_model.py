"""The files that models come in, their languages, and what is refused. None of this needs TensorFlow."""

import json
import pickle
import shutil
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from app.config.pretrained import PrefixOptions
from app.config.settings import Settings
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.importing import read_model
from app.importing.huggingface.tokenizers import M2M_LANGUAGES
from app.jobs.parent import open_parent
from app.runs.checkpoints import weights_sha256
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.text.languages import Language
from data_gen.vocabulary import load_vocabulary
from tests.processes import lockstep, refusal


def read(folder, source_prefix=None, target_prefix=None, **languages):
    return read_model(ModelFiles(str(folder)), languages, PrefixOptions(source_prefix, target_prefix))


@pytest.fixture
def copy(published, tmp_path):
    def make(kind, file="config.json", **changes):
        folder = shutil.copytree(published(kind), tmp_path / kind)
        (folder / file).write_text(json.dumps(json.loads((folder / file).read_bytes()) | changes))
        return folder

    return make


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("t5", "model_type", "bart"),
        ("t5", "relative_attention_num_buckets", 64),
        ("t5", "feed_forward_proj", "gated-relu"),
        ("t5", "d_model", "wide"),
        ("t5", "auto_map", {"AutoModel": "modeling.Model"}),
        ("t5", "quantization_config", {"load_in_8bit": True}),
        ("marian", "normalize_embedding", True),
        ("marian", "decoder_ffn_dim", 48),
        ("m2m_100", "activation_function", "tanh"),
        ("m2m_100", "pad_token_id", 0),
    ],
)
def test_a_value_that_lockstep_lacks_is_refused_by_name(copy, kind, key, value):
    with pytest.raises(UserError, match=f"has {key}="):
        read(copy(kind, **{key: value}))


def test_a_model_too_large_for_memory_is_refused_before_its_weights_are_read(copy):
    (folder := copy("t5", d_model=2**20, d_ff=2**22)).joinpath("model.safetensors").unlink()
    with pytest.raises(UserError, match="GiB of memory"):
        read(folder)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("encoder.final_layer_norm.weight", None, "lacks the tensor encoder.final_layer_norm"),
        ("encoder.final_layer_norm.weight", np.ones(3, np.float32), r"final_layer_norm.weight has the shape \(3,\)"),
        ("encoder.final_layer_norm.weight", np.full(16, np.nan, np.float32), "not finite"),
        ("encoder.final_layer_norm.weight", np.ones(16, np.int8), "quantised"),
        ("encoder.adapter.weight", np.ones(3, np.float32), "has the tensor encoder.adapter.weight"),
    ],
)
def test_a_tensor_that_does_not_fit_is_refused_by_name(copy, name, array, message):
    file = copy("t5") / "model.safetensors"
    save_file({key: value for key, value in (load_file(file) | {name: array}).items() if value is not None}, file)
    with pytest.raises(UserError, match=message):
        read(file.parent)


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        *(("t5", file) for file in ("config.json", "model.safetensors", "spiece.model")),
        *(("marian", file) for file in ("vocab.json", "target.spm")),
        ("m2m_100", "model.safetensors.index.json"),
        ("nllb", "tokenizer.json"),
    ],
)
def test_a_file_that_is_cut_short_or_absent_gets_a_message(copy, kind, file):
    path = copy(kind) / file
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match="damaged"):
        read(path.parent)
    path.unlink()
    with pytest.raises(UserError, match=r"has no |has neither "):
        read(path.parent)


def test_an_index_names_only_files_of_its_own_folder(copy):
    with pytest.raises(UserError, match=r"index\.json is damaged"):
        read(copy("m2m_100", "model.safetensors.index.json", weight_map={"lm_head.weight": "../model.safetensors"}))


def test_half_precision_is_read_as_float32(copy, published):
    file = copy("t5") / "model.safetensors"
    save_file({name: array.astype(ml_dtypes.bfloat16) for name, array in load_file(file).items()}, file)
    exact = read(published("t5")).weights
    for name, array in read(file.parent).weights.items():
        assert array.dtype == np.float32 and np.array_equal(array, exact[name].astype(ml_dtypes.bfloat16))


def test_a_pytorch_file_gives_the_same_weights_and_cannot_run_code(copy, published, tmp_path, monkeypatch):
    import torch
    import transformers

    class Code:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    folder = copy("marian")
    # With every tied table and the sinusoids, as the published OPUS-MT files have them.
    torch.save(transformers.MarianMTModel.from_pretrained(folder).state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert weights_sha256(read(folder).weights) == weights_sha256(read(published("marian")).weights)
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Code(), protocol=2))
    with pytest.raises(UserError, match="something other than weights"):
        read(folder)
    assert not (tmp_path / "ran").exists()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UserError, match=r"\[torch\]"):
        read(folder)


@pytest.mark.parametrize(
    ("kind", "flags", "prefixes"),
    [
        ("t5", {"source_lang": "fr", "target_lang": "pt-BR"}, ("translate French to Portuguese:", "")),
        ("t5", {"source_prefix": " To  German: "}, ("To German:", "")),
        ("t5", {"source_prefix": "none"}, ("", "")),
        ("madlad", {"target_lang": "fra"}, ("<2fr>", "")),
        ("marian", {"target_lang": "fr"}, (">>fra<<", "")),
        ("marian_separate", {}, ("", "")),
        ("m2m_100", {"source_lang": "deu", "target_lang": "zh-CN"}, ("__de__", "__zh__")),
        ("nllb", {"source_lang": "ar", "target_lang": "zh-TW"}, ("arb_Arab", "zho_Hant")),
        ("nllb", {"target_lang": "bzd", "target_prefix": "spa_Latn"}, ("eng_Latn", "spa_Latn")),
    ],
)
def test_prefixes_follow_from_the_languages_or_are_given(published, kind, flags, prefixes):
    definition = read(published(kind), **flags).vocabulary.definition
    assert (definition.source_prefix, definition.target_prefix) == prefixes


def test_a_code_finds_its_own_language_and_no_neighbour():
    codes = ["nob_Latn", "nno_Latn", "swh_Latn", "pes_Arab", "spa_Latn", "deu_Latn", "srp_Cyrl", "zho_Hans", "tgl_Latn"]
    expected = {"no": "nob_Latn", "sw": "swh_Latn", "fa": "pes_Arab", "es-MX": "spa_Latn", "tl": "tgl_Latn"}
    expected |= dict.fromkeys(["ca", "gsw", "da", "sr-Latn", "zh-Hant", "src"])
    assert {code: Language(code).closest_in_script(codes) for code in expected} == expected


@pytest.mark.parametrize(
    ("language", "codes", "expected"),
    [
        ("prs", ["pes_Arab", "prs_Arab"], "prs_Arab"),
        ("fa-AF", ["pes_Arab", "prs_Arab"], "prs_Arab"),
        ("fa", ["prs_Arab", "pes_Arab"], "pes_Arab"),
        ("sh", ["srp_Cyrl", "srp_Latn"], "srp_Latn"),
        ("fra_Latn", ["fr_CA", "fr"], "fr"),
        ("pt-BR", ["pt", "pt_BR"], "pt_BR"),
        ("zh-TW", ["zh"], None),
        ("German", ["deu_Latn"], "deu_Latn"),
    ],
)
def test_a_language_finds_its_own_script_and_region(language, codes, expected):
    assert Language(language).closest_in_script(codes) == expected


def test_every_code_of_nllb_and_m2m_100_finds_itself():
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

    for codes in (FAIRSEQ_LANGUAGE_CODES, M2M_LANGUAGES["m2m100"].split()):
        assert [Language(code).closest_in_script(codes) for code in codes] == codes


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("nllb", {"target_lang": "bzd"}, "--target_lang=bzd: the model has no token"),
        ("nllb", {"source_prefix": "English"}, "English is not a language token"),
        ("marian", {"source_prefix": ">>xyz<<"}, ">>xyz<< is not a language token"),
        ("t5", {"target_prefix": "deu_Latn"}, "--target_prefix is for M2M-100 and NLLB"),
    ],
)
def test_a_language_that_the_model_lacks_is_refused(published, kind, flags, message):
    with pytest.raises(UserError, match=message):
        read(published(kind), **flags)


def test_fine_tuning_a_run_into_another_language_changes_its_token(published, tmp_path):
    read(published("nllb")).write_to(Run(tmp_path))
    parent = open_parent(Settings({"warm_start_from": str(tmp_path), "target_lang": "fr"}), undirected=False)
    assert parent.record.directions == (("en", "fr"),) and parent.vocabulary.definition.target_prefix == "fra_Latn"
    assert Run(tmp_path).vocabulary.definition.target_prefix == "deu_Latn"


def test_a_damaged_vocabulary_file_gets_a_message(published, tmp_path):
    content = read(published("t5")).vocabulary.content
    for damaged in (content[:500], content.replace(b'"eos":"</s>"', b'"eos":"end"')):
        (tmp_path / "vocab").write_bytes(damaged)
        with pytest.raises(UserError, match="cannot serve as a vocabulary"):
            load_vocabulary(tmp_path / "vocab")


def test_an_import_may_be_repeated_and_overwrites_nothing(published, tmp_path):
    flags = ("import_model", f"--model={published('nllb')}", f"--output_dir={tmp_path}/run")
    assert "cc-by-nc-4.0" in lockstep(*flags).stdout and "'deu_Latn'" in lockstep(*flags).stdout
    assert "already holds another run" in refusal(*flags, "--target_lang=fr")
    assert "is not a run" in refusal(*flags, f"--output_dir={published('nllb')}")
    assert "neither a model's folder nor a name" in refusal(*flags, f"--model={tmp_path}/absent")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    assert "not in the cache" in refusal(*flags, "--model=google-t5/t5-small", env=offline, fresh=True)
    assert "cannot hold" in refusal("export", flags[2], f"--export_dir={tmp_path}/export")
    assert Run(tmp_path / "run").vocabulary.kind == "pretrained"
