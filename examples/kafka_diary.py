"""Publish a diary entry straight to Kafka, and read its advice."""

import uuid
from datetime import date

from sleepstream.client.kafka import KafkaClient
from sleepstream.events.diary import DiaryEntry, DiaryRecommendation

user = f"example-{uuid.uuid4().hex[:8]}"

with KafkaClient() as client:
    client.publish([DiaryEntry(user_id=user, date=date(2026, 3, 2), caffeine=True, quality=-1)])
    for recommendation in client.subscribe(DiaryRecommendation, idle_s=60):
        if recommendation.user_id == user:
            print("advice:", [advice.text for advice in recommendation.advice] or "none after a single night")
            break
