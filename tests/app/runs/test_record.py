from app.runs.directory import Run
from data_gen.vocabulary.sentence_piece import learn
from tests.untrained_runs import empty_run


def test_the_data_flags_of_a_plan_are_read_back_with_their_types(tmp_path):
    planned = {"vocab_size": 1, "strip_accelerators": True}
    empty_run(tmp_path, learn(["a dog"], 300, [], threads=1), planned_data=planned)
    stored = Run(tmp_path).record.planned_data
    assert (stored, type(stored["vocab_size"]), type(stored["strip_accelerators"])) == (planned, int, bool)
