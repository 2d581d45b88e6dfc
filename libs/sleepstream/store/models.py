"""The models that were published, which outlast the compacted topic."""

from sqlalchemy import Engine, select

from sleepstream.events.platform import ModelPublished
from sleepstream.store.tables import models


def model_history(engine: Engine, name: str) -> list[ModelPublished]:
    """Every publication under that name, oldest first. A model that was published again appears again."""
    query = select(models.c.body).where(models.c.name == name).order_by(models.c.received_at, models.c.sequence)
    with engine.connect() as connection:
        return [ModelPublished.model_validate_json(body) for body in connection.scalars(query)]
