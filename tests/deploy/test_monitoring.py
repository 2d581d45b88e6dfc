"""Rules, dashboards and their manual, against a real Prometheus that scrapes the live platform."""

import datetime as dt
import json
import math
import re
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from sleepstream.client.http import HttpClient
from sleepstream.client.kafka import KafkaClient
from sleepstream.client.models import WebDestination
from sleepstream.dropout.simulate import simulate_events
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import DropoutExample, JourneyEvent, ModelChoice
from sleepstream.events.topics import TOPICS
from sleepstream.local.children import Child, free_port, stop_all
from sleepstream.local.platform import running
from sleepstream.psg.simulate import simulated_events
from sleepstream.streaming.admin import administering, group_lag
from tests.conftest import new_settings
from tests.deploy.chart import EVERYTHING, of_kind, render
from tests.deploy.containers import output
from tests.support import ROOT, eventually, program, read_all

FOLDER = ROOT / "deploy/prometheus"
RULES = [rule for group in yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"] for rule in group["rules"]]
RULE_TESTS = sorted((FOLDER / "tests").iterdir())
DASHBOARDS = [json.loads(path.read_text()) for path in sorted((ROOT / "deploy/grafana/dashboards").iterdir())]
MANUAL = (ROOT / "docs/monitoring.md").read_text()


def test_prometheus_accepts_its_configuration_and_the_rules_pass_their_tests():
    output(program("promtool"), "check", "config", "--lint-fatal", FOLDER / "prometheus.yml")
    assert output(program("promtool"), "test", "rules", *RULE_TESTS).count("SUCCESS") == len(RULE_TESTS)


def test_every_alert_has_a_runbook_entry_and_a_test_in_which_it_fires():
    alerts = {rule["alert"] for rule in RULES}
    assert set(re.findall(r"^### (Sleepstream\w+)$", MANUAL, re.MULTILINE)) == alerts
    cases = [case for path in RULE_TESTS for case in yaml.safe_load(path.read_text())["tests"]]
    assert {
        check["alertname"] for case in cases for check in case["alert_rule_test"] if "exp_alerts" in check
    } == alerts


@pytest.mark.parametrize(("severity", "receiver"), [("critical", "on-call"), ("warning", "tickets")])
def test_alertmanager_routes_by_severity(severity, receiver):
    file = f"--config.file={ROOT / 'deploy/alertmanager/alertmanager.yml'}"
    assert output(program("amtool"), "config", "routes", "test", file, f"severity={severity}").strip() == receiver


@pytest.fixture(scope="module")
def platform(broker, tmp_path_factory):
    """Not the shared one: a live AUC needs a learner that takes history at once, and that changes everyone's model."""
    settings = new_settings(broker, tmp_path_factory.mktemp("watched"))
    settings = settings.model_copy(update={"port": free_port(), "session_timeout_s": 10})
    with running(settings, own_kafka=False, more={"backfill_grace_s": 0}) as platform:
        yield platform
        stop_all(platform.services.values(), timeout_s=0)


@pytest.fixture(scope="module")
def ask(platform, tmp_path_factory):
    """Queries a Prometheus with the compose file's configuration, apart from how it finds the services."""
    folder = tmp_path_factory.mktemp("prometheus")
    (job,) = yaml.safe_load((FOLDER / "prometheus.yml").read_text())["scrape_configs"]
    del job["dns_sd_configs"], job["relabel_configs"]
    job |= {"scrape_interval": "1s", "file_sd_configs": [{"files": [str(platform.settings.targets_file)]}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    flags = {"config.file": folder / "prometheus.yml", "storage.tsdb.path": folder, "web.listen-address": address}
    command = [program("prometheus"), *(f"--{flag}={value}" for flag, value in flags.items())]
    server = Child("Prometheus", command, folder / "log")

    def ask(query):
        """The numbers that it gives. NaN draws nothing, so it is no data."""
        answer = http.post("/api/v1/query", data={"query": query})
        assert answer.status_code != 400, answer.text
        values = [float(series["value"][1]) for series in answer.raise_for_status().json()["data"]["result"]]
        return [value for value in values if math.isfinite(value)]

    def all_are_scraped():
        with suppress(httpx.HTTPError):
            return sum(ask("up")) == len(platform.services)

    with httpx.Client(base_url=f"http://{address}", trust_env=False) as http:
        try:
            server.wait_until(all_are_scraped)
            yield ask
        finally:
            server.kill()


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


def send_live_outcomes(settings):
    """History does not enter the live figures, and a real outcome would take a dropout period to come."""

    def examples():
        found = [event for event in read_all(settings, DropoutExample) if isinstance(event, DropoutExample)]
        return len(found) >= 200 and {bool(example.reached) for example in found} == {True, False} and found

    found = eventually(examples)
    chosen = sorted(found, key=lambda example: bool(example.reached))
    live = [
        example.model_copy(update={"id": f"live-{number}", "predicted": 0.3, "history_until_day": None})
        for number, example in enumerate(chosen[:100] + chosen[-100:])
    ]
    with KafkaClient(settings) as kafka:
        # After a choice of model the learner publishes at once, not within a minute.
        kafka.publish([*live, ModelChoice()])


@pytest.fixture(scope="module")
def send_more(platform, ask):
    """Sends a cohort through the platform once Prometheus watches. Each call adds a little to every pipeline."""
    now, rounds = dt.datetime.now(dt.UTC), count()

    def send_more():
        name = f"watched-{next(rounds)}"
        client.publish(
            [
                *(DiaryEntry(user_id=name, date=now.date() - dt.timedelta(ago), quality=1) for ago in (2, 1, 0)),
                JourneyEvent(user_id=name, timestamp=now, type="module_completed", value=1),
                *simulated_events(recording_id=name, species="mouse", hours=0.1),
            ]
        )

    with HTTPServer(("127.0.0.1", 0), Webhook) as webhook, HttpClient.from_settings(platform.settings) as client:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{webhook.server_port}"
        client.add_destination(WebDestination(name="watched", kind="webhook", url=url))
        client.publish(simulate_events(users=200, seed=1, until=now))
        send_live_outcomes(platform.settings)
        yield send_more
        webhook.shutdown()


def test_every_query_of_every_panel_returns_data(ask, send_more):
    waiting = {
        (dashboard["title"], panel["title"], target["refId"]): re.sub(
            r"\$__(rate_interval|range)", "5m", target["expr"].replace("$job", "sleepstream")
        )
        for dashboard in DASHBOARDS
        for panel in dashboard["panels"]
        if panel["type"] != "row"
        for target in panel["targets"]
    }
    assert len({title for title, _, _ in waiting}) == 4
    deadline = time.monotonic() + 120
    while waiting and time.monotonic() < deadline:
        send_more()
        time.sleep(1)
        waiting = {panel: query for panel, query in waiting.items() if not ask(query)}
    assert list(waiting) == []


def test_every_selector_of_the_rules_finds_a_live_series(ask, send_more):
    send_more()
    # A healthy platform has no 5xx and no simulated model.
    wanted = re.sub(r', (status=~"5.."|simulated="true")', "", " ".join(rule["expr"] for rule in RULES))
    selectors = set(re.findall(r"\w+\{.*?\}", wanted))
    assert len(selectors) > len(RULES)
    with suppress(TimeoutError):
        eventually(lambda: all(ask(f"count({selector})") for selector in selectors), timeout_s=20)
    assert [selector for selector in selectors if not ask(f"count({selector})")] == []


def test_lag_returns_to_zero_although_transactions_leave_markers(platform, ask, send_more):
    """Otherwise SleepstreamConsumerStalled would fire on every quiet night."""
    eventually(lambda: ask('sum(sleepstream_events_total{topic="dropout-alerts"}) > 0'))
    with administering(platform.settings) as admin:
        for name in ("learner", "recorder", "notifier"):
            lag = partial(group_lag, admin, platform.settings.topic_prefix, name)
            in_transactions = [topic for topic in lag() if topic in TOPICS and TOPICS[topic].exactly_once]
            assert in_transactions
            # One by one, since ticks and what follows from them never stop.
            for topic in in_transactions:
                eventually(lambda lag=lag, topic=topic: lag()[topic] == 0)


def test_the_autoscalers_query_gives_one_number(ask):
    for scaled in of_kind(render(EVERYTHING), "ScaledObject").values():
        query = scaled["spec"]["triggers"][0]["metadata"]["query"].replace("clinic/sleepstream", "sleepstream")
        assert len(eventually(lambda query=query: ask(query))) == 1


def test_the_manual_lists_exactly_the_metrics_that_the_services_have(platform):
    pages = [httpx.get(f"{service.url}/metrics", trust_env=False).text for service in platform.services.values()]
    served = {
        family.name + "_total" * (family.type == "counter")
        for page in pages
        for family in text_string_to_metric_families(page)
        if family.name.startswith("sleepstream_") and not family.name.endswith("_created")
    }
    assert set(re.findall(r"^\| `(sleepstream_\w+)`", MANUAL, re.MULTILINE)) == served
