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
    settings = None
    with may_refuse():
        _, settings = PARSER.parse(arguments)
    if settings:
        assert repr(PARSER.parse(settings.arguments())[1].given) == repr(settings.given)  # NaN is not itself.
        for kind in SECTIONS:
            with may_refuse():
                settings.section(kind)


VALID = st.fixed_dictionaries(
    {},
    optional={
        "beam_size": st.integers(1, 256),
        "alpha": st.floats(0, 10),
        "lowercase": st.booleans(),
        "source_tag": st.text("aü=-,.", min_size=1, max_size=5),
    },
)


@seeded(100)
@given(VALID, st.sampled_from(["--{}={}", "--{} = {}  # why", "\t--{}='{}'\r", '-{} "{}"']), st.booleans())
def test_valid_flags_keep_their_values_on_a_command_line_and_in_a_flagfile(tmp_path, values, spelling, marked):
    lines = "\n".join(spelling.format(*each) for each in values.items())
    (tmp_path / "own.flags").write_bytes(lines.encode("utf-8-sig" if marked else "utf-8"))
    for arguments in ([f"--{name}={value}" for name, value in values.items()], ["--flagfile=own.flags"]):
        _, settings = PARSER.parse(arguments)
        found = {name: value for kind in SECTIONS for name, value in vars(settings.section(kind)).items()}
        assert settings.given == values == {name: found[name] for name in values}


@seeded(150)
@given(jumble(["--flagfile=", "--train=", *FLAGFILE], 8), jumble(FLAGFILE, 8))
@example("--flagfile=~none", "")
@example("--train=a\0", "")
def test_any_flagfile_gives_settings_that_can_be_passed_on(tmp_path, own, other):
    (tmp_path / "own.flags").write_bytes(own.encode())
    (tmp_path / "other.flags").write_bytes(other.encode())
    settings = None
    with may_refuse():
        words, settings = PARSER.parse(["--flagfile=own.flags"])
    if settings:
        assert not words and not settings.typed
        assert PARSER.parse(settings.arguments())[1].given == settings.given
        assert "\0" not in "".join(settings.arguments())  # No path or process can take it.


@seeded(50)
@given(st.lists(st.tuples(st.sampled_from(sorted(METRIC_SIGNS)), st.floats(0.001, 1000)), min_size=1, max_size=3))
def test_a_valid_stop_metric_keeps_its_sets_and_weights(terms):
    found = parse_stop_metric(", ".join(f"dev/{metric.upper()}:{weight}" for metric, weight in terms))
    expected = [("dev", metric, weight * METRIC_SIGNS[metric]) for metric, weight in terms]
    assert [(term.set_name, term.metric, term.weight) for term in found] == expected


@seeded(100)
@given(jumble([*NUMBERS, "bleu", "bleu:", "LOSS:", "dev/ter", *"/:, "], 5))
def test_any_stop_metric_is_a_sum_in_which_more_is_better(text):
    with may_refuse():
        terms = parse_stop_metric(text)
        assert len(terms) == text.count(",") + 1
        assert all(0 < abs(term.weight) < math.inf for term in terms)
        assert all(term.weight * METRIC_SIGNS[term.metric] > 0 for term in terms if term.metric in METRIC_SIGNS)


@seeded(200)
@given(altered_json(TF_CONFIG))
def test_any_tf_config_gives_this_task_the_place_that_it_names(text):
    with mock.patch.dict(os.environ, TF_CONFIG=text), may_refuse():
        topology = Topology.detect(ClusterOptions())
        assert 0 <= topology.rank < topology.size and topology.on_this_host
        if config := json.loads(text):
            assert str(topology.index) == str(config["task"].get("index", 0))


@seeded(30)
@given(st.booleans(), st.integers(1, 5), st.data())
def test_a_valid_tf_config_gives_each_worker_its_rank(has_chief, workers, data):
    cluster = {"worker": [f"localhost:{2 + n}" for n in range(workers)]} | (
        {"chief": ["localhost:1"]} if has_chief else {}
    )
    task = {"type": "worker", "index": data.draw(st.integers(0, workers - 1))}
    with mock.patch.dict(os.environ, TF_CONFIG=json.dumps({"cluster": cluster, "task": task})):
        topology = Topology.detect(ClusterOptions())
    assert (topology.rank, topology.size) == (task["index"] + has_chief, workers + has_chief)
