"""Times become whole microseconds, as Python's own datetimes and decimals would have them."""

import math
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streameval._inputs.times import SECOND, read_time
from streameval._inputs.zones import from_wall


@pytest.mark.parametrize("text", ["0.3", "59.9999996", "-0.0000004", "1700002859.9999998"])
def test_a_time_is_never_rounded_into_the_next_microsecond(text):
    assert read_time("time", float(text)) == math.floor(Decimal(text) * SECOND)


@pytest.mark.parametrize("name", ["America/New_York", "Australia/Lord_Howe"])
def test_wall_times_around_both_changes_of_the_clocks(name):
    zone = ZoneInfo(name)
    days = [datetime(2026, *day) for day in ((3, 8), (4, 5), (10, 4), (11, 1))]
    walls = [day + timedelta(minutes=minutes) for day in days for minutes in range(-60, 1500, 15)]
    expected = [int(wall.replace(tzinfo=zone).timestamp()) * SECOND for wall in walls]
    assert from_wall(np.array(walls, "M8[us]").astype(np.int64), zone).tolist() == expected
