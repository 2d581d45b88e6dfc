import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from sleepstream.client.models import StandingFilter
from sleepstream.events.diary import DiaryPrediction, DiaryRecommendation
from sleepstream.events.journey import DropoutScore, JourneyEvent
from tests.store.events import entry, like_example, start
from tests.support import eventually


def rank_by(console, *ranks):
    """Whether the shared platform's own model is still new, and has ten users to rank, depends on other tests."""
    console.page.route("**/v1/risk-ranks", lambda route: route.fulfill(json=list(ranks)))


def test_users_page_shows_what_the_services_made_of_their_events(console, name):
    client, now = console.client, datetime.now(UTC)
    client.publish(
        [
            JourneyEvent(user_id=name, timestamp=now - timedelta(minutes=9), type="enrolled"),
            JourneyEvent(user_id=name, timestamp=now, type="module_completed", value=1),
            *(entry(name, day, quality=quality) for day, quality in enumerate([-1, 0, 2])),
            start(f"night-{name}", name),
        ]
    )
    eventually(lambda: all(len(list(read(name))) == 3 for read in (client.predictions, client.recommendations)))
    eventually(lambda: list(client.recordings(name)) and any(risk.module == 1 for risk in client.risks(name)))

    rank_by(console)
    page = console.sign_in("clinician", "users")
    page.get_by_label("Search").fill(name[1:].upper())
    expect(console.rows("Users").get_by_role("link")).to_have_text([name])
    console.check_layout()
    page.get_by_role("link", name=name).click()
    shown = float(console.card("Dropout risk").locator(".figure").inner_text().rstrip("%"))
    assert abs(shown - 100 * list(client.risks(name))[-1].risk) <= 0.5
    diary = console.card("Sleep quality")
    expect(diary.locator("svg .reported")).to_have_text([re.compile(f": {text}$") for text in (r"\+2", "0", "-1")])
    expect(diary.locator("svg .outer")).to_have_count(4)
    expect(console.card("Journey").locator("circle")).to_have_count(2)
    expect(console.rows("Recordings")).to_contain_text([f"night-{name}"])
    for summary in page.locator("summary").all():
        summary.press("Enter")
    expect(console.rows("Events")).to_contain_text(["Module completed", "Enrolled"])
    expect(console.rows("Nights")).to_contain_text(["3 Mar 2026", "2 Mar 2026", "1 Mar 2026"])
    console.check_layout()


def test_simulated_and_baseline_results_are_labelled_and_advice_is_called_association(console, kafka, name):
    client, step = console.client, {"field": "alcohol", "text": "Try a day without alcohol.", "expected_gain": 0.2}
    kafka.publish(
        [
            entry(name, 1),
            like_example(DiaryPrediction, user_id=name, model="own-mean", revision=2**60),
            like_example(DiaryRecommendation, user_id=name, simulated=True, advice=[step], revision=2**60),
            like_example(DropoutScore, user_id=name, simulated=True),
        ]
    )
    for read in (client.predictions, client.recommendations):
        eventually(lambda read=read: any(result.revision == 2**60 for result in read(name)))
    eventually(lambda: list(client.risks(name)) and list(client.diary(name)))
    rank_by(console)
    console.sign_in("clinician", f"users/{name}")
    for card, texts in {
        "Dropout risk": ["64%", "No activity for 6 days", "Simulated model"],
        "Sleep quality": ["Baseline", "80% interval -0.5 to +1.4"],
        "Current advice": ["without alcohol", "associations", "Simulated model"],
    }.items():
        for text in texts:
            expect(console.card(card)).to_contain_text(text)


def test_risks_of_a_new_model_are_shown_as_ranks(console, kafka, name):
    risks = {f"{name}-a": 0.64, f"{name}-b": 0.2}
    kafka.publish([like_example(DropoutScore, user_id=user_id, risk=risk) for user_id, risk in risks.items()])
    standing, _ = eventually(
        lambda: (found := list(console.client.standings(StandingFilter(search=name))))[1:] and found
    )
    assert all(len(each.deciles) == 9 for each in console.client.risk_ranks())
    rank_by(console, {"programme": standing.programme, "deciles": [0.1, 0.15, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7]})

    page = console.sign_in("clinician", f"users?search={name}")
    expect(console.rows("Users").locator(".risk")).to_have_text(["Top 20%", "Lower half"])
    console.check_layout()
    page.get_by_role("link", name=f"{name}-a").click()
    expect(console.card("Dropout risk").locator(".figure")).to_have_text("Top 20%")
    expect(console.card("At a glance")).to_contain_text("Top 20%")


def test_entry_shows_its_own_answers_and_can_be_deleted(console, kafka, name):
    kafka.publish([entry(name, 0), entry(name, 1, answers={"screen_time": 90, "shift": "<b>late</b>"})])
    eventually(lambda: len(list(console.client.predictions(name))) == 2)
    page = console.sign_in("clinician", f"users/{name}")
    expect(console.rows("Nights").first).to_contain_text("Screen time: 90 · Shift: <b>late</b>")
    console.check_layout()
    page.get_by_role("button", name="Delete 2 Mar 2026").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(console.rows("Nights")).to_have_count(1)
    for read in (console.client.diary, console.client.predictions, console.client.recommendations):
        eventually(lambda read=read: [each.date.day for each in read(name)] == [1])
