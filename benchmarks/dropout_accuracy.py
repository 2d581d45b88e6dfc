"""The dropout figures in the docs: `python -m benchmarks.dropout_accuracy [SET ...]`."""

import datetime as dt
import json
import sys

import numpy as np
import pandas as pd

from benchmarks import dropout_baseline, self_paced
from sleepstream import dropout
from sleepstream.dropout.evaluation import online
from sleepstream.dropout.features.tables import dropouts
from sleepstream.dropout.live.replay import Replay
from sleepstream.dropout.simulate import simulate_events
from sleepstream.programme import Programme
from tests.support import SHARED_DATA

SETS = ("openplay", "oulad", "self-paced", "insomnia")
_SELF_PACED_DAYS_BY_SEED = {1: 350, 2: 600, 3: 600}
_INSOMNIA_SEEDS_BY_USERS = {600: range(20, 30), 3000: range(20, 28)}


def beside_baseline(events: pd.DataFrame, programme: Programme, left: pd.Series | None = None) -> dict:
    """Both online AUCs. Without `left` the programme is over, so whoever did not finish dropped out."""
    if left is None:
        last = (events["type"] == "module_completed") & (pd.to_numeric(events["value"]) == programme.modules)
        left = ~last.groupby(events["user_id"]).any()
    risks = {
        "model": dropout.replay(events, programme),
        "baseline": dropout_baseline.risks(events, programme.modules, programme.dropout_after_days),
    }
    return {name: online.risk_figures(programme, each, left)["mean_auc"] for name, each in risks.items()}


def cuts(events: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """All users, their earlier and later halves, and each course if the ids name one, as OULAD's do."""
    started = events.groupby("user_id")["timestamp"].transform("min")
    early = started <= started.groupby(events["user_id"]).first().median()
    by_course = events.groupby(events["user_id"].str.extract(r"_([A-Z]+)-", expand=False))
    return {"all": events, "early": events[early], "late": events[~early], **dict(iter(by_course))}


def insomnia(users: int, seed: int) -> dict:
    """A simulated cohort of the shipped programme, judged on the users whose outcome is known."""
    programme = Programme.load()
    events = simulate_events(users=users, seed=seed, until=dt.datetime(2026, 1, 1, tzinfo=dt.UTC))
    left = dropouts(programme, events, ended=False)
    table = pd.DataFrame(event.model_dump(include={"user_id", "timestamp", "type", "value"}) for event in events)
    bands = online.calibration(Replay(programme, modules_only=False).run(events), left)
    error = (bands["mean_risk"] - bands["dropout_rate"]).to_numpy()
    return beside_baseline(table, programme, left) | {"largest_error": error[np.abs(error).argmax()]}


def measure(name: str) -> dict:
    if name == "insomnia":
        return {users: [insomnia(users, seed) for seed in seeds] for users, seeds in _INSOMNIA_SEEDS_BY_USERS.items()}
    if name == "self-paced":
        courses = {seed: self_paced.simulate(seed, days) for seed, days in _SELF_PACED_DAYS_BY_SEED.items()}
        return {seed: beside_baseline(events, self_paced.PROGRAMME) for seed, events in courses.items()}
    path, programme = SHARED_DATA / f"journey/{name}.csv.gz", Programme.load(SHARED_DATA / f"journey/{name}.toml")
    events = pd.read_csv(path)
    events["timestamp"] = pd.to_datetime(events["timestamp"], utc=True)
    report = dropout.evaluate(path, programme, ended=True).results
    return {
        "auc": {cut: beside_baseline(rows, programme) for cut, rows in cuts(events).items()},
        **{part: report[part] for part in ("best", "online", "calibration", "alerts", "finishers_ever_alerted")},
    }


def run(sets=SETS) -> dict:
    return {name: measure(name) for name in sets}


if __name__ == "__main__":
    print(json.dumps(run(sys.argv[1:] or SETS), indent=2, default=float))
