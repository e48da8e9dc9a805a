"""Corpora and datasets in a bucket, through the command line."""

import gzip
import os
import shutil

import pytest

from tests.buckets import hide_s3fs
from tests.processes import TEST_FLAGS, Running, lockstep, refusal


def files_of(folder):
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(name): (folder / name).read_bytes() for name in names if not name.parts[0].startswith(".")}


def downloads(bucket, text):
    return [request for request in bucket.link.requests if request.startswith("GET") and text in request.split("?")[0]]


def test_a_dataset_built_from_and_into_a_bucket_has_the_bytes_of_a_local_one(bucket, corpus, tmp_path):
    text, data = bucket.put(corpus, "my text"), f"--data_dir={bucket.url}/data/"
    bucket.server.files.pipe_file(f"{text}/train.unused", b"")
    bucket.server.files.pipe_file(f"{text}/packed/dev.de.gz", gzip.compress((corpus / "dev.de").read_bytes()))
    small, dataset = [TEST_FLAGS, "--limit=300"], tmp_path / "data"
    lockstep("datagen", *small, f"--train={corpus}/train", f"--dev={corpus}/dev", f"--data_dir={dataset}")
    flags = [*small, f"--train={text}/train", f"--dev=dev={corpus}/dev.en,{text}/pack*/*.gz", data]
    lockstep("datagen", *flags, env=bucket.machine())
    assert files_of(bucket.get("data")) == files_of(dataset)
    assert not downloads(bucket, "unused")

    bucket.link.requests.clear()
    lockstep("datagen", *flags, env=bucket.machine())
    assert not downloads(bucket, "text/") + downloads(bucket, "/train-")
    for _ in range(2):
        assert lockstep("inspect", data, "--split=train", "--limit=1", env=bucket.machine("other", "reader")).stdout
    assert len(downloads(bucket, "0.source.ids")) == 1

    bucket.server.files.pipe_file(f"{text}/train.de", (corpus / "train.de").read_bytes().upper())
    assert f"({text}/train.en) has changed" in refusal("datagen", *flags, env=bucket.machine())


def test_a_killed_upload_leaves_the_old_dataset_and_a_rebuild_removes_it(bucket, corpus, dataset):
    data = f"--data_dir={bucket.put(dataset, 'data')}"
    flags = ["datagen", data, f"--train={corpus}/train", "--limit=300", "--rebuild"]
    bucket.link.hold("PUT .*/manifest.json", body_only=True)
    builder = Running(*flags, env=bucket.machine())
    builder.until(bucket.link.holding.is_set)
    builder.send()
    builder.wait(None)
    bucket.link.drop()
    assert lockstep("inspect", data, env=bucket.machine("other")).json[0]["corpora"]["train"]["read"] == 3000
    lockstep(*flags, env=bucket.machine())
    (manifest,) = lockstep("inspect", data, env=bucket.machine("other")).json
    assert manifest["corpora"]["train"]["read"] == 300
    assert {name.split("/")[0] for name in bucket.names("data") if "train-" in name} == {manifest["folder"]}
    assert not list((bucket.scratch / "machines").glob("*/lockstep/buckets/processes/*"))


def test_a_dataset_is_not_rebuilt_while_a_job_uses_it_but_is_once_that_has_died(bucket, corpus, dataset, tmp_path):
    data = f"--data_dir={bucket.put(dataset, 'data')}"
    rebuild = ["datagen", data, f"--train={corpus}/train", "--limit=300", "--rebuild"]
    before, slow = files_of(bucket.get("data")), bucket.machine("job", LOCKSTEP_LEASE_SECONDS="8")
    job = Running(TEST_FLAGS, data, "--train_steps=1000000", f"--output_dir={tmp_path}/run", env=slow)
    job.until(lambda: bucket.names("data/.readers"))
    assert "is in use by a running job" in refusal(*rebuild, env=bucket.machine())
    assert files_of(bucket.get("data")) == before
    job.send()
    job.wait(None)
    lockstep(*rebuild, env=bucket.machine())
    assert files_of(bucket.get("data")) != before and not bucket.names("data/.readers")


def test_new_sets_are_stored_only_with_keys_that_may_write(bucket, corpus, dataset, tmp_path):
    data = shutil.copytree(dataset, tmp_path / "data")
    flags = ["datagen", f"--data_dir={bucket.put(data, 'data')}", f"--test=new={corpus}/three"]
    done = lockstep(*flags, env=bucket.machine(who="reader"))
    assert f"{bucket.url}/data is read-only" in done.stderr
    assert "Test set new" in done.stdout
    lockstep(*flags, env=bucket.machine())
    lockstep("datagen", f"--data_dir={data}", flags[-1])
    assert files_of(bucket.get("data")) == files_of(data)


def test_a_vocabulary_is_stored_in_a_bucket_and_can_be_named_there(bucket, corpus, tmp_path):
    flags = [TEST_FLAGS, f"--train={corpus}/train", "--limit=300"]
    url = lockstep("vocab", *flags, f"--data_dir={bucket.url}", env=bucket.machine()).stdout.strip()
    assert url == f"{bucket.url}/vocab.model"
    lockstep("datagen", *flags, f"--vocab_file={url}", f"--data_dir={tmp_path}/data", env=bucket.machine("other"))
    assert (tmp_path / "data" / "vocab.model").read_bytes() == bucket.server.files.cat_file(url)


@pytest.mark.parametrize(
    ("flag", "variables", "message"),
    [
        ("--data_dir=s3://absent/data", {}, "there is no bucket s3://absent."),
        ("--output_dir=s3://absent/run", {}, "there is no bucket s3://absent."),
        ("--data_dir={url}/data", {}, "There is no dataset in {url}/data."),
        ("--output_dir={url}/run", {}, "{url}/run is not a run"),
        ("--data_dir={url}", {"AWS_SECRET_ACCESS_KEY": "hush"}, "access is denied (SignatureDoesNotMatch)"),
        ("--data_dir={url}", {"AWS_ACCESS_KEY_ID": "hush"}, "access is denied (InvalidAccessKeyId)"),
        ("--data_dir={url}", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no credentials were found"),
        ("--data_dir={url}", {"AWS_ENDPOINT_URL_S3": "127.0.0.1:hush"}, "its endpoint, which starts with https://"),
        ("--data_dir={url}", {"LOCKSTEP_OUTAGE_SECONDS": "soon"}, "must be a number of seconds"),
        ("--data_dir={url}", {"XDG_CACHE_HOME": os.devnull}, "Set XDG_CACHE_HOME"),
        ("--data_dir=s3://key:hu/hush@lockstep/data", {}, "go in the environment"),
        ("--data_dir=s3://", {}, "must be s3://BUCKET/PATH"),
        ("--data_dir={url}/../data", {}, "Give the plain path"),
        ("--data_dir=ftp://me:hush@127.0.0.1/data", {}, "is a URL"),
    ],
)
def test_a_wrong_url_or_setting_is_explained_without_its_secret(bucket, flag, variables, message):
    done = lockstep("inspect", flag.format(url=bucket.url), env=bucket.machine(**variables), code=2)
    assert message.format(url=bucket.url) in done.stderr
    assert "hush" not in done.stderr
    assert done.stderr.count("\n") == 1


def test_a_missing_corpus_is_named_by_its_url(bucket, tmp_path):
    message = refusal("datagen", f"--train={bucket.url}/news", f"--data_dir={tmp_path}/data", env=bucket.machine())
    assert f"--train={bucket.url}/news: " in message
    assert f"{bucket.url}/news.en" in message


def test_a_missing_library_is_named_with_its_extra(bucket):
    assert "'.[s3]'" in refusal("inspect", f"--data_dir={bucket.url}", env=bucket.machine(), before=hide_s3fs)
