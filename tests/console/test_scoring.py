import csv
import datetime as dt
import re
import time

import edfio
import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.signal import lfilter

from sleepstream.events.platform import Tick
from sleepstream.events.psg import PsgLabels
from sleepstream.handling import Received, States
from sleepstream.psg.live.handler import ScoringHandler
from sleepstream.psg.simulate import simulated_events
from tests.console.conftest import paused
from tests.store.events import scores, start
from tests.support import eventually

NOT_THERE_YET = r"404 .*/v1/recordings/"


@pytest.fixture
def night(console, name):
    """A scored hour of a simulated person."""
    console.client.publish(simulated_events(recording_id=name, user_id=name, hours=1))
    eventually(lambda: any(recording.final for recording in console.client.recordings(name)))
    return name


def test_upload_with_nameless_channels_asks_for_roles_and_is_scored(console, name, tmp_path):
    console.expected += ["422 .*/v1/recordings", NOT_THERE_YET]
    noise = np.random.default_rng(0).normal(0, 30, (2, 128 * 600))
    signals = [edfio.EdfSignal(samples, 128, label=f"Input {number}") for number, samples in enumerate(noise, 1)]
    edfio.Edf(signals).write(path := tmp_path / "cage.edf")
    path.write_bytes(path.read_bytes()[:236] + b"-1      " + path.read_bytes()[244:])
    page = console.sign_in("scorer")
    page.get_by_label("Species").select_option("Mouse")
    page.get_by_label("Recording id").fill(name)
    page.get_by_label("EDF or BDF file").set_input_files({"name": "cut.edf", "mimeType": "", "buffer": b"0"})
    console.button("Upload and score").click()
    expect(page.get_by_role("alert")).to_contain_text("cut.edf is truncated")

    page.get_by_label("EDF or BDF file").set_input_files(path)
    console.button("Upload and score").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose the channels' roles")
    expect(page.get_by_label("Input 1")).to_be_focused()
    console.check_layout()
    page.get_by_label("Input 1").select_option("EEG")
    page.get_by_label("Derivations").fill("Input 2-Input 1=emg")
    held = []
    page.route("**/v1/recordings?*channel=*", lambda route: held.append(route))
    console.button("Upload and score").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    eventually(lambda: page.title() and held)[0].continue_()

    expect(console.card("Whole recording")).to_contain_text("Mouse · 150 epochs of 4 s")
    expect(console.card("Epoch in view").locator(".channel")).to_contain_text(
        ["Input 1 (EEG)", "Input 2-Input 1 (EMG)"]
    )
    expect(page.get_by_role("img", name="Spectrogram")).to_be_visible()
    expect(console.card("Whole recording")).to_contain_text("did not close the file")


def test_labels_from_the_keyboard_rescore_the_night_and_can_be_undone(console, night):
    page = console.sign_in("scorer", f"recordings/{night}")
    epoch = page.get_by_role("spinbutton", name="Epoch")

    def labels_after(*keys):
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator(".rescoring")).to_contain_text("Rescored in")
        scored = console.client.scores(night)
        return {index: scored.stages[index] for index in scored.labelled}

    assert labels_after("ArrowRight", "3", "r", "a") == {1: "N3", 2: "REM", 3: "?"}
    assert labels_after("u") == {1: "N3", 2: "REM"}
    expect(epoch).to_have_value("3")
    assert labels_after("ArrowLeft", "w") == {1: "N3", 2: "W"}
    assert labels_after("Control+z") == {1: "N3", 2: "REM"}
    assert labels_after("w") == {1: "N3", 2: "W"}
    assert labels_after("ArrowLeft", "Delete") == {1: "N3"}

    suggested = [index for index in console.client.scores(night).suggested if index != 2]
    for index in suggested[:2]:
        page.keyboard.press("s")
        expect(epoch).to_have_value(str(index))
    epoch.fill("")
    epoch.press_sequentially("101")
    epoch.press("Enter")
    assert labels_after("2") == {1: "N3", 101: "N2"}

    exported = list(csv.DictReader(console.download("Export CSV").decode("utf-8-sig").splitlines()))
    assert [row["stage"] for row in exported] == console.client.scores(night).stages
    assert console.download("Export BIDS").startswith(b"onset\t")
    assert edfio.read_edf(console.download("Export EDF+")).annotations
    expect(console.card("Statistics")).to_contain_text("Recording1 h 0 min")
    console.check_layout()


def test_labels_outlast_a_lost_connection_slow_scoring_and_a_careless_undo(console, platform, night):
    console.expected += ["ERR_INTERNET_DISCONNECTED"]
    page = console.sign_in("scorer", f"recordings/{night}")
    status, given = page.locator(".rescoring"), page.locator(".neighbours .given")

    def saved():
        labels = console.client.request("GET", f"/recordings/{night}/labels").json()
        return {label["epoch"]: label["stage"] for label in labels}

    expect(page.locator(".trace").first).to_be_visible()
    page.context.set_offline(True)
    page.keyboard.type("w123r")
    expect(status).to_contain_text("Not saved yet: epochs 0, 1, 2, 3, 4")
    console.button("Sign out").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"epochs 0, 1, 2, 3, 4 in {night}")
    console.button("Cancel").click()
    expect(page.get_by_role("alert").first).to_contain_text("did not answer")
    page.context.set_offline(False)
    expect(status).to_contain_text("Rescored in")
    expect(page.get_by_role("alert")).to_have_count(0)  # Each part of the page recovers at its own pace.
    assert saved() == {0: "W", 1: "N1", 2: "N2", 3: "N3", 4: "REM"}

    console.client.publish([PsgLabels(recording_id=night, labels=[{"epoch": 4, "stage": "N1"}])])
    page.keyboard.press("u")
    expect(page.get_by_role("alert")).to_contain_text("Not undone: someone else has changed epoch 4 to N1")
    assert saved()[4] == "N1"

    with paused(platform.services["scoring"]):
        page.keyboard.press("ArrowRight")
        page.keyboard.press("w")
        eventually(lambda: page.title() and 5 in saved())
        expect(console.card("Epoch in view")).not_to_contain_text("Saving")
        page.reload()
        expect(status).to_contain_text("waiting for rescoring")
        expect(given).to_have_count(6)
    expect(status).to_be_empty()
    expect(given).to_have_count(6)


def test_parts_of_a_recordings_page_that_got_no_answer_come_back_by_themselves(console, night):
    console.expected += ["ERR_FAILED"]
    page, parts = console.page, re.compile("/v1/.*/(spectrogram|statistics|epochs)")
    page.route(parts, lambda route: route.abort())
    console.sign_in("scorer", f"recordings/{night}")
    failures = page.get_by_text("The gateway did not answer")
    expect(failures).to_have_count(3)
    page.wait_for_timeout(3000)  # Past the requests that follow from opening the page.
    page.unroute(parts)
    expect(failures).to_have_count(0)
    expect(page.get_by_role("img", name="Spectrogram")).to_be_visible()


def test_uploads_without_ids_are_told_apart_warned_of_and_fit_the_window(console, name, tmp_path):
    console.expected += ["422 .*/v1/recordings", NOT_THERE_YET]
    page, random = console.sign_in("scorer"), np.random.default_rng(0)

    def upload(file_name, signals):
        channels = [
            edfio.EdfSignal(samples, 128, label=label, physical_range=(-999, 999)) for label, samples in signals
        ]
        edfio.Edf(channels, recording=edfio.Recording(startdate=dt.date(2026, 3, 9))).write(tmp_path / file_name)
        page.get_by_label("Species").select_option("Human")
        page.get_by_label("EDF or BDF file").set_input_files(tmp_path / file_name)
        console.button("Upload and score").click()

    brain = lfilter([1], [1, -0.95], random.normal(0, 10, 128 * 1200))
    upload(f"Nap {name}.edf", [("Ch1", brain), ("Ch2", np.diff(random.normal(0, 9, len(brain) + 1)))])
    expect(page.get_by_role("alert")).to_contain_text("Check the roles that their spectra suggest")
    expect(page.get_by_role("alert")).not_to_contain_text("--channel")
    expect(page.get_by_label("Ch1")).to_have_value("eeg")
    expect(page.get_by_label("Ch2")).to_have_value("emg")
    console.button("Upload and score").click()
    expect(console.card("Whole recording")).to_contain_text("Final, with warnings")
    expect(console.card("Whole recording")).to_contain_text("Under an hour without labels")

    console.go("recordings")
    labels = ["F4-M1", "C4-M1", "O2-M1", "C3-M2", "E1-M2", "E2-M1", "Chin"]
    upload(f"Flat {name}.edf", [(label, np.zeros(128 * 300)) for label in labels])
    expect(console.card("Whole recording")).to_contain_text("Final, with warnings")
    expect(console.card("Whole recording")).to_contain_text("flat")
    expect(page.locator(".traces .channel")).to_have_count(7)
    page.keyboard.press("ArrowRight")
    expect(console.card("Epoch in view")).to_be_in_viewport(ratio=0.99)

    console.go(f"recordings?search={name.upper()}")
    expect(console.rows("Recordings").get_by_role("link")).to_have_text([f"Flat {name}.edf", f"Nap {name}.edf"])
    expect(console.rows("Recordings")).to_contain_text(["9 Mar 2026", "Final, with warnings"])


def test_clinician_watches_a_live_recording_grow_and_cannot_label(console, name):
    console.expected += [NOT_THERE_YET]
    beginning, *chunks, end = simulated_events(recording_id=name, user_id=name, hours=0.5)
    console.client.publish([beginning])
    page = console.sign_in("clinician", f"recordings/{name}")
    expect(page.get_by_text("Waiting for the first scores")).to_be_visible()
    epoch = page.get_by_role("spinbutton", name="Epoch")
    assert len(chunks) > 1
    for chunk in chunks[:-1]:
        console.client.publish([chunk])
        expect(epoch).to_have_value(str(chunk.first_epoch + chunk.epochs - 1))
    epoch.fill("")
    page.keyboard.type("1")
    console.client.publish(chunks[-1:])
    expect(console.card("Whole recording")).to_contain_text("60 epochs")
    page.keyboard.type("2\n")
    expect(epoch).to_have_value("12")
    expect(console.card("Whole recording")).to_contain_text("Live")
    page.keyboard.press("w")
    console.client.publish([end])
    expect(console.card("Whole recording")).to_contain_text("Final")
    expect(page.get_by_label("Follow live")).to_be_hidden()
    expect(console.button("Undo")).to_have_count(0)
    assert console.client.scores(name).labelled == []


def test_three_days_of_4_s_epochs_are_drawn_with_few_shapes_and_each_can_be_reached(console, kafka, name):
    console.expected += [NOT_THERE_YET]
    day = np.random.default_rng(0).choice(["W", "NREM", "REM"], 2160).repeat(10).tolist()
    parts = [scores(name, day, first_epoch=number * len(day), total_epochs=3 * len(day)) for number in range(3)]
    kafka.publish(
        [
            start(name, name).model_copy(update={"epoch_s": 4}),
            *(part.model_copy(update={"epoch_s": 4, "spectrum": b""}) for part in parts),
        ]
    )
    page = console.sign_in("scorer", f"recordings/{name}")
    expect(console.card("Whole recording")).to_contain_text("64,800 epochs of 4 s")
    expect(console.card("Whole recording").locator("svg")).to_contain_text("Day 3")
    assert page.locator("#page *").count() < 500
    console.tab_to(slider := page.get_by_role("slider"))
    page.keyboard.press("End")
    expect(slider).to_have_attribute("aria-valuetext", f"Epoch 64799, {day[-1]}")
    expect(console.card("Epoch in view")).to_contain_text("Day 3, 23:59:56")
    expect(console.card("Epoch in view")).to_contain_text("has not arrived, or is no longer kept")
    slider.click()
    assert abs(int(slider.get_attribute("aria-valuenow")) - 32_400) < 100
    middle = int(slider.get_attribute("aria-valuenow"))
    page.get_by_label("Show").select_option("1 hour")
    slider.click(position={"x": 1, "y": 20})
    assert abs(int(slider.get_attribute("aria-valuenow")) - (middle - 450)) <= 1


def test_labels_given_offline_are_saved_before_a_page_that_failed_to_load_reloads(console, night):
    console.expected += ["ERR_INTERNET_DISCONNECTED"]
    page = console.sign_in("scorer", f"recordings/{night}")
    expect(page.locator(".trace").first).to_be_visible()
    page.context.set_offline(True)
    page.keyboard.type("w123r")
    page.get_by_role("link", name="Recordings").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("This page cannot be shown")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    page.on("dialog", lambda leaving: leaving.accept())
    page.context.set_offline(False)
    expect(console.rows("Recordings").first).to_be_visible()
    assert len(console.client.request("GET", f"/recordings/{night}/labels").json()) == 5


def test_channels_of_one_name_get_roles_and_the_export_is_named_after_the_file(console, name, tmp_path):
    console.expected += [NOT_THERE_YET]
    noise = np.random.default_rng().normal(0, 30, (3, 128 * 120))
    signals = [edfio.EdfSignal(row, 128, label=label) for row, label in zip(noise, ("In", "In", "A=1"), strict=True)]
    edfio.Edf(signals).write(tmp_path / f"{name}.edf")
    page = console.sign_in("scorer")
    page.get_by_label("Species").select_option("Mouse")
    page.get_by_label("EDF or BDF file").set_input_files(tmp_path / f"{name}.edf")
    page.get_by_text("Channel roles").click()
    for channel, role in {"In#1": "EMG", "In#2": "EEG", "A=1": "Movement"}.items():
        page.get_by_label(channel).select_option(role)
    console.button("Upload and score").click()
    expect(console.card("Epoch in view").locator(".channel")).to_contain_text(["In (EEG)", "In (EMG)", "A=1 (MOVE"])
    with page.expect_download() as started:
        console.button("Export CSV").click()
    assert started.value.suggested_filename == f"{name}.csv"


def test_upload_that_broke_off_opens_at_its_first_epoch_and_is_never_plainly_final(console, kafka, name):
    console.expected += [NOT_THERE_YET]
    beginning, chunk, *_ = simulated_events(recording_id=name, user_id=name, hours=0.5)
    sent = [beginning.model_copy(update={"file_name": "night.edf"}), chunk]
    console.client.publish(sent)
    page = console.sign_in("scorer", f"recordings/{name}")
    expect(page.locator(".trace").first).to_be_visible()
    expect(page.get_by_role("spinbutton", name="Epoch")).to_have_value("0")

    # What the scoring service publishes once it has waited a quarter of an hour for the rest.
    later = Tick(service="scoring", now=dt.datetime.now(dt.UTC) + dt.timedelta(hours=1))
    *_, given_up = ScoringHandler().handle(States(), [Received(event, time.time()) for event in (*sent, later)])
    kafka.publish([given_up.model_copy(update={"revision": console.client.scores(name).revision + 1})])
    expect(console.card("Whole recording")).to_contain_text("Final, with warnings")
    expect(console.card("Whole recording")).to_contain_text(f"stopped after {chunk.epochs} epochs")
