"""Safety rules at work: which hold, whether the team has heard of that, and the alerts that tell them."""

import datetime as dt
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sleepstream.diary.advice.care import Care, Episode
from sleepstream.diary.advice.measures import Measures
from sleepstream.events.base import derive_id
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.therapy import SafetyAlert
from sleepstream.programme import DAY, Programme
from sleepstream.programme.conditions import holds
from sleepstream.programme.safety import DiaryRule, Rule, Safety
from sleepstream.programme.types import SAFETY_REOPENED, SAFETY_RESOLVED, type_name

UNIX_DAY = dt.date(1970, 1, 1).toordinal()
# More than the nights that can be answered again.
_KEPT_EPISODE_DAYS = 64


class Trigger(NamedTuple):
    """New evidence for a rule."""

    programme: Programme
    rule: str
    day: int
    occasion: object
    """It tells apart the alerts of one rule, and is the same in a replay."""
    detail: str = ""
    goes_on: bool = False
    """It belongs to the rule's latest episode, and raises no alert unless a person has ended that."""

    def reason(self, rule: Rule) -> str:
        return f"{rule.reason}: {self.detail}" if self.detail else rule.reason


def day_of(at: float) -> float:
    """The date ordinal of a time in seconds since 1970."""
    return UNIX_DAY + at // DAY


def is_recent(safety: Safety, day: int, at: float) -> bool:
    return day_of(at) - day <= safety.recent_days


def firing(safety: Safety, nights: Measures, week: Measures) -> dict[int, dict[str, bool]]:
    """By user of a block, the diary rules that hold on the last night, with whether that night itself adds to each."""
    found: dict[int, dict[str, bool]] = {}
    for name, rule in safety.diary.items():
        if not rule.enabled:
            continue
        reported = nights["reported"][-rule.within_days :]
        met = (nights["reported"] & holds(rule.when, nights))[-rule.within_days :] if rule.when else reported
        count = met.sum(0)
        fires = count >= rule.nights
        if rule.week and np.count_nonzero(fires):
            fires &= holds(rule.week, week)
        if np.count_nonzero(fires):
            for user in np.flatnonzero(fires & (count > rule.over_share * reported.sum(0))).tolist():
                found.setdefault(user, {})[name] = bool(met[-1, user])
    return found


def correct_episodes(care: Care, programme: Programme, fired: Mapping[str, bool], day: int) -> None:
    """After a change to the diary, a night leaves the episodes of the rules that no longer hold on it."""
    for episode in care.episodes:
        if day in episode.days and episode.rule not in fired and episode.programme in programme.names:
            episode.days.remove(day)


def night_triggers(
    care: Care, programme: Programme, fired: Mapping[str, bool], day: int, at: float, *, changed: bool
) -> Iterator[Trigger]:
    """Follow the episodes of a programme's diary rules on one night, which an entry may just have `changed`.

    Nights on which a rule holds are one episode for as long as their spans of days overlap.
    """
    for name, adds in fired.items():
        rule = programme.safety.diary[name]
        own = _near(care, programme, name, rule, day)
        if not (own or is_recent(programme.safety, day, at)):
            continue
        is_news = adds and (changed or not own or day not in own.days)
        covering = filter(None, (_near(care, programme, other, rule, day) for other in rule.covered_by))
        if not fired.keys().isdisjoint(rule.covered_by) or any(not (each.resolved_day and adds) for each in covering):
            continue
        episode = care.episode(programme, name)
        episode.days = sorted({*episode.days, day})[-_KEPT_EPISODE_DAYS:]
        if not own or (is_news and is_recent(programme.safety, day, at)):
            yield Trigger(programme, name, day, (day, at), goes_on=bool(own))


def _near(care: Care, programme: Programme, name: str, rule: DiaryRule, day: int) -> Episode | None:
    own = (each for each in care.episodes if each.rule == name and each.programme in programme.names)
    return next((each for each in own if any(abs(day - other) < rule.within_days for other in each.days)), None)


def alert_for(user_id: str, care: Care, trigger: Trigger, at: float) -> SafetyAlert | None:
    """The alert that a trigger raises; None if the team has one for this episode already."""
    programme, name = trigger.programme, trigger.rule
    rule, episode = programme.safety.rules[name], care.episode(programme, name)
    if trigger.goes_on and episode.alert_id is not None:
        quiet_days = rule.quiet_days if isinstance(rule, DiaryRule) else 0
        if not episode.resolved_day or (quiet_days and trigger.day < episode.resolved_day + quiet_days):
            return None
    # A person has closed the alert of this id, so the same evidence again must not be taken for that one.
    after = episode.alert_id if trigger.goes_on and isinstance(rule, DiaryRule) else None
    alert_id = derive_id("safety", user_id, programme.first_name, name, trigger.occasion, after)
    episode.alert_id, episode.resolved_day = alert_id, 0
    return SafetyAlert(
        id=alert_id,
        alert_id=alert_id,
        user_id=user_id,
        timestamp=dt.datetime.fromtimestamp(at, dt.UTC),
        date=dt.date.fromordinal(trigger.day),
        programme=programme.name,
        programme_version=programme.lineage.version,
        rule=name,
        reason=trigger.reason(rule),
        urgency=rule.urgency,
        simulated=care.simulated,
    )


def follow_team(care: Care, event: JourneyEvent, at: float) -> bool:
    """If a person has resolved or reopened the alert of an episode, note that. Returns whether they have."""
    if (action := type_name(event.type)) not in (SAFETY_RESOLVED, SAFETY_REOPENED):
        return False
    episodes = [episode for episode in care.episodes if episode.alert_id in (event.alert_id, "")]
    for episode in episodes:
        episode.resolved_day = int(day_of(at)) if action == SAFETY_RESOLVED else 0
    return bool(episodes)
