"""Slips of the hand, lost answers and absent servers. Each test works through several on one page."""

import pytest
from playwright.sync_api import expect

from sleepstream.client.http import RefusedError
from sleepstream.client.models import AlertAction, NewKey
from sleepstream.events.journey import JourneyEvent
from tests.console.conftest import paused
from tests.store.events import START, alert, entry
from tests.support import eventually


def lose_answer(route):
    route.fetch()
    route.abort()


def double_click_slowly(page, button):
    """The second click comes once the page has answered the first."""
    box = button.bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 10)
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(button).to_be_hidden()


def test_each_action_happens_once_and_no_note_is_lost_cut_or_doubled(console, inbox, name):
    console.expected += ["ERR_FAILED .*/actions"]
    client = console.client
    colleague = client.create_key(NewKey(name=f"Kim {name}", role="clinician")).name
    inbox(step := alert(name))
    client.act(step.alert_id, AlertAction(action="assign", assignee=colleague))
    page = console.sign_in("clinician", f"alerts/{step.alert_id}")
    note, trail = page.get_by_label("Note"), console.card("Audit trail")
    for verb in ("Acknowledge", "Assign to me"):
        double_click_slowly(page, console.button(verb))

    note.focus()
    page.keyboard.insert_text("x" * 5000)
    console.button("Add note").click()
    expect(page.get_by_role("alert")).to_have_text("This has 5,000 characters. Use at most 4,000.")
    expect(note).to_have_value("x" * 5000)

    page.route("**/actions", lose_answer, times=1)
    note.fill("Only once")
    console.button("Add note").click()
    expect(page.get_by_role("alert")).to_contain_text("may not have been saved")
    expect(note).to_have_value("Only once")
    console.button("Add note").click()
    expect(note).to_have_value("")

    assert colleague in page.get_by_label("Assign to").locator("option").all_inner_texts()
    with pytest.raises(RefusedError, match="no colleague"):
        client.act(step.alert_id, AlertAction(action="assign", assignee=colleague[:-1]))

    note.fill("Spoke to her")
    page.get_by_role("link", name="User's page").click()
    page.go_back()
    inbox(alert(name, 2, "resolved", resolution="returned"))
    for outcome, verb in (("Unreachable", "Save outcome"), ("Contacted", "Correct outcome")):
        page.get_by_label("Outcome").select_option(outcome)
        console.button(verb).click()
        expect(trail.get_by_role("listitem").first).to_contain_text(f"Resolved: {outcome}")
        expect(page.get_by_label("Outcome")).to_have_value("")
    assert [(line.action, line.detail, line.note) for line in client.alert_history(step.alert_id)][2:] == [
        ("acknowledge", None, None),
        ("assign", console.key.name, None),
        ("note", None, "Only once"),
        ("resolved", "returned", None),
        ("resolve", "unreachable", "Spoke to her"),
        ("resolve", "contacted", None),
    ]


def test_list_keeps_its_page_and_falls_back_when_that_empties(console, inbox, name):
    steps = [alert(f"{name}-{number}", module=777, risk=(99 - number) / 100) for number in range(52)]
    inbox(*steps)
    page = console.sign_in("clinician", "alerts?module=777")
    for shown in ("26–50 of 52", "51–52 of 52"):
        console.button("Next").click()
        expect(page.get_by_text(shown)).to_be_visible()
    for come_back in (page.go_back, page.get_by_role("link", name="Back to the inbox").click):
        console.rows("Alerts").get_by_role("link").last.click()
        expect(console.card("Why")).to_be_visible()
        come_back()
        expect(page.get_by_text("51–52 of 52")).to_be_visible()
    page.mouse.move(0, 0)
    for step in steps[50:]:
        console.client.act(step.alert_id, AlertAction(action="resolve", outcome="other"))
    expect(page.get_by_text("26–50 of 50")).to_be_visible()


def test_users_page_shows_values_as_judged_and_hides_when_another_tab_signs_out(console, kafka, name):
    console.expected += ["401 "]
    modules = [JourneyEvent(user_id=name, timestamp=START, type="Module Completed", value=each) for each in (1, 9)]
    kafka.publish([*modules, entry(name, bedtime="23:00", out_of_bed="07:00", tst_min=900, quality=0)])
    eventually(lambda: list(console.client.predictions(name)) and len(list(console.client.journey(name))) == 2)
    page = console.sign_in("clinician", f"users/{name}")
    expect(console.card("Journey").locator("circle")).to_have_count(1)
    page.get_by_text("Each event").click()
    expect(console.rows("Events").filter(has_text="Not counted")).to_contain_text("from 1 to 7")
    expect(console.rows("Nights")).to_contain_text(["cannot be true"])
    expect(console.rows("Nights").locator("s")).to_have_text("15 h 0 min")

    other = page.context.new_page()
    other.goto(f"{console.url}/console/#/sleep-windows")
    other.get_by_role("button", name="Sign out").click()
    expect(console.card("Nights")).to_be_hidden()
    # Signing out reloads the tab, and Chromium may never close one that is reloading (crbug.com/536385539).
    expect(other.get_by_role("heading", level=1)).to_have_text("Sign in")
    other.close()
    console.enter_key(console.key.secret)
    expect(console.card("Nights")).to_be_visible()
    console.client.revoke_key(console.key.id)
    expect(console.card("Nights")).to_be_hidden()


def test_gateway_that_hangs_or_breaks_off_is_not_called_live_and_leaves_no_error_behind(console, platform, inbox, name):
    console.expected += ["ERR_"]
    inbox(step := alert(name))
    page = console.sign_in("clinician", f"alerts/{step.alert_id}")
    live, banner = page.locator(".live"), page.locator("#connection")
    expect(live).to_have_text("Live")
    with paused(platform.services["gateway"]):
        expect(live).to_contain_text("Not live")
        expect(banner).to_contain_text("does not answer")
        page.route("**/history*", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    page.unroute("**/history*")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(live).to_have_text("Live")
    expect(banner).to_be_hidden()


def test_wrong_forms_are_explained_beside_their_fields(console, name):
    console.expected += ["4(09|22) "]
    page = console.sign_in("admin", "destinations")

    def problem(label):
        return page.locator("label", has=page.get_by_text(label, exact=True)).get_by_role("alert")

    page.get_by_label("Name").fill("  ")
    page.get_by_label("URL").fill("http://receiver.invalid/")
    console.button("Add destination").click()
    expect(problem("Name")).to_have_text("Fill this in.")
    page.get_by_label("Name").fill(name)
    console.button("Add destination").click()
    expect(problem("URL")).to_contain_text(
        "Alerts would travel unencrypted: use https, or set “Allow unencrypted HTTP”"
    )
    expect(page.get_by_role("alert")).to_have_count(1)
    console.check_layout()

    console.go("keys")
    console.card("New key").get_by_label("Name").fill(console.key.name.upper())
    console.button("Issue key").click()
    expect(problem("Name")).to_contain_text("Somebody has that name")

    console.go("privacy")
    console.card("Erase a user").get_by_label("User id").fill(f"{name}-mistyped")
    console.button("Erase…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Check its spelling")
    page.get_by_label("Type the id").fill(f"{name}-mistyped")
    console.button("Erase for good").click()
    expect(console.card("Erase a user")).to_contain_text("Nothing was held")
