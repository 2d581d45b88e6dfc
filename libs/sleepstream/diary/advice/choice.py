"""From the catalogue to a night's advice: which items a user may be given, and which of those they are."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from sleepstream.diary.advice.care import UserSettings
from sleepstream.diary.advice.measures import Measures
from sleepstream.diary.advice.resting import MAX_ESSENTIAL_REST_DAYS, has_rested
from sleepstream.diary.advice.steps import STEPS, Suggestions
from sleepstream.diary.features.windows import Array
from sleepstream.events.diary import Advice
from sleepstream.nights.clock import CLOCKS, DAY_MIN
from sleepstream.programme.advice import (
    CLOCK_PLACEHOLDERS,
    MAX_REST_DAYS,
    PROGRESS,
    SCHEDULE,
    SLEEP_WINDOW,
    STEP_PLACEHOLDERS,
    Catalogue,
    Item,
)
from sleepstream.programme.conditions import PRESCRIBED_TIMES, holds

_NAPS = ("naps", "nap_min")
_ALCOHOL = ("alcohol", "alcohol_drinks", "uncounted_alcohol")
_STEP_OF = {(step.field, step.direction): place for place, step in enumerate(STEPS)}
_HOURS_OF = {"tst_h": "tst_min", "tib_h": "tib_min"}


class Turns(msgspec.Struct, gc=False):
    """How an item takes turns with the others."""

    priority: int
    first_rest: int
    longest_rest: int
    concerns_window: bool


class Candidate(msgspec.Struct, gc=False):
    """An item that fits a user on one night."""

    id: str
    item: Item
    turns: Turns
    guideline: bool
    """Its `when` holds. Otherwise it rests on the model alone."""
    gain: float
    """What the model expects of it; 0 without evidence."""
    proven: bool = False
    """A trial has shown that it works, and `gain` is what that measured."""


def with_groups(catalogue: Catalogue, nights: Measures, week: Measures, at_risk: Array) -> Measures:
    """The week's measures, with the catalogue's groups and `advised`: whether to advise at all."""
    nobody = np.zeros(len(at_risk), bool)
    known = week | {"poor_nights": (holds(catalogue.poor_night, nights) & nights["reported"]).sum(0)}
    for name, condition in catalogue.groups.items():
        known[name] = nobody | holds(condition, known)
    return known | {"advised": known["poor_sleeper"] & ~known["sleeps_well"] & catalogue.enabled, "at_risk": at_risk}


def _addressed(item: Item, week: Measures, *, enabled: bool) -> Array:
    """Advice is for poor sleepers. What has improved, and what has happened to their window, concerns others too."""
    if item.field == PROGRESS:
        return np.asarray(~week["at_risk"] & enabled)
    if item.field == SLEEP_WINDOW:
        return np.asarray(week["advised"] | (week["paused"] > 0) | ((week["plan_days"] == 0) & enabled))
    return week["advised"]


def _forbidden(item: Item, week: Measures) -> Array:
    """The rules of therapy. They hold for every item, whatever its own conditions and whatever a model expects."""
    barred = np.zeros_like(week["advised"])
    if item.field in SCHEDULE:
        barred = barred | (week["prescribed"] > 0) | (week["paused"] > 0)
    if (item.field in CLOCKS and item.direction == "earlier") or (item.field, item.direction) == ("lie_in_min", "less"):
        barred = barred | week["early_waker"]
    if item.field in _NAPS and item.direction == "less":
        barred = barred | week["short_sleeper"] | (week["paused"] > 0)
    if item.field in _ALCOHOL and item.direction == "less":
        barred = barred | week["heavy_drinker"]
    return np.asarray(barred)


def eligible(
    catalogue: Catalogue, week: Measures, steps: Suggestions, settings: Sequence[UserSettings]
) -> list[list[Candidate]]:
    """For each user, the items that are on for them, fit their week and break no rule."""
    found: list[list[Candidate]] = [[] for _ in settings]
    no_gain, switched = np.zeros(len(settings)), any(each.switches for each in settings)
    for name, item in catalogue.items.items():
        addressed = _addressed(item, week, enabled=catalogue.enabled)
        if not np.count_nonzero(addressed):
            continue
        place = _STEP_OF.get((item.field, item.direction))  # type: ignore[arg-type]
        gain = no_gain if place is None else steps.gain[place]
        guideline = (no_gain > 0) | holds(item.when, week)
        fits = guideline | (gain > 0) if item.model else guideline
        fits = fits & addressed
        if not np.count_nonzero(fits):
            continue
        fits = fits & ~(_forbidden(item, week) | holds(item.unless, week))
        for placeholder in item.placeholders.difference(STEP_PLACEHOLDERS):
            fits &= ~np.isnan(week[_HOURS_OF.get(placeholder, placeholder)])
        if switched or not item.enabled:
            fits = fits & [each.switches.get(name, item.enabled) for each in settings]
        users, turns = fits.nonzero()[0], _turns(catalogue, item)
        for user, by_rule, gained in zip(users.tolist(), guideline[users].tolist(), gain[users].tolist(), strict=True):
            found[user].append(Candidate(name, item, turns, by_rule, gained))
    return found


def _turns(catalogue: Catalogue, item: Item) -> Turns:
    first_rest = catalogue.rest_days if item.rest_days is None else item.rest_days
    longest_rest = MAX_ESSENTIAL_REST_DAYS if item.essential else MAX_REST_DAYS
    return Turns(item.priority, first_rest, longest_rest, item.field == SLEEP_WINDOW)


def choose(
    catalogue: Catalogue, candidates: Sequence[Candidate], given: Mapping[str, list[int]], day: int, plan_days: float
) -> list[Candidate]:
    """Which eligible items are given on this day. All advice passes through here, and no referral does.

    News of the sleep window comes first. Then items take turns: the one that has waited longest comes first, then by
    priority, the model's gain and the catalogue.
    """
    ranked: list[tuple[float, int, float, int]] = []
    for place, each in enumerate(candidates):
        turns, days = each.turns, given.get(each.id)
        if turns.concerns_window and not (days and (since := [past for past in days if not past < day - plan_days])):
            ranked.append((-1, 0, 0, place))
        elif not days:
            ranked.append((0, -turns.priority, -each.gain, place))
        elif has_rested(since if turns.concerns_window else days, day, turns.first_rest, turns.longest_rest):
            ranked.append((max(days), -turns.priority, -each.gain, place))
    ranked.sort()
    return [candidates[rank[-1]] for rank in ranked[: catalogue.per_night]]


def worded(candidate: Candidate, language: str, week: Measures, steps: Suggestions, user: int) -> Advice:
    """A chosen item as one user of the block reads it. A guideline claims no gain."""
    name, item, guideline, gain = candidate.id, candidate.item, candidate.guideline, candidate.gain
    figures = {}
    for placeholder in item.placeholders:
        if placeholder in STEP_PLACEHOLDERS:
            value = getattr(steps, placeholder)[_STEP_OF[item.field, item.direction], user]  # type: ignore[index]
            figures[placeholder] = _shown(item.field, float(value))
        else:
            figures[placeholder] = _shown(placeholder, float(week[_HOURS_OF.get(placeholder, placeholder)][user]))
    text = item.text_in(language).format_map(figures)
    if candidate.proven:
        return Advice(item.field, text, gain, item.direction, name, "trial")
    return Advice(
        item.field, text, 0.0 if guideline else gain, item.direction, name, "guideline" if guideline else "model"
    )


def _shown(name: str, minutes: float) -> str:
    """As exact as a diary or a prescription is.

    >>> _shown("lights_out", 1438), _shown("tst_h", 343), _shown("tib_h", 660), _shown("sol_min", 43)
    ('00:00', '5.5', '11', '45')
    """
    if name in _HOURS_OF:
        return f"{round(minutes / 30) / 2:g}"
    rounded = round(minutes) if name in PRESCRIBED_TIMES else round(minutes / 5) * 5
    return f"{rounded % DAY_MIN // 60:02}:{rounded % 60:02}" if name in CLOCK_PLACEHOLDERS else str(rounded)
