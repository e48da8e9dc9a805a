import dataclasses

from app.config.decoding import SearchOptions
from app.config.run_options import RunOptions
from app.runs.directory import Run
from app.runs.exported import WEIGHTS_FILE, Export
from data_gen.vocabulary.sentence_piece import learn
from tests.compatibility.sample import SAMPLES
from tests.untrained_runs import empty_run


def test_the_data_flags_of_a_plan_are_read_back_with_their_types(tmp_path):
    planned = {"vocab_size": 1, "strip_accelerators": True}
    empty_run(tmp_path, learn(["a dog"], 300, [], threads=1), planned_data=planned)
    stored = Run(tmp_path).record.planned_data
    assert (stored, type(stored["vocab_size"]), type(stored["strip_accelerators"])) == (planned, int, bool)


def test_an_export_keeps_the_search_of_each_direction_though_its_run_did_not_tune(tmp_path):
    run = Run(SAMPLES / "run-1-dataset-1-both-directions" / "run")
    record = dataclasses.replace(run.record, options=RunOptions.of(run.options.flags() | {"tune_search": 0}))
    searches = {way: SearchOptions(alpha=alpha) for way, alpha in zip(run.directions, (0.5, 1.5), strict=True)}
    (tmp_path / WEIGHTS_FILE).touch()
    Export.describe_folder(tmp_path, record, searches, run.checkpoint("last"), "", 64)
    assert {way: Export(tmp_path).record.final_search(way) for way in searches} == searches
