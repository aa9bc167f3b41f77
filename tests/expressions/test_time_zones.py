import time

import pytest

from relay.shared.expressions import ExpressionError, compile_value


@pytest.fixture(autouse=True)
def node_in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


def render(source):
    return compile_value(f"${{{source}}}").render({})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("86400 | date('%s %%s')", "86400 %s"),
        ("'2028-06-01 12 UTC' | parse_date('%Y-%m-%d %H %Z', 'Asia/Tokyo')", "2028-06-01T12:00:00+00:00"),
        ("'2028-10-29T01:15Z' | date_add(minutes=5, timezone='Europe/Berlin')", "2028-10-29T02:20:00+01:00"),
    ],
)
def test_a_date_filter_gives_the_right_instant_in_any_zone(source, expected):
    assert render(source) == expected


def test_a_zone_name_that_would_be_dropped_is_refused():
    with pytest.raises(ExpressionError, match="only UTC and GMT"):
        render("'2028-06-01 12 CEST' | parse_date('%Y-%m-%d %H %Z')")
