from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pytest

from edge.errors import UserError
from edge.tables import read
from edge.tables.read import read_table

TIMES_S = [datetime(2026, 3, day, 13, 30, tzinfo=UTC).timestamp() for day in (4, 25)]


def table(tmp_path, content):
    path = tmp_path / "t.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path)


@pytest.mark.parametrize(
    "text",
    [
        "time,fuel_kg\n2026-03-04T13:30:00Z,1234.5\n2026-03-25T13:30:00Z,1.234\n",
        "\ufeffTug 1, March;\r\n;\r\nTIME;Fuel kg\r\n04.03.2026 13:30;1.234,5\r\n;\r\n25.03.2026 13:30;1,234\r\n",
        'Date,Time,Fuel-kg\n3/4/26,1:30 PM,"1,234.5"\n3/25/26,1:30 PM,1.234\nTotal,,1235.7\n',
        "sep=;\ntime;fuel_kg\n04/03/2026 13:30;1 234,5\ntime;fuel_kg\n25/03/2026 13:30;1,234",
        "Vessel:\tTug\n\nutc\tfuel_kg\tnote\r4 Mar 2026 13:30\t1234.5\r25-Mar-26 13:30\t1.234\tok\r",
        "timestamp , fuel_kg\n1772631000 , 1234.5\n2026-03-25 21:30+08:00 , 1.234\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    read = table(tmp_path, text)
    assert read.times_s(read.time_column()).tolist() == TIMES_S
    assert read.numbers("fuel_kg").tolist() == [1234.5, 1.234]


def test_a_workbook_with_a_cover_sheet_and_split_date_and_time(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Cover"])
    sheet = book.create_sheet()
    for row in (["Log"], [], ["Date", "Time", "Fuel", "Typed"], [date(2026, 3, 4), time(13, 30), 1.234, "2,5"]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    read = read_table(tmp_path / "t.xlsx")
    assert (read.times_s("date"), read.numbers("fuel"), read.numbers("typed")) == (TIMES_S[0], 1.234, 2.5)
    assert read.lines.tolist() == [4]


def test_blanks_are_unknown_and_text_stays_text(tmp_path):
    read = table(tmp_path, 'a,b\n,"x, y"\nn/a,=1+1\n\u22122,007\n')
    np.testing.assert_array_equal(read.numbers("a"), [np.nan, np.nan, -2])
    assert read.texts("b") == ["x, y", "=1+1", "007"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,a\n2026-01-01,1\n\n2026-01-02,12 t\n", r"line 4, column 'a': '12 t' is not a number"),
        ("time,a\n2026-01-01,1.5\n2026-01-02,inf\n", "'inf' is not a number"),
        ("time;a\n2026-01-01;1,234\n", "could be 1.234 or 1234"),
        ("time,a\n03/04/2026,1\n", "line 2.*day or the month first"),
        ("time,a\n25/03/2026,1\n03/25/2026,1\n", "line 3.*not a date with the day first"),
        ("time,a\n2026-01-01,1\n2026-01-02,1,5\n", "line 3: has 3 cells"),
        ("time;a\n2026-01-01;41.200\n2026-01-02;40.970\n", "line 2.*could be 41200 or 41.2"),
        ("time,a,A\n2026-01-01,1,2\n", "more than one column"),
        ("time,aa\n2026-01-01,1\n", "no column 'a'"),
        ('time,a\n2026-01-01,"1\n2026-01-02,2\n', "stray quote"),
        ("1,2\n3,4\n", "no row of column names"),
        ("time,a\n", "no rows"),
        ("", "empty"),
        ("time,a\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04junk", "not a readable .xlsx"),
        pytest.param("a" * 200_000, "longer than the limit", id="long line"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read = table(tmp_path, content)
        read.numbers("a"), read.times_s("time")


def test_local_times_and_a_stated_date_order(tmp_path):
    oslo = ZoneInfo("Europe/Oslo")
    assert table(tmp_path, "t,a\n04/03/2026 14:30,1\n").times_s("t", oslo, day_first=True) == TIMES_S[0]
    with pytest.raises(UserError, match="change of the clocks"):
        table(tmp_path, "t,a\n2026-10-25 02:30:00,1\n").times_s("t", oslo)


def test_too_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "MAX_ROWS", 2)
    with pytest.raises(UserError, match="limit of 2 rows"):
        table(tmp_path, "a,b\n1,2\n1,2\n1,2\n")
