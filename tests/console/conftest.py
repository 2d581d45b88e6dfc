"""Chromium on the shared platform. A test fails if its page logs an error or calls another host."""

import os
import re
import signal
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import Page, expect, sync_playwright

from sleepstream.client.http import HttpClient
from sleepstream.client.kafka import KafkaClient
from sleepstream.client.models import IssuedKey, NewKey
from sleepstream.store.database import open_database
from tests.store.events import store
from tests.support import program

WAIT_MS = 30_000
PHONE = {"width": 375, "height": 700}


@dataclass
class Console:
    page: Page
    url: str
    client: HttpClient
    """The API, as an admin."""
    key: IssuedKey | None = None
    expected: list[str] = field(default_factory=list)
    """Patterns for the refusals that the test provokes, such as `404 .*/scores`: Chromium logs each as an error."""

    def sign_in(self, role, address=""):
        self.key = self.client.create_key(NewKey(name=f"{role}-{uuid.uuid4().hex[:6]}", role=role))
        self.go(address)
        self.enter_key(self.key.secret)
        expect(self.page.get_by_role("heading", level=1)).to_be_focused()
        return self.page

    def enter_key(self, secret):
        self.page.get_by_label("Key", exact=True).fill(secret)
        self.page.keyboard.press("Enter")

    def go(self, address):
        self.page.goto(f"{self.url}/console/#/{address}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def rows(self, table):
        return self.page.get_by_role("table", name=table, exact=True).locator("tbody tr")

    def download(self, button):
        with self.page.expect_download() as started:
            self.button(button).click()
        return started.value.path().read_bytes()

    def tab_to(self, target):
        """With the keyboard alone."""
        for _ in range(60):
            self.page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                expect(target).to_have_css("outline-style", "solid")
                return
        pytest.fail(f"Tab does not reach {target}")

    def check_layout(self):
        """Every control has a name, and nothing sticks out of a phone's screen."""
        size = self.page.viewport_size
        self.page.set_viewport_size(PHONE)
        nameless = self.page.locator("input, select, textarea, button, a").evaluate_all(
            "all => all.filter(e => !(e.labels?.[0] ?? e).textContent.trim() && !e.ariaLabel).map(e => e.outerHTML)"
        )
        assert nameless == []
        assert self.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        self.page.set_viewport_size(size)


# No wider: Playwright keeps an event loop running, under which other tests' `asyncio.run` would fail.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium-headless-shell"))


@pytest.fixture(scope="session")
def client(platform):
    with HttpClient.from_settings(platform.settings) as client:
        yield client


@pytest.fixture(scope="session")
def kafka(platform):
    with KafkaClient(platform.settings) as kafka:
        yield kafka


@pytest.fixture
def console(browser, platform, client):
    with watched(browser, platform.settings.gateway_url, client) as console:
        yield console


@pytest.fixture(scope="session")
def inbox(platform):
    """Stores steps of alerts. From Kafka, the dropout service would take them for its own and go on with them."""
    engine = open_database(platform.settings)
    yield lambda *steps: store(engine, steps)
    engine.dispose()


@contextmanager
def watched(browser, url, client, other_site=None, **options):
    errors, requests = [], []
    options |= {"viewport": {"width": 1280, "height": 800}, "locale": "en-GB", "timezone_id": "UTC"}
    with browser.new_context(**options) as context:
        context.set_default_timeout(WAIT_MS)
        context.on("console", lambda log: log.type == "error" and errors.append(f"{log.text} {log.location['url']}"))
        context.on("weberror", lambda failure: errors.append(str(failure.error.stack)))
        context.on("request", lambda request: requests.append(request.url))
        console = Console(context.new_page(), url, client)
        yield console
    if other_site:
        errors, requests = ([each for each in found if other_site not in each] for found in (errors, requests))
    assert [error for error in errors if not any(re.search(pattern, error) for pattern in console.expected)] == []
    assert [request for request in requests if not request.startswith(f"{url}/")] == []


@contextmanager
def paused(service):
    """It hangs, with its connections open."""
    os.kill(service.process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(service.process.pid, signal.SIGCONT)


@pytest.fixture
def name():
    """An id that no other test uses."""
    return f"console-{uuid.uuid4().hex[:10]}"
