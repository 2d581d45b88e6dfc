"""What holds for any patient, whatever their app and the staff do."""

import datetime as dt
import random
from collections import Counter
from functools import cache

import pytest

from sleepstream.diary.live.records import decoded
from sleepstream.diary.plan.requests import as_wish
from sleepstream.events.diary import DiaryEntry, DiaryRecommendation
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.plan import PlanDecision, SleepPlan
from sleepstream.events.platform import Tick
from sleepstream.events.therapy import SafetyAlert, WeeklySummary
from sleepstream.handling import Received, Rejected, States
from tests.diary.support import FIRST, night
from tests.diary.therapy import moment
from tests.plan.support import AUTOMATIC, ON, User, clock

DAYS, PATIENTS = 56, 30
PROGRAMMES = [ON, AUTOMATIC, AUTOMATIC + 'method = "compression"\nshortest_min = 360']


class RandomPatient:
    def __init__(self, user_id):
        self.user_id, self.chance = user_id, random.Random(user_id)
        self.plans, self.log = [SleepPlan(user_id=user_id)], []
        self.has_app = self.chance.random() < 0.3
        self.ability, self.isi = self.chance.uniform(280, 430), self.chance.randint(10, 20)
        self.drift, self.rise = self.chance.choice([0, 0, 1, 2, -1, -4]), self.chance.randrange(240, 600, 5)

    def entries(self, day):
        chance, window = self.chance, self.plans[-1].window
        self.ability += self.drift
        kept = window and window.rise_time and chance.random() < 0.9
        rise, in_bed = (
            (window.rise_time.hour * 60 + window.rise_time.minute, window.minutes) if kept else (self.rise, 520)
        )
        awake = max(in_bed - max(self.ability + chance.gauss(0, 30), 0), 10)
        times = {"lights_out": clock(rise - in_bed), "final_wake": clock(rise), "waso_min": 0}
        if chance.random() < 0.92:
            yield night(day, self.user_id, **times, sol_min=round(awake), quality=-1)
        if chance.random() < 0.06:
            late = {"deleted": True} if chance.random() < 0.3 else times | {"sol_min": chance.randrange(200)}
            yield night(day - chance.randint(1, 9), self.user_id, id=str(day), **late)

    def journey(self, day):
        chance, said = self.chance, []
        if day % 14 == 0:
            said.append(("isi", self.isi + (day and chance.randint(-5, 5))))
        rare = [("ess", chance.randint(4, 18)), ("phq9_item9", chance.randint(0, 1)), ("preferred_arise_time", 400)]
        said += [each for each in rare if chance.random() < 0.012]
        if chance.random() < (0.12 if self.has_app else 0.02):
            said.append(("sleep_window_min", chance.choice([None, 240, 300, 360, 400, 460])))
        for kind, value in said:
            event = JourneyEvent(user_id=self.user_id, timestamp=moment(day, 10), type=kind, value=value)
            yield event if self.has_app else as_wish(event)

    def decisions(self, day):
        """Two clinicians, of whom either may be looking at an old page."""
        chance, plan = self.chance, self.plans[-1]
        for second in range(2):
            if chance.random() > (0.3 if plan.proposal else 0.03):
                continue
            action = chance.choices(["set", "decline", "pause", "resume", "end"], [8, 1, 1, 1, 0.4])[0]
            action = "resume" if plan.paused_window and chance.random() < 0.8 else action
            fields = {"revision": chance.choice([plan] * 4 + self.plans[-2:]).revision, "by": f"Dr {second}"}
            fields["screen"] = chance.choice([None, *[{"found": []}] * 12, {"found": ["seizures"]}])
            if action == "set" and chance.random() < 0.4:
                fields |= {"minutes": chance.randrange(270, 560, 5), "rise_time": clock(self.rise)}
            timestamp = moment(day, 15) + dt.timedelta(seconds=second)
            yield PlanDecision(user_id=self.user_id, timestamp=timestamp, action=action, **fields)


@cache
def played(text):
    """The patients with their logs, all that was received, and the policy."""
    user, received = User(text), []
    patients = {name: RandomPatient(name) for name in (f"{len(text)}-{number}" for number in range(PATIENTS))}
    for day in range(DAYS):
        for hour, source in (8, RandomPatient.entries), (10, RandomPatient.journey), (16, RandomPatient.decisions):
            events = [event for patient in patients.values() for event in source(patient, day)]
            events += [Tick(service="diary", now=moment(day, hour))] * (hour == 16)
            received += (batch := [Received(event, moment(day, hour).timestamp()) for event in events])
            for result in decoded(user.handler.handle(user.states, batch)):
                patient = patients[(result.event if isinstance(result, Rejected) else result).user_id]
                patient.log.append((day, hour, result))
                patient.plans += [result] * isinstance(result, SleepPlan)
            user.states.flush()
    return list(patients.values()), received, user.handler.programmes.default


@pytest.fixture(params=PROGRAMMES, ids=["by hand", "automatic", "compression"])
def run(request):
    return played(request.param)


def steps(patients):
    return [(patient, *pair) for patient in patients for pair in zip(patient.plans, patient.plans[1:], strict=False)]


def tightened(before, after):
    return after.window and (not before.window or after.window.minutes < before.window.minutes)


@pytest.mark.slow
def test_random_patients_reach_every_kind_of_step():
    patients = [patient for text in PROGRAMMES for patient in played(text)[0]]
    taken = Counter((after.step, after.actor) for _, _, after in steps(patients))
    by_clinician = [(step, "clinician") for step in ("set", "decline", "pause", "resume", "end")]
    by_programme = [(step, "programme") for step in ("propose", "withdraw", "titrate", "pause", "review", "alert")]
    assert min(taken[each] for each in [*by_clinician, *by_programme, ("set", "app"), ("end", "app")]) >= 3
    assert sum(bool(tightened(*pair)) for _, *pair in steps(patients) if pair[1].actor == "programme") >= 10


def test_no_window_is_under_the_floor_or_without_a_screen(run):
    patients, _, programme = run
    for patient, before, after in steps(patients):
        assert (after.window is not None) == (after.state == "active")
        for window in filter(None, [after.window, after.proposal]):
            assert window.minutes >= programme.sleep_window.shortest_min
        if tightened(before, after):
            cleared = after.screen and not after.screen.found
            assert cleared or (after.actor == "app" and patient.has_app and not after.screen)


def test_no_window_is_tightened_on_someone_who_is_worse_unless_a_clinician_chooses_it(run):
    patients, received, _ = run
    for patient, before, after in steps(patients):
        accepted = after.actor == "clinician" and before.proposal and after.window == before.proposal
        if not (tightened(before, after) and (accepted or after.actor != "clinician")):
            continue
        now = after.timestamp.timestamp()
        sent = [event for event, at in received if at < now and event.key == patient.user_id]
        scores = {
            name: [each.value for each in sent if getattr(each, "type", "") == name] or [0] for name in ("isi", "ess")
        }
        assert scores["ess"][-1] < 11
        assert scores["isi"][-1] - scores["isi"][0] < 4
        resumed = any(
            plan.step in ("set", "resume") and plan.by for plan in patient.plans if plan.revision < after.revision
        )
        alerts = [
            each
            for _, _, each in patient.log
            if isinstance(each, SafetyAlert) and each.rule not in ("strain_on_window", "unwatched_window")
        ]
        days = [(after.timestamp - each.timestamp).total_seconds() / 86400 for each in alerts]
        assert resumed or not any(0 < each < 14 for each in days)
        if after.step == "titrate":
            slept = {each.date: each for each in sent if isinstance(each, DiaryEntry)}
            week = [
                each for date, each in slept.items() if 1 <= (after.review.week - date).days <= 7 and not each.deleted
            ]
            if len(week) == 7:
                assert after.review.tst_min > sum(map(sleep_of, week)) / 7 - 45


def sleep_of(entry):
    start, end = (time.hour * 60 + time.minute for time in (entry.lights_out, entry.final_wake))
    return (end - start) % 1440 - entry.sol_min


def test_only_a_clinician_who_saw_the_present_plan_ends_a_pause_or_overrides_a_clinician(run):
    patients, received, _ = run
    decisions = {event.identity(): event for event, _ in received if isinstance(event, PlanDecision)}
    for _, before, after in steps(patients):
        assert after.revision > before.revision
        assert before.state != "paused" or after.step in ("pause", "alert", "resume", "end")
        assert before.state != "paused" or after.actor == "clinician" or after.state == "paused"
        assert (before.prescriber, after.actor) != ("clinician", "app")
        if after.actor == "clinician" and after.step != "pause":
            assert decisions[after.decision_id].revision == before.revision


def test_rule_that_pauses_leaves_no_window_in_force(run):
    patients, _, programme = run
    for patient in patients:
        for day, hour, alert in patient.log:
            if isinstance(alert, SafetyAlert) and programme.safety.rules[alert.rule].pauses_window:
                assert plan_at(patient, day, hour).window is None


def plan_at(patient, day, hour):
    return [plan for plan in patient.plans if not plan.timestamp or plan.timestamp <= moment(day, hour)][-1]


def test_standing_advice_names_the_plans_window_and_none_while_it_is_paused(run):
    for patient in run[0]:
        advice = {}
        for place, (day, hour, result) in enumerate(patient.log):
            if isinstance(result, DiaryRecommendation):
                advice[result.date] = result
            if patient.log[place + 1 :][:1] and patient.log[place + 1][:2] == (day, hour):
                continue
            plan, standing = (
                plan_at(patient, day, hour),
                [advice[date] for date in sorted(advice) if not advice[date].deleted],
            )
            for each in standing[-1].advice if standing else ():
                if each.id == "keep_window":
                    assert f"{plan.window.bedtime:%H:%M}, and get up at {plan.window.rise_time:%H:%M}" in each.text
                assert each.id not in ("keep_window", "keep_schedule") or plan.window
                assert each.id != "window_paused" or plan.state == "paused"
                assert each.id not in ("long_time_in_bed", "shorter_naps", "no_lying_in") or plan.state != "paused"


def test_summaries_count_the_nights_on_which_the_plan_had_a_window(run):
    patients, received, _ = run
    for patient in patients:
        entries = [event for event, _ in received if isinstance(event, DiaryEntry) and event.user_id == patient.user_id]
        reported = [(date - FIRST).days for date, each in {e.date: e for e in entries}.items() if not each.deleted]
        for week in {each.date: each for _, _, each in patient.log if isinstance(each, WeeklySummary)}.values():
            days = [day for day in reported if 0 <= day - (week.date - FIRST).days < 7]
            if week.figures:
                assert (week.nights_prescribed or 0) == sum(bool(plan_at(patient, day - 1, 23).window) for day in days)


def test_plans_do_not_depend_on_how_events_fall_into_batches():
    patients, received, _ = played(AUTOMATIC)
    some = {patient.user_id: patient for patient in patients[:12]}
    batch = [each for each in received if isinstance(each.event, Tick) or each.event.user_id in some]
    results = User(AUTOMATIC).handler.handle(States(), batch)
    for user_id, patient in some.items():
        assert [each for each in results if isinstance(each, SleepPlan) and each.user_id == user_id] == patient.plans[
            1:
        ]
