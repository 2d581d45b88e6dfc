"""Diaries as survey tools and spreadsheets export them."""

import datetime as dt
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest

from sleepstream.diary.files import entry_table, read_entries
from sleepstream.errors import InputError
from sleepstream.files.mapping import FileMapping
from sleepstream.nights import derive_nights
from sleepstream.programme.questions import Question

pytestmark = pytest.mark.usefixtures("said", "as_command")
HEADER = "user_id,date,lights_out,final_wake,sol_min,waso_min,quality\n"
CLEAN = HEADER + "a,2026-03-14,23:10,06:45,15,90,1\na,2026-03-15,23:30,07:00,20,5,0\n"
TWO_NIGHTS = [("2026-03-14", "23:10:00", "06:45:00", "1"), ("2026-03-15", "23:30:00", "07:00:00", "0")]


def fields(entries, names="date lights_out final_wake quality"):
    return [tuple(str(getattr(entry, name)) for name in names.split()) for entry in entries]


def values(entries, name):
    return [getattr(entry, name) for entry in entries]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("case", "columns", "account"),
    [
        ("redcap-record-row/d.csv", {}, "no date and no answers (line 2)"),
        ("gmt-offset-reversed/west.csv", {"date": "Timestamp"}, "2 nights"),
        ("zone-names/est.csv", {}, "the date is that of the column 'Timestamp'"),
        ("multiline-heading/d.csv", {"lights_out": "Time you tried to sleep (24 h clock)"}, "2 of 2"),
        ("multiline-heading/last.csv", {}, "'Anything else? Optional'"),
        (
            "qualtrics-header-rows/q.csv",
            {"date": "StartDate", "user_id": "Q1", "lights_out": "Q2", "final_wake": "Time you woke", "quality": "Q4"},
            "further header rows (2 rows: lines 2, 3)",
        ),
    ],
)
def test_survey_exports_give_the_two_nights(shared_cases, said, case, columns, account):
    assert fields(read_entries(shared_cases / case, columns)) == TWO_NIGHTS
    assert account in said()


@pytest.mark.parametrize("case", ["offset", "excel", "iso"])
def test_clock_times_with_their_dates_are_the_local_times(shared_cases, case):
    assert fields(read_entries(shared_cases / f"clock-with-date/{case}.csv")) == TWO_NIGHTS[:1]


def test_times_in_utc_move_to_the_users_zone(written, said):
    path = written("user_id,lights_out,final_wake,quality\na,2026-03-13T14:10:00Z,2026-03-13T21:45:00.000Z,1\n")
    assert fields(read_entries(path, FileMapping(timezone="Asia/Tokyo"))) == TWO_NIGHTS[:1]
    read_entries(path)
    assert "is in UTC, and taken as local time; give --timezone" in said()


def test_clock_times_as_a_spreadsheets_days_and_as_seconds_since_1970(written):
    path = written("user_id,date,lights_out,final_wake,quality\na,2026-03-14,46094.9652777778,1773467100,1\n")
    assert fields(read_entries(path, FileMapping(timezone="Europe/Rome"))) == TWO_NIGHTS[:1]


def test_redcap_export_with_dated_times_other_forms_and_its_own_scale(written, said):
    text = (
        "code;redcap_repeat_instrument;redcap_repeat_instance;age;bed;up;grade;note;Complete?;Complete?\n"
        "7;;;41;;;;;2;\n"
        '7;diary;1;;04.03.2026 23:10;05.03.2026 06:45;5;"two\nlines";;2\n'
        "7;diary;2;;06.03.2026 00:30;06.03.2026 07:00;1;;;2\n"
        "7;diary;3;;;;3;;;0\n"
    )
    mapping = FileMapping(
        columns={"bedtime": "bed", "out_of_bed": "up", "quality": "grade"}, scales={"quality": "1..5"}
    )
    assert fields(read_entries(written(text), mapping), "user_id date bedtime quality") == [
        ("7", "2026-03-05", "23:10:00", "2"),
        ("7", "2026-03-06", "00:30:00", "-2"),
    ]
    assert "REDCap export" in said()
    assert "answers without a date (line 6)" in said()


def test_qualtrics_download_loses_its_previews_and_takes_coded_answers(written, said):
    text = "StartDate,DistributionChannel,Q1,Q2\nStartdatum,Kanal,Code,Alkohol?\n"
    text += "2026-03-13 07:00:00,preview,test,1\n2026-03-14 07:00:00,anonymous,a,2\n"
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("survey.csv", text)
    mapping = FileMapping(columns={"user_id": "Code", "alcohol": "Q2"}, scales={"alcohol": {"1": "yes", "2": "no"}})
    assert fields(read_entries(written(file.getvalue(), "a.zip"), mapping), "user_id alcohol") == [("a", "False")]
    assert "previews and test responses (line 3)" in said()


def test_workbook_parquet_and_json_give_the_table_of_the_csv(written, shared_cases):
    clean, frame = read_entries(written(CLEAN)), pd.read_csv(io.StringIO(CLEAN))
    rows = [
        ["Sleep study"],
        HEADER.strip().split(","),
        ["a", dt.date(2026, 3, 14), dt.time(23, 10), dt.time(6, 45), dt.timedelta(minutes=15), 90.0, 1],
        ["a", dt.date(2026, 3, 15), dt.time(23, 30), "7:00", 20, 5, 0],
    ]
    for name, content in {
        "a.xlsx": workbook(Notes=[["Read me"]], Diary=rows),
        "a.parquet": frame.assign(date=pd.to_datetime(frame["date"])).to_parquet(),
        "a.jsonl": frame.to_json(orient="records", lines=True),
        "a.json": json.dumps(frame.to_dict("records"), indent=2),
    }.items():
        assert read_entries(written(content, name)) == clean, name
    assert fields(read_entries(shared_cases / "xlsx/diary.xlsx"))[0] == TWO_NIGHTS[0]


def test_workbook_with_two_diaries_asks_which(written):
    rows = [["user_id", "date"], ["a", "2026-03-14"]]
    path = written(workbook(One=rows, Two=[*rows, ["b", "2026-03-14"]]), "a.xlsx")
    with pytest.raises(InputError, match=r"sheets 'One', 'Two'.*sheet=Two"):
        read_entries(path)
    assert len(read_entries(path, FileMapping(sheet="Two"))) == 2
    with pytest.raises(InputError, match="no sheet 'Three'"):
        read_entries(path, FileMapping(sheet="Three"))


@pytest.mark.parametrize("case", ["forms", "typed"])
def test_durations_as_forms_and_people_write_them(shared_cases, case):
    [entry] = read_entries(shared_cases / f"duration-spellings/{case}.csv")
    assert (entry.sol_min, entry.waso_min, derive_nights([entry]).answers["tst_min"][0]) == (15, 90, 350)


@pytest.mark.parametrize("cell", ["1:30", "1h30", "1 hour and 30 mins", '"1,5 h"', "PT1H30M", "5400 sec", "90"])
def test_ninety_minutes_in_any_spelling(written, cell):
    assert values(read_entries(written(f"user_id,date,waso_min\na,2026-03-14,{cell}\n")), "waso_min") == [90]


def test_answers_that_cannot_be_read_are_refused_or_on_request_missing(written, said):
    path = written("user_id,date,sol_min\na,2026-03-14,10-15 min\na,2026-03-15,-99\n")
    with pytest.raises(InputError, match=r"line 2: sol_min '10-15 min'.*unreadable=missing"):
        read_entries(path)
    assert values(read_entries(path, FileMapping(unreadable="missing", missing=[-99])), "sol_min") == [None, None]
    assert "Missing: sol_min is '-99' (line 3)" in said()


def test_hours_are_never_taken_for_minutes(shared_cases, written, said):
    entries = read_entries(shared_cases / "hours-as-minutes/d.csv", {"tst_min": "hours_slept"})
    assert values(entries, "tst_min") == [450, 360, 420]
    assert "tst_min is in hours" in said()
    path = written("user_id,date,slept\na,2026-03-14,7.5\n")
    with pytest.raises(InputError, match=r"looks like hours.*units.tst_min=hours"):
        read_entries(path, {"tst_min": "slept"})
    mapping = FileMapping(columns={"tst_min": "slept"}, units={"tst_min": "hours"})
    assert values(read_entries(path, mapping), "tst_min") == [450]


def test_consensus_words_need_no_option_and_one_to_five_needs_one(shared_cases):
    assert values(read_entries(shared_cases / "rating-scales/words.csv"), "quality") == [2, 0]
    with pytest.raises(InputError, match=r"--scale quality=1\.\.5"):
        read_entries(path := shared_cases / "rating-scales/one-to-five.csv")
    assert values(read_entries(path, FileMapping(scales={"quality": "1..5"})), "quality") == [2, 0]


@pytest.mark.parametrize(
    ("scale", "cells", "expected"),
    [
        ("5..1", "1 4", [2, -1]),
        ("0..10", "0 1 2 5 8 10", [-2, -2, -1, 0, 1, 2]),
        ("1..9", "2 4 6 8", [-2, -1, 1, 2]),
        (["Bad", "So-so", "Great"], "great SO-SO 1-Bad", [2, 0, -2]),
        ({"meh": -1}, "Meh 2", [-1, 2]),
    ],
)
def test_any_scale_converts(scale, cells, expected):
    frame = pd.DataFrame({"quality": cells.split(), "date": "2026-03-14"}).rename_axis("user_id")
    assert values(read_entries(frame, FileMapping(scales={"quality": scale})), "quality") == expected


def test_twelve_hour_times_without_am_and_pm(shared_cases, written, said):
    entries = read_entries(shared_cases / "twelve-hour-no-suffix/d.csv", FileMapping(sleeps="night"))
    assert derive_nights(entries).answers["tib_min"].tolist() == [455, 390, 360, 450]
    assert "12-hour clock" in said()
    slip = read_entries(written("user_id,date,lights_out,final_wake\na,2026-03-14,11:30,07:00\n"))
    assert fields(slip, "lights_out") == [("11:30:00",)]
    assert "AM/PM slip" in said()


def test_hour_of_a_clock_change_is_pointed_out(shared_cases, said):
    read_entries(shared_cases / "clock-change-hour/d.csv")
    assert "a clock change skips or doubles, so the night may be an hour off (2 rows: lines 2, 3)" in said()


def test_morning_and_evening_forms_of_one_date_merge(shared_cases, said):
    entries = read_entries(shared_cases / "same-date-rows-lost/two-forms.csv")
    assert fields(entries, "quality alcohol") == [("2", "True"), ("2", "False"), ("2", "None")]
    assert "Merged: into a later row for the same user and date (2 rows: lines 2, 3)" in said()


def test_night_dated_by_its_evening_moves_to_its_morning(shared_cases, written):
    entries = read_entries(shared_cases / "same-date-rows-lost/evening-date.csv")
    assert fields(entries, "date quality") == [("2026-03-14", "1"), ("2026-03-15", "2"), ("2026-03-16", "-2")]
    assert fields(read_entries(written(CLEAN), FileMapping(dated_by="evening")), "date")[0] == ("2026-03-15",)


def test_form_filled_in_again_replaces_the_first_and_spares_other_forms(written, said):
    path = written(
        "user_id,date,sol_min,waso_min,quality,alcohol\n"
        "a,2026-03-14,15,99,1,\na,2026-03-14,,,,yes\na,2026-03-14,20,,1,\n"
    )
    assert fields(read_entries(path), "sol_min waso_min alcohol") == [("20.0", "None", "True")]
    assert "conflicts in 'sol_min', and replaces the row (line 2)" in said()
    assert values(read_entries(path, FileMapping(same_date="last")), "alcohol") == [None]


def test_deletion_undoes_only_the_rows_before_it(written):
    path = written(
        "user_id,date,quality,sol_min,gone\na,2026-03-14,1,,\na,2026-03-14,,,1\n"
        "b,2026-03-14,1,,\nb,2026-03-14,,,1\nb,2026-03-14,,5,\n"
    )
    entries = read_entries(path, {"deleted": "gone"})
    assert fields(entries, "quality sol_min deleted") == [("None", "None", "True"), ("None", "5.0", "None")]


def test_ids_that_differ_only_in_case_are_named(shared_cases):
    with pytest.raises(InputError, match=r"'p01', 'P01'.*ids=loose.*ids=exact"):
        read_entries(path := shared_cases / "user-id-spellings/case.csv")
    assert values(read_entries(path, FileMapping(ids="loose")), "user_id") == ["p01", "p01"]
    assert values(read_entries(path, FileMapping(ids="exact")), "user_id") == ["p01", "P01"]


def test_one_persons_diary_takes_its_user_from_the_mapping(written):
    path = written("date,quality\n2026-03-14,1\n")
    with pytest.raises(InputError, match=r"constants\.user_id=NAME"):
        read_entries(path)
    assert values(read_entries(path, FileMapping(constants={"user_id": "ada"})), "user_id") == ["ada"]


def test_date_order_comes_from_any_column_or_from_the_mapping(written):
    path = written("user_id,date,sent\na,03/02/2026,03/14/2026 08:00\n")
    assert fields(read_entries(path), "date") == [("2026-03-02",)]
    assert fields(read_entries(path, FileMapping(date_order="day-first")), "date") == [("2026-02-03",)]


def test_own_questions_are_read_by_their_type_and_written_back(written):
    questions = {"stress": Question(type="number", max=10), "shift": Question(type="choice", choices=["Day", "Night"])}
    text = "user_id,date,Stress,answers.shift,Answers given\na,2026-03-14,7,night,2\na,2026-03-15,,,0\n"
    entries = read_entries(written(text), questions=questions)
    assert values(entries, "answers") == [{"stress": 7, "shift": "Night"}, None]
    assert read_entries(entry_table(entries)) == entries
    with pytest.raises(InputError, match="line 2: answers_stress '70' must be at most 10"):
        read_entries(written(text.replace(",7,", ",70,")), questions=questions)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"$FL2@(#) SPSS DATA FILE\0", "cannot be read as an SPSS data file"),
        ("<html><table></table></html>", "is XML or HTML"),
        (b"PK\x03\x04broken", "cannot be read as a ZIP"),
        (b"\xd0\xcf\x11\xe0broken", "cannot be read as a workbook"),
        (b"PAR1\x15broken", "cannot be read as Parquet"),
        ('{"user_id": "a"}\n{"user_id": ', "cannot be read as JSON"),
        ("a,2026-03-14,23:10\n", r"Name the columns in a header row\.$"),
        ("user_id,date\na,2026-03-14\n,2026-03-15\n,2026-03-16\n", "line 3: user_id is empty"),
        ("user_id,date\n1.23457E+11,2026-03-14\n", "rounded by a spreadsheet"),
        ("user_id,date\na,14/03/2026\na,03/15/2026\n", "line 3.*month first, but other dates are day first"),
        ("user_id,date,sol_min\na,2026-03-14,15:00\n", "hours:minutes or minutes:seconds"),
        ("user_id,date,sol_min\n,,(hours)\na,2026-03-14,15\n", "too large for the hours"),
        ("record_id,participant_id,date\n1,a,2026-03-14\n", "could be 'record_id', 'participant_id'"),
    ],
)
def test_what_cannot_be_read_is_named(written, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_entries(written(content))
    assert "OURS=YOURS" not in str(refusal.value)


def column(written, name, *cells, **settings):
    rows = "".join(f"a\t2026-03-{day}\t{cell}\n" for day, cell in enumerate(cells, 10))
    return values(read_entries(written(f"user_id\tdate\t{name}\n{rows}"), FileMapping(**settings)), name)


def test_lengths_as_spreadsheets_and_r_write_them(written):
    cells = "1899-12-30 01:30:00", "1:30:00 AM", "5400s (~1.5 hours)", "P0DT1H30M0S", "1:30 h", "90:00 min", "1½ h"
    assert column(written, "waso_min", *cells, "12:15:00 AM", "0 days") == [90] * len(cells) + [15, 0]
    assert column(written, "sol_min", "-99.0", "7.5", missing=[-99]) == [None, 7.5]
    assert column(written, "sol_min", "0.25", "0.5", units={"sol_min": "hours"}) == [15, 30]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2310", "15", "130"], "23:10 00:15 01:30"),
        (["23h", "11:30p", "23:30 Uhr", "12 midnight", "1900-01-01"], "23:00 23:30 23:30 00:00 00:00"),
        (["0.965277777", "1.0208333333"], "23:10 00:30"),
    ],
)
def test_times_of_day_as_people_and_spreadsheets_write_them(written, cells, expected):
    assert " ".join(f"{time:%H:%M}" for time in column(written, "lights_out", *cells)) == expected


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        ("sol_min", ["0.25", "0.5", "1"], "if those are hours"),
        ("sol_min", ["0.0104166667"], "if days"),
        ("lights_out", ["23.25", "22.5"], "decimal hours"),
        ("quality", ["1 - Very poor", "2", "5 - Very good"], "--scale quality=1..5"),
        ("quality", ["Very good", "Excellent"], "--scale quality=WORST,MIDDLE,BEST"),
    ],
)
def test_a_cell_that_shows_its_whole_column_to_be_misread_is_never_just_missing(written, name, cells, cause):
    with pytest.raises(InputError, match=cause):
        column(written, name, *cells, unreadable="missing")


def test_a_scale_may_have_labelled_points(written):
    assert column(written, "quality", "1 - Awful", "2", "Great (5)", scales={"quality": "1..5"}) == [-2, -1, 2]


def test_redcap_labels_begin_with_the_records_id_whatever_its_name(written):
    text = "Study ID,Event Name,Date,Complete?\n7,Baseline,,\n7,Day 1,2026-03-14,Complete\n"
    assert fields(read_entries(written(text)), "user_id date") == [("7", "2026-03-14")]


def test_a_qualtrics_form_is_dated_by_the_users_clock_and_not_the_authors(written):
    text = "StartDate,Status,user_id\nStart Date,Response Type,Code\n"
    text += '{"ImportId":"startDate" "timeZone":"America/Denver"}\n'
    text += "2026-03-13 23:30:00,IP Address,a\n2026-03-13 23:40:00,Survey Preview,test\n"
    entries = read_entries(written(text), FileMapping(timezone="Europe/Berlin"))
    assert fields(entries, "user_id date") == [("a", "2026-03-14")]
