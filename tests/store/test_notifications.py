from concurrent.futures import ThreadPoolExecutor

from sleepstream.client.models import EmailDestination, WebDestination
from sleepstream.events.platform import Erasure
from sleepstream.store import notifications
from tests.store.events import alert, dump, store

HOOK = {"kind": "webhook", "name": "hook", "url": "http://127.0.0.1/hook"}


def test_destination_gets_each_step_that_it_wants_once(engine):
    notifications.add_destination(engine, WebDestination(**HOOK, min_risk=0.5, statuses=["raised", "resolved"]), now=10)
    store(engine, [Erasure(kind="user", subject="erased")])
    batch = [
        (alert("before it existed"), 9),
        (alert("low risk", risk=0.4), 11),
        (alert("erased"), 11),
        (alert("ada"), 11),
        (alert("ada", 2, "updated"), 12),
        (alert("ada", 3, "resolved", risk=0.1), 13),
    ]
    notifications.enqueue(engine, batch)
    notifications.enqueue(engine, batch)
    assert sorted((row.user_id, row.due_at) for row in dump(engine)["deliveries"]) == [("ada", 11), ("ada", 13)]
    store(engine, [Erasure(kind="user", subject="ada")])
    assert dump(engine)["deliveries"] == []


def test_digest_falls_due_at_its_next_hour(engine):
    daily = EmailDestination(kind="email", name="daily", address="team@example.org", digest_hour_utc=7)
    notifications.add_destination(engine, daily, now=0)
    notifications.enqueue(engine, [(alert(str(hour)), hour * 3600) for hour in (6, 7, 30)])
    assert {row.user_id: row.due_at / 3600 for row in dump(engine)["deliveries"]} == {"6": 7, "7": 31, "30": 31}


def test_workers_never_claim_the_same_delivery_until_its_lease_ends(engine):
    hook = notifications.add_destination(engine, WebDestination(**HOOK), now=0)
    notifications.enqueue(engine, [(alert(str(number)), 1) for number in range(40)])

    def claim(now):
        return [row["id"] for row in notifications.claim(engine, hook.id, 2, now, lease_s=60)]

    with ThreadPoolExecutor(4) as workers:
        claimed = [name for names in workers.map(claim, [2] * 30) for name in names]
    assert len(claimed) == len(set(claimed)) == 40
    assert (len(claim(61)), len(claim(62))) == (0, 2)
