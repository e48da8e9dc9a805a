import pytest
from starlette.exceptions import HTTPException

from app.serving.endpoints import directions_for
from data_gen.text.languages import Direction

FORWARD = Direction.of("en-US", "zh-Hans")


def direction(source, target):
    (found,) = directions_for([FORWARD, FORWARD.reversed], source, target)
    return found


@pytest.mark.parametrize("source", ["auto", "en", "en-GB", "eng_Latn"])
def test_any_variety_of_the_source_language_is_served(source):
    assert (direction(source, "zh"), direction("zh-TW", "en")) == (FORWARD, FORWARD.reversed)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [("fr", "zh", "fr is not supported as the source"), ("en", "zh-TW", "zh-TW is not supported as the target")],
)
def test_the_side_that_is_not_served_is_named(source, target, message):
    with pytest.raises(HTTPException, match=message):
        direction(source, target)
