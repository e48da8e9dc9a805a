"""What Lockstep wrote itself, and finds damaged or edited: datasets, vocabularies and synthetic chunks."""

import contextlib
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_gen.build.stages import ensure_vocabulary
from data_gen.dataset import Dataset
from data_gen.synthetic.corpus import Chunk, Fault, Origin
from data_gen.text.lines import normalise
from data_gen.vocabulary import load_vocabulary
from tests.data_gen.samples import build, contents, make_pairs, options, seeded, stored_pairs, write_corpus
from tests.fuzz.inputs import altered_json, damaged, jumble, may_refuse

PAIRS = make_pairs(12)
ODD_TEXT = jumble(["a", "b", "ab", " ", "_", "\\", "u", ";", "7", "'", '"', "ü", "\xa0", "\r", "\ufeff", "<EOS>"], 5)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    train = [write_corpus(folder / "a", [*PAIRS, ("", "x")]), write_corpus(folder / "b", PAIRS[:3])]
    dev = write_corpus(folder / "dev", make_pairs(2, start=50))
    write_corpus(folder / "later", make_pairs(2, start=70))
    build(folder / "data", train=train, dev=dev, corpus_tag="b:bt", vocab_size=320)
    ensure_vocabulary(options(train=train[0], vocab_size=320), ["train", "vocab_size"], folder / "vocab")
    return folder


def fresh_copy(folder, tmp_path):
    shutil.rmtree(tmp_path / "copy", ignore_errors=True)
    return shutil.copytree(folder, tmp_path / "copy")


def attempt(action, is_valid):
    """The action's result, or None if it refused. Valid input must not be refused."""
    with contextlib.nullcontext() if is_valid else may_refuse():
        return action()
    return None


def edit_json(path, data):
    """Saves the file again, with one part changed or with none. Returns whether it says the same."""
    text = json.dumps(json.loads(path.read_text()))
    path.write_text(edited := data.draw(altered_json(json.loads(text))) if data.draw(st.integers(0, 9)) else text)
    return edited == text


def what_training_reads(dataset):
    corpora = [(stored_pairs(dataset, n), c.source.longest, c.target.longest) for n, c in enumerate(dataset.corpora)]
    return dataset.fingerprint, corpora


@seeded(100)
@given(st.data())
def test_an_edited_manifest_gives_the_same_pairs_or_none(originals, tmp_path, data):
    whole, copy = Dataset.open(originals / "data"), fresh_copy(originals / "data", tmp_path)
    is_valid = edit_json(copy / "manifest.json", data)
    flags = {"train": [originals / "a", originals / "b"], "test": originals / "later"}
    if dataset := attempt(lambda: build(copy, **flags), is_valid):
        assert what_training_reads(dataset) == what_training_reads(whole)
        assert all(isinstance(line, str) for line in dataset.summary())


@seeded(60)
@given(st.data())
def test_a_damaged_file_gives_the_same_dataset_or_none(originals, tmp_path, data):
    whole, copy = Dataset.open(originals / "data"), fresh_copy(originals / "data", tmp_path)
    name, content = data.draw(st.sampled_from(sorted(contents(copy).items())))
    (copy / name).write_bytes(edited := data.draw(st.just(content) | damaged(content)))
    if dataset := attempt(lambda: Dataset.open(copy), edited == content or name in ("vocab.model", ".use.lock")):
        assert what_training_reads(dataset) == what_training_reads(whole)
        assert [each.references for each in dataset.sets["dev"]] == [each.references for each in whole.sets["dev"]]


@seeded(40)
@given(st.data())
def test_an_edited_vocabulary_recipe_gives_a_whole_vocabulary_or_none(originals, tmp_path, data):
    copy = fresh_copy(originals / "vocab", tmp_path)
    is_valid, flags = edit_json(copy / "vocab.recipe.json", data), {"train": originals / "a", "vocab_size": 320}
    if path := attempt(lambda: ensure_vocabulary(options(**flags), flags, copy), is_valid):
        assert load_vocabulary(path).size == 320


def use(path, text):
    """A vocabulary that loads must work, and be the same once a dataset has stored it."""
    vocabulary = load_vocabulary(path)
    assert len(vocabulary.pieces()) == vocabulary.size
    assert all(isinstance(line, str) for line in vocabulary.decode([range(vocabulary.size)]))
    path.write_bytes(vocabulary.content)
    assert load_vocabulary(path).sha256 == vocabulary.sha256
    (ids,) = vocabulary.encode([text])
    assert vocabulary.eos_id not in ids
    return vocabulary.decode([ids])[0]


@seeded(100)
@given(st.data())
def test_a_damaged_sentencepiece_model_works_or_is_refused(originals, tmp_path, data):
    content = (originals / "vocab/vocab.model").read_bytes()
    (tmp_path / "vocab").write_bytes(edited := data.draw(st.just(content) | damaged(content)))
    if attempt(lambda: load_vocabulary(tmp_path / "vocab"), edited == content):
        assert isinstance(use(tmp_path / "vocab", f"{PAIRS[0][1]} ▁ 犬"), str)


@seeded(150)
@given(st.lists(ODD_TEXT, max_size=6), ODD_TEXT.map(normalise), st.sampled_from(["'{}'\n", "{}\n", '"{}"\r\n']))
def test_any_list_of_subwords_spells_any_text(tmp_path, pieces, text, line):
    pieces = ["<pad>_", "<EOS>_", *pieces, *"\\_u;0123456789"]
    (tmp_path / "vocab").write_bytes("".join(map(line.format, pieces)).encode())
    assert use(tmp_path / "vocab", text) == text


@seeded(60)
@given(st.lists(ODD_TEXT, max_size=6), ODD_TEXT.map(normalise))
def test_any_list_of_tokens_gives_a_token_for_each_word(tmp_path, tokens, text):
    (tmp_path / "vocab").write_bytes("\n".join(["<pad>", "<EOS>", "UNK", *tokens]).encode())
    if attempt(lambda: load_vocabulary(tmp_path / "vocab"), all(" " not in token.strip() for token in tokens)):
        assert len(use(tmp_path / "vocab", text).split()) == len(text.split())


@seeded(100)
@given(st.data())
def test_a_damaged_chunk_gives_its_own_records_or_a_fault(tmp_path, data):
    chunk = Chunk(tmp_path / "0.chunk", Origin(0, 2, "text", "model", {"--beam_size": 4}))
    chunk.write([{"en": source, "de": target} for source, target in PAIRS[:2]])
    header, _, records = (whole := chunk.path.read_bytes()).partition(b"\n")
    assert chunk.read() == records
    edited = altered_json(json.loads(header)).map(lambda text: text.encode() + b"\n" + records)
    chunk.path.write_bytes(data.draw(damaged(whole) | edited))
    assert isinstance(found := chunk.read(), Fault) or found == records
    assert chunk.fault() in (None, found)
