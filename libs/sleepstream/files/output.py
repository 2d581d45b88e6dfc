"""Writing result files: whole or not at all, and safe to open in a spreadsheet."""

import io
import os
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sleepstream.errors import InputError

# `users export` writes through this module, and must work without any extra.
if TYPE_CHECKING:
    import pandas as pd

# Where the separator is a semicolon, a spreadsheet starts a cell after each one, even between quotes.
_FORMULA = r"(^|[;\t\r\n])([\s\"]*[=+\-@])"
# Finds all of those and few others, in a form that Arrow searches many times faster.
_MAYBE_FORMULA = r"(?:^|[;\t\r\n])[^0-9A-Za-z]*[=+\-@]"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NOT_TEXT = rf"({_MONTH}-?)?[\s.,($€£]*\d[\d\s.,:/%()$€£+-]*(e[+-]?\d+|[ap]m|{_MONTH}[\d\s-]*)?|true|false"
# A spreadsheet shows up to 15 digits as they were written.
_KEPT_AS_WRITTEN = r"0|[1-9]\d{0,14}"
_ROWS_PER_PIECE = 4096


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has succeeded."""
    if path.exists() and not path.is_file() and not path.is_dir():
        yield path  # A pipe or a device, such as /dev/stdout, cannot be replaced.
        return
    target = path.resolve()
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}") from None
    finally:
        if scratch.exists():
            scratch.unlink()


def csv_bytes(frame: "pd.DataFrame", *, shown_ids: Collection[str] = (), **options: object) -> bytes:
    """With an apostrophe before text that a spreadsheet would run as a formula. `options` are for Arrow's writer.

    In the columns `shown_ids`, so has text that it would turn into a number or a date, such as 007. Those are for files
    that people read: a program would take the apostrophe for a part of the id.
    """
    return b"".join(_csv_pieces(frame, shown_ids, options))


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines(_csv_pieces(frame, (), {}))


def _csv_pieces(frame: "pd.DataFrame", shown_ids: Collection[str], options: dict[str, object]) -> Iterator[bytes]:
    import pyarrow.csv  # Several times as fast as pandas' own, and it can work in threads.

    frame = frame.set_axis(names := _defused(frame.columns.to_series()), axis=1)
    texts = {name: _defused(frame[name]) for name in frame.select_dtypes(["object", "str", "category"])}
    texts |= {name: _as_text(texts[name]) for name in shown_ids if name in texts}
    # Arrow quotes all text or none.
    for option, columns in ("quoting_header", [names]), ("quoting_style", list(texts.values())):
        options[option] = "needed" if any(cells.str.contains(r'[,"\t\r\n]').any() for cells in columns) else "none"
    table = pyarrow.table(dict(frame) | texts)

    def piece(start: int) -> bytes:
        file, own = io.BytesIO(), options | {"include_header": False} if start else options
        pyarrow.csv.write_csv(table.slice(start, _ROWS_PER_PIECE), file, pyarrow.csv.WriteOptions(**own))
        return file.getvalue()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(piece, range(0, len(table) or 1, _ROWS_PER_PIECE))


def _defused(cells: "pd.Series[str]") -> "pd.Series[str]":
    text = cells.astype(str)
    doubtful = text.str.contains(_MAYBE_FORMULA) & ~text.str.fullmatch(r"[+-]?\d+(\.\d+)?")
    return text.mask(doubtful, text[doubtful].str.replace(_FORMULA, r"\1'\2", regex=True))


def _as_text(ids: "pd.Series[str]") -> "pd.Series[str]":
    return ids.mask(ids.str.fullmatch(_NOT_TEXT, case=False) & ~ids.str.fullmatch(_KEPT_AS_WRITTEN), "'" + ids)
