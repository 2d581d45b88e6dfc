"""Delimited text as people really save it: any separator, letter case, title rows or empty rows."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd

from sleepstream.errors import InputError

MAX_TEXT_BYTES = 2**30
_MAX_TITLE_LINES = 50
_MAX_HEADER_CHARS = 100_000
_SEPARATORS = (",", ";", "\t", "|", " ")
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"]


@dataclass(frozen=True)
class Table:
    """Trimmed text cells under normalised column names, indexed by line number. `cells` converts its columns."""

    path: Path
    frame: pd.DataFrame
    separator: str

    def __contains__(self, column: str) -> bool:
        return column in self.frame

    def __len__(self) -> int:
        return len(self.frame)

    def optional(self, column: str) -> "pd.Series[str]":
        """The column, with NaN for the usual spellings of a missing value."""
        cells = self.frame[column]
        return cells.mask(cells.str.lower().isin(_MISSING))

    def required(self, column: str) -> "pd.Series[str]":
        """The column as typed; an empty cell is an error."""
        self.refuse(self.frame[column] == "", column, "is empty; every row needs one")
        return self.frame[column]

    def refuse(self, wrong: "pd.Series[bool]", column: str, why: str) -> None:
        """Raise for the first row where `wrong` holds, if there is one."""
        if count := int(wrong.sum()):
            line = wrong.idxmax()
            cell = str(self.frame[column].to_dict()[line])[:60]
            others = f" ({count - 1:,} more rows have this fault)" if count > 1 else ""
            raise InputError(f"{self.path.name}, line {line}: {column} {f'{cell!r} ' if cell else ''}{why}{others}")


def column_name(heading: str) -> str:
    """The form in which headings are compared.

    >>> [column_name(heading) for heading in (" User ID", "userId", "# Onset (s)")]
    ['user_id', 'user_id', 'onset_s']
    """
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID)", "_", heading).lower()).strip("_")


def read_text(path: Path) -> str:
    """The text of a file, which may be gzipped."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path.name} holds more than {MAX_TEXT_BYTES // 2**20} MiB of text; split it")
    readings = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # By its own ranking, valid UTF-8 with rare characters can lose to mojibake.
    text = max(readings, key=lambda reading: reading.encoding == "utf_8", default=None)
    if text is None or "\0" in str(text):
        raise InputError(f"{path.name} is not a text file; save it as CSV in UTF-8")
    return str(text)


def read_table(path: Path, required: Collection[str], mapping: Mapping[str, str] | None = None) -> Table:
    """Read the table whose header has the `required` columns. `mapping` gives the file's heading for ours."""
    text = io.StringIO(read_text(path), newline=None)
    renames = {column_name(theirs): column_name(ours) for ours, theirs in (mapping or {}).items()}
    header_line, separator, names = _find_header(path, text, required, renames)
    try:
        # One spare column tells a trailing separator from a row with too many cells.
        rows = pd.read_csv(
            io.StringIO(separator * len(names) + "\n" + text.read().rstrip("\x1a")),
            sep=separator,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != " ",
        )[1:]
    except pd.errors.ParserError as error:
        place = re.search(r"(line|row) (\d+)", str(error))
        line = header_line + int(place[2]) - (place[1] == "line") if place else "?"
        fault = "a quote is never closed" if "EOF" in str(error) else "the row has more cells than the header"
        raise InputError(f"{path.name}, line {line}: {fault}") from None
    rows.index += header_line
    rows = rows.apply(lambda cells: cells.str.strip())
    rows = rows[(rows != "").any(axis=1)]
    if (overflow := rows.pop(rows.columns[-1]) != "").any():
        raise InputError(f"{path.name}, line {overflow.idxmax()}: the row has more cells than the header")
    rows.columns = pd.Index(names)
    rows = rows.loc[:, rows.columns != ""]
    return Table(path, _without_repeated_headers(rows, required, renames), separator)


def _find_header(
    path: Path, text: io.StringIO, required: Collection[str], renames: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    closest: list[str] = []
    for number, line in enumerate(islice(text, _MAX_TITLE_LINES), 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:_MAX_HEADER_CHARS]], delimiter=separator, skipinitialspace=True), [])
            headings = [column_name(cell) for cell in cells]
            # A column that already has one of our names gives way to the one mapped to that name.
            names = [renames.get(name, "" if name in renames.values() else name) for name in headings]
            if set(required) <= set(names) and (separator != " " or not set(line) & set(_SEPARATORS[:-1])):
                if absent := sorted(set(renames) - set(headings)):
                    raise InputError(f"{path.name} has no column {absent[0]!r}, which the column mapping names")
                if repeated := sorted({name for name in names if name and names.count(name) > 1}):
                    raise InputError(f"{path.name}, line {number}: two columns are named {repeated[0]!r}")
                return number, separator, names
            if (len(set(required) & set(names)), len(names)) > (len(set(required) & set(closest)), len(closest)):
                closest = names
    if not closest:
        raise InputError(f"{path.name} is empty")
    missing = ", ".join(name for name in required if name not in closest)
    raise InputError(
        f"{path.name} has no column named {missing} (found: {', '.join(closest)[:200]}). "
        "Name the columns in a header row, or map yours with --column OURS=YOURS."
    )


def _without_repeated_headers(
    rows: pd.DataFrame, required: Collection[str], renames: Mapping[str, str]
) -> pd.DataFrame:
    """Joined exports repeat their header."""
    repeats = rows
    for column in required:
        spellings = [
            cell for cell in repeats[column].unique() if renames.get(name := column_name(cell), name) == column
        ]
        repeats = repeats[repeats[column].isin(spellings)]
    return rows.drop(repeats.index) if required else rows
