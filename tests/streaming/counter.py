"""The least a stateful service can be: it counts each user's events. Run as a module, it serves."""

import os
import weakref

from sleepstream.events.base import derive_id
from sleepstream.events.journey import DropoutAlert, DropoutScore, JourneyEvent
from sleepstream.events.topics import JOURNEY_EVENTS
from sleepstream.handling import Rejected
from sleepstream.settings import Settings
from sleepstream.streaming import worker
from sleepstream.streaming.service import Processor


class Counter:
    """Answers each event with a score whose `module` is the count. Some event types set off other behaviour."""

    def handle(self, states, batch):
        outputs = []
        for event, _ in batch:
            if not isinstance(event, JourneyEvent):
                for _, user in states.due(event.now.timestamp()):
                    states.put(user, count := states.get(user, int))
                    outputs.append(self._score(user, event.now, count, "silence"))
                continue
            if event.type == "refuse":
                outputs.append(Rejected(event, "refused on request"))
                continue
            count = (states.get(event.user_id, int) or 0) + 1
            states.put(event.user_id, count, wake_at=event.value or 0.0 if event.type == "wake" else None)
            if event.type == "cycle":
                cycle = Counter()
                cycle.itself = cycle
                weakref.finalize(cycle, print, "the cycle was freed", flush=True)
            if event.type == "crash":
                raise OSError("the disk is gone")
            if event.type == "fail":
                raise RuntimeError(f"failed on {event.user_id}")
            outputs.append(score := self._score(event.user_id, event.timestamp, count, "event"))
            if event.type == "alert":
                shared = score.model_dump(include={"id", "user_id", "timestamp", "module", "risk", "model"})
                outputs.append(DropoutAlert(**shared, alert_id=score.id, revision=1, status="raised"))
        return outputs

    @staticmethod
    def _score(user, time, count, trigger):
        identity = derive_id(user, count, trigger)
        return DropoutScore(
            id=identity, user_id=user, timestamp=time, module=count, risk=0, trigger=trigger, model="count"
        )


if __name__ == "__main__":
    service = Processor(
        name="counter",
        default_port=0,
        sources=[JOURNEY_EVENTS],
        handler=Counter(),
        subject="user",
        ticks=True,
        joint=True,
        use_model=print if os.environ.get("COUNTER_FOLLOWS_MODELS") else None,
    )
    worker._COLLECT_INTERVAL_S = 1
    worker.run(service, Settings.load())
