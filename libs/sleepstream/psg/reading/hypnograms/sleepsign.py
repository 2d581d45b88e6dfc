"""Kissei SleepSign's stage, trend and FFT exports: a row for each epoch, with its number, stage and time."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import pandas as pd

from sleepstream.files.mapping import Reading
from sleepstream.files.sources import Header, Source
from sleepstream.files.table import find_header, table_under
from sleepstream.psg.reading.hypnograms.rows import flagging, staged, timed
from sleepstream.psg.reading.hypnograms.tables import with_date
from sleepstream.psg.reading.intervals import Intervals


def _fits(names: Collection[str]) -> bool:
    timed_otherwise = any(name.startswith(("dur", "end", "onset", "length")) for name in names)
    return {"epoch_no", "stage", "time"} <= set(names) and not timed_otherwise


def recognises(source: Source, reading: Reading) -> bool:
    return find_header(source, reading, _fits) is not None


def read(source: Source, reading: Reading) -> Intervals:
    header = find_header(source, reading, _fits)
    assert header
    if header.separator.strip(" "):
        header = replace(header, body=partial(_named_cells, source, header))
    table = table_under(source, header, reading, ["stage", "time"], ["stage", "time"])
    table.account.format = f"SleepSign, {header.format}"
    stages = table.frame["stage"]
    table = flagging(table, stages.str.endswith("*"), "*")
    table.account.note("inferred", "M is movement, and becomes ?", stages.index[(stages == "M") & (not reading.codes)])
    table = staged(table.with_columns(stage=stages.str.rstrip("* ")), "stage", codes={"M": "movement"})
    return timed(with_date(table, "time"), "time")


def _named_cells(source: Source, header: Header) -> pd.DataFrame:
    """The export without the cells that end its rows and have no heading."""
    lines, width = source.text.split("\n")[header.line :], len(header.cells)
    source.limits.check_cells(len(lines) * width)
    rows = ([*line.split(header.separator, width), *[""] * width][:width] for line in lines)
    cells = pd.DataFrame([[cell.strip('" \t') for cell in row] for row in rows], dtype=str)
    return cells.set_axis(cells.index + header.line + 1)
