import gzip
from datetime import UTC, datetime
from math import nan

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.errors import UserError
from monitor.offline import rows as rows_module
from monitor.offline import sheets
from monitor.offline.dialect import Dialect
from monitor.offline.tables import Table

NOON = datetime(2024, 3, 15, 12, tzinfo=UTC).timestamp()
A, B = "2024-03-15 12:00:00", "2024-03-15 12:01:00"
CLEAN = f"time,temperature,speed\n{A},61.5,1480\n{B},-2.25,1479.5\n"
quick = settings(
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def table(tmp_path):
    def open_table(content, name="t.csv", examples=False, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(tmp_path / name, Dialect(**options), examples=examples)

    return open_table


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sheets, "BLOCK", 200)
    monkeypatch.setattr(rows_module, "WINDOW", 1)


def assert_clean(table):
    rows = table.read()
    assert table.channels == ["temperature", "speed"]
    assert rows.time.tolist() == [NOON, NOON + 60]
    assert rows.values.tolist() == [[61.5, 1480], [-2.25, 1479.5]]


SAVED = {
    "plain": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.encode("utf-16"),
    "german": f"Zeit;Temperature [°C];Speed\n{A};61,5;1.480\n{B};-2,25;1.479,5\n",
    "thousands": f'time,temperature,speed\n{A},61.5,"1,480"\n{B},−2.25,"1,479.5"\n',
    "title": "Pump 3, hall 2\nInterval,60,\nSite,North,\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "units row": CLEAN.replace("speed\n", "speed\n,°C,rpm\n"),
    "units in cells": CLEAN.replace("61.5", "61.5 °C").replace("-2.25", "-2.25 °C"),
    "unnamed epoch": CLEAN.replace("time", "at").replace(A, "1710504000").replace(B, "1710504060"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "footer": CLEAN + "Total,59.25,2959.5\nExported 2024-03-16\n",
    "trailing commas": CLEAN.replace("0\n", "0,\n"),
    "padded": CLEAN.replace(",", " , "),
    "newest first": "".join(CLEAN.splitlines(True)[i] for i in (0, 2, 1)),
    "date and time": "date," + CLEAN.replace(" ", ","),
    "index and label": f",when,temperature,speed,anomaly,broken\n0,{A},61.5,1480,0,0\n"
    f"1,{B},-2.25,1479.5,2,1\n",
    "long": f"Timestamp,TagName,Value,Quality\n{A},Temperature,61.5,Good\n"
    f"{B},Temperature,-2.25,Good\n{A},Speed,1480,Good\n{B},speed,1479.5,Good\n{B},Speed,0,Bad\n",
}


@pytest.mark.parametrize("saved", SAVED)
def test_tables_as_people_save_them(table, saved):
    assert_clean(table(SAVED[saved]))


def test_gzip_parquet_and_excel(table, tmp_path):
    assert_clean(table(gzip.compress(CLEAN.encode()), "t.csv.GZ"))
    columns = {
        "time": [datetime.fromisoformat(A), datetime.fromisoformat(B)],
        "temperature": [61.5, -2.25],
        "speed": [1480, 1479.5],
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert_clean(Table(tmp_path / "t.parquet"))
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in (["Pump 3"], list(columns), *zip(*columns.values(), strict=True)):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert_clean(Table(tmp_path / "t.xlsx"))


@pytest.mark.parametrize(
    ("spelling", "options"),
    [
        *[
            (spelling, {})
            for spelling in (
                *("2024-03-15T13:00:00+01:00", "2024-03-15T12:00:00.000Z", "2024/03/15 12:00"),
                *("2024-03-15 17:30:00 +0530", "2024-03-15 12:00:00 UTC", "2024.03.15.12.00.00"),
                *("15/03/2024 12:00", "3/15/2024 12:00:00 PM", "15.03.24 12:00:00,0"),
                *("15-Mar-24 12:00:00", "Fri, March 15, 2024 12:00 pm", "20240315120000"),
                *("1710504000", "1710504000000", "1710504000000000000"),
            )
        ],
        ("45366.5", {"dates": "excel"}),
        ("24/03/15 12:00", {"dates": "ymd"}),
        ("2024-03-15 13:00", {"timezone": "Europe/Berlin"}),
    ],
)
def test_date_spellings(table, spelling, options):
    assert table(f"time\tx\n{spelling}\t2.5\n", **options).read().time.tolist() == [NOON]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("tags", ["x", "xy"])
def test_the_hour_that_comes_twice_keeps_its_order(table, tags, direction):
    clock = [*enumerate(["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"])][::direction]
    lines = (f"2024-10-27 {time},{tag},{i}\n" for tag in tags for i, time in clock)
    rows = table("time,tag,value\n" + "".join(lines), timezone="Europe/Berlin").read()
    assert set(np.diff(rows.time)) == {1800}
    assert rows.values.tolist() == [[i] * len(tags) for i in range(6)]


def test_late_rows_settle_dates_and_reveal_sensors(table, small_blocks):
    read = table("time,x,flow,late\n" + "01/03/2024,2.5,0,\n" * 50 + "15/03/2024,2.5,7.5,3\n")
    assert read.channels == ["x", "flow", "late"]
    assert read.read().time[0] == NOON - 14.5 * 86400


@pytest.mark.parametrize(
    ("text", "message", "fix", "first"),
    [
        ("time,x\n\n01/02/1970,2.5\n", "'time', row 3.*--dates dmy", {"dates": "dmy"}, 31 * 86400),
        ("time,x\n45366.5,2.5\n", "'time', row 2.*--dates excel", {"dates": "seconds"}, 45366.5),
        ('time,x\n5,7\n6,"1,234"\n', "'x', row 3.*--decimal", {"decimal": ","}, 5),
        ("time;x\n5;2,5\n6;1.234\n", "'x', row 3.*--decimal", {"decimal": "."}, 5),
        (
            "time,x\n5,2.5\n".replace("x", "x °C").encode("cp1252"),
            "--encoding",
            {"encoding": "cp1252"},
            5,
        ),
        (
            "time,rig,x\n5,a,2\n5,b,3\n6,a,2\n6,b,3\n",
            "--machine-column",
            {"machine_column": "rig"},
            5,
        ),
        ("5,2.5\n7,2.5\n", "--header-row 0", {"header_row": 0, "time": "c1"}, 5),
    ],
)
def test_doubt_stops_with_the_option_that_settles_it(table, text, message, fix, first):
    with pytest.raises(UserError, match=message):
        table(
            text,
        ).read()
    assert table(text, **fix).read().time[0] == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("time,x\n", "no rows"),
        (CLEAN + f"{B},61,5,1480\n", "row 4: 4 cells under 3"),
        (CLEAN + f'{B},61,"1480\n{B},61,1480\n', "row 4: a quote"),
        (CLEAN + "2024-02-30 12:00,61,1480\n", "row 4.*not a date"),
        (CLEAN.replace("speed", "Temperature"), "2 columns are called"),
    ],
)
def test_broken_tables_are_named(table, text, message):
    with pytest.raises(UserError, match=message):
        table(text).read()


def test_what_is_left_out_is_said(table):
    lines = "".join(f"{i},{NOON + i},{'Bad' if i == 3 else 2.5},{i % 2},7.5\n" for i in range(12))
    read = table("n,ts,x,kaputt,y\n" + lines)
    np.testing.assert_equal(read.read().values[2:4], [[2.5, 7.5], [nan, 7.5]])
    assert read.notes == [
        "left out 'n', which counts the rows",
        "left out 'kaputt', which holds only 0 and 1, like a label",
        "cells of 'x' that are not numbers: 1, the first in row 5",
    ]


@pytest.mark.parametrize(
    "words", ["0 1", "-1 +1", "0.0 1.0", "FALSE True", "normal Alarm", "no yes"]
)
def test_examples_keep_binary_features_and_read_labels(table, words):
    no, yes = words.split()
    read = table(f"Clues\nt,a,v\nno,0,{no}\nno,1,\nyes,1,{yes}\n", examples=True, label="V")
    assert (read.channels, read.read().label.tolist()) == (["t", "a"], [-1, 0, 1])


@quick
@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from("ab"), st.sampled_from("xyz")),
        min_size=1,
        max_size=80,
    )
)
def test_a_long_table_in_any_order_loses_no_value(table, small_blocks, cells):
    lines = [f"{t},{machine},{tag},{i}.5\n" for i, (t, machine, tag) in enumerate(cells)]
    read = table("ts,machine,tag,value\n" + "".join(lines))
    rows = read.read()
    found = {
        rows.values[row, column]: (
            rows.time[row],
            list(read.machines)[rows.machine[row]],
            read.channels[column],
        )
        for row, column in np.argwhere(~np.isnan(rows.values))
    }
    assert found == {i + 0.5: cell for i, cell in enumerate(cells)}
    assert (np.diff(rows.time) >= 0).all()


@quick
@given(
    st.lists(
        st.sampled_from([*',;\t\n\n"-.e()\0 ', "time", "x", "1", "234", A, "1/2/3"]), max_size=25
    )
)
def test_any_text_is_read_or_refused(table, pieces):
    try:
        rows = table("time,x\n5,2.5\n" + "".join(pieces)).read()
    except UserError:
        return
    assert np.isfinite(rows.time).all() and not np.isinf(rows.values).any()
