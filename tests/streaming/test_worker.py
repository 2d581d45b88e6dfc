"""The runtime's promises, on the real broker."""

import json
import signal
import threading
from collections import Counter

import httpx
import psutil

from sleepstream.client.kafka import KafkaClient
from sleepstream.events.journey import DropoutAlert, DropoutScore
from sleepstream.events.platform import DeadLetter, Erasure
from sleepstream.local.children import stop_all
from sleepstream.streaming.admin import administering
from tests.streaming.support import counts, event, send_raw, wait_until_read
from tests.support import eventually, partition_for, read_all, take


def test_unusable_events_become_dead_letters_and_leave_state_as_it_was(settings, client, counter):
    home = partition_for(b"ada", settings.partitions)
    kinds = ["login", "fail", "login", "refuse", "login"]
    values = [b"\xff not json", b'{"user_id": "ada"}', None, *(event("ada", kind).encode() for kind in kinds)]
    send_raw(settings, *((home, b"ada", value) for value in values))
    send_raw(settings, (home, b"ada", b'{"kind": "person", "subject": "ada"}'), topic="erasures")
    worker = counter()

    assert [score.module for score in take(client, DropoutScore, 3)] == [1, 2, 3]
    erasure, *letters = sorted(take(client, DeadLetter, 6), key=lambda letter: (letter.source_topic, letter.offset))
    assert erasure.reason.startswith("kind: ")
    assert [letter.original_value for letter in letters] == [*values[:2], b"", values[4], values[6]]
    causes = ["Invalid JSON", "timestamp: Field required", "Invalid JSON", "RuntimeError", "refused on request"]
    assert all(cause in letter.reason for cause, letter in zip(causes, letters, strict=True))
    logs = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert any(entry.get("error") == "RuntimeError" for entry in logs)
    assert "ada" not in worker.log.read_text()


def test_events_without_a_key_or_on_the_wrong_partition_reach_their_users_state(settings, client, counter):
    counter()
    value, home = event("ada").encode(), partition_for(b"ada", 2)
    send_raw(settings, (1 - home, b'"ada"', value), (1 - home, None, value), (home, None, value), (home, b"ada", value))

    assert [score.module for score in take(client, DropoutScore, 4)] == [1, 2, 3, 4]


def test_worker_that_follows_models_ends_with_the_cause_of_its_failure(client, counter, monkeypatch):
    monkeypatch.setenv("COUNTER_FOLLOWS_MODELS", "1")
    worker = counter()
    client.publish([event("ada", "crash")])
    eventually(lambda: not worker.running)
    assert "the disk is gone" in worker.last_words()


def test_worker_with_little_to_do_still_frees_reference_cycles(client, counter):
    worker = counter()
    client.publish([event("ada", "cycle")])
    assert eventually(lambda: "the cycle was freed" in worker.log.read_text(), timeout_s=15)


def test_worker_opens_only_its_probe_port_and_ticks_every_partition(settings, client, counter, monkeypatch):
    # Faust reads variables of these names, which on a shared machine or cluster are somebody else's.
    monkeypatch.setenv("BROKER_URL", "amqp://127.0.0.1")
    monkeypatch.setenv("WEB_PORT", "tcp://127.0.0.1:80")
    worker = counter()
    users = {partition_for(f"u{n}".encode(), 2): f"u{n}" for n in range(20)}.values()
    client.publish(event(user, "wake") for user in users)

    assert {score.user_id for score in take(client, DropoutScore, 4) if score.trigger == "silence"} == set(users)
    listening = [c.laddr for c in psutil.Process(worker.process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == [("127.0.0.1", worker.port)]
    assert httpx.get(f"{worker.url}/healthz").status_code == 200
    assert httpx.get(f"{worker.url}/table/").status_code == 404
    assert (
        'sleepstream_events_total{service="counter",topic="journey-events"} 2.0'
        in httpx.get(f"{worker.url}/metrics").text
    )


def test_graceful_stop_stores_state_so_that_nothing_repeats(settings, client, counter):
    worker = counter(checkpoint_interval_s=600)
    client.publish([event("ada")] * 3)
    take(client, DropoutScore, 3)
    stop_all([worker])
    assert worker.process.returncode == 0

    counter()
    client.publish([event("ada")])
    assert [score.module for score in take(client, DropoutScore, 4)] == [1, 2, 3, 4]


def test_kills_and_joins_in_mid_stream_leave_state_exact_and_alerts_single(settings, counter):
    workers, sent, stop = [counter()], Counter(), threading.Event()

    def load():
        with KafkaClient(settings) as client:
            while not stop.wait(0.05):
                sent["rounds"] += 1
                client.publish(event(f"u{n}", "alert" if n < 3 else "login") for n in range(40))

    loader = threading.Thread(target=load)
    loader.start()
    try:
        for _ in range(2):
            workers.append(counter())
            workers.pop(0).kill()
    finally:
        stop.set()
        loader.join()
    wait_until_read(settings)

    assert counts(settings) == {f"u{n}": set(range(1, sent["rounds"] + 1)) for n in range(40)}
    alerts = Counter(alert.id for alert in read_all(settings, DropoutAlert))
    assert (len(alerts), set(alerts.values())) == (3 * sent["rounds"], {1})


def test_frozen_worker_cannot_write_stale_state_or_alerts_over_its_successor(settings, client, counter):
    frozen = counter(checkpoint_interval_s=600)
    client.publish([event("ada", "alert")])
    take(client, DropoutScore, 1)
    frozen.process.send_signal(signal.SIGSTOP)
    successor = counter()
    client.publish([event("ada")] * 4)
    wait_until_read(settings)
    successor.kill()

    frozen.process.send_signal(signal.SIGCONT)
    client.publish([event("ada")])
    eventually(lambda: 6 in counts(settings)["ada"])
    stop_all([frozen])
    assert "checkpoint failed" in frozen.log.read_text()
    assert counts(settings)["ada"] == {1, 2, 3, 4, 5, 6}
    assert len(read_all(settings, DropoutAlert)) == 1


def test_erasure_empties_the_changelog_entry_and_holds_after_a_replay(settings, client, counter):
    worker = counter()
    client.publish([event("ada"), event("bob")])
    take(client, DropoutScore, 2)
    client.publish([Erasure(kind="user", subject="ada"), Erasure(kind="recording", subject="bob")])
    client.publish([event("ada"), event("bob")])
    wait_until_read(settings)
    stop_all([worker])
    state = {record.key: record.value for record in read_all(settings, "counter-changelog")}
    assert (state.get(b"ada"), bool(state[b"bob"])) == (None, True)

    with administering(settings) as admin:
        admin.delete_topics([settings.topic_prefix + "counter-changelog"])
    counter()
    eventually(lambda: sum(score.user_id == "bob" for score in read_all(settings, DropoutScore)) == 4)
    assert sum(score.user_id == "ada" for score in read_all(settings, DropoutScore)) == 1
