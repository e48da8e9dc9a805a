"""The files that models come in, their languages, and what is refused."""

import contextlib
import json
import re
import shutil
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from app.config.pretrained import PrefixOptions
from app.importing.huggingface.files import ModelFiles
from app.importing.huggingface.importing import read_model
from app.importing.huggingface.prefixes import code_for
from app.importing.huggingface.tokenizers import M2M_LANGUAGES
from app.runs.checkpoints import weights_sha256
from app.runs.directory import Run
from data_gen.base.errors import UserError
from data_gen.text.languages import Language
from data_gen.vocabulary import adapting, load_vocabulary
from tests.huggingface_models import Judge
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


def as_pytorch_file(folder, change=lambda tensors: tensors, **options):
    """With every tied table and the sinusoids, as the published OPUS-MT files have them."""
    import torch
    import transformers

    tensors = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).state_dict()
    for file in folder.glob("model*.safetensors*"):
        file.unlink()
    torch.save(change(tensors), folder / "pytorch_model.bin", **options)
    return folder / "pytorch_model.bin"


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pytorch_file_is_read_as_pytorch_reads_it(tmp_path, zipped):
    import torch

    base = torch.arange(60.0).reshape(6, 10) / 7
    tensors = {"whole": base, "turned": base.T, "part": base[2:5, 1::3], "one": base[1, 1], "none": torch.zeros(0, 3)}
    tensors |= {
        "half": base.half(),
        "brain": base.bfloat16(),
        "double": base.double(),
        "own": torch.nn.Parameter(-base),
    }
    torch.save(tensors, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    found = ModelFiles(str(tmp_path)).tensors()
    assert {name: each().tolist() for name, each in found.items()} == {
        name: tensor.float().tolist() for name, tensor in tensors.items()
    }
    content, draw = (tmp_path / "pytorch_model.bin").read_bytes(), np.random.default_rng(0)
    for place in draw.integers(len(content), size=150):
        for damaged in (content[:place], content[:place] + draw.bytes(1) + content[place + 1 :]):
            (tmp_path / "pytorch_model.bin").write_bytes(damaged)
            with contextlib.suppress(UserError):
                assert [each() for each in ModelFiles(str(tmp_path)).tensors().values()]
                assert len(damaged) == len(content)


@pytest.mark.parametrize("kind", ["t5", "marian_separate", "nllb"])
def test_a_stray_output_table_is_left_out_where_the_configuration_ties_it(copy, published, kind):
    as_pytorch_file(folder := copy(kind), with_stray_table)
    assert weights_sha256(read(folder).weights) == weights_sha256(read(published(kind)).weights)


def with_stray_table(tensors):
    return tensors | {"lm_head.weight": tensors["lm_head.weight"].clone().normal_(0, 0.02)}


def test_a_model_with_a_stray_table_translates_as_transformers_does_when_it_ties_it(copy, tmp_path):
    as_pytorch_file(folder := copy("marian"), with_stray_table)
    judge = Judge(folder, ">>deu<< ")
    judge.model.tie_weights()  # Since version 5, loading leaves tables untied if they differ.
    printed = lockstep("import_model", f"--model={folder}", f"--output_dir={tmp_path}/run", before=hide_torch).stdout
    sources, translations = zip(*re.findall(r"  '(.*)' -> '(.*)'", printed), strict=True)
    assert len(set(translations)) == 2 and list(translations) == judge.greedy(sources)


def hide_torch():
    sys.modules["torch"] = None


def test_an_output_table_of_its_own_is_used_where_the_configuration_says_so(copy):
    as_pytorch_file(folder := copy("marian"), with_stray_table)
    (folder / "config.json").write_text(
        (folder / "config.json").read_text().replace('word_embeddings": true', 'word_embeddings": false')
    )
    assert 0.01 < read(folder).weights["embedding/output_table"].std() < 0.03


def test_a_model_that_finishes_no_sample_is_not_imported(published, tmp_path):
    flags = ("import_model", f"--model={published('marian')}", f"--output_dir={tmp_path}/run")
    assert "does not translate: it turns 'The children" in refusal(*flags, before=take_all_for_trained)
    assert not (tmp_path / "run").exists()


def take_all_for_trained():
    from app.importing.huggingface import trial

    trial._SMALLEST_TRAINED = 0


def test_a_pytorch_file_gives_the_same_weights_and_cannot_run_code(copy, published, tmp_path):
    class Code:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    as_pytorch_file(folder := copy("marian"))
    assert weights_sha256(read(folder).weights) == weights_sha256(read(published("marian")).weights)
    import torch

    for zipped in (True, False):
        torch.save({"weight": Code()}, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
        with pytest.raises(UserError, match="something other than weights"):
            read(folder)
    assert not (tmp_path / "ran").exists()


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


# Where the usual code is not the shortest that means the same as the model's.
USUAL = {"pbt_Arab": "ps", "quy_Latn": "qu", "fuv_Latn": "ff", "sat_Beng": "sat", "prs_Arab": "prs", "ns": "nso"}
USUAL |= {code: code.replace("_", "-") for code in ("ace_Arab", "bjn_Arab", "knc_Arab", "taq_Tfng")}
USUAL |= {"kas_Deva": "ks-Deva", "zho_Hant": "zh-TW"}


def test_every_language_of_nllb_and_m2m_100_is_reached_by_its_own_code_and_by_its_usual_one():
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

    for codes, count in ((FAIRSEQ_LANGUAGE_CODES, 202), (M2M_LANGUAGES["m2m100"].split(), 100)):
        usual = [USUAL.get(code) or Language(code).iso639 for code in codes]
        assert len(set(usual)) == count
        for spellings in (codes, usual):
            assert [code_for(Language(each), codes) for each in spellings] == codes
    named = {"ko": "kor_Hang", "Korean": "kor_Hang", "ps-AF": "pbt_Arab", "tw": "twi_Latn", "ak": "aka_Latn"}
    named |= {"azb": "azb_Arab", "az": "azj_Latn", "sq": "als_Latn", "sr-Latn": None, "br": None}
    assert {name: code_for(Language(name), FAIRSEQ_LANGUAGE_CODES) for name in named} == named


def test_opus_mts_own_code_for_brazil_is_found():
    found = [code_for(Language(each), ["por", "pob", "ind"]) for each in ("pt-BR", "pt", "pt-PT", "ms")]
    assert found == ["pob", "por", "por", None]


@pytest.mark.parametrize(
    ("named", "card", "flags", "outcome"),
    [
        ("en de", "", {}, "en to de"),
        ("eng deu", "", {"source_lang": "en-GB", "target_lang": "German"}, "en-GB to German"),
        ("en de", "", {"target_lang": "fr"}, "--target_lang=fr, but .* translates en to de"),
        ("en de", "", {"source_lang": "de", "target_lang": "en"}, "--source_lang=de, but .* translates en to de"),
        ("zh en", "", {"source_lang": "zh-TW"}, "zh-TW to en"),
        ("zh en", "", {"source_lang": "yue"}, "yue to en"),
        ("en zh", "", {"target_lang": "zh-TW"}, "--target_lang=zh-TW, but"),
        ("roa en", "[fr, es, roa, en]", {"source_lang": "es"}, "es to en"),
        ("roa en", "[fr, es, roa, en]", {"source_lang": "de"}, "--source_lang=de, but .* Give fr, es"),
        ("fi+et en", "", {"source_lang": "et"}, "et to en"),
        ("ROMANCE en", "", {"source_lang": "it"}, "it to en"),
        ("mul en", "", {}, "--source_lang is missing"),
    ],
)
def test_opus_mt_is_imported_only_for_its_own_languages(copy, named, card, flags, outcome):
    source, target = named.split()
    folder = copy("marian_separate", "tokenizer_config.json", source_lang=source, target_lang=target)
    (folder / "README.md").write_text(f"---\nlanguage: {card}\n---\n")
    try:
        found = str(read_model(ModelFiles(str(folder)), flags, PrefixOptions(), as_it_is=True).record.directions)
    except UserError as error:
        found = str(error)
    assert re.match(outcome, found)


def test_other_languages_are_refused_for_an_import_but_not_for_fine_tuning(published, copy, tmp_path):
    tasks = {"translation_en_to_de": {"prefix": "translate English to German: "}}
    for folder in (published("marian_separate"), t5 := copy("t5", task_specific_params=tasks)):
        message = refusal("import_model", f"--model={folder}", "--target_lang=es", f"--output_dir={tmp_path}/run")
        assert re.search("translates (en to de|eng to deu)", message) and not (tmp_path / "run").exists()
        assert read(folder, target_lang="es").record.directions == (("en", "es"),)
    assert read_model(ModelFiles(str(t5)), {"target_lang": "es"}, PrefixOptions("In Spanish:"), as_it_is=True)


@pytest.mark.parametrize("kind", ["t5", "marian", "nllb"])
def test_punctuation_that_a_model_lacks_is_read_as_the_plain_kind(published, kind):
    vocabulary = adapting.with_characters(read(published(kind)).vocabulary, *[["'\"-"]] * 2)
    for side in (vocabulary.source, vocabulary.target):
        typeset, plain = side.encode(["“a man’s dog” — „a“…", '"a man\'s dog" - "a"...'])
        assert typeset == plain and side.unknown_id not in plain
    extended = adapting.extended(vocabulary, ["’"], ["’"], 2)
    assert extended.decode(extended.encode(["a’s"])) == ["a’s"]


def test_a_token_that_was_added_as_text_is_read_whole(copy):
    folder = copy("nllb")
    content = json.loads((folder / "tokenizer.json").read_bytes())
    last = max(content["added_tokens"], key=lambda token: token["id"])
    content["added_tokens"].append(last | {"id": last["id"] + 1, "content": "ЖЖ", "special": False})
    (folder / "tokenizer.json").write_text(json.dumps(content))
    assert read(folder).vocabulary.source.encode(["aЖЖ"])[0][-1] == last["id"] + 1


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
