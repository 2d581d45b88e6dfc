"""Wide diaries, statistics packages' files, 12-hour clocks, and small files that stand for huge ones."""

import datetime as dt
import gzip
import io

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

import sleepstream
from sleepstream.diary.files import read_entries
from sleepstream.errors import InputError
from sleepstream.files.mapping import FileMapping
from sleepstream.files.table import read_table

pytestmark = pytest.mark.usefixtures("said", "as_command")
LONG = "user_id,date,bedtime,quality\na,2026-03-16,23:00,-1\na,2026-03-17,23:30,1\n"
GROUPS = "a,2026-03-16,23:00,-1,2026-03-17,23:30,1"
ONE_USER = {"constants": {"user_id": "a"}}


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (f"user_id,D1_date,D1_bedtime,D1_quality,D2_date,D2_bedtime,D2_quality,D3_date,D3_quality\n{GROUPS},,", {}),
        (f"user_id,date1,bedtime1,Q4_1,date2,bedtime2,Q4_2\n{GROUPS}", {"columns": {"quality": "Q4"}}),
        (f",Day 1,,,Day 2,,\nuser_id,date,bedtime,quality,date,bedtime,quality\n{GROUPS}", {}),
        (f"user_id,date,bedtime,quality,date.1,bedtime.1,quality.1\n{GROUPS}", {}),
        ("user_id,first_date,Mon bedtime,Tue bedtime,Mon quality,Tue quality\na,2026-03-16,23:00,23:30,-1,1", {}),
        (
            "user_id,start,bedtime_n1,quality_n1,bedtime_n2,quality_n2\na,2026-03-16,23:00,-1,23:30,1",
            {"columns": {"first_date": "start"}},
        ),
        ("user_id,bedtime 2026-03-16,quality 2026-03-16,bedtime 2026-03-17,quality 2026-03-17\na,23:00,-1,23:30,1", {}),
        ("user_id,item,16/03/2026,17/03/2026\na,bedtime,23:00,23:30\na,quality,-1,1", {}),
        (",2026-03-16,2026-03-17\nBedtime,11:00 PM,11:30 PM\nQuality,Poor,Good", ONE_USER),
        ("Question,Day 1,Day 2\nDate,2026-03-16,2026-03-17\nBedtime,23:00,23:30\nQuality,-1,1", ONE_USER),
    ],
)
def test_a_wide_diary_gives_the_nights_of_the_long_one(written, said, text, settings):
    assert read_entries(written(text), FileMapping(**settings)) == read_entries(written(LONG))
    assert "with columns for each day" in said()


def test_a_night_in_ggirs_log_ends_in_the_next_days_columns(written):
    path = written(
        "ID,D1_date,D1_wakeup,D1_inbed,D2_date,D2_wakeup,D2_inbed\na,2026-03-14,6:45,23:30,2026-03-15,7:00,22:00"
    )
    nights = [(e.date.day, e.bedtime, e.final_wake) for e in read_entries(path, sleepstream.inspect(path).mapping)]
    assert nights == [(14, None, dt.time(6, 45)), (15, dt.time(23, 30), dt.time(7))]


def test_numbered_items_and_a_title_with_two_dates_make_no_diary_wide(written):
    text = "From,2026-03-01,To,2026-03-31\nuser_id,date,bedtime,quality,isi_1,isi_2,bedtime_2\n"
    text += "a,2026-03-16,23:00,-1,2,3,\na,2026-03-17,23:30,1,2,3,03:00\n"
    assert read_entries(written(text)) == read_entries(written(LONG))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",3/2,3/3\nInto bed,11:10 PM,11:40 PM", "days across the top, without a year"),
        ("user_id,date,sol_min.1,sol_min.2\na,2026-03-13,10,20", "no dates for them.*first_date"),
        ("user_id,2026-03-13,2026-03-14\na,1,-1", "one column for each day.*--column quality=answer"),
        ("user_id,date_1,sol_min_1,date_2,sol_min_2\na,2026-03-13,5,2026-03-14,ages", r"line 2 \(day 2\): sol_min"),
        ("user_id,date,23:05\na,2026-03-13,1\nuser_id,date,22:35,22:40\na,2026-03-14,1,1", "a header of its own"),
        (
            "user_id   date         quality\na         2026-03-13   1\nb         2026-03-13",
            "line 3.*lined up by spaces",
        ),
    ],
)
def test_a_layout_that_cannot_be_read_is_named(written, text, message):
    with pytest.raises(InputError, match=message):
        read_entries(written(text))


@pytest.mark.parametrize(
    "text",
    [
        "user_id  date        bedtime   quality\na        2026-03-16  11:00 PM  -1\na  2026-03-17  11:30 PM   1\n",
        "user_id       date bedtime quality\n      a 2026-03-16   23:00      -1\n      a 2026-03-17   23:30       1\n",
        f"[{pd.read_csv(io.StringIO(LONG)).to_json(orient='records')}]",
        f'{{"data": {{"nights": {pd.read_csv(io.StringIO(LONG)).to_json(orient="records")}}}}}',
    ],
)
def test_aligned_columns_and_nested_json_give_the_plain_table(written, text):
    assert read_entries(written(text)) == read_entries(written(LONG))


@pytest.mark.slow
@pytest.mark.parametrize("format", ["sav", "dta"])
def test_spss_and_stata_are_read_with_their_labels(tmp_path, format):
    days = [dt.date(2026, 3, 16), dt.date(2026, 3, 17)]
    frame = pd.DataFrame({"pid": 7.0, "date": days, "v1": dt.time(23, 10), "v2": [1.0, 4], "alcohol": [2.0, 1]})
    getattr(pyreadstat, f"write_{format}")(
        frame.assign(sol_min=[12.5, None]),
        path := tmp_path / f"diary.{format}",
        column_labels={"v1": "What time did you get into bed?", "v2": "Sleep quality"},
        variable_value_labels={"v2": {1: "Excellent", 4: "Bad", 5: "Terrible"}, "alcohol": {1: "Yes", 2: "No"}},
    )
    entries = read_entries(path, sleepstream.inspect(path).mapping)
    assert [(e.user_id, e.date, str(e.bedtime), e.quality, e.alcohol, e.sol_min) for e in entries] == [
        ("7", days[0], "23:10:00", 2, False, 12.5),
        ("7", days[1], "23:10:00", -1, True, None),
    ]


def beds(written, header, *rows, **settings):
    lines = [f"a,2026-03-{day},{row}".replace("SENT", f"2026-03-{day}") for day, row in enumerate(rows, 13)]
    entries = read_entries(written("\n".join([f"user_id,date,{header}", *lines])), FileMapping(**settings))
    return " ".join(f"{entry.bedtime:%H}-{entry.out_of_bed:%H}" for entry in entries)


def test_without_evidence_a_twelve_hour_clock_is_asked_about(written):
    diary = "bedtime,out_of_bed", "8:30,3:30", "9:00,4:00"
    with pytest.raises(InputError, match="sleeps=night or --read sleeps=day"):
        beds(written, *diary)
    assert beds(written, *diary, sleeps="day") == "08-15 09-16"
    assert beds(written, *diary, sleeps="night") == "20-03 21-04"


def test_the_files_evidence_places_a_twelve_hour_clock(written):
    assert beds(written, "bedtime,out_of_bed", "8:30 AM,3:30 PM", "9:00,4:00", sleeps="night") == "08-15 09-16"
    assert beds(written, "bedtime,half,out_of_bed,half2", "8:30,AM,3:30,PM", "11:00,PM,7:00,AM") == "08-15 23-07"
    sent = "8:30,3:30,SENT 15:50", "9:00,4:00,SENT 16:10", "8:45,3:15,SENT 16:00", "9:00,3:00,SENT 23:00"
    assert beds(written, "bedtime,out_of_bed,timestamp", *sent) == "08-15 09-16 08-15 09-15"
    columns = {"bedtime": "Into bed last night"}
    assert beds(written, "Into bed last night,out_of_bed", "11:00,7:00", "12:30,7:00", columns=columns) == "23-07 00-07"


def book(**cells):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    workbook.active["B3"], workbook.active["C3"], workbook.active["B4"] = "user_id", "date", "a"
    workbook.create_sheet("Other")
    for place, value in cells.items():
        cell = workbook[place.partition("_")[0]][place.partition("_")[2]]
        cell.value, cell.number_format = value, "[h]:mm"
    workbook.save(file)
    return file.getvalue()


def test_an_odd_cell_stops_only_its_own_sheet(written):
    table = read_table(written(book(Other_A1=1e15, Other_H500000=1), "a.xlsx"), ["user_id", "date"])
    assert table.frame["user_id"].to_dict() == {4: "a"}
    with pytest.raises(InputError, match=r"sheet 'Sheet'.*too large to be one"):
        read_table(written(book(Sheet_C5=1e15), "a.xlsx"), ["user_id", "date"])


def one_text_many_times():
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 200_000), pa.array(["x" * 10**5]))
    options = {"store_schema": False, "write_statistics": False, "compression": "zstd"}
    pyarrow.parquet.write_table(pa.table({"user_id": texts, "date": texts}), file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", lambda: book(Sheet_CL1048576=1), "stray cell"),
        ("a.xlsx", lambda: book(Sheet_XFD400=1), "stray cell"),
        ("a.parquet", one_text_many_times, "more than 32 MiB"),
        ("a.csv.gz", lambda: gzip.compress(b"user_id,date" + b"," * 20_000_000), "cells, past the limit"),
        ("a.csv.gz", lambda: gzip.compress(b"user_id,date" + b"," * 1_000_000), "20,000 columns"),
        ("a.csv.gz", lambda: gzip.compress(b"user_id,date" + b"\n" * 40_000_000), "more than 32 MiB"),
        ("a.csv.gz", lambda: gzip.compress(b"user_id,date" + b",x" * 9000 + b"\na" * 10**6), "cells, past the limit"),
        ("a.csv.gz", lambda: gzip.compress(b"user_id,date" + b"\n," * 600_000), "only empty rows"),
        ("a.jsonl", lambda: "".join(f'{{"key{n}": 1}}\n' for n in range(2000)), "4,000,000 cells"),
    ],
)
def test_a_small_file_that_stands_for_a_huge_table_is_refused_at_once(written, name, content, message):
    path = written(content(), name)
    with pytest.raises(InputError, match=message):
        read_entries(path)
