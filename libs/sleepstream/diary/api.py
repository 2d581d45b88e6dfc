"""The file commands as functions. A table is a DataFrame or a path, with a row for each user and night."""

import datetime as dt
from collections import Counter
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from sleepstream.diary.features.windows import Diaries
from sleepstream.diary.files import entry_table, read_columns, read_entries
from sleepstream.diary.model.serving import Model, published_model
from sleepstream.diary.model.trained import DiaryModel
from sleepstream.diary.plan.requests import why_ignored
from sleepstream.diary.promotion import is_held_out
from sleepstream.diary.replay import prediction_table, summary_table
from sleepstream.diary.simulation import simulate_entries
from sleepstream.diary.training import Progress, fit
from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.files.account import accounted, accounts
from sleepstream.files.journeys import read_events
from sleepstream.files.mapping import FileMapping, MappingSource
from sleepstream.files.sources import TableSource
from sleepstream.programme import Programme, Programmes

if TYPE_CHECKING:
    from sleepstream.diary.evaluation.report import Evaluation
    from sleepstream.diary.rehearsal.report import Report

ProgrammeSource = Programme | PathLike[str] | str | None

_RANGES = {
    "seed": (0, 2**32 - 1),
    "folds": (2, 1000),
    "ablation_folds": (0, 1000),
    "users": (1, 100_000),
    "days": (1, 366),
    "weeks": (1, 26),
}


@accounted
def train(
    table: TableSource,
    *,
    hold_out: bool = False,
    seed: int = 0,
    programme: ProgrammeSource = None,
    mapping: MappingSource = None,
    progress: Progress = lambda _: None,
) -> DiaryModel:
    """Train a model. Its `figures` were measured on users that it did not learn from.

    `hold_out` leaves out the fifth of users that `diary publish` judges on. Columns named after the `programme`'s own
    questions are learnt from too. `progress` gets the share done.
    """
    _check(seed=seed)
    diaries = Diaries.from_entries(_entries(table, mapping, _programmes(programme)))
    return fit(diaries[~is_held_out(diaries)] if hold_out else diaries, seed=seed, progress=progress)


@accounted
def predict(
    table: TableSource,
    model: Model | PathLike[str] | str | None = None,
    *,
    programme: ProgrammeSource = None,
    events: TableSource | None = None,
    mapping: MappingSource = None,
    progress: Progress = lambda _: None,
) -> pd.DataFrame:
    """The estimate, forecasts, intervals, reasons and advice for each row, as the service gives them.

    `model` is the result of `train`, or its file. Advice and safety rules are the `programme`'s, and heed the
    prescriptions and questionnaires in `events`, a table of `user_id,timestamp,type,value`.
    """
    if isinstance(model, str | PathLike):
        model = DiaryModel.load(model)
    elif not isinstance(model, Model | None):
        raise InputError(f"`model` is a trained model or the path of one, not a {type(model).__name__}")
    programmes, changes = _therapy(programme, events, mapping)
    diary = read_columns(table, mapping, programmes.default.questions or None)
    return prediction_table(diary, model or published_model(None), progress, programmes=programmes, events=changes)


@accounted
def summarise(
    table: TableSource,
    *,
    programme: ProgrammeSource = None,
    events: TableSource | None = None,
    mapping: MappingSource = None,
) -> pd.DataFrame:
    """Each user's weeks, as the service sums them up, with the sleep window that the `programme` would propose."""
    programmes, changes = _therapy(programme, events, mapping)
    diary = read_columns(table, mapping, programmes.default.questions or None)
    return summary_table(diary, programmes=programmes, events=changes)


@accounted
def evaluate(
    table: TableSource,
    *,
    folds: int = 10,
    ablation_folds: int = 2,
    seed: int = 0,
    programme: ProgrammeSource = None,
    mapping: MappingSource = None,
    progress: Progress = lambda _: None,
) -> "Evaluation":
    """Cross-validate the model and the recommenders by user. Each of `ablation_folds` costs seven more trainings."""
    from sleepstream.diary.evaluation.cross_validation import cross_validate
    from sleepstream.diary.evaluation.report import Evaluation

    _check(folds=folds, ablation_folds=ablation_folds, seed=seed)
    diaries = Diaries.from_entries(_entries(table, mapping, _programmes(programme)))
    return Evaluation(cross_validate(diaries, folds=folds, ablation_folds=ablation_folds, seed=seed, progress=progress))


def rehearse(
    programme: ProgrammeSource = None,
    *,
    against: ProgrammeSource = None,
    patients: PathLike[str] | str | None = None,
    weeks: int = 8,
    seed: int = 0,
) -> "Report":
    """Play simulated patients through the `programme`, and through the one to compare it `against`.

    Both default to the shipped programme, as the `patients` do to the shipped file. The result can `write` itself.
    """
    from sleepstream.diary.rehearsal.kinds import load_kinds
    from sleepstream.diary.rehearsal.report import compare

    _check(weeks=weeks, seed=seed)
    other = _programmes(against).default
    source = f"the programme “{other.name}”" if against else "the shipped programme"
    return compare(_programmes(programme).default, other, source, load_kinds(patients), weeks, seed)


def simulate(*, users: int = 300, days: int = 20, seed: int = 0) -> pd.DataFrame:
    """Made-up diaries that end today, to try the other functions on."""
    _check(users=users, days=days, seed=seed)
    return entry_table(simulate_entries(users=users, days=days, seed=seed, last_date=dt.datetime.now(dt.UTC).date()))


def _programmes(programme: ProgrammeSource) -> Programmes:
    if not isinstance(programme, Programme | PathLike | str | None):
        raise InputError(f"`programme` is a programme or the path of its file, not a {type(programme).__name__}")
    if isinstance(programme, Programme):
        return Programmes([programme])
    return Programmes.load(Path(programme) if programme else None)


def _entries(table: TableSource, mapping: MappingSource, programmes: Programmes) -> list[DiaryEntry]:
    return read_entries(table, mapping, programmes.default.questions or None)


def _therapy(
    programme: ProgrammeSource, events: TableSource | None, mapping: MappingSource
) -> tuple[Programmes, list[JourneyEvent]]:
    programmes = _programmes(programme)
    if events is None:
        return programmes, []
    with accounts() as read:
        changes = read_events(events, FileMapping.of(mapping, "diary"))
    ignored = [(reason, change) for change in changes if (reason := why_ignored(change)) and not change.retracted]
    for reason, count in Counter(reason for reason, _ in ignored).items():
        first = next(change for other, change in ignored if other == reason)
        found = f"{count:,} with another value, first for {first.user_id} on {first.timestamp:%Y-%m-%d}"
        read[-1].note("check", f"{reason}; advice does not heed {found}")
    return programmes, changes


def _check(**numbers: object) -> None:
    for name, number in numbers.items():
        low, high = _RANGES[name]
        if not isinstance(number, Integral) or not low <= int(number) <= high:
            raise InputError(f"`{name}` is a whole number from {low} to {high:,}, not {number!r}")
