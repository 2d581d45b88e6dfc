"""Sleep diaries, and what the diary service makes of them."""

import datetime as dt
from typing import Annotated, Literal

from pydantic import Field

from sleepstream.events.base import Part, Probability, UserEvent, example

Minutes = Annotated[float, Field(ge=0)]


class DiaryEntry(UserEvent):
    """One night. A later entry for the same date replaces it."""

    topic = "diary-events"
    model_config = example(user_id="ada", date="2026-03-02", lights_out="23:10", final_wake="06:45", quality=1)

    date: dt.date
    """The morning on which the night ended."""
    bedtime: dt.time | None = None
    lights_out: dt.time | None = None
    sol_min: Minutes | None = None
    awakenings: Annotated[int, Field(ge=0)] | None = None
    waso_min: Minutes | None = None
    final_wake: dt.time | None = None
    out_of_bed: dt.time | None = None
    tst_min: Minutes | None = None
    alcohol: bool | None = None
    caffeine: bool | None = None
    exercise: bool | None = None
    quality: Annotated[int, Field(ge=-2, le=2)] | None = None
    """From -2 (worst) to 2 (best)."""


class Quality(Part):
    """Expected sleep quality on the diary's scale."""

    value: float
    low: list[float]
    """Lower ends of the 10, 20, ... 90% intervals."""
    high: list[float]
    probabilities: list[Probability]
    """Of the levels -2 to 2."""


class Contribution(Part):
    field: str
    days_ago: int
    effect: float


class DiaryResult(UserEvent):
    date: dt.date
    """The date of the entry that this answers."""
    revision: int
    """Of two results for one user and date, the higher revision holds."""
    model: str
    """The model's version, or the name of the baseline used for want of one."""
    simulated: bool = False
    """The model was trained on simulated data."""


class DiaryPrediction(DiaryResult):
    topic = "diary-predictions"

    quality: int | None = None
    """As reported."""
    estimate: Quality
    """For this night, given its behaviour but not its quality."""
    forecast: Quality
    """For this night, from earlier nights alone."""
    next_forecast: Quality
    """For the night after."""
    reasons: list[Contribution] = []
    flags: list[str] = []


class Advice(Part):
    field: str
    text: str
    expected_gain: float


class DiaryRecommendation(DiaryResult):
    """Advice for the night after `date`, best first."""

    topic = "diary-recommendations"

    advice: list[Advice]
