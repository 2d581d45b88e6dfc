"""Publish a week of diary entries over HTTP, and print each prediction as it is made."""

import uuid
from datetime import date, time, timedelta
from itertools import islice

from sleepstream.client.http import HttpClient
from sleepstream.events.diary import DiaryEntry

user = f"example-{uuid.uuid4().hex[:8]}"
week = [
    DiaryEntry(
        user_id=user, date=date(2026, 3, 2) + timedelta(day), lights_out=time(23), final_wake=time(7), quality=quality
    )
    for day, quality in enumerate([0, 1, -1, 0, 1, 2, 1])
]

# The stream is opened first, so that no result can come before it.
with HttpClient.from_settings() as client, client.stream(["diary-predictions"], user_id=user) as predictions:
    client.publish(week)
    for prediction in islice(predictions, len(week)):
        print(f"after {prediction.date}: next night {prediction.next_forecast.value:+.2f} ({prediction.model})")
