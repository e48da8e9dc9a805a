import itertools
import random
import shutil

import numpy as np
import pytest

from app.config.run_options import RunOptions
from app.inputs.pipeline import Split, shares
from app.inputs.plan import BatchPlan
from data_gen.build.stages import ensure_dataset
from data_gen.dataset import Dataset
from data_gen.download import demo
from data_gen.matching.pairs import matches_of, repetition, separator
from data_gen.options import DataOptions
from data_gen.storage.store import Store
from tests.app.inputs.test_rows import first_epoch, sentences

PAIRS = list(dict(demo.generate(600, seed=1)).items())


def built(folder, corpora, **options):
    for name, pairs in corpora.items():
        (folder / f"{name}.tsv").write_text("en\tde\n" + "".join(f"{source}\t{target}\n" for source, target in pairs))
    train = tuple(f"{name}={folder}/{name}.tsv" for name in corpora)
    options |= {"train": train, "vocab_size": 600, "source_lang": "en", "target_lang": "de", "data_processes": 1}
    return ensure_dataset(DataOptions(**options), set(options), Store.at(folder / "data"))


@pytest.fixture(scope="module")
def repeating(tmp_path_factory):
    """The second corpus has duplicates of pairs of the first, and other translations of some."""
    again = PAIRS[:50] + [(source, f"{target} Ja.") for source, target in PAIRS[50:100]]
    return built(tmp_path_factory.mktemp("repeating"), {"one": PAIRS, "two": again}, keep_duplicates=True)


def plan_of(dataset, **flags):
    return BatchPlan.of(dataset, RunOptions.of({"with_matches": 0.5, "batch_tokens": 1024, "row_length": 128} | flags))


def shown(dataset, found):
    """Each source, its match's target or None, and its target."""
    vocabulary = dataset.vocabulary
    for share in found:
        targets = sentences(share.target)
        for key, ids in sentences(share.source).items():
            end = ids.index(vocabulary.eos_id)
            source, match, target = vocabulary.decode([ids[:end], ids[end + 2 :], targets[key]])
            if match:
                assert ids[end : end + 2] in [separator(vocabulary, tenth / 10) for tenth in range(5, 10)]
            yield source, match or None, target


def test_a_pair_stays_whole_and_sees_neither_itself_nor_another_with_its_source(repeating):
    found = list(shown(repeating, first_epoch(plan_of(repeating, with_matches=0.99))))
    source_of = {target: source for source, target in PAIRS}
    assert all(source_of[target.removesuffix(" Ja.")] == source for source, _, target in found)
    matched = [(source, source_of[match.removesuffix(" Ja.")]) for source, match, _ in found if match]
    assert len(matched) > 200
    assert all(source != other for source, other in matched)
    assert np.mean([len({*a.split()} & {*b.split()}) / len({*a.split()}) for a, b in matched]) > 0.5


def test_each_pass_shows_another_share_of_the_matches(repeating):
    plan = plan_of(repeating)
    seen = {}
    for source, match, _ in shown(
        repeating, itertools.islice(shares(plan, plan.start(), Split(1, plan.rows), range(1)), 100)
    ):
        seen.setdefault(source, []).append(bool(match))
    with_match = [own for own in seen.values() if any(own)]
    assert 0.45 < np.mean([each for own in with_match for each in own]) < 0.56
    assert np.mean([all(own) for own in with_match]) < 0.05


def test_a_varied_pair_gets_its_match_as_it_is_stored(repeating):
    found = list(shown(repeating, first_epoch(plan_of(repeating, upper_case=0.5, join_sentences=0.5))))
    in_capitals = [match for source, match, _ in found if match and source.isupper()]
    assert in_capitals
    assert {match.removesuffix(" Ja.") for match in in_capitals} <= {target for _, target in PAIRS}


def test_a_step_is_the_same_after_a_restart(repeating):
    def steps(cursor, count):
        plan = plan_of(repeating, subword_dropout=0.1)
        return list(itertools.islice(shares(plan, cursor or plan.start(), Split(1, plan.rows), range(1)), count))

    straight = steps(None, 20)
    np.testing.assert_equal(steps(straight[14].cursor, 5), straight[15:])


def test_matches_are_stored_and_found_again_when_the_file_is_damaged(repeating, tmp_path):
    digest = matches_of(repeating).sha256
    (file,) = shutil.copytree(repeating.path, tmp_path / "copy").glob("train-*/matches-*.npz")
    whole = file.read_bytes()
    for damaged in (b"", whole[:500], whole[:300] + bytes(200) + whole[500:]):
        file.write_bytes(damaged)
        assert matches_of(Dataset.open(tmp_path / "copy")).sha256 == digest
        assert file.read_bytes() == whole


def test_a_match_is_of_the_pairs_own_direction(tmp_path):
    dataset = built(tmp_path, {"one": PAIRS}, both_directions=True)
    found = [each for each in shown(dataset, first_epoch(plan_of(dataset))) if each[1]]
    english = {source for source, _ in PAIRS}
    assert {(target in english, match in english) for _, match, target in found} == {(True, True), (False, False)}


def test_repetition_tells_a_corpus_of_variants_from_one_without(tmp_path):
    generator = random.Random(1)
    words = ["".join(generator.choices("abcdefgh", k=5)) for _ in range(300)]
    lines = [" ".join(generator.choices(words, k=8)) for _ in range(300)]
    for name, sources, least, most in (
        ("none", lines, 0, 0),
        ("all", lines + [f"{line} x" for line in lines], 0.99, 1),
    ):
        (tmp_path / name).mkdir()
        pairs = [(source, source.translate(str.maketrans("abcdefgh", "rstuvwxy"))) for source in sources]
        assert least <= repetition(built(tmp_path / name, {"one": pairs})) <= most
