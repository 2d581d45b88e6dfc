"""The dropout handler: hands each event to its programme, and wakes the users who are due."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice

from sleepstream.dropout.features.insomnia import derived_answers
from sleepstream.dropout.live.batch import LATE_S, ProgrammeBatch
from sleepstream.dropout.live.context import ProgrammeContext
from sleepstream.dropout.live.scoring import CHUNK
from sleepstream.dropout.live.user import User
from sleepstream.dropout.model.risk import Model
from sleepstream.errors import InputError
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import DropoutAlert, JourneyEvent
from sleepstream.events.platform import Tick
from sleepstream.events.programmes import EnrolmentChange
from sleepstream.events.trials import TrialConsent
from sleepstream.handling import Output, Received, Rejected, States
from sleepstream.programme import DAY, Programme, Programmes
from sleepstream.programme.enrolment import Enroller
from sleepstream.trial.assignment import note_consent

BACKFILL_GRACE_S = 900.0


class DropoutHandler:
    """Takes `JourneyEvent`, `DiaryEntry`, `TrialConsent`, `EnrolmentChange`, `Tick`, and its own `DropoutAlert`s.

    With `modules_only` it gives the same risks at completed modules and the same examples, and nothing else.
    That mode is for files: it expects a user's events with one timestamp in one batch.
    """

    def __init__(
        self,
        programmes: Programme | Programmes,
        *,
        backfill_grace_s: float = BACKFILL_GRACE_S,
        modules_only: bool = False,
    ) -> None:
        self._options = backfill_grace_s, modules_only
        self.contexts: dict[str, ProgrammeContext] = {}
        """By the programme's name."""
        self.use_programmes(Programmes([programmes]) if isinstance(programmes, Programme) else programmes)

    @property
    def default(self) -> ProgrammeContext:
        return self.contexts[self.programmes.default.name]

    def use_programmes(self, programmes: Programmes) -> None:
        contexts = {programme.name: ProgrammeContext(programme, *self._options) for programme in programmes}
        for name, earlier in self.contexts.items():
            if context := contexts.get(programmes.current_name(name)):
                context.succeed(earlier)
        self.programmes, self.contexts = programmes, contexts

    def use_model(self, model: Model) -> None:
        """Serve the model in the default programme."""
        self.default.use_model(model)

    def handle(self, states: States, batch: Sequence[Received]) -> list[Output]:
        outputs: list[Output] = []
        batches = {name: ProgrammeBatch(context, states, outputs) for name, context in self.contexts.items()}
        enroller = Enroller(self.programmes, states, partial(_programmes_with_state, states))

        def batches_of(user_id: str, names: Iterable[str]) -> list[ProgrammeBatch]:
            ended = enroller.of(user_id).ended
            return [batches[name] for name in names if name in batches and name not in ended]

        for (event, at), derived in zip(batch, derived_answers([event for event, _ in batch]), strict=True):
            if type(event) is JourneyEvent or type(event) is DiaryEntry:
                enrolments = enroller.of(event.user_id)
                if enrolments.is_sole(event.programme) and (sole := batches.get(enrolments.active[0])):
                    sole.take(event, at, derived)
                    continue
                try:
                    names = enroller.admit(event, at)
                except InputError as error:
                    outputs.append(Rejected(event, str(error)))
                    continue
                for each in batches_of(event.user_id, names):
                    each.take(event, at, derived)
            elif type(event) is Tick:
                self._tick(batches, states, min(event.now.timestamp(), at + LATE_S))
            elif type(event) is DropoutAlert:
                for each in batches_of(event.user_id, [self.programmes.current_name(event.programme)]):
                    each.recall(event, at)
            elif type(event) is TrialConsent:
                note_consent(states, event, at)
                if programme := self.programmes.by_trial.get(event.trial):
                    for each in batches_of(event.user_id, [programme.name]):
                        each.reconsider_delay(event.user_id, at)
            elif type(event) is EnrolmentChange:
                for name in sorted(batches.keys() & enroller.change(event, at)):
                    batches[name].unenrol(event.user_id, at)
        for each in batches.values():
            each.close()
        return outputs

    def _tick(self, batches: dict[str, ProgrammeBatch], states: States, now: float) -> None:
        for each in batches.values():
            each.finish()
            each.activity.note_time(now)
        while keys := [key for _, key in islice(states.due(now), CHUNK)]:
            due = defaultdict(list)
            for user_id in keys:
                if main := states.get(user_id, User):
                    for part, wake_at in (main.wake_times or {"": now}).items():
                        if wake_at <= now:
                            due[part, self.programmes.current_name(part or main.programme)].append(user_id)
            for (part, name), user_ids in due.items():
                if name in batches:
                    batches[name].wake(user_ids, now)
                else:
                    _let_rest(states, user_ids, part, now)


def _programmes_with_state(states: States, user_id: str) -> list[str]:
    if not (main := states.get(user_id, User)):
        return []
    used = main.journey.events or main.has_cold_state or main.early_diaries
    return [*([main.programme] if used else []), *filter(None, main.wake_times)]


def _let_rest(states: States, user_ids: list[str], part: str, now: float) -> None:
    """Their programme is not in service. It may come back, so they are looked at again tomorrow."""
    for user_id in user_ids:
        if main := states.get(user_id, User):
            main.wake_times[part] = now + DAY
            states.put(user_id, main, wake_at=min(main.wake_times.values()))
