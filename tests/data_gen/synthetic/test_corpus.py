"""Chunks and joining, with a translator that only changes the letter case."""

import gzip
import json
import shutil

import pytest

from data_gen.base.errors import UserError
from data_gen.build.eval_sets import read_eval_sets
from data_gen.corpora.columns import Selection
from data_gen.corpora.parts import open_part
from data_gen.options import DataOptions
from data_gen.synthetic.corpus import SyntheticCorpus, cut

LINES = [f"Satz {number}" for number in range(23)]


def shout(lines, _first):
    return [{"en": line.upper(), "de": line} for line in lines if line]


@pytest.fixture
def corpus_of(tmp_path):
    def make(lines=LINES, chunk_lines=2, model="a", name="out.jsonl", **settings):
        (tmp_path / "text").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return SyntheticCorpus(tmp_path / "text", None, tmp_path / name, chunk_lines, model, settings)

    return make


def complete(corpus, shard=0, shards=1, redo=False):
    left = corpus.to_do(shard, shards, redo)
    if left:
        corpus.translate(left, shout)
    return [chunk.origin.first_line for chunk in left]


def joined(corpus):
    pairs = corpus.join()
    records = [json.loads(line)["translation"] for line in corpus.output.read_bytes().splitlines()]
    assert len(records) == pairs
    return records


def test_shards_in_any_order_and_number_give_the_input_in_order(corpus_of):
    corpus = corpus_of()
    assert complete(corpus, 2, 3) == [4, 10, 16, 22]
    assert complete(corpus, 20, 30) == []
    assert complete(corpus, 0, 2) == [0, 8, 12, 20]
    assert corpus.unfinished() == 4
    assert complete(corpus) == [2, 6, 14, 18]
    assert joined(corpus) == shout(LINES, 0)


def test_a_setting_that_is_a_list_matches_its_stored_form(corpus_of):
    complete(corpus := corpus_of(placeholder=("a+",)))
    assert joined(corpus) == shout(LINES, 0)


def test_training_reads_any_text_back_with_its_own_translation(corpus_of):
    lines = ['"quoted"\\', "", "tab\there\u2028too", "你好 😀", '{"de": "x"}', " "]
    complete(corpus := corpus_of(lines))
    corpus.join()
    (batch,) = open_part([corpus.output], Selection(["en", "de"]), None).batches
    kept = ['"quoted"\\', "tab here too", "你好 😀", '{"de": "x"}']
    assert batch.columns == [[line.upper() for line in kept], kept]


def test_a_copy_among_real_pairs_is_still_no_reference(corpus_of, tmp_path):
    complete(corpus := corpus_of())
    corpus.join()
    real = b'{"translation": {"en": "A dog.", "de": "Ein Hund."}}\n' * 5000
    (copy := tmp_path / "people.jsonl.gz").write_bytes(gzip.compress(real + corpus.output.read_bytes()))
    with pytest.raises(UserError, match=r"--dev: a model wrote .*people"):
        read_eval_sets([str(copy)], "dev", DataOptions())


def test_work_that_was_cut_short_resumes_at_its_chunk(corpus_of):
    def until_line_six(lines, first):
        if first == 6:
            raise KeyboardInterrupt
        return shout(lines, first)

    corpus = corpus_of()
    with pytest.raises(KeyboardInterrupt):
        corpus.translate(corpus.chunks, until_line_six)
    with pytest.raises(UserError, match=r"000003\.chunk is missing.* So are 8 more"):
        corpus.join()
    assert not corpus.output.exists()
    assert complete(corpus_of())[0] == 6


def test_chunks_are_known_by_content_not_by_name(corpus_of, tmp_path):
    complete(corpus_of())
    (tmp_path / "other.gz").write_bytes(gzip.compress("\r\n".join(LINES).encode("utf-16")))
    assert complete(SyntheticCorpus(tmp_path / "other.gz", None, tmp_path / "out.jsonl", 2, "a", {})) == []


@pytest.mark.parametrize(
    ("change", "message", "redone"),
    [
        ({"lines": [*LINES[:4], LINES[5], LINES[4], *LINES[6:]]}, r"000002\.chunk is stale.*lines 5 to 6", 1),
        ({"lines": LINES[1:]}, r"000000\.chunk is stale", 11),
        ({"lines": [*LINES, "Noch einer"]}, r"000011\.chunk is stale", 1),
        ({"lines": LINES[:20]}, r"000010\.chunk is foreign: --input has no such chunk", 0),
        ({"model": "b"}, "foreign: another model", 12),
        ({"seed": 2}, "foreign: seed was null then and is 2 now", 12),
        ({"chunk_lines": 3}, "--chunk_lines was 2 then and is 3 now", 8),
    ],
)
def test_chunks_of_other_text_models_or_settings_are_refused_until_redone(corpus_of, change, message, redone):
    complete(before := corpus_of())
    before.join()
    stored = {file: file.read_bytes() for file in (before.output, *before.folder.iterdir())}
    corpus = corpus_of(**change)
    for attempt in (corpus.join, lambda: complete(corpus, 1, 2)):
        with pytest.raises(UserError, match=message):
            attempt()
    assert {file: file.read_bytes() for file in stored} == stored
    assert len(complete(corpus, redo=True)) == redone
    assert joined(corpus) == shout(change.get("lines", LINES), 0)


def test_a_chunk_in_the_place_of_another_is_refused_even_with_the_same_text(corpus_of):
    complete(corpus := corpus_of(["Gleich"] * 4))
    shutil.copy(corpus.chunks[0].path, corpus.chunks[1].path)
    with pytest.raises(UserError, match=r"000001\.chunk is stale"):
        corpus.join()


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:-5],
        lambda b: b.replace(b"SATZ 6", b"SATZ 8"),
        lambda b: b"[]\n",
        lambda b: b"\xff" + b,
    ],
)
def test_a_damaged_chunk_is_never_joined_and_is_translated_again(corpus_of, damage):
    complete(corpus := corpus_of())
    corpus.chunks[3].path.write_bytes(damage(corpus.chunks[3].path.read_bytes()))
    with pytest.raises(UserError, match=r"000003\.chunk is damaged"):
        corpus.join()
    assert not corpus.output.exists()
    assert complete(corpus) == [6]
    assert joined(corpus) == shout(LINES, 0)


def test_an_input_that_changes_during_the_work_is_noticed(corpus_of):
    corpus = corpus_of()
    corpus_of(LINES[::-1])
    with pytest.raises(UserError, match="changed while"):
        complete(corpus)
    assert corpus.unfinished() == 12


def test_long_lines_end_a_chunk_early():
    assert [(first, len(lines)) for first, lines in cut(["x" * 1_500_000] * 7, 5000)] == [(0, 3), (3, 3), (6, 1)]


def test_unusable_files_are_refused(corpus_of, tmp_path):
    with pytest.raises(UserError, match="holds no text"):
        corpus_of(["", " "])
    with pytest.raises(UserError, match="the input itself"):
        corpus_of(name="text")
    with pytest.raises(UserError, match="is not a file"):
        SyntheticCorpus(tmp_path, None, tmp_path / "out.jsonl", 2, "a", {})
