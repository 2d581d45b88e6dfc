"""Running what a container would run, as plain processes."""

import datetime as dt
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sleepstream.client.http import HttpClient
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.local.children import Child, free_port, probe
from sleepstream.psg.simulate import simulated_events
from tests.support import ROOT, eventually

API_KEY = "a-key-of-the-tests-alone"
_LAST_STAGE = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ").rpartition("\nFROM ")[2]


def instruction(name):
    return re.search(rf"^{name} (.*)", _LAST_STAGE, re.MULTILINE)[1]


IMAGE_ENVIRONMENT = dict(pair.split("=", 1) for pair in shlex.split(instruction("ENV")))


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


def rewrite(text, places):
    """Replace each key of `places` with its value, in one pass."""
    return re.sub("|".join(map(re.escape, places)), lambda found: str(places[found[0]]), text)


@dataclass
class Container:
    """Of the project's image."""

    name: str
    arguments: list[str]
    environment: dict[str, str]

    def localize(self, places, folder):
        """Keep the command and the environment, and move only addresses and paths to this machine."""
        self.home = folder / self.name
        self.home.mkdir()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        places = {
            **places,
            "/opt/sleepstream/bin:$PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            IMAGE_ENVIRONMENT["SLEEPSTREAM_HOME"]: self.home,
        }
        given = IMAGE_ENVIRONMENT | self.environment
        assert (given["SLEEPSTREAM_HOST"], given["SLEEPSTREAM_PORT"]) == ("0.0.0.0", instruction("EXPOSE"))
        self.environment = {name: rewrite(value, places) for name, value in given.items()}
        self.environment |= {"SLEEPSTREAM_HOST": "127.0.0.1", "SLEEPSTREAM_PORT": str(self.port)}

    @property
    def command(self):
        return [*json.loads(instruction("ENTRYPOINT")), *self.arguments]


@contextmanager
def started(containers, places, folder):
    """Run the jobs to their end, and then the services until all are ready. Gives the services by name."""
    for container in containers:
        container.localize(places, folder)
    services = {container.name: container for container in containers if container.arguments[0] == "serve"}
    for job in containers:
        if job.name not in services:
            output(*job.command, env=job.environment)
    with ExitStack() as stack:
        children = {}
        for name, service in services.items():
            children[name] = Child(name, service.command, folder / f"{name}.log", service.environment)
            stack.callback(children[name].kill)
        for name, child in children.items():
            child.wait_until(lambda url=services[name].url: probe(url))
        yield services
        assert [name for name, child in children.items() if not child.running] == []


def expect_results_from_every_pipeline(gateway_url):
    now = dt.datetime.now(dt.UTC)
    with HttpClient(gateway_url, API_KEY) as client:
        client.publish(
            [
                DiaryEntry(user_id="ada", date=now.date(), quality=1),
                JourneyEvent(user_id="ada", timestamp=now, type="module_completed", value=1),
                *simulated_events(recording_id="night", species="mouse", hours=0.1),
            ]
        )
        assert eventually(lambda: list(client.predictions("ada")))[0].quality == 1
        assert eventually(lambda: list(client.risks("ada")))[0].module == 1
        eventually(lambda: list(client.recordings()))
        assert eventually(lambda: client.scores("night", after_revision=0).stages)
