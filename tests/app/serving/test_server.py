import pytest

from app.serving.server import warn_if_open


@pytest.mark.parametrize(
    ("host", "key", "warns"),
    [
        ("0.0.0.0", None, True),
        ("::", None, True),
        ("0.0.0.0", "key", False),
        ("127.0.0.1", None, False),
        ("::1", None, False),
    ],
)
def test_an_address_beyond_loopback_without_a_key_gets_a_warning(host, key, warns, caplog):
    warn_if_open(host, key)
    assert ("Set LOCKSTEP_API_KEY" in caplog.text) == warns
