"""Sleep recordings, their labels and their hypnograms."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, NaiveDatetime

from sleepstream.events.base import Name, Part, Probability, RecordingEvent

Species = Literal["human", "mouse", "rat", "pigeon"]
Stage = Literal["W", "N1", "N2", "N3", "NREM", "REM", "?"]
EpochIndex = Annotated[int, Field(ge=0, lt=500_000)]


class Channel(Part):
    name: Name
    rate_hz: Annotated[float, Field(gt=0, le=20_000)]
    unit: str = "uV"


class RecordingStart(RecordingEvent):
    topic = "psg-chunks"

    kind: Literal["start"] = "start"
    user_id: Name | None = None
    species: Species
    epoch_s: Annotated[float, Field(gt=0)]
    channels: Annotated[list[Channel], Field(min_length=1, max_length=64)]
    started_at: AwareDatetime | NaiveDatetime | None = None


class SignalChunk(RecordingEvent):
    """Whole epochs of every channel. On Kafka: this JSON without `samples`, a zero byte, then the samples."""

    topic = "psg-chunks"

    kind: Literal["samples"] = "samples"
    first_epoch: EpochIndex
    epochs: Annotated[int, Field(ge=1)]
    samples: bytes = b""
    """Little-endian float32, channel after channel; base64 in JSON."""

    def encode(self) -> bytes:
        header = self.__pydantic_serializer__.to_json(self, exclude={"samples"}, exclude_none=True)
        return b"\0".join((header, self.samples))


class RecordingEnd(RecordingEvent):
    topic = "psg-chunks"

    kind: Literal["end"] = "end"
    epochs: EpochIndex


class EpochLabel(Part):
    epoch: EpochIndex
    stage: Stage | None = None
    """Left out, it takes back the epoch's label."""


class PsgLabels(RecordingEvent):
    topic = "psg-labels"

    labels: list[EpochLabel]


class PsgScores(RecordingEvent):
    """Stages of the epochs from `first_epoch` on. Of two results for an epoch, the higher revision holds."""

    topic = "psg-scores"

    user_id: Name | None = None
    revision: int
    final: bool
    model: str
    epoch_s: float
    total_epochs: int
    """Of the whole recording so far; a long one is sent in several events of one revision."""
    first_epoch: int
    stages: list[Stage]
    confidence: list[Probability]
    probabilities: dict[Stage, list[Probability]]
    suggested: list[int] = []
    """The epochs most worth labelling next, best first."""
