import pytest


@pytest.fixture
def here(bucket, monkeypatch):
    """The bucket, with this process as its client."""
    for name, value in bucket.machine().items():
        monkeypatch.setenv(name, value)
    return bucket
