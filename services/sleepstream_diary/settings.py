"""Settings of the diary service and its trainer."""

from pydantic import Field

from sleepstream.settings import Settings


class DiarySettings(Settings):
    allow_simulated_models: bool = False
    train_interval_hours: float = Field(default=24, gt=0, le=24 * 366)
    train_pause_after_rollback_days: float = Field(default=14, ge=0, le=3660)
