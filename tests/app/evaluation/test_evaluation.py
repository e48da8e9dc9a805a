"""`evaluate` on a model with random weights: what is counted does not depend on skill."""

import pytest
from sacrebleu.metrics import BLEU, CHRF

from data_gen.vocabulary.tensor2tensor import TokenListVocabulary
from tests.processes import lockstep
from tests.runs_on_disk import assert_same_events
from tests.untrained_runs import random_run

WORDS = TokenListVocabulary(["<pad>", "<EOS>", "UNK", *"abcdefgh"])


def write_lines(path, count, shift):
    lines = [" ".join("abcdefgh"[(n + shift) * k % 8] for k in range(1 + (n + shift) % 19)) for n in range(count)]
    path.write_text("".join(f"{line}\n" for line in lines))
    return lines


def test_a_set_of_several_uneven_batches_counts_every_sentence_once_on_any_devices(tmp_path):
    random_run(tmp_path / "run", WORDS, {"beam_size": 1})
    _, references = (write_lines(tmp_path / f"set.{side}", 131, shift) for shift, side in enumerate(("en", "de")))
    flags = ("evaluate", "--output_dir=run", "--test=set", "--notext_path")
    (whole,) = lockstep(*flags, "--decode_batch_size=131", cwd=tmp_path).json
    (split,) = lockstep(*flags, "--decode_batch_size=20", "--num_replicas=3", "--device=cpu", cwd=tmp_path).json
    assert (split["sentences"], split["tokens"]) == (131, sum(len(line.split()) + 1 for line in references))
    assert_same_events([split], [whole])


def test_a_run_is_scored_on_all_references_with_the_tokenizer_of_its_language(tmp_path):
    random_run(tmp_path / "run", WORDS, {"target_lang": "zh", "beam_size": 1})
    _, *references = (write_lines(tmp_path / name, 9, shift) for shift, name in enumerate(("source", "one", "two")))
    (event,) = lockstep("evaluate", "--output_dir=run", "--test=source,one,two", "--notext_path", cwd=tmp_path).json
    bare = ("--noprotect", "--nosplit_sentences")
    hypotheses = lockstep("translate", "--output_dir=run", "--input=source", *bare, cwd=tmp_path).stdout.splitlines()
    bleu = BLEU(trg_lang="zh")
    expected = [metric.corpus_score(hypotheses, references).score for metric in (bleu, CHRF())]
    assert [event["bleu"], event["chrf"]] == pytest.approx(expected) and min(expected) > 0
    assert event["signature"] == str(bleu.get_signature())
    assert "nrefs:2" in event["signature"] and "tok:zh" in event["signature"]
