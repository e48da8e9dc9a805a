from app.report.options import differences, options_of
from app.runs.record import Tuning
from data_gen.vocabulary.sentence_piece import learn
from tests.untrained_runs import empty_run


def test_runs_differ_in_the_search_that_they_translate_with_and_not_in_their_place(tmp_path):
    vocabulary, options = learn(["a b"] * 9, 300, [], threads=1), {"tune_search": 10}
    tuned = empty_run(tmp_path / "tuned", vocabulary, options, tuning=Tuning({"alpha": 2.0}, ""))
    moved = empty_run(tmp_path / "moved", vocabulary, options | {"dropout": 0.3}, data_dir=str(tmp_path / "data"))
    assert differences(options_of([tuned, moved])) == [{"dropout": 0.1, "alpha": 2.0}, {"dropout": 0.3, "alpha": 0.6}]
