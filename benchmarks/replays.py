"""The file commands that replay a history, from start to exit, beside the last release's."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import released, workloads
from benchmarks.stage import timed_command
from sleepstream.diary.files import entry_table
from sleepstream.events.base import Event
from sleepstream.events.topics import MODELS
from sleepstream.files.output import write_csv
from tests.support import SLEEPSTREAM

_ROUNDS = 3


def write_events(events, path):
    write_csv(pd.DataFrame(event.model_dump(mode="json", exclude=set(Event.model_fields)) for event in events), path)


def compare(ours, theirs=None):
    """The best of some rounds, taken in turn. `theirs` are the last release's arguments, if they differ."""
    runs = {"sleepstream": (ours, SLEEPSTREAM), "released": (theirs or ours, [*released.python(), "-m", "sleepstream"])}
    rounds = [
        {name: timed_command(*arguments, program=program) for name, (arguments, program) in runs.items()}
        for _ in range(_ROUNDS)
    ]
    return {name: min(found[name]["seconds"] for found in rounds) for name in runs}


def run() -> dict:
    with tempfile.TemporaryDirectory() as folder:
        events, diary, new, old, out = (Path(folder, name) for name in ("e.csv", "d.csv", "new", "old", "out.csv"))
        write_events(workloads.journeys().events, events)
        write_csv(entry_table(workloads.diaries().events), diary)
        new.write_bytes(workloads.diaries().models[0].payload)
        old.write_bytes(MODELS.decode(released.model("diary").read_bytes()).payload)
        with_new, with_old = (["diary", "predict", diary, "--model", model, "--out", out] for model in (new, old))
        return {
            "`dropout replay`": compare(["dropout", "replay", events, "--out", out]),
            "`diary predict`": compare(with_new, with_old),
            f"`diary predict` with the network that {released.VERSION} trained": compare(with_old),
        }
