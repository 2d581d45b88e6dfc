"""Retake the console's screenshots in docs/images. Run it while `sleepstream demo` is serving."""

import datetime as dt
import shutil
import sys
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import Page, sync_playwright

from sleepstream.client.http import HttpClient
from sleepstream.client.models import AlertAction, CaseChange, IssuedKey, NewKey
from sleepstream.settings import Settings

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def save(page: Page, name: str, height: int) -> None:
    page.set_viewport_size({"width": 1280, "height": height})
    page.wait_for_timeout(1000)
    page.screenshot(path=IMAGES / f"{name}.png")


def take(page: Page, client: HttpClient, url: str) -> None:
    key = client.create_key(NewKey(name="demo", role="clinician"))
    try:
        take_as(page, client, url, key)
    finally:
        client.revoke_key(key.id)


def fullest_page(client: HttpClient) -> str:
    """A user who has an open alert, a sleep window and the most questionnaire scores."""

    def scores(user_id: str) -> int:
        return sum(len(trend.scores) for trend in client.user_summary(user_id).questionnaires)

    alerted = {alert.user_id for alert in client.alerts()}
    plans = {user_id: client.sleep_plan(user_id) for user_id in sorted(alerted)}
    return max((user_id for user_id, plan in plans.items() if plan.window or plan.paused_window), key=scores)


def take_as(page: Page, client: HttpClient, url: str, key: IssuedKey) -> None:
    alerts = [alert for alert in client.alerts() if alert.kind == "dropout"]
    for alert in alerts[1:7:3]:
        client.act(alert.alert_id, AlertAction(action="acknowledge"))
        client.act(alert.alert_id, AlertAction(action="assign", assignee=key.name))
    user = fullest_page(client)
    client.change_case(user, CaseChange(assignee=key.name, follow_up=dt.datetime.now(dt.UTC).date()))

    page.goto(url)
    page.get_by_label("Key", exact=True).fill(key.secret)
    page.keyboard.press("Enter")
    page.get_by_role("table", name="Retention").wait_for()
    save(page, "overview", 1210)

    page.goto(f"{url}/console/#/alerts")
    page.get_by_text("Live", exact=True).wait_for()
    save(page, "inbox", 610)

    page.goto(f"{url}/console/#/users/{quote(user)}")
    page.locator("svg .cut-off").first.wait_for(state="attached")
    following = page.get_by_role("region", name="Follow-up and notes").bounding_box()
    save(page, "user", round(following["y"]) if following else 1200)

    page.goto(f"{url}/console/#/outcomes")
    page.get_by_role("table", name="ISI").wait_for()
    save(page, "outcomes", 765)

    page.emulate_media(color_scheme="dark")
    page.goto(f"{url}/console/#/recordings/sim-night")
    page.locator("canvas").wait_for()
    page.keyboard.press("s")
    save(page, "scoring", 1040)


def main() -> None:
    given, settings = Settings(), Settings.load()
    if settings.home != given.demo_home or "gateway_url" in given.model_fields_set:
        sys.exit("Only simulated data may be shown: run `sleepstream demo` alone, and unset SLEEPSTREAM_GATEWAY_URL.")
    IMAGES.mkdir(exist_ok=True)
    with HttpClient.from_settings(settings) as client, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"))
        take(browser.new_page(locale="en-GB", timezone_id="UTC"), client, settings.gateway_url)


if __name__ == "__main__":
    main()
