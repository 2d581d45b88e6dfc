"""Turns rows of features into scores. Rows wait, so that the model runs on many at once."""

import datetime as dt
from collections.abc import Sequence
from typing import Literal

import msgspec

from sleepstream.dropout.features.journey import Status
from sleepstream.dropout.features.rows import Row
from sleepstream.dropout.live.context import ProgrammeContext
from sleepstream.dropout.live.user import User
from sleepstream.dropout.model.labels import Snapshot
from sleepstream.dropout.model.risk import Prediction
from sleepstream.events.base import derive_id
from sleepstream.events.journey import DropoutScore
from sleepstream.handling import Output

CHUNK = 1024
"""How many rows the model takes at once."""
Trigger = Literal["module", "event", "silence"]


class Occasion(msgspec.Struct, gc=False):
    """What a score is given for."""

    timestamp: float
    module: int
    trigger: Trigger
    revision: int
    status: Status
    silent_since: float


class Job(msgspec.Struct, gc=False):
    """A row for the model, and what is waiting for its answer."""

    user_id: str
    user: User
    row: Row
    occasions: Sequence[Occasion]
    snapshot: Snapshot | None
    """It keeps the prediction, which the learner later compares with the outcome."""
    peers_back: float = 1.0


class Scorer:
    def __init__(self, context: ProgrammeContext, outputs: list[Output]) -> None:
        self._context, self._programme, self._outputs = context, context.programme, outputs
        self._first_name = context.programme.first_name
        self.jobs: list[Job] = []

    def run(self) -> None:
        """Add the scores of all `jobs` to the outputs."""
        jobs, self.jobs, predictor = self.jobs, [], self._context.predictor
        rows, back = [job.row for job in jobs], [job.peers_back for job in jobs]
        predictions = predictor.predict(rows, back, explain=not self._context.modules_only)
        for job, prediction in zip(jobs, predictions, strict=True):
            if job.snapshot and predictor.model.trained:
                job.snapshot.predicted = prediction.leaving
            for occasion in job.occasions:
                score = self.score(job.user_id, occasion, prediction)
                job.user.risk = score.risk
                self._outputs.append(score)

    def verdict(self, status: Status, prediction: Prediction) -> tuple[float, list[str]]:
        """The risk and its reasons: the model's for an active user, and a certainty for any other."""
        if status == "active":
            return prediction.risk, prediction.reasons
        if status == "dropped_out":
            return 1.0, [f"counts as dropped out after {self._programme.dropout_after_days:g} silent days"]
        return (0.0, []) if status == "finished" else (1.0, ["withdrew"])

    def score(self, user_id: str, occasion: Occasion, prediction: Prediction) -> DropoutScore:
        risk, reasons = self.verdict(occasion.status, prediction)
        predictor, name, module = self._context.predictor, self._first_name, occasion.module
        score_id = derive_id(user_id, occasion.timestamp, occasion.trigger, f"{module}.{name}" if name else module)
        return DropoutScore(
            id=f"{score_id}-{occasion.revision}",
            user_id=user_id,
            programme=self._programme.name,
            programme_version=self._programme.lineage.version,
            score_id=score_id,
            revision=occasion.revision,
            timestamp=dt.datetime.fromtimestamp(occasion.timestamp, dt.UTC),
            module=module,
            trigger=occasion.trigger,
            status=occasion.status,
            silent_since=dt.datetime.fromtimestamp(occasion.silent_since, dt.UTC),
            risk=risk,
            reasons=reasons,
            model=predictor.name,
            simulated=predictor.model.simulated,
        )
