"""Publish a user's first steps with a key of the app's own, and see which events were refused."""

import uuid
from datetime import UTC, datetime, timedelta

from sleepstream.client.http import HttpClient, PartlyRefusedError
from sleepstream.client.models import NewKey
from sleepstream.events.journey import JourneyEvent
from sleepstream.settings import Settings

settings, user, now = Settings.load(), f"example-{uuid.uuid4().hex[:8]}", datetime.now(UTC)
events = [
    JourneyEvent(user_id=user, timestamp=now - timedelta(hours=1), type="enrolled"),
    JourneyEvent(user_id=user, timestamp=now + timedelta(days=400), type="login"),  # From a phone with a wrong clock.
    JourneyEvent(user_id=user, timestamp=now, type="module_completed", value=1),
]

with HttpClient.from_settings(settings) as admin:
    key = admin.create_key(NewKey(name="example app", role="publisher", user_id=user))
    with HttpClient(settings.gateway_url, key.secret) as app, admin.stream(["dropout-scores"], user_id=user) as scores:
        try:
            app.publish(events)
        except PartlyRefusedError as error:
            for refusal in error.refused:
                print(f"event {refusal.index} was refused: {refusal.detail}")
        score = next(score for score in scores if score.module == 1)
        print(f"risk after module 1: {score.risk:.0%} ({score.model})")
    admin.revoke_key(key.id)
