"""Models that say the same thing whatever they are given, through the `translate` command."""

import numpy as np
import pytest

from app.runs.checkpoints import WEIGHTS, Checkpoint
from data_gen.vocabulary.sentence_piece import learn
from tests.processes import lockstep
from tests.untrained_runs import random_run


@pytest.fixture(scope="module")
def vocabulary():
    return learn(["a b"] * 9, 300, [], threads=1)


def stubborn_run(path, vocabulary, preferred):
    """A run that ranks these pieces first, in this order, at every position."""
    run = random_run(path, vocabulary)
    weights = run.checkpoint("last").read(WEIGHTS)
    table = weights["embedding/table"]
    weights["decoder_output/norm_scale"][:] = 0
    weights["decoder_output/norm_bias"][:] = np.eye(table.shape[1])[0]
    table[:, 0] = 0
    for rank, piece in enumerate(preferred):
        table[vocabulary.pieces().index(piece), 0] = 60 - 20 * rank
    Checkpoint.write(run.checkpoint_path(2), 2, vocabulary.sha256, {WEIGHTS: weights}, {})
    return f"--output_dir={path}"


def test_a_model_that_loops_is_cut_by_each_lines_own_length_and_counted(vocabulary, tmp_path):
    run, lines = stubborn_run(tmp_path, vocabulary, ["<0x78>"]), ["a", "", "a b " * 9 + "a"]
    done = lockstep("translate", run, "--beam_size=1", "--extra_length=3", stdin="\n".join(lines))
    limits = [2 * (len(ids) + 1) + 3 if ids else 0 for ids in vocabulary.encode(lines)]
    assert done.stdout.splitlines() == ["x" * limit for limit in limits]
    assert "2 translations reached the length limit" in done.stderr


@pytest.mark.parametrize("first", ["</s>", "<0x0A>"])
def test_a_model_that_prefers_the_end_or_a_line_break_gives_one_filled_line_for_each(vocabulary, tmp_path, first):
    run = stubborn_run(tmp_path, vocabulary, [first, "<0x78>"])
    assert lockstep("translate", run, stdin="a b\n\nb\n").stdout == "x\n\nx\n"


def test_a_beam_size_that_sampling_would_ignore_is_named(vocabulary, tmp_path):
    run = stubborn_run(tmp_path, vocabulary, ["</s>"])
    assert (
        "--beam_size has no effect with --sampling" in lockstep("translate", run, "--sampling", "--beam_size=5").stderr
    )
    assert "--top_k has no effect without --sampling" in lockstep("translate", run, "--top_k=5").stderr
    assert "no effect" not in lockstep("translate", run, "--sampling", "--top_k=5").stderr
