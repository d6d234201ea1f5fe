import contextlib
import math
import random

import pytest

from unstill import UsageError
from unstill.core.timecode import format_time, parse_time


@pytest.mark.parametrize(
    "text",
    [
        "90.5",
        "90,5",
        " 90.5 s ",
        "90.5SEC",
        "1:30.5",
        "01:30,500",
        "0:01:30.500",
        "1m30.5s",
        "1 min 30.5 s",
        "90500ms",
        "9.05e1",
    ],
)
def test_every_format_gives_the_same_time(text):
    assert parse_time(text) == pytest.approx(90.5)


@pytest.mark.parametrize(
    "time", ["", "s", "-1", "1:60", "1:60:00", "1:2:3:4", "nan", "inf", "1,500", "1s2m", -1, math.nan, None]
)
def test_invalid_or_ambiguous_time_is_rejected(time):
    with pytest.raises(UsageError):
        parse_time(time)


def test_format_time_carries_rounding_into_minutes():
    assert [format_time(seconds) for seconds in (59.9996, 299.9999, 360_000)] == [
        "00:01:00.000",
        "00:05:00.000",
        "100:00:00.000",
    ]


def test_formatted_times_round_trip():
    rng = random.Random(0)
    for seconds in (10 ** rng.uniform(-4, 7) for _ in range(2000)):
        assert parse_time(format_time(seconds)) == pytest.approx(seconds, abs=5.01e-4, rel=0)


def test_random_text_gives_a_time_or_usage_error():
    rng = random.Random(0)
    for _ in range(20_000):
        with contextlib.suppress(UsageError):
            assert 0 <= parse_time("".join(rng.choices("0159::.,e+- hms\n\u0663\u00b2", k=rng.randrange(9)))) < math.inf
