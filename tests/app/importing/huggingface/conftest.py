import pytest

from tests import huggingface_models


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """`published(kind)` is the folder of a small model. Treat it as read-only."""
    base = tmp_path_factory.mktemp("published")
    return lambda kind: base / kind if (base / kind).exists() else huggingface_models.build(base / kind, kind)
