"""The programme file: what an intervention consists of, and when its team wants to hear of a user."""

import tomllib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from sleepstream.errors import InputError
from sleepstream.events.base import derive_id, explain
from sleepstream.files.table import read_text

DAY = 86_400.0
INSOMNIA = Path(__file__).with_name("insomnia.toml")

ENROLLED, MODULE_COMPLETED, WITHDREW = "enrolled", "module_completed", "withdrew"

Aggregate = Literal["sum", "mean", "mode", "last"]
Days = Annotated[float, Field(gt=0, le=3650)]


def type_name(spelling: str) -> str:
    """The form in which event types are compared.

    >>> type_name("Module Completed")
    'module_completed'
    """
    return spelling.lower().replace(" ", "_").replace("-", "_")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class EventType(_Section):
    aggregate: Aggregate | None = None
    """Within a window and over the journey. By default: mean of numbers, mode of text, sum of bare events."""
    carry_forward: bool = False
    """The latest answer stands until the next one."""
    actor: Literal["user", "system", "staff"] = "user"
    """Only the user's own events end a silence."""


class AlertPolicy(_Section):
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    weekly_capacity: Annotated[int, Field(ge=0, le=50_000)] | None = None
    hysteresis: Annotated[float, Field(ge=0, lt=1)] = 0.1
    cooldown_days: Annotated[float, Field(ge=0)] = 7
    inactivity_days: Days | None = None

    @cached_property
    def raise_at(self) -> float:
        """With a capacity, the threshold only keeps users at low risk from filling a quiet week."""
        return self.threshold or (0.7 if self.weekly_capacity is None else 0.3)


class Programme(_Section):
    """An intervention.

    >>> Programme(modules=6, dropout_after_days=35).inactivity_days
    17.5
    """

    modules: Annotated[int, Field(ge=1, le=200)]
    dropout_after_days: Days
    window_days: Annotated[float, Field(ge=0.04, le=366)] = 1
    rolling_windows: Annotated[int, Field(ge=1, le=31)] = 3
    interactions: Annotated[tuple[tuple[str, str], ...], Field(max_length=50)] = ()
    types: dict[str, EventType] = {}
    alerts: AlertPolicy = AlertPolicy()

    @classmethod
    def load(cls, path: Path = INSOMNIA) -> Self:
        try:
            return cls.model_validate(tomllib.loads(read_text(path)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path.name} is not valid TOML: {error}") from None
        except ValidationError as error:
            raise InputError(f"{path.name}: {explain(error)}") from None

    @field_validator("types")
    @classmethod
    def _normalise_names(cls, types: dict[str, EventType]) -> dict[str, EventType]:
        return {type_name(name): kind for name, kind in types.items()}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.inactivity_days > self.dropout_after_days:
            raise ValueError("alerts.inactivity_days is over dropout_after_days, so the rule would never alert")
        if self.alerts.hysteresis >= self.alerts.raise_at:
            raise ValueError("alerts.hysteresis must be under the threshold")
        return self

    @cached_property
    def inactivity_days(self) -> float:
        return self.alerts.inactivity_days or self.dropout_after_days / 2

    @cached_property
    def dropout_s(self) -> float:
        return self.dropout_after_days * DAY

    @cached_property
    def review_s(self) -> float:
        """How often a silent user is rescored: daily, unless the programme is very slow or very fast."""
        return min(max(1, self.dropout_after_days // 30), self.dropout_after_days / 7) * DAY

    @cached_property
    def window_hours(self) -> int:
        return round(self.window_days * 24)

    @cached_property
    def layout(self) -> str:
        """Models and examples fit only programmes that agree on this."""
        settings = self.modules, float(self.dropout_after_days), self.window_hours, self.rolling_windows
        return derive_id(1, *settings, self.interactions)[:8]
