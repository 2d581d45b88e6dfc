"""Advice, referrals, safety alerts and weekly results for a block of snapshots."""

import datetime as dt
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sleepstream.diary.advice import choice, resting, safety
from sleepstream.diary.advice.care import Care, settings_before
from sleepstream.diary.advice.measures import WEEK_DAYS, Measures
from sleepstream.diary.advice.safety import Trigger
from sleepstream.diary.advice.steps import STEPS, Suggestions, suggest
from sleepstream.diary.advice.trials import AdviceTrials, in_time
from sleepstream.diary.features.inputs import View
from sleepstream.diary.features.windows import Array, Windows
from sleepstream.diary.live import planning
from sleepstream.diary.live.assessment import Assessment, assess, at_face_value
from sleepstream.diary.live.reviewing import follow_plans
from sleepstream.diary.live.snapshots import Snapshot
from sleepstream.diary.live.summaries import summarise
from sleepstream.diary.model.predictor import NextPast
from sleepstream.diary.model.serving import Model
from sleepstream.diary.model.trained import DiaryModel
from sleepstream.diary.plan.record import Period
from sleepstream.events.diary import Advice
from sleepstream.events.plan import SleepPlan
from sleepstream.events.reminders import Reminder
from sleepstream.events.therapy import SafetyAlert, WeeklySummary, WindowProposal
from sleepstream.events.trials import TrialDecision
from sleepstream.handling import Rejected, States
from sleepstream.nights import COLUMN, FIELDS
from sleepstream.programme import Programme, Programmes
from sleepstream.programme.advice import SLEEP_WINDOW
from sleepstream.programme.conditions import TRENDS
from sleepstream.programme.safety import Rule
from sleepstream.trial.assignment import Findings

_REFERRAL_REST_DAYS = 3
_TREND_COLUMNS = [COLUMN[name] for name in TRENDS]

Report = SafetyAlert | Reminder | WeeklySummary | SleepPlan | WindowProposal | TrialDecision | Rejected


class PredictedBlock(NamedTuple):
    """A block of snapshots, and what the model and the trials have made of their nights."""

    snapshots: Sequence[Snapshot]
    windows: Windows
    records: Array
    """[snapshot, day, field]: the packed nights of the last four weeks."""
    model: Model
    next_past: NextPast | None
    findings: Findings

    def weigh_steps(self, places: Array, wanted: Array) -> Suggestions:
        """What the model expects of each step for the snapshots at `places`; nothing for those not `wanted`."""
        found = np.zeros((len(Suggestions._fields), len(STEPS), len(places)))
        model, past, chosen = self.model, self.next_past, places[wanted]
        if isinstance(model, DiaryModel) and past and len(chosen):
            history, day = self.windows.values[1:].take(chosen, -1), self.windows.day[chosen] + 1
            found[..., wanted] = suggest(
                model.predictor, model.evidence, lambda tried: past.for_view(View.PLAN, chosen[tried]), history, day
            )
        return Suggestions(*found)


class CareResults(NamedTuple):
    advice: list[list[Advice] | None]
    """Each snapshot's advice. None where none is to be sent."""
    reports: dict[int, list[Report]]
    """Alerts, summaries and the like, by the place of the snapshot that they follow from."""


class ActiveRule(NamedTuple):
    """A safety rule that holds for a user."""

    rule: Rule
    since: float
    """The first night whose advice can have told of its latest cause."""


def apply_care(programmes: Programmes, states: States, block: PredictedBlock, *, weekly: bool) -> CareResults:
    """Run each programme's safety rules, then its plans, advice and summaries, which may depend on those."""
    found = CareResults([None] * len(block.snapshots), {})
    for name, places in _by_programme(block.snapshots):
        programme = programmes[name]
        snapshots = [block.snapshots[place] for place in places]
        values = at_face_value(block.windows.values[-WEEK_DAYS:, : len(FIELDS)].take(places, -1), snapshots)
        earlier = block.records[:, :-WEEK_DAYS, _TREND_COLUMNS].take(places, 0).transpose(1, 2, 0).astype(float)
        assessment, periods = assess(programme, snapshots, values, earlier), list(map(_periods, snapshots))
        holding: dict[int, dict[str, ActiveRule]] = {}
        reports: dict[int, list[Report]] = {}
        _check_safety(programme, snapshots, assessment, holding, reports)
        for other in sorted({each for snapshot in snapshots for each in snapshot.enrolled_in} - {name}):
            if theirs := programmes.find(other):
                _check_safety(theirs, snapshots, assess(theirs, snapshots, values, earlier), holding, reports)
        for user, steps in follow_plans(programme, snapshots, block.records, places, values, assessment.week, holding):
            reports.setdefault(user, []).extend(steps)
        if moved := [each for each, before in zip(snapshots, periods, strict=True) if _periods(each) != before]:
            # The same night's advice must tell of a new window, or of a pause.
            assessment = assess(programme, snapshots, values, earlier)
            for snapshot in moved:
                if snapshot.wanted in ("summary", "changed advice") and snapshot.next_day == math.inf:
                    snapshot.wanted = "advice"
        found.reports.update({places[user]: each for user, each in reports.items()})
        _advise(programme, states, block, places, assessment, holding, found)
        for user, summaries in summarise(states, programme, snapshots, values) if weekly else ():
            found.reports.setdefault(places[user], []).extend(summaries)
    return found


def act_on(user_id: str, care: Care, triggers: Iterable[Trigger], at: float) -> list[Report]:
    """All that follows from new evidence for safety rules, on answers and on the diary alike."""
    found: list[Report] = []
    for trigger in triggers:
        if alert := safety.alert_for(user_id, care, trigger, at):
            found.append(alert)
        if trigger.programme.safety.rules[trigger.rule].pauses_window:
            found += planning.stop(user_id, care, trigger, at, alerted=bool(alert))
    return found


def _periods(snapshot: Snapshot) -> Sequence[Period]:
    return snapshot.care.plan.periods if snapshot.care.plan else []


def _by_programme(snapshots: Sequence[Snapshot]) -> Iterator[tuple[str, list[int]]]:
    """Places that can be answered together, so that each user's stay in order even across a change of programme."""
    groups: dict[str, list[int]] = {}
    seen: dict[str, str] = {}
    for place, snapshot in enumerate(snapshots):
        name = snapshot.programme.name
        if seen.setdefault(snapshot.user_id, name) != name:
            yield from groups.items()
            groups, seen = {}, {snapshot.user_id: name}
        groups.setdefault(name, []).append(place)
    yield from groups.items()


def _check_safety(
    programme: Programme,
    snapshots: Sequence[Snapshot],
    assessment: Assessment,
    holding: dict[int, dict[str, ActiveRule]],
    reports: dict[int, list[Report]],
) -> None:
    """Run a programme's safety rules for those who are in it. Adds the rules that hold, and what follows from them."""
    rules, firing = programme.safety.rules, safety.firing(programme.safety, assessment.nights, assessment.week)
    for user, snapshot in enumerate(snapshots):
        care, fired, lasting = snapshot.care, firing.get(user, {}), assessment.lasting.get(user, {})
        if not (fired or lasting or care.episodes):
            continue
        if programme is not snapshot.programme and programme.name not in snapshot.enrolled_in:
            continue
        if snapshot.wanted in ("deletion", "referrals"):
            fired = {}
        found = {name: ActiveRule(rules[name], day - 1) for name, day in lasting.items()}
        shown = (name for name in fired if fired.keys().isdisjoint(programme.safety.diary[name].covered_by))
        if found := found | {name: ActiveRule(rules[name], 0) for name in shown}:
            holding[user] = found | holding.get(user, {})
        if snapshot.wanted in ("results", "deletion"):
            safety.correct_episodes(care, programme, fired, snapshot.day)
        if fired and snapshot.wanted != "summary":
            triggers = safety.night_triggers(
                care, programme, fired, snapshot.day, snapshot.at, changed=snapshot.changed
            )
            reports.setdefault(user, []).extend(act_on(snapshot.user_id, care, triggers, snapshot.at))


def _advise(
    programme: Programme,
    states: States,
    block: PredictedBlock,
    places: list[int],
    assessment: Assessment,
    holding: dict[int, dict[str, ActiveRule]],
    found: CareResults,
) -> None:
    """Add referrals, advice and trials' decisions to `found`."""
    catalogue, snapshots = programme.advice, [block.snapshots[place] for place in places]
    settings = [settings_before(snapshot.changes, snapshot.next_day) for snapshot in snapshots]
    at_risk = np.array([user in holding for user in range(len(places))])
    week = choice.with_groups(catalogue, assessment.nights, assessment.week, at_risk)
    steps = block.weigh_steps(np.array(places), week["advised"])
    trials, plan_days = AdviceTrials(programme, block.findings), week["plan_days"].tolist()
    for user, candidates in enumerate(choice.eligible(catalogue, week, steps, settings)):
        snapshot, language, rules = snapshots[user], settings[user].language, holding.get(user)
        care, day = snapshot.care, snapshot.day
        if snapshot.wanted == "summary":
            continue
        advice: list[Advice] = []
        shown = advice
        if (candidates or rules) and snapshot.wanted != "deletion":
            given = resting.days_given(care.given, day)
            if rules:
                advice = shown = _referrals(rules, given, day, language)
                if any(each.rule.text and each.rule.replaces_advice for each in rules.values()):
                    # Whoever was restricting their sleep must still hear that they are to stop.
                    stopped = week["paused"][user] > 0
                    candidates = [each for each in candidates if stopped and each.item.field == SLEEP_WINDOW]
            if snapshot.wanted != "referrals":
                chosen = choice.choose(catalogue, trials.after_verdicts(candidates), given, day, plan_days[user])
                advice = shown = advice + [choice.worded(each, language, week, steps, user) for each in chosen]
            if snapshot.consents:
                shown, decisions = _randomise(trials, states, snapshot, advice, week, user)
                found.reports.setdefault(places[user], []).extend(decisions)
        # A withheld item has had its turn too, so that the arms differ in this night alone.
        differs = resting.note_given(care.given, day, " ".join([each.id for each in advice]))
        if differs or snapshot.wanted != "changed advice":
            found.advice[places[user]] = shown


def _randomise(
    trials: AdviceTrials, states: States, snapshot: Snapshot, advice: Sequence[Advice], week: Measures, user: int
) -> tuple[list[Advice], list[Report]]:
    """The advice that a participant is shown, and the decisions that are new."""
    day, shown, decisions = snapshot.day, [], list[Report]()
    # Chance must decide before the user has seen this night's advice, and before its outcome.
    undecided = day not in snapshot.care.given and snapshot.next_day > day + 1 and in_time(day, snapshot.at)
    for each in advice:
        draw = None if each.basis == "safety" else trials.draw(snapshot.user_id, snapshot.consents, day, each.id)
        if draw and undecided:
            own, date = {name: values[user] for name, values in week.items()}, dt.date.fromordinal(day)
            decisions += filter(None, [draw.decide(states, snapshot.at, own, item=each.id, date=date)])
        if not (draw and draw.withholds(states)):
            shown.append(each)
    return shown, decisions


def _referrals(rules: dict[str, ActiveRule], given: dict[str, list[int]], day: int, language: str) -> list[Advice]:
    """The night's referrals, most urgent first. One that comes beside advice rests until it has a new cause."""
    found = []
    for name, (rule, since) in sorted(rules.items(), key=lambda each: -each[1].rule.urgency):
        days = [past for past in given.get(name, []) if past >= since]
        if rule.text and (
            rule.replaces_advice or resting.has_rested(days, day, _REFERRAL_REST_DAYS, resting.MAX_ESSENTIAL_REST_DAYS)
        ):
            found.append(Advice("referral", rule.text_in(language), 0.0, None, name, "safety"))
    return found
