"""Deadlines, repeats and the chain. Time is an argument, so none of this waits."""

import json
import random
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from sleepstream.api.patients import CaseChange
from sleepstream.client.models import AlertAction, AlertFilter, NewAlert, NewKey, PagerDestination, WebDestination
from sleepstream.diary.live.handler import DiaryHandler
from sleepstream.errors import InputError
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.platform import Erasure
from sleepstream.events.programmes import EnrolmentChange
from sleepstream.events.therapy import SafetyAlert
from sleepstream.handling import Received, States
from sleepstream.programme import INSOMNIA
from sleepstream.store import alerts, caseloads, chasing, comments, keys, notifications, outbox
from sleepstream.store.errors import ConflictError, NotFoundError
from sleepstream.store.paging import Window
from tests.store.events import START, TEENS, alert, dump, entry, safety, serve, staff, store

T0, MINUTE, HOUR = START.timestamp(), 60, 3600
MOVE = EnrolmentChange(user_id="a", timestamp=START, by="kim", active=["teens"], ended={"default": "teens"})


class Team:
    """Destinations that take every message, unless they are `down`."""

    def __init__(self, engine):
        self.engine, self.down, self.notices = engine, set(), []
        self.kim, self.lee = (keys.issue(engine, NewKey(name=name, role="clinician"), T0) for name in ("kim", "lee"))

    def add(self, name, **routing):
        wanted = WebDestination(kind="webhook", name=name, url="https://example.org", **routing)
        notifications.add_destination(self.engine, wanted, 0)

    def add_pager(self, **routing):
        wanted = PagerDestination(kind="pagerduty", name="pager", routing_key="key", **routing)
        notifications.add_destination(self.engine, wanted, 0)

    def hears(self, after_s):
        """Each message as its destination's name and its cause."""
        now, heard = T0 + after_s, []
        chasing.chase(self.engine, now)
        for each in notifications.all_destinations(self.engine, due_by=now):
            name = each.settings.name
            while name not in self.down and (claim := notifications.claim(self.engine, each.id, 1, now, 60)):
                notifications.settle(self.engine, claim, {"state": "delivered", "due_at": None}, idle_at=now)
                self.notices.append(notice := json.loads(claim.rows[0]["body"]))
                heard.append(f"{name} {notice['cause']}" + (f" {notice['incident']}" if name == "pager" else ""))
        return sorted(heard)

    def act(self, after_s, action, alert_id="alert-a", **fields):
        return alerts.act(self.engine, alert_id, AlertAction(action=action, **fields), self.kim, T0 + after_s)

    def sees(self, after_s):
        return alerts.find(self.engine, "alert-a", T0 + after_s)


@pytest.fixture
def team(engine):
    return Team(engine)


def test_alert_goes_along_the_chain_until_it_is_acknowledged_and_again_unless_it_is_resolved(engine, team):
    team.add("nurses")
    team.add("doctor", step=2)
    team.add("director", step=5)
    store(engine, [safety("a")], T0)
    assert (team.hears(0), team.hears(29 * MINUTE), team.sees(29 * MINUTE).overdue) == (["nurses raised"], [], False)
    assert (team.sees(30 * MINUTE).overdue, team.hears(30 * MINUTE)) == (True, ["doctor overdue", "nurses overdue"])
    assert (team.hears(59 * MINUTE), len(team.hears(HOUR)), len(team.hears(36 * 24 * HOUR))) == ([], 3, 3)

    then = 36 * 24 * HOUR + MINUTE
    assert not team.act(then, "acknowledge").overdue
    team.act(then + HOUR, "acknowledge")  # Saying it twice buys no time.
    assert (team.hears(then + 4 * HOUR - 1), team.hears(then + 4 * HOUR)) == ([], ["doctor overdue", "nurses overdue"])
    assert team.act(then + 4 * HOUR, "resolve", outcome="contacted").due_at is None
    assert team.hears(then + 999 * HOUR) == []
    team.act(then + 1000 * HOUR, "reopen")
    assert team.hears(then + 1000 * HOUR) == ["nurses reopened"]
    revisions = [notice["revision"] for notice in team.notices]
    assert (revisions == sorted(revisions), len(set(revisions))) == (True, 6)


def test_alerts_are_routed_by_kind_urgency_programme_and_assignee(engine, team):
    serve(engine, INSOMNIA.read_text(), TEENS + "[deadlines]\nacknowledge_min.now = 5")
    team.add("outreach", kinds=["dropout"])
    team.add("crisis", kinds=["safety"], min_urgency=3, programmes=["default"])
    team.add("doctor", step=2, programmes=["default"])
    team.add("teens", kinds=["safety"], programmes=["teens"])
    team.add("lee", assignee="lee")
    store(engine, [safety("a"), safety("b", 1), safety("t", programme="teens"), step := alert("d")], T0)
    notifications.enqueue(engine, [(step, T0)])
    # Nobody at step 1 takes the least urgent one, so step 2 gets it at once.
    assert team.hears(0) == ["crisis raised", "doctor raised", "outreach raised", "teens raised"]
    for alert_id in ("alert-a", "alert-d"):
        team.act(1, "assign", alert_id, assignee="lee")
    team.act(1, "assign", "alert-b", assignee="kim")  # She knows, since she did it.
    assert (team.hears(1), team.hears(5 * MINUTE)) == (["lee assigned"] * 2, ["teens overdue"])
    assert team.hears(30 * MINUTE) == ["crisis overdue", "doctor overdue", "lee overdue", "teens overdue"]
    keys.revoke(engine, team.lee.id, T0)
    assert "lee overdue" not in team.hears(HOUR)


def test_assignee_without_a_destination_hears_of_it_where_the_team_does(engine, team):
    team.add("nurses")
    store(engine, [safety("a")], T0)
    team.act(1, "assign", assignee="lee")
    assert (team.hears(1), team.notices[-1]["assignee"]) == (["nurses assigned", "nurses raised"], "lee")


def test_copy_of_the_inbox_learns_that_an_assignee_has_left(engine, team):
    store(engine, [safety("a"), safety("b")], T0)
    team.act(1, "assign", assignee="lee")
    since = AlertFilter(since=datetime.now(UTC) + timedelta(minutes=1))
    keys.revoke(engine, team.lee.id, T0)
    assert [(each.user_id, each.assignee) for each in alerts.inbox(engine, since, Window(), T0).items] == [("a", None)]


def test_pager_gets_a_new_incident_whenever_the_acknowledged_one_would_stay_silent(engine, team):
    team.add_pager()
    store(engine, [safety("a")], T0)
    assert team.hears(0) + team.hears(30 * MINUTE) == ["pager raised 0", "pager overdue 0"]
    team.act(HOUR, "snooze", until=START + timedelta(hours=5), note="She rings back")
    assert (team.hears(HOUR), team.hears(5 * HOUR)) == (["pager acknowledged 0"], [])
    assert team.hears(5.5 * HOUR) == ["pager overdue 1", "pager resolved 0"]
    team.down.add("pager")
    team.hears(6 * HOUR)
    team.act(6 * HOUR, "resolve", outcome="contacted")
    team.down.clear()
    assert team.hears(6 * HOUR) == ["pager resolved 1"]  # The call that was waiting must not ring now.


@pytest.mark.parametrize("steps", ["erase", "resolve erase", "move", "resolve move", "move resolve", "move erase"])
@pytest.mark.parametrize("answered", [True, False])
def test_no_incident_stays_open_for_a_user_who_has_gone(engine, team, steps, answered):
    """The notifier sees the steps only when all are done. The first call may have arrived without an answer."""
    serve(engine)
    team.add_pager(programmes=["default"])
    store(engine, [entry("a"), safety("a")], T0)
    team.down = set() if answered else {"pager"}
    team.hears(0)
    for step in steps.split():
        if step == "resolve":
            team.act(1, "resolve", outcome="contacted")
        else:
            store(engine, [MOVE if step == "move" else Erasure(kind="user", subject="a")], T0 + 1)
    team.down.clear()
    assert team.hears(time.time() - T0) == ["pager resolved 0"]
    assert team.notices[-1]["alert_id"] == "alert-a"
    if "erase" in steps:
        assert [(row.user_id, json.loads(row.body)["user_id"]) for row in dump(engine)["deliveries"]] == [("", "")]


def test_follow_up_date_moves_with_the_user_and_the_caseload_does_not(engine, team):
    serve(engine)
    store(engine, [entry("a")], T0)
    caseloads.change(engine, "a", CaseChange(assignee="kim", follow_up="2026-04-01"))
    store(engine, [MOVE], T0 + 1)
    [case] = caseloads.listed(staff(engine, "teens"), "a", None, Window()).items
    assert (case["assignee"], case["follow_up"]) == (None, "2026-04-01")


def test_alert_that_reaches_no_destination_is_shown_and_goes_to_the_first_that_works(engine, team):
    store(engine, [safety("a")], T0)
    team.add("broken")
    team.down.add("broken")
    for hours in range(5):
        team.hears(hours * HOUR)
    [backlog] = alerts.backlogs(engine, T0 + 4 * HOUR)
    assert (backlog.undelivered, backlog.overdue, backlog.longest_wait_s) == (1, 1, 4 * HOUR)
    assert (team.sees(59).undelivered, team.sees(60).undelivered, notifications.pending(engine)) == (False, True, 1)
    team.add("working")
    assert (team.hears(4 * HOUR + 1), team.sees(4 * HOUR + 1).undelivered) == (["working overdue"], False)


def test_alert_raised_by_hand_is_chased_like_any_other_and_only_for_ones_own_users(engine, team):
    serve(engine)
    team.add("nurses")
    store(engine, [entry("a", programme="teens")])
    wanted, teens = NewAlert(reason="Sounded hopeless on the phone", urgency=3, id="call"), staff(engine, "teens")
    first, again = (alerts.raise_by_hand(teens, "a", wanted, team.kim, T0 + after_s) for after_s in (0, 1))
    assert (first == again, first.programme, first.reasons) == (True, "teens", [f"{wanted.reason} (2026-03-01)"])
    store(engine, published := list(outbox.waiting(engine).values()))
    assert [each.alert_id for each in published] == [first.alert_id]
    assert [(line.action, line.actor) for line in alerts.changes_after(engine, 0)] == [("raised", "kim")]
    assert team.hears(0) + team.hears(30 * MINUTE) == ["nurses raised", "nurses overdue"]
    assert "hopeless" not in str(team.notices)
    with pytest.raises(NotFoundError):
        alerts.raise_by_hand(staff(engine, "default"), "a", NewAlert(reason="Not ours"), team.kim, T0)
    with pytest.raises(InputError, match="one of the user's: teens"):
        alerts.raise_by_hand(engine, "a", NewAlert(reason="Wrong team", programme="default"), team.kim, T0)


def test_comment_waits_until_it_is_read_and_again_when_it_changes(engine):
    def waiting():
        page = comments.unread(engine, None, Window())
        assert page.total == len(page.items)
        return {comment.text: comment.id for comment in page.items}

    first = [entry("a", comments="Bad night"), entry("a", -15, comments="Backfilled"), entry("b", comments=" ")]
    store(engine, first, T0)
    [seen] = waiting().values()
    store(engine, [entry("a", comments="Bad night, and worse")], T0 + 1)
    comments.mark_read(engine, "a", seen)
    comments.mark_read(engine, "a", waiting()["Bad night, and worse"])
    store(engine, first, T0)
    store(engine, [entry("a", comments="Bad night, and worse", quality=-2), entry("b", comments="New")], T0 + 2)
    assert list(waiting()) == ["New"]
    store(engine, [entry("b", deleted=True)], T0 + 3)
    assert waiting() == {}


ACTIONS = {
    "acknowledge": {},
    "snooze": {},
    "reopen": {},
    "assign": {"assignee": "lee"},
    "resolve": {"outcome": "other"},
}


class CrashError(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_every_positive_answer_is_before_a_person_by_its_deadline_or_visibly_overdue(engine, team, seed, monkeypatch):
    """Answers come late and twice, workers stall and start again, and the team does anything or nothing."""
    chance, now, handler, states = random.Random(seed), 0.0, DiaryHandler(), States()
    team.add("nurses")
    team.add("doctor", step=2)
    sent, unread, raised, arrived, taken_on, reminded = [], [], [], {}, {}, {}

    def answer():
        fresh = JourneyEvent(
            id=str(len(sent)),
            user_id=chance.choice("ab"),
            timestamp=START + timedelta(chance.randrange(-2, 2)),
            type="phq9_item9",
            value=chance.randrange(4),
        )
        sent.append(event := chance.choice(sent) if sent and chance.random() < 0.3 else fresh)
        unread.append(Received(event, T0 + now))
        if event.value:
            arrived.setdefault(event.id, T0 + now)

    def work():
        raised.extend(each for each in handler.handle(states, unread) if isinstance(each, SafetyAlert))
        states.flush()
        unread.clear()
        again = chance.sample(raised, len(raised))  # The recorder and the notifier both store them, in any order.
        store(engine, again + again[:2], T0 + now)

    def crash():
        def fail(connection, *arguments):
            upsert(connection, *arguments)
            raise CrashError

        upsert = chasing.upsert
        with monkeypatch.context() as patch, suppress(CrashError):
            patch.setattr(chasing, "upsert", fail)
            chasing.chase(engine, T0 + now)

    def act():
        if not (listed := everything()):
            return
        alert_id, action = chance.choice(listed).alert_id, chance.choice([*ACTIONS])
        fields = (
            {"until": START + timedelta(seconds=now + chance.choice([1, 4, 400]) * HOUR)} if action == "snooze" else {}
        )
        with suppress(InputError, ConflictError):
            team.act(now, action, alert_id, note="Seen", **ACTIONS[action], **fields)
            if action in ("acknowledge", "snooze"):
                taken_on[alert_id] = T0 + now + 4.5 * HOUR
            elif action == "reopen":
                taken_on[alert_id] = T0 + now + 30 * MINUTE

    def everything():
        return alerts.inbox(engine, AlertFilter(state="all"), Window(), T0 + now).items

    checked = set()
    for _ in range(40):
        now += chance.choice([1, 10 * MINUTE, 31 * MINUTE, 2 * HOUR])
        for step in chance.choices([answer, work, crash, act], [3, 2, 1, 2], k=2):
            step()
        before = len(team.notices)
        team.hears(now)
        reminded |= {each["alert_id"]: now for each in team.notices[before:] if each["cause"] == "overdue"}
        listed = everything()
        waiting = {each.event.id for each in unread if arrived.get(each.event.id) == each.at}
        assert sorted(each.raised_at.timestamp() for each in listed) == sorted(
            at for answer_id, at in arrived.items() if answer_id not in waiting
        )
        for each in listed:
            assert any(notice["alert_id"] == each.alert_id for notice in team.notices)
            deadline = taken_on.get(each.alert_id, each.raised_at.timestamp() + 30 * MINUTE)
            if each.state != "resolved" and T0 + now >= deadline:
                assert (each.overdue, each.state == "snoozed") == (True, False)
                assert now - reminded[each.alert_id] < 30 * MINUTE
                checked.add(each.alert_id)
        assert sum(each.overdue for each in alerts.backlogs(engine, T0 + now)) == sum(each.overdue for each in listed)
    assert len(checked) > 2
