"""The docs build as a site, and the Python in their pages runs. A fragment that cannot run is fenced `py`."""

import datetime as dt
import importlib
import re
import shutil
import subprocess
import sys
import textwrap

import edfio
import pandas as pd
import pytest

from sleepstream import diary
from sleepstream.dropout.simulate import simulate_events
from sleepstream.local.platform import environment
from sleepstream.psg.simulate import simulate_recording
from tests.needs import PLATFORM
from tests.support import ROOT

PROGRAMS = {
    page.name: "".join(textwrap.dedent(block) for _, block in blocks)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^( *)```python\n(.*?)^\1```", page.read_text(), re.DOTALL | re.MULTILINE))
}
# What a page takes for granted.
GIVEN = {
    "notifications.md": """
import datetime, standardwebhooks
secret, request_body, now = "whsec_c2VjcmV0", "{}", datetime.datetime.now(datetime.UTC)
signature = standardwebhooks.Webhook(secret).sign("1", now, request_body)
request_headers = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp())), "webhook-signature": signature}
"""
}


def write_diaries(folder):
    diary.simulate(users=60, days=14).to_csv(folder / "diary.csv", index=False)


def write_events(folder):
    events = simulate_events(users=60, seed=1, until=dt.datetime(2026, 3, 2, tzinfo=dt.UTC))
    pd.DataFrame(map(dict, events))[["user_id", "timestamp", "type", "value"]].to_csv(
        folder / "events.csv", index=False
    )


def write_night(folder):
    recording, truth = simulate_recording("human", hours=1, seed=1)
    signals = [
        edfio.EdfSignal(recording.read(place, 0, 3600 * 128), 128, label=channel.name, physical_dimension="uV")
        for place, channel in enumerate(recording.channels)
    ]
    edfio.Edf(signals, starttime=truth.started_at.time()).write(folder / "night.edf")
    truth.to_frame()[::3].to_csv(folder / "labels.csv")


def copy_mice(folder, shared_data):
    """The real mouse, with the table that its page shows."""
    for day in "baseline", "recovery":
        shutil.copy(shared_data / "psg" / "features" / f"iit_mouse_{day}.csv.gz", folder / f"{day}.csv.gz")
    table = re.search(r"```text\n(.*?)```", (ROOT / "docs" / "studies.md").read_text(), re.DOTALL)[1]
    (folder / "mice.csv").write_text(table)


FILES = {"diary.csv": write_diaries, "events.csv": write_events, "night.edf": write_night, "labels.csv": write_night}


@pytest.mark.slow
def test_the_site_builds_with_no_broken_link_and_describes_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    for method in ("psg", "diary", "dropout"):
        page = (tmp_path / f"reference/{method}.html").read_text()
        for name in importlib.import_module(f"sleepstream.{method}").__all__:
            assert re.search(rf"<h2 .*>\s*{method}\.{name}\s", page)
    assert "HttpClient.publish" in (tmp_path / "reference/clients.html").read_text()
    assert "DiaryEntry.lights_out" in (tmp_path / "reference/events.html").read_text()


def test_each_methods_page_has_a_program():
    assert PROGRAMS.keys() >= {"diary.md", "scoring.md", "dropout.md"}


def needs_platform(page):
    return "sleepstream.client" in PROGRAMS[page]


@pytest.mark.kafka
@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[pytest.mark.xdist_group(PLATFORM)] * needs_platform(page)) for page in PROGRAMS]
)
def test_a_pages_python_runs_as_one_program(page, tmp_path, request):
    program = GIVEN.get(page, "") + PROGRAMS[page]
    for name, write in FILES.items():
        if f'"{name}"' in program and not (tmp_path / name).exists():
            write(tmp_path)
    if '"mice.csv"' in program:
        copy_mice(tmp_path, request.getfixturevalue("shared_data"))
    variables = environment(request.getfixturevalue("platform").settings) if needs_platform(page) else None
    (tmp_path / "page.py").write_text(program)
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
