"""Alerts for the console's tests, put on Kafka as the dropout service would."""

from sleepstream.client.models import AlertFilter
from tests.support import eventually


def raise_alerts(console, kafka, *steps):
    kafka.publish(steps)
    for step in steps:
        eventually(lambda user=step.user_id: list(console.client.alerts(AlertFilter(user_id=user))))
