"""Command lines, flagfiles, `--stop_metric` and TF_CONFIG. These are only parsed."""

import json
import math
import os
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from app import commands
from app.cluster.topology import Topology
from app.config.cluster import ClusterOptions
from app.config.stop_metric import METRIC_SIGNS, parse_stop_metric
from tests.data_gen.samples import seeded
from tests.fuzz.inputs import NUMBERS, altered_json, jumble, may_refuse

PARSER = commands.parser()
SECTIONS = list(dict.fromkeys(kind for command in commands.all_commands().values() for kind in command.SECTIONS))
VALUES = jumble([*NUMBERS, "true", "a", "ü", *":,=-#\"'\\ .", "gpu:", "bleu"], 3)
NAMES = st.sampled_from(sorted(PARSER.flags))
ARGUMENTS = st.builds("--{}={}".format, NAMES, VALUES) | st.builds(str.format, st.just("--no{}"), NAMES) | VALUES
FLAGFILE = [
    *["--seed", "--train", "--xla", "--flagfile", "-j", "own.flags", "other.flags", "~none", "1", "a", "//"],
    *"\n\n\r\t  ==#\"'\\-\0\ufeff",
]
TF_CONFIG = {
    "cluster": {"chief": ["localhost:1"], "worker": ["localhost:2", "localhost:3"], "evaluator": ["localhost:4"]},
    "task": {"type": "worker", "index": 1},
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@seeded(200)
@given(st.lists(ARGUMENTS, min_size=1, max_size=2))
def test_any_arguments_give_settings_that_can_be_checked_and_passed_on(arguments):
    with may_refuse():
        _, settings = PARSER.parse(arguments)
        assert repr(PARSER.parse(settings.arguments())[1].given) == repr(settings.given)  # NaN is not itself.
        for kind in SECTIONS:
            with may_refuse():
                settings.section(kind)


@seeded(150)
@given(jumble(["--flagfile=", "--train=", *FLAGFILE], 8), jumble(FLAGFILE, 8))
@example("--flagfile=~none", "")
@example("--train=a\0", "")
def test_any_flagfile_gives_settings_that_can_be_passed_on(tmp_path, own, other):
    (tmp_path / "own.flags").write_bytes(own.encode())
    (tmp_path / "other.flags").write_bytes(other.encode())
    with may_refuse():
        words, settings = PARSER.parse(["--flagfile=own.flags"])
        assert not words and not settings.typed
        assert PARSER.parse(settings.arguments())[1].given == settings.given
        assert "\0" not in "".join(settings.arguments())  # No path or process can take it.


@seeded(100)
@given(jumble([*NUMBERS, "bleu", "bleu:", "LOSS:", "dev/ter", *"/:, "], 5))
def test_any_stop_metric_is_a_sum_in_which_more_is_better(text):
    with may_refuse():
        terms = parse_stop_metric(text)
        assert len(terms) == text.count(",") + 1
        assert all(0 < term.weight * METRIC_SIGNS[term.metric] < math.inf for term in terms)


@seeded(200)
@given(altered_json(TF_CONFIG))
def test_any_tf_config_gives_this_task_the_place_that_it_names(text):
    with mock.patch.dict(os.environ, TF_CONFIG=text), may_refuse():
        topology = Topology.detect(ClusterOptions())
        assert 0 <= topology.rank < topology.size and topology.on_this_host
        if config := json.loads(text):
            assert str(topology.index) == str(config["task"].get("index", 0))
