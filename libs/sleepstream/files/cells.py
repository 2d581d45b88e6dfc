"""Numbers and yes-or-no answers in their common spellings. An ambiguous or wrong cell is refused by line."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sleepstream.advice import Setting
from sleepstream.files.table import Table, once_each

_FLAGS = dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y", "x", "checked"], 1.0) | dict.fromkeys(
    ["0", "0.0", "0,0", "false", "f", "no", "n", "unchecked"], 0.0
)
_MEANINGS = ("yes", "no"), ("no", "yes")
_SIGNED = r"\([\d.,]+\)|[\d.,]+-"
_DOT_GROUPED = r"[+-]?[1-9]\d{0,2}\.\d{3}"


def numbers_where_possible(table: Table, column: str) -> "pd.Series[float]":
    """Floats, with NaN for empty cells and for text: for columns that mix numbers and categories."""
    cells = table.optional(column).str.replace("−", "-")
    if (wide := cells.str.contains("[\uff10-\uff19]")).any():
        cells = cells.mask(wide, cells[wide].str.normalize("NFKC"))
    cells = cells.str.replace("(\\d)[ '’\u00a0\u202f](\\d{3})", r"\1\2", regex=True)
    with_comma = cells.str.fullmatch(r"[+-]?[\d.]*,[\d.,]+([eE][+-]?\d+)?")
    if with_comma.any():
        could_group = cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
        decimal_point = cells.str.fullmatch(r"[+-]?[\d,]*\.\d+")
        if (with_comma & ~could_group).any() or (table.separator == ";" and not decimal_point.any()):
            grouped = cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}(\.\d{3})+,\d+")
            unclear = cells.str.fullmatch(_DOT_GROUPED)
            table.refuse(unclear, column, "may hold a decimal point or a thousands mark; use one style in the column")
            cells = cells.mask(grouped, cells.str.replace(".", "")).str.replace(",", ".")
        else:
            unclear = cells.str.fullmatch(r"[+-]?\d+,\d{3}") & (not decimal_point.any())
            table.refuse(unclear, column, "may hold a decimal comma or a thousands mark; write it without the comma")
            cells = cells.str.replace(",", "")
    elif table.separator == ";" and cells.str.fullmatch(r"[+-]?\d{1,3}").any():
        # Spreadsheets that separate by semicolons write a thousand and two hundred as 1.200.
        unclear = cells.str.fullmatch(_DOT_GROUPED)
        if not (cells.str.contains(".", regex=False) & ~unclear).any():
            table.refuse(unclear, column, "may hold a decimal point or a thousands mark; write it as 1,2 or as 1200")
    is_number = cells.str.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[+-]?(?i:inf|infinity)")
    values = cells.where(is_number).astype("float64[pyarrow]").astype(float)
    table.refuse(values.abs() == np.inf, column, "is not a finite number")
    return values


def numbers(table: Table, column: str) -> "pd.Series[float]":
    """Floats, with NaN for empty cells."""
    values = numbers_where_possible(table, column)
    refuse_signed(table, column)
    table.unreadable(values.isna() & table.optional(column).notna(), column, "is not a number")
    return values


def refuse_signed(table: Table, column: str) -> None:
    """Leaving out `(2)` and `2-` as unreadable would leave out just the negative answers."""
    table.refuse(table.frame[column].str.fullmatch(_SIGNED), column, "may be a negative number; write it as in -2")


def mixed_values(table: Table, column: str, words: Mapping[str, object]) -> "pd.Series[Any]":
    """Floats, the values of `words` in any letter case, and other text as it is."""
    numbers = numbers_where_possible(table, column)
    text = table.optional(column)[numbers.isna()].dropna()
    signed = text.str.fullmatch(_SIGNED)
    table.unreadable(signed, column, "could be a negative number or a category; write it as in -2")
    text, values = text[~signed], numbers.astype(object)
    values[text.index] = [words.get(cell.lower(), cell) for cell in text.tolist()]
    return values


def flags(table: Table, column: str) -> "pd.Series[float]":
    """1.0 for yes, 0.0 for no, NaN for empty cells."""
    if is_yes_or_no(table.labelled(column).frame[column]):
        table = table.labelled(column)
    cells = table.optional(column)
    values = once_each(cells.fillna(""), lambda distinct: distinct.str.lower().map(_FLAGS).astype(float))
    if (wrong := values.isna() & cells.notna()).any():
        why = "is not yes or no (1 or 0, true or false)"
        # Where 2 is a code, 1 may be no, so the other cells are in doubt too.
        if len(codes := sorted({*cells.dropna(), "1"} if (cells == "2").any() else ())) == 2:
            first, second = (Setting(f"scales.{column}", dict(zip(codes, each, strict=True))) for each in _MEANINGS)
            table.refuse(wrong, column, f"{why}; choose with ", first, " or ", second)
        advice = Setting(f"scales.{column}", {"YOURS": "yes", "OTHER": "no"})
        table.unreadable(wrong, column, f"{why}; say what other answers mean, as in ", advice)
    return values


def is_yes_or_no(cells: "pd.Series[str]") -> bool:
    counts = cells.value_counts().drop("", errors="ignore")
    return bool(counts[counts.index.str.lower().isin(_FLAGS)].sum() > 0.9 * counts.sum())
