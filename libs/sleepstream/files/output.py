"""Writing result files: whole or not at all, and safe to open in a spreadsheet."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sleepstream.errors import InputError

# `users export` writes through this module, and must work without any extra.
if TYPE_CHECKING:
    import pandas as pd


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


def spreadsheet_safe(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> import pandas as pd
    >>> spreadsheet_safe(pd.DataFrame({"note": ["=1+1", "-3", "fine"]}))["note"].tolist()
    ["'=1+1", '-3', 'fine']
    """

    def defuse(cells: "pd.Series[str]") -> "pd.Series[str]":
        formula = cells.str.match(r"\s*[=+\-@]|[\t\r]") & ~cells.str.fullmatch(r"[+-]?\d+(\.\d+)?")
        return cells.mask(formula, "'" + cells)

    safe = frame.copy()
    for column in frame.select_dtypes(include=["object", "str", "category"]):
        safe[column] = defuse(frame[column].astype(str))
    return safe.set_axis(defuse(frame.columns.to_series().reset_index(drop=True).astype(str)), axis=1)


def write_csv(frame: "pd.DataFrame", path: Path, *, separator: str = ",", missing: str = "") -> None:
    with replacing(path) as scratch:
        spreadsheet_safe(frame).to_csv(scratch, sep=separator, na_rep=missing, index=False)
