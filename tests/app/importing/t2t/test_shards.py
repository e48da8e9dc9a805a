import pytest

from data_gen.base.errors import UserError
from data_gen.dataset import Dataset
from tests.t2t_files import (
    DEV_SHARD,
    PROBLEM,
    VOCABULARY,
    copy_of,
    import_t2t,
    lines,
    original,
    read_shard,
    write_shard,
)

SHARD = f"{PROBLEM}-train-00001-of-00003"


def stored_pairs(dataset):
    (corpus,) = dataset.corpora
    return [[corpus.source[index].tolist(), corpus.target[index].tolist()] for index in range(len(corpus))]


@pytest.fixture
def bpe(tmp_path):
    """A small problem with a vocabulary of tokens, under the name that older versions gave it."""
    folder = tmp_path / "bpe"
    write_shard(folder / "translate_enfr_bpe-train-00000-of-00001", [([2, 1], [3, 4, 1]), ([2] * 8 + [1], [3, 1])])
    write_shard(folder / "translate_enfr_bpe-test-00000-of-00001", [([2, 1], [3, 4, 1])])
    (folder / "vocab.bpe.32000").write_text("<pad>\n<EOS>\ncat\nch@@\nat\nUNK\n")
    return folder


def test_every_id_is_kept_and_the_dev_text_is_recovered(tmp_path):
    data = copy_of("data", tmp_path)
    for leftover in (f"{PROBLEM}-unshuffled-train-00000-of-00003", f"{SHARD}.incomplete"):
        (data / leftover).write_text("half written")
    import_t2t(t2t_data_dir=data, data_dir=tmp_path / "out")
    dataset = Dataset.open(tmp_path / "out")
    shards = sorted(original("data").glob("*-train-*"))
    assert stored_pairs(dataset) == [pair for shard in shards for pair in read_shard(shard)]
    (dev,) = dataset.sets["dev"]
    texts = zip(lines(original("dev.en")), lines(original("dev.de")), strict=True)
    assert sorted(zip(dev.sources, dev.references[0], strict=True)) == sorted(texts)


def test_rev_swaps_the_sides_and_long_pairs_are_dropped_and_counted(bpe, tmp_path):
    summary = import_t2t(
        t2t_data_dir=bpe, data_dir=tmp_path / "out", t2t_problem="translate_enfr_bpe_rev", max_length=8
    )
    dataset = Dataset.open(tmp_path / "out")
    assert (*dataset.directions[0], stored_pairs(dataset)) == ("fr", "en", [[[3, 4, 1], [2, 1]]])
    assert (dataset.sets["test"][0].sources, dataset.sets["test"][0].references) == (["ch@@ at"], [["cat"]])
    assert "  dropped 1: too long (record 2 of translate_enfr_bpe-train-00000-of-00001)" in summary


@pytest.mark.parametrize(("problem", "direction"), [(PROBLEM, ("de", "en")), (f"{PROBLEM}_rev", ("en", "de"))])
def test_a_problem_that_names_no_languages_has_those_of_its_text(tmp_path, problem, direction):
    data = copy_of("data", tmp_path)
    for shard in data.glob("*-of-*"):
        write_shard(shard, [pair[::-1] for pair in read_shard(shard)[:100]])
    import_t2t(t2t_data_dir=data, data_dir=tmp_path / "out", t2t_problem=problem)
    assert Dataset.open(tmp_path / "out").directions == (direction,)


def test_a_packed_record_is_taken_apart(bpe, tmp_path):
    write_shard(bpe / "translate_enfr_bpe-train-00000-of-00001", [([2, 1, 2, 2, 1], [3, 4, 1, 5, 1])])
    import_t2t(t2t_data_dir=bpe, data_dir=tmp_path / "out")
    assert stored_pairs(Dataset.open(tmp_path / "out")) == [[[2, 1], [3, 4, 1]], [[2, 2, 1], [5, 1]]]


def test_the_same_import_again_is_accepted_and_a_changed_one_is_not(bpe, tmp_path):
    flags = {"t2t_data_dir": bpe, "data_dir": tmp_path / "out"}
    assert import_t2t(**flags) == import_t2t(**flags)
    write_shard(bpe / "translate_enfr_bpe-train-00000-of-00001", [([2, 1], [5, 1])])
    with pytest.raises(UserError, match="already holds another dataset"):
        import_t2t(**flags)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (SHARD, lambda content: content[:-1], f"{SHARD}, record 2000: the shard is truncated"),
        (SHARD, lambda content: content + content[:5], f"{SHARD}, record 2001: the shard is truncated"),
        (SHARD, lambda content: content[:30] + b"\xff" + content[31:], f"{SHARD}, record 1: .* damaged"),
        (SHARD, lambda content: b"", f"{SHARD} has 0 records .* truncated"),
        (SHARD, None, f"{SHARD} is missing"),
        (DEV_SHARD, lambda content: b"", f"{DEV_SHARD} is empty"),
        (DEV_SHARD, lambda content: content[:-9], f"{DEV_SHARD}, record 200: the shard is truncated"),
        (VOCABULARY, lambda content: b"<pad>\n<EOS>\na\n", "record 1: it has ids outside the vocabulary of 3"),
        (VOCABULARY, None, "has no vocabulary"),
    ],
)
def test_damage_is_an_error_that_names_the_file_and_stores_nothing(tmp_path, name, damage, message):
    file = copy_of("data", tmp_path) / name
    if damage:
        file.write_bytes(damage(file.read_bytes()))
    else:
        file.unlink()
    with pytest.raises(UserError, match=message):
        import_t2t(t2t_data_dir=file.parent, data_dir=tmp_path / "out", source_lang="en", target_lang="de")
    assert not Dataset.exists(tmp_path / "out")


def test_a_shard_cut_between_two_records_gives_a_warning(tmp_path, caplog):
    data = copy_of("data", tmp_path)
    write_shard(data / SHARD, read_shard(data / SHARD)[:700])
    import_t2t(t2t_data_dir=data, data_dir=tmp_path / "out")
    assert f"{SHARD} has 700 records where another has 2,000" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["other-train-00000-of-00001"], "several problems: other, translate_enfr_bpe"),
        (["vocab.more"], "several vocabularies: vocab.bpe.32000, vocab.more"),
        (["vocab.translate_enfr_bpe.8.subwords.en", "vocab.translate_enfr_bpe.8.subwords.fr"], "for each language"),
    ],
)
def test_an_ambiguous_folder_is_not_guessed_at(bpe, tmp_path, files, message):
    for name in files:
        (bpe / name).touch()
    with pytest.raises(UserError, match=message):
        import_t2t(t2t_data_dir=bpe, data_dir=tmp_path / "out")


def test_other_kinds_of_problem_are_refused(bpe, tmp_path):
    write_shard(bpe / "translate_enfr_bpe-train-00000-of-00001", [([], [3, 1])])
    with pytest.raises(UserError, match="Only text-to-text problems"):
        import_t2t(t2t_data_dir=bpe, data_dir=tmp_path / "out")


def test_nothing_is_written_among_the_originals(bpe):
    with pytest.raises(UserError, match="which are only read"):
        import_t2t(t2t_data_dir=bpe, data_dir=bpe)
