"""Arithmetic on times, which are days since 1970: months, weekdays and time zones."""

from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lltk.core.arrays import Array
from lltk.core.errors import LltkError, suggest

_DATETIMES = -719_000, 2_932_000  # the days that Python's datetimes can hold in any zone


def time_zone(name: str) -> ZoneInfo:
    """The time zone of this name, such as Europe/Paris."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, TypeError, OSError):
        nearest = suggest(str(name), sorted(available_timezones()))
        raise LltkError(f"There is no time zone {name!r}. {nearest}") from None


def utc_offsets(times: Array, zone: str) -> Array:
    """How far a zone's clock is ahead of UTC at each time. Both are in days."""
    times = np.clip(times, *_DATETIMES)
    quarters, places = np.unique(np.floor(times * 96 + 1e-6), return_inverse=True)  # of an hour
    clock = time_zone(zone)
    offsets = (datetime.fromtimestamp(900 * each, clock).utcoffset() for each in quarters.tolist())
    seconds = [offset.total_seconds() if offset else 0.0 for offset in offsets]
    return np.array(seconds, np.float64).take(places) / 86_400


def months_of(days: Array) -> Array:
    """Whole months since 1970."""
    dates = np.floor(days).astype(np.int64).astype("datetime64[D]")
    return dates.astype("datetime64[M]").astype(np.float64)


def month_bounds(months: Array) -> tuple[Array, Array]:
    """The first and the last day of months since 1970."""
    bounds = np.array([months, months + 1]).astype(np.int64).astype("M8[M]").astype("M8[D]")
    return bounds[0].astype(np.float64), bounds[1].astype(np.float64) - 1


def on_workday(days: Array, roll: Literal["forward", "backward"]) -> Array:
    return np.busday_offset(days.astype(np.int64).astype("M8[D]"), 0, roll).astype(np.float64)


def weekday_of(local: ArrayLike) -> NDArray[np.int64]:
    """0 for Monday. 1970 began on a Thursday."""
    return (np.floor(np.add(local, 1e-9)).astype(np.int64) + 3) % 7


def hour_of(local: ArrayLike) -> NDArray[np.int64]:
    return np.asarray(np.floor(np.add(local, 1e-9) * 24) % 24, np.int64)


def whole_seconds(days: Array) -> Array:
    """Times as a table would give them, without the errors of adding up steps."""
    seconds = np.round(days * 86_400)
    return np.where(np.abs(days * 86_400 - seconds) < 1e-4, seconds / 86_400, days)
