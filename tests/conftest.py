"""The corpus, dataset and trained run that tests share. Treat them as read-only: copy one to change it."""

import gc
import os
import shutil
from pathlib import Path

import filelock
import pytest

from data_gen.download import demo
from data_gen.storage.bucket import is_usable
from tests import buckets, huggingface_models, processes
from tests.processes import TEST_FLAGS, lockstep

pytest.register_assert_rewrite("tests.runs_on_disk")  # So that a failure shows which values differ.

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # An S3 client without keys would ask a cloud's host for some.


def pytest_collection_finish():
    gc.freeze()  # The collector would otherwise search all of TensorFlow's modules again and again.


@pytest.fixture(autouse=True)
def _end_leftover_processes():
    yield
    while processes.STARTED:
        processes.STARTED.pop().send()


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, make)` calls `make(path)` once for all of pytest's workers, and returns the path."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    base = Path(os.environ.get("LOCKSTEP_TEST_CACHE", base))  # A folder that keeps them from one pytest to the next.

    def get(name, make):
        with filelock.FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                make(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return get


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    if not buckets.WEED:
        stop("needs weed: run .ci/install-seaweedfs")
    if not is_usable("s3fs"):
        stop("needs a current s3fs: install the s3 extra")
    with buckets.Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server, tmp_path):
    """An empty folder on a real S3 server."""
    with buckets.Bucket(s3_server, tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def corpus(made_once):
    """A folder of synthetic text: train (3,000 pairs), dev (30), test (20), three and one, each .en and .de."""

    def write(folder):
        folder.mkdir()
        pairs = iter(demo.generate(3054, seed=1))
        for name, count in (("train", 3000), ("dev", 30), ("test", 20), ("three", 3), ("one", 1)):
            sides = zip(*(next(pairs) for _ in range(count)), strict=True)
            for language, lines in zip(("en", "de"), sides, strict=True):
                (folder / f"{name}.{language}").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    return made_once("corpus", write)


@pytest.fixture
def dataset(made_once, corpus, tmp_path_factory):
    """The dataset of `corpus`, with its dev set. Each test has a copy, since a run stores its own sets there."""
    flags = (TEST_FLAGS, f"--train={corpus}/train", f"--dev={corpus}/dev")
    built = made_once("dataset", lambda path: lockstep("datagen", *flags, f"--data_dir={path}"))
    return shutil.copytree(built, tmp_path_factory.mktemp("copy") / "dataset")


@pytest.fixture(scope="session")
def trained(made_once, corpus):
    """A run that has learnt the task, with its own data, checkpoints at 200, 400 and 600, and test scores."""
    sets = [f"--{name}={corpus}/{name}" for name in ("train", "dev", "test")]
    model = ["--vocab_size=1000", "--hidden_size=48", "--filter_size=96", "--num_heads=4", "--beam_size=4"]
    steps = ["--optimizer=muon", "--schedule=linear", "--train_steps=600", "--eval_every=200", "--checkpoint_every=200"]
    return made_once("trained", lambda path: lockstep(TEST_FLAGS, *sets, *model, *steps, f"--output_dir={path}"))


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """`published(kind)` is the folder of a small model. Treat it as read-only."""
    base = tmp_path_factory.mktemp("published")
    return lambda kind: base / kind if (base / kind).exists() else huggingface_models.build(base / kind, kind)


@pytest.fixture(scope="session")
def exported(made_once, trained):
    """Of `trained` at step 200, where it is unsure enough for the search to matter."""
    flags = ("export", f"--output_dir={trained}", "--format=ctranslate2", "--checkpoint=200")
    return made_once("exported", lambda path: lockstep(*flags, f"--export_dir={path}"))
