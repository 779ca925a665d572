"""Times as people write them, in one column or several."""

import numpy as np
import pandas as pd
import pytest

import lltk
from lltk.core.times import written

MONTHS = pd.date_range("2018-01-01", periods=26, freq="MS")
WEEKS = pd.date_range("2020-11-02", periods=20, freq="W-MON")
HOURS = pd.date_range("2024-03-30", periods=72, freq="h")


def read(cells, **options):
    columns = cells if isinstance(cells, dict) else {"t": cells}
    options = {"time": list(columns), "task": "g", "target": "y"} | options
    return lltk.read_tasks(pd.DataFrame(columns).assign(g="a", y=5.5), **options)


def days(panel):
    return [written(time, dates=True) for time in panel.times]


def spelt(times):
    return [written(time / 86_400, dates=True) for time in times.as_unit("s").asi8]


@pytest.mark.parametrize(
    ("times", "cells"),
    [
        *(
            (MONTHS, MONTHS.strftime(f))
            for f in ("%m/%d/%Y", "%d/%m/%y", "%b-%y", "%m/%Y", "%Y/%m")
        ),
        (MONTHS, MONTHS.strftime("%Y.%m").astype(float)),
        (MONTHS, MONTHS.strftime("%Y%m").astype(int)),
        (MONTHS, MONTHS.strftime("%m.%Y").astype(float)),
        (MONTHS, MONTHS.strftime("%m%Y")),
        (MONTHS, MONTHS.strftime("%b %Y").str.replace("Sep", "Sept")),
        (WEEKS, WEEKS.to_period("W")),
        (WEEKS, WEEKS.strftime("%V.%G")),
        (MONTHS, (MONTHS - pd.Timestamp("1899-12-30")).days),
        *((WEEKS, WEEKS.strftime(f)) for f in ("%G-%V", "%G%V", "%G.%V", "KW %V %G", "%GW%V")),
        (HOURS, HOURS.as_unit("s").asi8),
        (HOURS, HOURS.as_unit("ms").asi8),
        (WEEKS, {"week": WEEKS.isocalendar().week, "ISO year": WEEKS.isocalendar().year}),
        (MONTHS, {"Year": MONTHS.year, "Month": MONTHS.strftime("%B")}),
        (MONTHS, {"a": MONTHS.year, "b": MONTHS.month}),
        (
            MONTHS[::3],
            {"fy": MONTHS[::3].strftime("FY%y"), "q": "Q" + MONTHS[::3].quarter.astype(str)},
        ),
        (HOURS, {"date": HOURS.strftime("%d.%m.%Y"), "hour": HOURS.hour}),
        (HOURS, {"day": HOURS.date, "time": HOURS.strftime("%H:%M")}),
        (HOURS, {unit: getattr(HOURS, unit) for unit in ("year", "month", "day", "hour")}),
    ],
)
def test_times_are_read_unasked_and_one_later_row_is_read_alike(times, cells):
    first = read(cells)
    assert days(first) == spelt(times)
    columns = cells if isinstance(cells, dict) else {"t": cells}
    for row in (1, 9 % len(times)):
        later = read(
            {name: list(own)[row : row + 1] for name, own in columns.items()}, like=first.schema
        )
        assert days(later) == [spelt(times)[row]]


@pytest.mark.parametrize(
    ("cells", "starts"),
    [
        (["FY2023", "FY24"], ["2023-01-01", "2024-01-01"]),
        (["2011/12", "2012/13"], ["2011-01-01", "2012-01-01"]),
        (["4Q23", "FY24 Q1", "Q2'24"], ["2023-10-01", "2024-01-01", "2024-04-01"]),
        (["2023-S2", "H1 2024"], ["2023-07-01", "2024-01-01"]),
        ([20234, 20241, 20242], ["2023-10-01", "2024-01-01", "2024-04-01"]),
        (["2025-W52", "2025-W53", "2026-W01"], ["2025-12-21", "2025-12-28", "2026-01-04"]),
        (["2023-W52", "2024-W00", "2024-W01"], ["2023-12-25", "2023-12-30", "2024-01-01"]),
    ],
)
def test_labels_of_periods(cells, starts):
    assert days(read(cells)) == starts


@pytest.mark.parametrize(
    "cells", [[1998.25, 1998.5, 1998.75], [2001, 2002], [1, 2, 300], [1.2, 2.2]]
)
def test_other_numbers_stay_numbers(cells):
    assert read(cells).times.tolist() == cells


@pytest.mark.parametrize(
    ("cells", "date_format", "first"),
    [
        (["01/02/2024", "01/03/2024"], "%m/%d/%Y", "2024-01-02"),
        (["01/02/2024", "01/03/2024"], "%d/%m/%Y", "2024-02-01"),
        ([202402, 202403], "%Y%V", "2024-01-08"),
        ([202402, 202403], "%Y%U", "2024-01-14"),
        (["2/2024", "3/2024"], "%q/%Y", "2024-04-01"),
        (["1.2.69 00:00:00"], "%d.%m.%y %H:%M:%S", "1969-02-01"),
        ([86_400], "%s", "1970-01-02"),
        ({"a": [24, 24], "b": [3, 4]}, "%y %m", "2024-03-01"),
    ],
)
def test_a_date_format_is_followed_and_remembered(cells, date_format, first):
    panel = read(cells, date_format=date_format)
    assert days(panel)[0] == days(read(cells, like=panel.schema))[0] == first


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([f"{m}/1/2018" for m in range(1, 13)], {}, "ambiguous.*date_format="),
        (["2024 Q1", "2024 Q2", "2024 Q5"], {}, "row 3.*no period"),
        (["2024-01", "2024-02", "2024-13"], {}, "row 3.*no period"),
        (["1/2/2024", "x"], {"date_format": "%d/%m/%Y"}, "row 2.*does not fit"),
        ([1], {"date_format": "dd/mm"}, "has no year"),
        (HOURS, {"zone": "Europe/Pariss"}, "Did you mean 'Europe/Paris'"),
        (HOURS.delete(26), {"zone": "Europe/Paris"}, "local already"),
        ({"year": [2023], "month": [2], "day": [30]}, {}, "no such day as '30'"),
        ({"month": [2], "day": [3]}, {}, "do not make a time"),
        ({"year": [2023], "part": [7]}, {}, "cannot tell which part"),
    ],
)
def test_a_doubtful_time_is_refused(cells, options, message):
    with pytest.raises(lltk.LltkError, match=message):
        read(cells, **options)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ({"year": np.repeat([2021, 2022], 52), "week": np.tile(np.arange(1, 53), 2)}, {}),
        ({"year": [2021, 2021, 2022], "month": [11, 12, 1]}, {"drop": "year"}),
        ({"year": [2021, 2021, 2022], "week": [51, 52, 1]}, {}),
        ({"date": HOURS.date, "hour": HOURS.hour}, {}),
    ],
)
def test_a_time_that_starts_again_is_refused(cells, options):
    longer, time = cells
    with pytest.raises(
        lltk.LltkError, match=f"starts again with each '{longer}'.*Say .*time.*'{longer}'"
    ):
        read(cells, time=time, **options)
    assert read(cells, time=time, kinds={time: "number"})


def test_a_count_that_runs_on_through_the_years_is_a_time():
    assert (
        len(read({"year": np.repeat([2021, 2022], 6), "month": np.arange(1, 13)}, time="month"))
        == 12
    )


@pytest.mark.parametrize(
    "cells", [HOURS, HOURS.strftime("%Y-%m-%dT%H:%MZ"), HOURS.tz_localize("UTC")]
)
def test_a_zone_gives_the_local_clock_also_in_later_tables(cells):
    first = read(cells, zone="Europe/Paris")
    for panel in (first, read(cells, like=first.schema)):
        assert days(panel) == spelt(HOURS)
        assert [round(period.local[0] % 1 * 24) for period in panel[23:27]] == [0, 1, 3, 4]
    with pytest.raises(lltk.LltkError, match="differs from the first table"):
        read(cells, like=first.schema, zone="UTC")


@pytest.mark.parametrize(
    ("times", "absent"),
    [
        (MONTHS, 0),
        (MONTHS.delete([3, 4]), 2),
        (pd.bdate_range("2024-01-01", periods=30).delete(9), 1),
    ],
)
def test_absent_periods_are_counted(times, absent):
    assert [f": {absent} of the" in notice for notice in read(times).notices] == [True] * bool(
        absent
    )


@pytest.mark.parametrize(
    ("start", "freq", "zone"),
    [
        *(
            ("2024-01-01", freq, None)
            for freq in ("B", "D", "W", "ME", "MS", "QE", "BME", "BMS", "bh")
        ),
        ("2023-01-31", pd.offsets.CustomBusinessDay(weekmask="Tue Wed Thu Fri Sat"), None),
        ("2024-03-26 12:00", "h", "Europe/Paris"),
        ("2024-07-15", "D", "Europe/Paris"),
        ("2020-01-01", "MS", "America/New_York"),
    ],
)
def test_the_coming_times_keep_the_calendar(start, freq, zone):
    times = pd.date_range(start, periods=130, freq=freq, tz=zone)
    panel = read(times)
    engine = lltk.Engine("naive", baselines=False, bounds=())
    engine.run(panel[:100])
    utc, local = engine.inspect()[2].clock.upcoming(30)
    assert utc.tolist() == panel.times[100:].tolist()
    assert local == pytest.approx([period.local[0] for period in panel[100:]], abs=1e-9)


def test_after_a_frame_of_local_times_a_time_without_a_zone_is_local():
    first = read(HOURS[:9].tz_localize("America/New_York"))
    assert read(HOURS[:9], like=first.schema).times == pytest.approx(first.times, abs=1e-9)
