"""`make soak`: the whole platform under steady load from a fixed population. It fails if a service's memory grows."""

import argparse
import datetime as dt
import json
import sys
import time
from itertools import count, cycle, islice

import numpy as np

from benchmarks import workloads
from benchmarks.stage import memory_mib, stage
from sleepstream.client.http import HttpClient
from sleepstream.diary.simulation import simulate_entries
from sleepstream.events.journey import JourneyEvent
from sleepstream.local.children import free_port
from sleepstream.local.platform import running
from sleepstream.psg.simulate import simulated_events

USERS = 200
_ALLOWED_GROWTH = 0.05


def seconds_of_load():
    """Each second: 20 diary entries that correct earlier ones, 200 journey events and one event of a recording."""
    today = dt.datetime.now(dt.UTC).date()
    diaries = cycle(
        [entry for seed in (1, 2) for entry in simulate_entries(users=USERS, days=14, seed=seed, last_date=today)]
    )
    night = list(simulated_events(recording_id="night", hours=2, labels_per_stage=5))
    recordings = (event.model_copy(update={"recording_id": f"night{n}"}) for n in count() for event in night)
    while True:
        now = dt.datetime.now(dt.UTC)
        visits = [JourneyEvent(user_id=f"user{n}", timestamp=now, type="login") for n in range(USERS)]
        yield [*islice(diaries, 20), *visits, next(recordings)]


def run(minutes: float) -> dict:
    """Memory in MiB: the median over each third of the time. In the first, the write buffers fill."""
    with stage() as fresh:
        settings = workloads.diaries().prepare(fresh(port=free_port()))
        # Finished recordings keep their features for relabelling, by default for longer than this runs.
        more = {"allow_simulated_models": True, "keep_features_days": 60 / 86400}
        with (
            running(settings, own_kafka=False, more=more) as platform,
            HttpClient.from_settings(platform.settings) as app,
        ):
            samples, published, started = [], 0, time.monotonic()
            for second, events in zip(range(1, round(minutes * 60) + 1), seconds_of_load(), strict=False):
                published += app.publish(events)
                list(islice(app.risks(events[20].user_id), 1))
                samples.append([memory_mib(service) for service in platform.services.values()])
                if second % 300 == 0:
                    print(
                        f"minute {second // 60}: {dict(zip(platform.services, samples[-1], strict=True))}", flush=True
                    )
                time.sleep(max(0, started + second - time.monotonic()))
            thirds = np.array([np.median(part, axis=0) for part in np.array_split(samples, 3)]).T.round().tolist()
            return {
                "minutes": minutes,
                "events": published,
                "memory_mib": dict(zip(platform.services, thirds, strict=True)),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=120)
    result = run(parser.parse_args().minutes)
    print(json.dumps(result))
    growing = [
        name for name, (_, middle, last) in result["memory_mib"].items() if last > middle * (1 + _ALLOWED_GROWTH)
    ]
    sys.exit(f"Memory grew in: {', '.join(growing)}" if growing else 0)
