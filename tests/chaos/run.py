"""Steady load, one fault after another, and then the checks."""

import datetime as dt
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from random import Random

from sleepstream.client.http import HttpClient
from sleepstream.client.kafka import KafkaClient
from sleepstream.client.models import WebDestination
from sleepstream.diary.simulation import simulate_entries
from sleepstream.diary.training import train
from sleepstream.errors import UnavailableError
from sleepstream.local.status import measure
from sleepstream.streaming.admin import administering, unread
from sleepstream.streaming.topics import ensure_topics
from tests.chaos import checks
from tests.chaos.cluster import API_KEY, SERVICES, Cluster
from tests.chaos.load import Load, clean_input
from tests.support import eventually

# An event, the tick that follows it, and the alert that the tick raises, with one step to spare.
_LONGEST_CHAIN = 4


def survive(folder, *, seed, events, faults, brokers, database_outage_s, only=()):
    """Raises if anything was lost, changed or raised twice. Returns what was done."""
    random, started = Random(seed), time.monotonic()
    with Cluster(folder, brokers, random) as cluster:
        ensure_topics(cluster.settings)
        model = train(
            simulate_entries(users=200, days=15, seed=seed, last_date=dt.date(2026, 1, 1)), simulated=True, seed=seed
        )
        with KafkaClient(cluster.settings) as kafka:
            kafka.publish([model.to_event()])
        for name in SERVICES * 2:
            cluster.add(name)
        streams = clean_input(events, seed)
        for worker in cluster.everyone():
            worker.wait_until_ready()
        webhooks = _receive_webhooks(cluster)

        load = Load(streams, cluster, Random(seed))
        load.start()
        plan = _plan(cluster, faults, database_outage_s, streams["diary"][0], random, only)
        if cluster.why_no_disks:
            print(f"Skipped: {cluster.why_no_disks}", flush=True)
        for number, fault in enumerate(plan, 1):
            # Half of a fault's share of the input is under way when it strikes, and the rest runs into it.
            load.allowed = (number - 0.5) / len(plan)
            cluster.supervise(random.uniform(1, 3))
            load.allow_slowly(number / len(plan))
            what = " ".join([fault.func.__name__, *(name for name in fault.args if name in SERVICES)])
            print(f"{time.monotonic() - started:5.0f} s, {load.accepted:>9,} accepted: {what}", flush=True)
            fault()
        _settle(cluster, load)

        gateway = cluster.enter_context(HttpClient(cluster.workers["gateway"][0].url, API_KEY))
        checks.check_diaries(cluster.settings, streams["diary"], model)
        checks.check_hypnograms(gateway, streams["psg"])
        checks.check_journeys(cluster.settings, streams["journey"] + streams["quiet"])
        checks.check_alerts(cluster.settings, streams["quiet"], webhooks)
        return {
            "distinct_events": sum(map(len, streams.values())),
            "accepted_with_repeats": load.accepted,
            "requests_retried": load.retries,
            "faults": Counter(fault.func.__name__ for fault in plan),
            "skipped": cluster.why_no_disks,
            "workers_that_ended_by_themselves": cluster.own_exits,
            "alerts": len(set(webhooks)),
            "seconds": round(time.monotonic() - started),
        }


def _plan(cluster, faults, database_outage_s, any_event, random, only):
    """One of each kind comes first, then a kill of every service, then the rest. The list is cut and shuffled."""
    rare = [partial(cluster.restart_kafka, any_event)]
    rare += [partial(fault, database_outage_s) for fault in (cluster.stop_database, cluster.cut_off_database)]
    if not cluster.why_no_disks:
        rare += [partial(cluster.fill_broker_disk), partial(cluster.fill_database_disk, database_outage_s)]
    of_workers = [cluster.freeze_worker, cluster.cut_off_worker, cluster.replace_worker, cluster.wipe_worker]
    rounds = []
    for shift in range(len(of_workers)):
        names = ["dropout", "diary", "scoring", "recorder", "learner", "notifier", "gateway"]
        faulty = list(map(partial, islice(cycle(of_workers), shift, None), names))
        rounds += [*faulty[: len(of_workers)], partial(cluster.kill_broker), partial(cluster.cut_off_broker)]
        rounds += [partial(cluster.kill_worker, name) for name in names] + faulty[len(of_workers) :]
    wanted = [fault for fault in rare + rounds if not only or fault.func.__name__ in only]
    if not wanted:
        raise SystemExit(f"--only takes {', '.join(sorted({fault.func.__name__ for fault in rare + rounds}))}")
    plan = list(islice(cycle(wanted), faults))
    random.shuffle(plan)
    return plan


def _settle(cluster, load):
    """Wait until all input is accepted, and all that follows from it is stored and delivered.

    Not until nothing is unread: for half an hour after a backfill, each tick releases a few more users.
    """
    settings = cluster.settings.model_copy(update={"gateway_url": cluster.workers["gateway"][0].url})
    deadline = time.monotonic() + 900

    def wait_for(check, *arguments):
        def after_a_second():
            assert load.is_alive() or load.finished
            cluster.supervise(1)
            with suppress(UnavailableError):
                return check(*arguments)

        return eventually(after_a_second, timeout_s=deadline - time.monotonic())

    def services_to_work():
        return load.finished and all(service.working for service in measure(settings))

    def offsets():
        with administering(settings) as admin:
            found = {name: unread(admin, settings.topic_prefix, name) for name in SERVICES if name != "gateway"}
        return {(name, place): span for name, places in found.items() for place, span in places.items()}

    def reading_to_catch_up(written):
        return all(span.start >= written[key].stop for key, span in offsets().items() if key in written)

    def deliveries():
        return checks.query(settings, "SELECT count(*) FROM deliveries WHERE state = 'pending'") == [(0,)]

    wait_for(services_to_work)
    for _ in range(_LONGEST_CHAIN):
        wait_for(reading_to_catch_up, wait_for(offsets))
    wait_for(deliveries)


def _receive_webhooks(cluster):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            received.append(self.headers["webhook-id"])
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = cluster.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Receiver))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cluster.callback(server.shutdown)
    with HttpClient(cluster.workers["gateway"][0].url, API_KEY) as gateway:
        gateway.add_destination(
            WebDestination(kind="webhook", name="team", url=f"http://127.0.0.1:{server.server_port}")
        )
    return received
