"""The gateway's own settings."""

from pydantic import Field, SecretStr

from sleepstream.settings import Settings


class GatewaySettings(Settings):
    api_key: SecretStr | None = Field(default=None, min_length=16)
    requests_per_second: int = Field(default=10_000, ge=1)
    """For each key, in each gateway process."""
    max_upload_mb: int = Field(default=4096, ge=1)
    session_hours: float = Field(default=12, gt=0)
