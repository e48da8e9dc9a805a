"""A run in a bucket is the run that a disk would hold, whatever happens to its writer or to the link."""

import signal

import pytest

from app.runs.directory import Run
from app.runs.mirror import MOST_QUEUED
from tests.clusters import finish, start_cluster
from tests.processes import Running, lockstep, refusal
from tests.runs_on_disk import assert_same_training, events, weights, weights_hash


def assert_same_run(copy, run):
    kept = Run(run).steps()
    assert weights_hash(copy) == weights_hash(run)
    assert all((array == weights(run)[name]).all() for name, array in weights(copy).items())
    assert events(copy) == events(run)
    assert [step for step in Run(copy).steps() if (Run(copy).checkpoint_path(step) / "state.json").exists()] == kept


@pytest.mark.slow
def test_workers_and_an_evaluator_need_no_shared_disk(bucket, short_flags, dataset, corpus, tmp_path):
    flags = [*short_flags, f"--test={corpus}/three", "--keep_checkpoints=1"]
    remote = [*flags, f"--data_dir={bucket.put(dataset, 'data')}", f"--output_dir={bucket.url}/run"]

    # The chief dies between a checkpoint's arrays and its marker, so each machine resumes from the one before.
    bucket.link.hold("PUT .*/step-8/state.json")
    chief, worker = bucket.start_cluster(*remote, "--peer_timeout=5", worker=2)
    chief.until(bucket.link.holding.is_set)
    for task in (chief, worker):
        task.send()
        task.wait(None)
    bucket.link.drop()
    assert "checkpoints/step-8/weights.npz" in bucket.names("run")

    chief, _, evaluator = tasks = finish(bucket.start_cluster(*remote, worker=2, evaluator=1))
    assert "Resuming from step 4." in chief.stderr
    finish(start_cluster(*flags, f"--output_dir={tmp_path}/local", worker=2))
    copy = bucket.get("run")
    assert weights_hash(copy) == weights_hash(tmp_path / "local")
    assert_same_training(copy, tmp_path / "local")
    assert evaluator.json
    assert all(event in events(copy, "eval") for event in evaluator.json)
    assert Run(copy).record.data_dir == f"{bucket.url}/data"

    written = b"".join(file.read_bytes() for file in copy.rglob("*") if file.is_file())
    written += "".join(task.stdout + task.stderr for task in tasks).encode()
    assert not [text for text in (*bucket.server.keys["writer"], "buckets/processes") if text.encode() in written]


@pytest.mark.slow
def test_a_writer_outlasts_an_outage_and_keeps_out_a_second(bucket, long_flags, long_run):
    flags, env = [*long_flags, f"--output_dir={bucket.url}/run"], bucket.machine(LOCKSTEP_LEASE_SECONDS="12")
    bucket.link.hold("PUT .*/step-40/optimizer.npz")
    writer = Running(*flags, env=env)
    writer.until(lambda: f"{MOST_QUEUED} checkpoints have yet to be uploaded" in writer.text())
    assert f"is training in {bucket.url}/run." in refusal(*flags, env=bucket.machine("other"))
    assert lockstep("inspect", flags[-1], env=bucket.machine("other", "reader")).json[0]["checkpoints"] == [20]

    bucket.link.is_cut = True
    bucket.link.drop()
    writer.until(lambda: "Trying again" in writer.text())
    bucket.link.is_cut = False
    assert "answers again" in writer.wait().stderr
    assert_same_run(bucket.get("run"), long_run)


@pytest.mark.slow
def test_a_long_outage_a_signal_and_a_lost_lease_are_all_retryable(bucket, long_flags, long_run):
    flags = [*long_flags, f"--output_dir={bucket.url}/run"]

    def writer_at(step, **variables):
        bucket.link.hold(f"PUT .*/step-{step}/weights.npz")
        writer = Running(*flags, env=bucket.machine(**variables))
        writer.until(bucket.link.holding.is_set)
        return writer

    writer = writer_at(40, LOCKSTEP_OUTAGE_SECONDS="1")
    bucket.link.is_cut = True
    bucket.link.drop()
    assert "run the command again" in writer.wait(128).stderr
    bucket.link.is_cut = False

    writer = writer_at(40)
    writer.send(signal.SIGTERM)
    bucket.link.drop()
    stopped = writer.wait(128 + signal.SIGTERM).stderr
    step = Run(bucket.get("run")).steps()[-1]
    assert f"Stopped and saved at step {step}." in stopped

    paused = writer_at(step + 20 - step % 20)
    paused.send(signal.SIGSTOP)
    bucket.link.drop()
    lockstep(*flags, env=bucket.machine("other"))
    bucket.link.requests.clear()
    paused.send(signal.SIGCONT)
    assert "has taken over" in paused.wait(128).stderr
    late = [each for each in bucket.link.requests if each.startswith(("PUT", "DELETE")) and "checkpoints" in each]
    assert len(late) <= 1, "only the request that was under way may still arrive"
    assert_same_run(bucket.get("run"), long_run)


def test_a_run_copied_to_a_bucket_serves_every_command(bucket, trained, corpus, tmp_path):
    url, env = bucket.put(trained, trained.name), bucket.machine(who="reader")
    run, text = f"--output_dir={url}", (corpus / "three.en").read_text()
    assert lockstep("inspect", run, env=env).json == lockstep("inspect", f"--output_dir={trained}").json
    assert lockstep("inspect", run, "--split=train", "--limit=1", env=env).stdout.count("\t") == 1
    assert lockstep("report", f"--runs={url}", env=env).stdout == lockstep("report", f"--runs={trained}").stdout
    assert "access is denied" in refusal("average", run, env=env)
    for last in (3, 2):
        (average,) = lockstep("average", run, f"--last={last}", env=bucket.machine()).json
    assert average["checkpoint"] == f"{url}/checkpoints/average"
    assert weights_hash(bucket.get(trained.name), "average") == average["weights_sha256"]
    assert len(lockstep("translate", run, f"--ensemble={url}:average", stdin=text, env=env).stdout.splitlines()) == 3
    assert not [each for each in bucket.link.requests if "optimizer.npz" in each]

    tuned = [f"--warm_start_from={url}", f"--data_dir={url}/data", f"--output_dir={tmp_path}/tuned", "--train_steps=1"]
    lockstep(*tuned, "--dev=", "--test=", env=env)
    assert Run(tmp_path / "tuned").record.parent.location == url
