"""A table as people really save it: under title rows, with its own headings, further header rows and empty rows."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError

from sleepstream.advice import Part, Setting, choose, file_kind
from sleepstream.errors import InputError
from sleepstream.events.base import Event, describe
from sleepstream.files import surveys
from sleepstream.files.account import Account
from sleepstream.files.limits import MAX_COLUMNS
from sleepstream.files.mapping import Reading
from sleepstream.files.sources import Header, Source, TableSource
from sleepstream.files.text import column_name

E = TypeVar("E", bound=Event)

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_MISSING = ("na", "n/a", "nan", "nat", "<na>", "null", "none", "-", ".", "\\n", "[not completed]", *_SPREADSHEET_ERRORS)

Places = NDArray[np.intp] | slice


@dataclass(frozen=True)
class Table:
    """Trimmed text cells under our column names, indexed by line number. `cells` and `moments` convert its columns."""

    account: Account
    frame: pd.DataFrame
    reading: Reading = field(default_factory=Reading)
    separator: str = ""
    headings: Mapping[str, str] = field(default_factory=dict)
    """By column, as the file words them, with its question or unit."""
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By column, the labels that a statistics package gives its codes."""
    has_answers: bool = False
    """A row is still of use without some of its cells."""

    @property
    def name(self) -> str:
        return self.account.source

    def __contains__(self, column: str) -> bool:
        return column in self.frame

    def __len__(self) -> int:
        return len(self.frame)

    def place(self, line: Any) -> str:
        return f"{self.name}, {self.account.row_name} {self.account.line_name(line)}"

    def labelled(self, column: str) -> Self:
        """With that column's codes replaced by their labels, unless the mapping recodes it."""
        if not (labels := self.labels.get(column)) or isinstance(self.reading.scales.get(column), dict):
            return self
        return self.with_columns(**{column: self.frame[column].replace(dict(labels))})

    def optional(self, column: str) -> "pd.Series[str]":
        """The column, with NaN for the usual spellings of a missing value."""
        cells = self.frame[column]
        # In a column of decimals, -99 is saved as -99.0.
        codes = [code.lower() + zeros for code in self.reading.missing for zeros in ("", ".0", ",0", ".00", ",00")]
        distinct = cells.drop_duplicates()
        if len(coded := distinct[distinct.str.lower().isin([*_MISSING, *codes])]):
            self.account.note("missing", f"{column} is {listing(coded)}", cells.index[cells.isin(coded)])
        return cells.mask(cells.isin([*coded, ""])) if len(coded) or (distinct == "").any() else cells

    def required(self, column: str) -> "pd.Series[str]":
        """The column as typed; an empty cell is an error."""
        self.refuse(self.frame[column] == "", column, "is empty; every row needs one")
        return self.frame[column]

    def only(self, kept: "pd.Series[bool]") -> Self:
        return self if kept.all() else replace(self, frame=self.frame[kept])

    def with_columns(self, **columns: "pd.Series[str] | str") -> Self:
        return replace(self, frame=self.frame.assign(**columns).iloc[: len(self)])

    def stand_in(self, ours: str, others: Sequence[str]) -> Self:
        """If the table lacks the column `ours`, the one of `others` that it has takes that name."""
        if ours in self or not (found := [name for name in others if name in self]):
            return self
        if len(found) > 1:
            raise InputError(f"{self.name}: {ours} could be {listing(found)}", *choose(f"columns.{ours}", *found))
        self.account.note("inferred", f"{ours} is the column {self.headings[found[0]]!r}")
        labels = {**self.labels, ours: self.labels.get(found[0], {})}
        table = replace(self, frame=self.frame.rename(columns={found[0]: ours}), labels=labels)
        return table.with_columns(**_recoded(table, [ours]))

    def pass_over(self, unwanted: "pd.Series[bool]", why: str) -> Self:
        """Without those rows, which the account lists."""
        self.account.note("passed over", why, self.frame.index[unwanted])
        return self.only(~unwanted)

    def note_unused(self, used: Collection[str]) -> None:
        if unused := [self.headings.get(name, name) for name in map(str, self.frame) if name not in used]:
            text = f"the columns {listing(unused, 12)}. To use one: ", Setting("columns.OURS", "YOURS")
            self.account.note("passed over", text)

    def refuse(self, wrong: "pd.Series[bool]", column: str, *why: Part) -> None:
        """Raise for the first row where `wrong` holds, if there is one."""
        if count := int(wrong.sum()):
            line = wrong.idxmax()
            cell = str(self.frame.at[line, column])[:60]
            others = f" ({count - 1:,} more {'rows have' if count > 2 else 'row has'} this fault)" if count > 1 else ""
            raise InputError(f"{self.place(line)}: {column} {f'{cell!r} ' if cell else ''}", *why, others)

    def unreadable(self, wrong: "pd.Series[bool]", column: str, *why: Part) -> None:
        """As `refuse`, unless the mapping says that answers which cannot be read are missing."""
        # Where most of a column cannot be read, it is the wrong column or the wrong scale.
        most = wrong.sum() > max(2, (self.frame.get(column, wrong) != "").sum() / 2)
        if not self.has_answers or (most and self.reading.unreadable == "refuse"):
            self.refuse(wrong, column, *why)
        elif self.reading.unreadable == "refuse":
            self.refuse(wrong, column, *why, ". To leave such answers out, give ", Setting("unreadable", "missing"))
        self.account.note("missing", (f"{column} ", *why), wrong.index[wrong])

    def events(self, kind: type[E], columns: Mapping[str, "pd.Series[Any]"]) -> list[E]:
        """One for each row of the converted `columns`, which are named after fields."""
        return self.event_maker(kind, columns)(slice(None))

    def event_maker(self, kind: type[E], columns: Mapping[str, "pd.Series[Any]"]) -> Callable[[Places], list[E]]:
        """As `events`, for the rows at some places. An event takes twenty times the memory of its row."""
        names, lines, values = list(columns), columns["user_id"].index, list(map(_objects, columns.values()))
        validate = kind.__pydantic_validator__.validate_python

        def make(places: Places) -> list[E]:
            events: list[E] = []
            rows = zip(*(cells[places].tolist() for cells in values), strict=True)
            try:
                events.extend(map(validate, map(dict, map(zip, repeat(names), rows))))
            except ValidationError as error:
                last = error.errors()[-1]  # Of a field that takes a number or text, the text's fault says more.
                problem = describe([{**last, "loc": last["loc"][:1]}])
                raise InputError(f"{self.place(lines[places][len(events)])}: {problem}") from None
            return events

        return make


def once_each(cells: "pd.Series[Any]", convert: Callable[["pd.Series[Any]"], "pd.Series[Any]"]) -> "pd.Series[Any]":
    """`convert(cells)`, worked out once for each distinct cell. None may be missing."""
    places, distinct = cells.factorize()
    return convert(pd.Series(distinct)).take(places).set_axis(cells.index)


def _objects(cells: "pd.Series[Any]") -> NDArray[np.object_]:
    """With None for what is missing. Equal cells share one object, which saves time and memory."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = once_each(cells, lambda distinct: distinct.dt.to_pydatetime())
    if cells.dtype == object:
        return cells.where(cells.notna(), None).to_numpy()
    places, distinct = cells.factorize()
    return np.array([*distinct.tolist(), None], object).take(places)


def listing(texts: Collection[Any], most: int = 5) -> str:
    """A few of the texts, quoted and cut short.

    >>> listing(["a", "b", "c"], 2)
    "'a', 'b' and 1 more"
    """
    shown = ", ".join(repr(str(text)[:40]) for text in list(texts)[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def read_table(
    source: TableSource | Source,
    required: Collection[str],
    mapping: Reading | Mapping[str, str] | None = None,
    *,
    optional: Collection[str] | None = None,
    stand_ins: Mapping[str, Sequence[str]] | None = None,
) -> Table:
    """Read the table whose header has the `required` columns, under our names, the mapping's or those of `stand_ins`.

    `optional` columns hold answers. If they are given, any others may share a name.
    """
    source = source if isinstance(source, Source) else Source(source)
    reading = mapping if isinstance(mapping, Reading) else Reading(columns=dict(mapping or {}))

    def lacks(names: Collection[str]) -> list[str]:
        return [name for name in required if not {name, *(stand_ins or {}).get(name, ())} & set(names)]

    header = find_header(source, reading, lambda names: not lacks(names)) or _refuse(source, reading, lacks)
    table = table_under(source, header, reading, required, None if optional is None else [*required, *optional])
    return replace(table, has_answers=optional is not None)


def find_header(source: Source, reading: Reading, fits: Callable[[Collection[str]], object]) -> Header | None:
    """The topmost row whose names, once mapped, fit."""
    by_sheet: dict[str, Header] = {}
    for header in source.headers:
        wanted = header.sheet not in by_sheet and (not header.sheet or reading.sheet in (None, header.sheet))
        if wanted and fits({*_places(header, reading), *reading.constants}):
            by_sheet[header.sheet] = header
    if len(by_sheet) > 1:
        raise InputError(
            f"{source.name} has such a table on the sheets {listing(by_sheet)}", *choose("sheet", *list(by_sheet)[:5])
        )
    return next(iter(by_sheet.values()), None)


def table_under(
    source: Source, header: Header, reading: Reading, keys: Collection[str] = (), used: Collection[str] | None = ()
) -> Table:
    """The rows below a header. Every data row has the `keys`, and the `used` columns (None for all) must be unique."""
    tool = surveys.survey_tool(header)
    account = Account.open(source.name, f"{tool} export, {header.format}" if tool else header.format)
    account.row_name = "line" if header.separator else "row"
    account.line_name = header.line_name
    places = _places(header, reading)
    _check_headings(source.name, header, reading, places, used)
    rows = header.body()
    rows = rows[(rows != "").any(axis=1)]
    account.rows = len(rows)
    further = rows[: surveys.further_header_rows(header, rows, [places[key] for key in keys if key in places])]
    account.note("passed over", "further header rows", further.index)
    notes = _questions(header) or (further.iloc[0].tolist() if len(further) else [""] * len(header.cells))
    wordings = [
        cell if column_name(cell) == column_name(note) else f"{cell} {note}"
        for cell, note in zip(header.cells, notes, strict=True)
    ]
    headings = {name: " ".join(wordings[place].split()) for name, place in places.items()}
    rows = rows[len(further) :]
    zoned = surveys.with_stated_zones(rows, further)
    frame = pd.DataFrame({name: zoned[place] for name, place in places.items()}, index=rows.index)
    labels = {name: header.labels[place] for name, place in places.items()} if header.labels else {}
    table = Table(account, frame, reading, header.separator, headings, labels)
    table = table.pass_over(_repeats(header, rows, list(places.values())), "the header again")
    if tool == "Qualtrics":
        table = table.pass_over(surveys.trial_responses(table.frame), "previews and test responses")
    table = table.with_columns(**reading.constants)
    return table.with_columns(**_recoded(table, table.frame.columns))


def _questions(header: Header) -> list[str]:
    return header.questions or surveys.questions(header)


def _places(header: Header, reading: Reading) -> dict[str, int]:
    """Where each column is, by our name. A name that comes again is numbered: `score`, `score_2`."""
    mapped = {}
    for ours, theirs in reading.columns.items():
        name = column_name(theirs)
        wordings = (header.cells, theirs), (header.names, name), (map(column_name, _questions(header)), name)
        matches = (place for cells, wanted in wordings for place, cell in enumerate(cells) if cell.strip() == wanted)
        if (place := next(matches, None)) is not None:
            mapped[ours] = place
    places, seen = {}, Counter[str]()
    for place, name in enumerate(header.names):
        seen[name] += 1
        # A column that already has one of our names gives way to the one mapped to that name.
        if name and place not in mapped.values():
            places[f"{name}_{seen[name]}" if seen[name] > 1 else name] = place
    if surveys.begins_with_record_id(header) and places.get(first := header.names[0]) == 0 and first != "user_id":
        places.setdefault("record_id", places.pop(first))
    return dict(sorted((places | mapped).items(), key=lambda item: item[1]))


def _check_headings(
    source: str, header: Header, reading: Reading, places: Mapping[str, int], used: Collection[str] | None
) -> None:
    known, counts = {*header.names, *map(column_name, _questions(header))}, Counter(header.names)
    mapped = reading.columns
    if absent := [theirs for theirs in mapped.values() if column_name(theirs) not in known]:
        raise InputError(f"{source} has no column {absent[0]!r}, which the column mapping names")
    for name in places if used is None else places.keys() & {*used, *mapped}:
        own = header.names[places[name]]
        if counts[own] > 1 and header.cells.count(mapped.get(name, "")) != 1:
            raise InputError(f"{source}, line {header.line}: two columns are named {own!r}; rename one")


def _repeats(header: Header, rows: pd.DataFrame, places: Sequence[int]) -> "pd.Series[bool]":
    """Joined exports repeat their header."""
    repeats = rows
    for place in places[:3]:
        bare = once_each(repeats[place], lambda cells: cells.str.lower().str.replace(r"[^\pL\pN]+", "", regex=True))
        repeats = repeats[bare == header.names[place].replace("_", "")]
    return pd.Series(rows.index.isin(repeats.index), rows.index)


def _recoded(table: Table, names: Collection[str]) -> dict[str, "pd.Series[str]"]:
    """The columns for which the mapping gives the value of each answer."""
    columns = {}
    for name, scale in table.reading.scales.items():
        if isinstance(scale, dict) and name in names:
            cells = table.frame[name]
            values = {answer.lower(): value for answer, value in scale.items()}
            columns[name] = cells.str.lower().map(values).astype(str).fillna(cells)
            table.account.note("inferred", f"{name} is recoded as the mapping says")
    return columns


def likeliest_header(source: Source, sheet: str | None, among: Sequence[Header] | None = None) -> Header:
    """The topmost row that is mostly words, and about as wide as any."""
    sheets = dict.fromkeys(header.sheet for header in source.headers if header.sheet)
    if sheets and sheet not in (None, *sheets):
        raise InputError(f"{source.name} has no sheet {sheet!r}; its sheets are {listing(sheets)}")
    headers = [each for each in among or source.headers if any(each.names) and sheet in (None, each.sheet or sheet)]
    if not headers:
        fault = f"has no row of headings near its top, of up to {MAX_COLUMNS:,} columns"
        raise InputError(f"{source.name} {fault if source.text.strip() else 'is empty'}")
    widths = [
        sum(name[:1].isalpha() for name in header.names) * (header.format != "space-separated text")
        for header in headers
    ]
    return next(header for header, width in zip(headers, widths, strict=True) if width >= 0.7 * max(widths))


def _refuse(source: Source, reading: Reading, lacks: Callable[[Collection[str]], list[str]]) -> NoReturn:
    lacking = [lacks({*_places(header, reading), *reading.constants}) for header in source.headers]
    fewest = min(map(len, lacking), default=0)
    nearest = [header for header, names in zip(source.headers, lacking, strict=True) if len(names) == fewest]
    header = likeliest_header(source, reading.sheet, nearest)
    missing, found = lacks({*_places(header, reading), *reading.constants}), listing([*filter(None, header.cells)], 20)
    if absent := [theirs for ours, theirs in reading.columns.items() if ours in missing]:
        raise InputError(f"{source.name} has no column {absent[0]!r}, which the column mapping names (found: {found})")
    advice: list[Part] = []
    if 2 * sum(name[:1].isdigit() for name in header.names) < len(header.names):
        advice += ", or map yours with ", Setting(tuple(f"columns.{name}" for name in missing), "YOURS")
        if file_kind.get() != "decisions":
            advice += ["; `sleepstream inspect` drafts a mapping"]
    if missing == ["user_id"]:
        advice += ". For one person's file, give ", Setting("constants.user_id", "NAME")
    raise InputError(
        f"{source.name} has no column named {', '.join(missing)} (found: {found}). Name the columns in a header row",
        *advice,
        ".",
    )
