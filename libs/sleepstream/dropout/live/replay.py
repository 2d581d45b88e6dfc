"""Runs a history through the workers' handler and the learner in event time, as if it were happening live."""

import datetime as dt
import html
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sleepstream.collector import collector_paused
from sleepstream.dropout.alerts.policy import GRANT_DELAY_S
from sleepstream.dropout.features.tracking import Events, refusal, seconds
from sleepstream.dropout.live.activity import PartitionActivity
from sleepstream.dropout.live.handler import DropoutHandler
from sleepstream.dropout.live.learning import Learner, Publication, WarmStart
from sleepstream.dropout.model.fitting import Fit
from sleepstream.dropout.model.risk import INACTIVITY_RULE, Model
from sleepstream.events.base import Event
from sleepstream.events.journey import DropoutAlert, DropoutScore, JourneyEvent
from sleepstream.events.platform import ModelPublished, Tick
from sleepstream.handling import Received, Rejected, States, as_received
from sleepstream.programme import DAY, Programme

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False)
class Replay:
    """With `fixed`, that model gives every risk. Without `modules_only`, silence is scored too and alerts are raised.

    The learner's model reaches the handler at each midnight UTC, so a risk owes nothing to later events.
    """

    programme: Programme
    fixed: Model | None = None
    modules_only: bool = True
    scores: dict[str, DropoutScore] = field(default_factory=dict)
    """By `score_id`, the last revision."""
    alerts: list[DropoutAlert] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.handler = DropoutHandler(self.programme, modules_only=self.modules_only)
        self._learner = Learner(self.programme, monitored=False)
        self._users, self._learning = States(), States()
        self._for_learner: list[Received] = []
        self._end = 0.0
        if self.fixed:
            self.handler.use_model(self.fixed)

    @collector_paused()
    def run(self, events: Events, *, now: float = math.inf) -> "Replay":
        """Feed events in time order. Any that is more than a day ahead of `now` is refused."""
        times = np.minimum(np.fromiter(map(seconds, events), float), now)
        # A retraction has its original's time. Coming first, it leaves no score, example or alert step to take back.
        order = np.lexsort(([not (type(event) is JourneyEvent and event.retracted) for event in events], times))
        times = times[order]
        received = as_received(map(events.__getitem__, order.tolist()), times.tolist())
        days = range(int(times[0] // DAY), int(times[-1] // DAY) + 1) if events else range(0)
        with threadpool_limits(1):  # The matrices are small, and idle BLAS threads would spin between them.
            for day in days:
                self._begin_day(day * DAY)
                if batch := received[slice(*times.searchsorted([day * DAY, (day + 1) * DAY]))]:
                    self._feed(batch)
        return self

    def module_risks(self) -> pd.DataFrame:
        """A row for each completed module."""
        scores = [score for score in self.scores.values() if score.trigger == "module"]
        rows = [(score.user_id, score.timestamp, score.module, score.risk, score.model) for score in scores]
        table = pd.DataFrame(rows, columns=["user_id", "timestamp", "module", "risk", "model"])
        table["timestamp"] = pd.to_datetime(table["timestamp"], utc=True)
        return table.sort_values(["timestamp", "user_id", "module"], ignore_index=True)

    def alert_steps(self) -> pd.DataFrame:
        names = ["user_id", "timestamp", "alert_id", "revision", "status", "module", "risk", "resolution", "model"]
        rows = [(*(getattr(step, name) for name in names), "; ".join(step.reasons)) for step in self.alerts]
        table = pd.DataFrame(rows, columns=[*names, "reasons"])
        return table.assign(timestamp=pd.to_datetime(table["timestamp"], utc=True))

    def warm_start(self) -> WarmStart:
        """All that can be learnt by the time of the last event."""
        with threadpool_limits(1):
            self._begin_day(self._end)
            return self._learner.conclude(self._learning, self._end)

    def final_model(self) -> Model:
        return Fit(self.handler.default.features, self.warm_start().fit).model(simulated=False)

    def plot(self) -> "Figure":
        """The spread of risks at each module."""
        from matplotlib.figure import Figure

        axes = Figure().subplots()
        if len(risks := self.module_risks()):
            risks.pivot(columns="module", values="risk").plot.box(ax=axes)
        axes.set(xlabel="Module", ylabel="Risk")
        return cast(Figure, axes.figure)

    def __repr__(self) -> str:
        models = [score.model for score in self.scores.values() if score.trigger == "module"]
        rough = (
            f" The first {guesses:,} risks are rough: too few outcomes were known by then."
            if (guesses := models.count(INACTIVITY_RULE))
            else ""
        )
        reminders = "".join(
            f" Events of the type '{kind}' were taken for reminders: declare its actor in the programme."
            for kind in PartitionActivity(self.handler.default, self._users).reminders.found()
        )
        return f"{len(models):,} completed modules.{rough}{reminders}"

    def _repr_html_(self) -> str:
        spread = self.module_risks().groupby("module")["risk"].describe().round(2)
        return f"<p>{html.escape(str(self))}</p>{spread.to_html()}"

    def _begin_day(self, now: float) -> None:
        self._feed([_tick(now)])
        # Ids are hashes, so this order is as mixed as that of many workers, and owes nothing to the file's.
        batch, self._for_learner = [*sorted(self._for_learner, key=lambda item: item.event.id), _tick(now)], []
        if self.fixed and self.modules_only:
            return
        for published in self._learner.handle(self._learning, batch):
            if isinstance(published, ModelPublished):
                publication = Publication.decode(published.payload)
                self.handler.use_model(self.fixed or publication.model)
                self.handler.default.follow(publication)
        if not self.modules_only and self.programme.alerts.weekly_capacity is not None:
            self._feed([_tick(now + GRANT_DELAY_S)])

    def _feed(self, batch: list[Received]) -> None:
        self._end = batch[-1].at
        for output in self.handler.handle(self._users, batch):
            if type(output) is DropoutScore:
                self.scores[output.score_id] = output
            elif isinstance(output, Rejected):
                raise refusal(cast(JourneyEvent, output.event), output.reason)
            elif type(output) is DropoutAlert:
                self.alerts.append(output)
            elif isinstance(output, Event):
                self._for_learner.append(Received(output, self._end))


def _tick(now: float) -> Received:
    return Received(Tick(service="dropout", now=dt.datetime.fromtimestamp(now, dt.UTC)), now)
