"""Diary entries in, predictions and advice out: behind Kafka and behind `diary predict` alike."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from operator import itemgetter

import msgspec

from sleepstream.collector import collector_paused, keep_freed_memory
from sleepstream.diary.advice import reminders
from sleepstream.diary.advice.answering import Statement, statements_in
from sleepstream.diary.advice.care import Care, CareEvent, changes_in, settings_before
from sleepstream.diary.advice.safety import day_of, follow_team
from sleepstream.diary.features.packing import PackedNight, pack_nights
from sleepstream.diary.features.windows import BLOCK, WINDOW_DAYS
from sleepstream.diary.live import planning
from sleepstream.diary.live.history import History
from sleepstream.diary.live.orders import move_old_orders, place_entry
from sleepstream.diary.live.records import records
from sleepstream.diary.live.results import ResultBlock
from sleepstream.diary.live.rounds import Round, Taken, rounds
from sleepstream.diary.live.rows import TAG_BYTES
from sleepstream.diary.live.snapshots import Snapshot, Wanted
from sleepstream.diary.live.statements import referrals_without_night, take_answers
from sleepstream.diary.live.summaries import summary_due
from sleepstream.diary.live.therapy import Report, act_on, apply_care
from sleepstream.diary.model.serving import Model, published_model, withdrawn_versions
from sleepstream.diary.plan.requests import why_ignored
from sleepstream.errors import InputError
from sleepstream.events.base import UserEvent
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.events.platform import ModelPublished, Tick
from sleepstream.events.programmes import EnrolmentChange
from sleepstream.events.trials import TrialConsent
from sleepstream.handling import Output, Received, Rejected, States, next_revision
from sleepstream.ordering import Order
from sleepstream.programme import Programme, Programmes
from sleepstream.programme.enrolment import Enroller, Names
from sleepstream.programme.types import MODULE_COMPLETED
from sleepstream.programme.weeks import Summaries
from sleepstream.trial.assignment import Findings, consents_of, note_consent

# No user's id begins with a space.
_WITHDRAWAL_KEY = " withdrawal"
# About half a second's work, so that entries never wait long behind a rollback.
_USERS_PER_TICK = 10_000
_CACHED_DAYS = 1024
_NO_ANSWERS = [None] * WINDOW_DAYS
_UNKNOWN_ORDER = Order(0.0, 0)

_Placing = Callable[[States, History, DiaryEntry, bytes, float], Order | None]


class _Withdrawal(msgspec.Struct):
    """How far a partition has got in replacing the advice of withdrawn models."""

    versions: list[str] = []
    after_user: str | None = None
    """None once it is done."""


class DiaryHandler:
    """Answers each entry with a prediction and a recommendation, and again for each later night that it changes.

    Prescriptions, switches and questionnaires change the advice. Safety alerts and weekly results follow on the way.
    Predictions and recommendations come ready to publish, and `records.decoded` turns them into events.
    """

    def __init__(
        self, model: Model | None = None, programmes: Programmes | None = None, *, weekly: bool = True
    ) -> None:
        """Without `weekly`, it makes no summaries."""
        keep_freed_memory()
        self._weekly = weekly
        self.use_programmes(programmes or Programmes.load())
        self.findings = Findings()
        self.use(model or published_model(None))

    def use_programmes(self, programmes: Programmes) -> None:
        self.programmes = programmes
        self._summary_due = lru_cache(_CACHED_DAYS)(lambda name, day: summary_due(self._summaries(name), day))

    def use_model(self, published: ModelPublished) -> None:
        self.use(published_model(published), withdrawn_versions(published))

    def use(self, model: Model, withdrawn: Sequence[str] = ()) -> None:
        """From the next tick on, advice that `withdrawn` versions gave is replaced."""
        self.model, self._tag = model, _tag(model.version)
        self._withdrawn, self._withdrawn_tags = sorted(withdrawn), frozenset(map(_tag, withdrawn))

    def handle(self, states: States, batch: Sequence[Received]) -> list[Output]:
        found: list[tuple[int, Sequence[Output]]] = []
        with collector_paused():
            for snapshots, reports in self._rounds(states, batch, place_entry):
                found += [(place, [report]) for place, report in reports]
                # The model is quicker when a user's nights lie side by side. The results keep the order of arrival.
                snapshots.sort(key=lambda each: each[1].user_id)
                blocks = self._results(states, [snapshot for _, snapshot in snapshots])
                outputs = chain.from_iterable(records(block, self.model) for block in blocks)
                found += zip(map(itemgetter(0), snapshots), outputs, strict=True)
            found.sort(key=itemgetter(0))
            return [result for _, results in found for result in results] + [*_ignored(batch)]

    def answer(self, states: States, batch: Sequence[Received]) -> Iterator[ResultBlock | Report]:
        """The results of `handle` as blocks of columns, for a file's nights: each comes once, and in order of date."""
        for snapshots, reports in self._rounds(states, batch, _always_holds):
            yield from (report for _, report in reports)
            yield from self._results(states, [snapshot for _, snapshot in snapshots])

    def _rounds(self, states: States, batch: Sequence[Received], placing: _Placing) -> Iterator[Round]:
        self._enroller = Enroller(self.programmes, states, partial(_programme_with_state, states))
        entries = {place: event for place, (event, _) in enumerate(batch) if type(event) is DiaryEntry}
        nights = dict(zip(entries, pack_nights([*entries.values()]), strict=True)) if entries else {}

        def take(place: int) -> Taken:
            event, at = batch[place]
            if isinstance(event, DiaryEntry):
                return self._take_entry(states, event, nights[place], at, placing)
            if isinstance(event, Tick):
                replaced, (snapshots, reports) = [*self._replace_withdrawn_advice(states, at)], self._wake(states, at)
                return [*replaced, *snapshots], reports
            if isinstance(event, CareEvent):
                return self._take_change(states, event, at)
            if isinstance(event, TrialConsent):
                note_consent(states, event, at)
            elif isinstance(event, EnrolmentChange):
                return self._take_enrolment(states, event, at)
            return (), ()

        return rounds(batch, take, partial(self._waits, states))

    def _waits(self, states: States, event: UserEvent) -> bool:
        """Whether an event must wait until its user's earlier nights have been answered."""
        if not isinstance(event, DiaryEntry):
            return True
        history = states.get(event.user_id, History)
        if history and history.care.plan and history.care.plan.is_under_way:
            return True
        return history is not None and self._programme(history.care.programme).sleep_window.enabled

    def _results(self, states: States, snapshots: Sequence[Snapshot]) -> list[ResultBlock]:
        blocks = (snapshots[start : start + BLOCK] for start in range(0, len(snapshots), BLOCK))
        care = partial(apply_care, self.programmes, states, weekly=self._weekly)
        return [ResultBlock.of(self.model, self.findings, block, care) for block in blocks]

    def _take_entry(
        self, states: States, entry: DiaryEntry, packed: PackedNight, at: float, placing: _Placing
    ) -> Taken:
        user_id, day, today = entry.user_id, entry.date.toordinal(), day_of(at)
        night = b"" if entry.deleted else packed.night
        names = self._enroller.admit(entry, at)
        history = states.get(user_id, History) or History()
        order = placing(states, history, entry, night, at)
        wanted: dict[int, Wanted] = {}
        changed = False
        if order and not entry.deleted:
            changed = not history.has(day, night, entry.answers or None)
            days = history.record(day, night, entry.answers or None, order, self._tag, today)
            wanted = dict.fromkeys(days, "results")
            history.unclear_days.discard(day)
            if packed.unclear_time:
                history.unclear_days.add(day)
            if packed.overstated or day in history.overstated:
                history.note_overstated(day, packed.overstated or {})
        elif order:
            wanted = {day: "deletion", **dict.fromkeys(history.delete(day, self._tag), "results")}
            # An earlier night's advice may now be the current one.
            wanted |= dict.fromkeys(history.retag_current(self._withdrawn_tags, self._tag, today), "advice")
        if wanted:
            wanted = self._affected_nights(history, entry, names) | wanted
        reports: Sequence[Report] = ()
        # What a user has written counts even if a correction has overtaken it.
        if (entry.comments or entry.answers or entry.medication) and not entry.deleted:
            programmes = self._each(names)
            statements = statements_in(entry, programmes, at)
            reports, advised = take_answers(user_id, history, statements, programmes, self._tag, at)
            wanted = advised | wanted
        if history.orders:
            move_old_orders(states, user_id, history)
        self._keep(states, user_id, history)
        snapshots = self._snapshots(states, user_id, history, wanted, at, day if changed else None)
        if order and entry.deleted:
            # With a revision of its own, which outranks the deletion.
            snapshots += self._snapshots(
                states, user_id, history, referrals_without_night(history, self._each(names), at), at
            )
        return snapshots, reports

    def _affected_nights(self, history: History, entry: DiaryEntry, names: Names) -> dict[int, Wanted]:
        """The other nights whose advice or summary an entry can change, beyond the predictions that it reaches."""
        care, day = history.care, entry.date.toordinal()
        wanted: dict[int, Wanted] = {}
        if day < history.last_day:
            # Items take turns, so a change can pass from night to night.
            wanted = dict.fromkeys(history.answered_after(day, self._tag), "changed advice")
        elif not entry.deleted:
            care.simulated = bool(entry.simulated)
            if len(names) == 1:
                care.programme = names[0]
            history.reminding = reminders.after_entry(history.reminding, entry, self._programme(care.programme))
            if 0 < (before := history.day_before_last()) < day - 1:
                # The week before may have been waiting for its last night.
                weeks = self._summaries(care.programme)
                if before < weeks.week_of(day) and summary_due(weeks, before):
                    wanted[before] = "summary"
        if care.has_news_since(day):
            # The night before heeds those changes only for as long as it is the last before them.
            wanted |= dict.fromkeys(history.retag_since(day - 1, self._tag, before=day), "advice")
        return wanted

    def _take_change(self, states: States, event: CareEvent, at: float) -> Taken:
        user_id, names, statements = event.user_id, self._enroller.of(event.user_id).own, list[Statement]()
        if isinstance(event, JourneyEvent):
            try:
                names = self._enroller.admit(event, at)
            except InputError:  # The dropout service answers for journey events.
                return (), ()
            if event.alert_id and (history := states.get(user_id, History)) and follow_team(history.care, event, at):
                self._keep(states, user_id, history)
            statements = statements_in(event, self._each(names), at)
        changes = changes_in(event, at)
        if not (changes or statements or planning.concerns_plan(event) or reminders.concerns_reminders(event)):
            return (), ()
        history = states.get(user_id, History) or History(care=Care(names[0] if names else ""))
        if reminders.concerns_reminders(event):
            history.reminding = reminders.after_event(history.reminding, event)
        reports, wanted = take_answers(user_id, history, statements, self._each(names), self._tag, at)
        if changes and (changes := history.care.apply(event, changes)):
            days = history.retag_for_change(changes[0].day, self._tag, day_of(at))
            if changes[0].name == MODULE_COMPLETED:
                wanted |= dict.fromkeys(days, "changed advice")
            else:
                wanted |= dict.fromkeys(days, "advice")
                wanted |= referrals_without_night(history, self._each(names), at)
        steps, day = planning.take(history.care, event, self._therapy(user_id, history), at)
        if day:
            wanted |= self._after_step(history, names, day, at)
        self._keep(states, user_id, history)
        return self._snapshots(states, user_id, history, wanted, at), [*reports, *steps]

    def _take_enrolment(self, states: States, change: EnrolmentChange, at: float) -> Taken:
        user_id, history = change.user_id, states.get(change.user_id, History)
        therapy = history and self._therapy(user_id, history)
        left = self._enroller.change(change, at)
        if not (history and therapy and therapy.name in left):
            return (), ()
        steps = planning.leave(user_id, history.care, therapy, at, for_another=bool(change.active))
        wanted = self._after_step(history, self._enroller.of(user_id).own, int(day_of(at)), at) if steps else {}
        self._keep(states, user_id, history)
        return self._snapshots(states, user_id, history, wanted, at), steps

    def _after_step(self, history: History, names: Names, day: int, at: float) -> dict[int, Wanted]:
        """The nights whose advice a step of the plan replaces. A plan is followed even for a user without any."""
        wanted: dict[int, Wanted] = dict.fromkeys(history.retag_for_change(day, self._tag, day_of(at)), "advice")
        return (wanted or {day: "summary"}) | referrals_without_night(history, self._each(names), at)

    def _replace_withdrawn_advice(self, states: States, at: float) -> Iterator[Snapshot]:
        progress = states.get(_WITHDRAWAL_KEY, _Withdrawal) or _Withdrawal()
        after = progress.after_user if progress.versions == self._withdrawn else _WITHDRAWAL_KEY
        if after is None:
            return
        users = states.keys_after(after, _USERS_PER_TICK)
        for user_id in users:
            history = states.get(user_id, History)
            if history and (days := history.retag_current(self._withdrawn_tags, self._tag, day_of(at))):
                self._keep(states, user_id, history)
                yield from self._snapshots(states, user_id, history, dict.fromkeys(days, "advice"), at)
        states.put(_WITHDRAWAL_KEY, _Withdrawal(self._withdrawn, users[-1] if len(users) == _USERS_PER_TICK else None))

    def _wake(self, states: States, at: float) -> Taken:
        """Send the summaries, reminders and alerts that have fallen due, and let stale plans lapse."""
        snapshots, reports = list[Snapshot](), list[Report]()
        for wake_at, user_id in islice(states.due(at), _USERS_PER_TICK):
            if history := states.get(user_id, History):
                week_ends = self._summary_due(history.care.programme, history.last_day) if history.nights else None
                wanted: dict[int, Wanted] = (
                    {history.last_day: "summary"} if wake_at <= (week_ends or math.inf) <= at else {}
                )
                reports += self._remind(user_id, history, at)
                programme = self._therapy(user_id, history)
                reports += act_on(user_id, history.care, planning.unwatched(user_id, history, programme, at), at)
                if steps := planning.lapse(user_id, history.care, programme, history.last_day, at):
                    wanted |= self._after_step(history, self._enroller.of(user_id).own, int(day_of(at)), at)
                self._keep(states, user_id, history, woken_at=at)
                snapshots += self._snapshots(states, user_id, history, wanted, at)
                reports += steps
        return snapshots, reports

    def _remind(self, user_id: str, history: History, at: float) -> Sequence[Report]:
        if not history.reminding:
            return ()
        care, programme = history.care, self._therapy(user_id, history)
        due = reminders.send(user_id, history.reminding, programme, history.last_day, care.answers, at)
        finished = settings_before(care.changes, math.inf).module >= programme.modules
        return due if self._enroller.of(user_id).active and not finished else ()

    def _keep(self, states: States, user_id: str, history: History, woken_at: float = -math.inf) -> None:
        """Store the history, with the next time at which something falls due without an event."""
        care = history.care
        due = [self._summary_due(care.programme, history.last_day)] if history.nights else []
        if care.plan:
            due.append(planning.lapse_due(care.plan, self._programme(care.programme), history.last_day))
            due.append(planning.unwatched_due(care.plan, history))
        if known := history.reminding:
            due.append(reminders.next_time(known, self._programme(care.programme), history.last_day, care.answers))
        wake_at = None
        for each in due:
            if each and each > woken_at and (wake_at is None or each < wake_at):
                wake_at = each
        states.put(user_id, history, wake_at=wake_at)

    def _therapy(self, user_id: str, history: History) -> Programme:
        """The programme whose therapy the user follows, which is one of those that they are in."""
        care, own = history.care, self._enroller.of(user_id).own
        if own and care.programme not in own:
            renamed = self.programmes.current_name(care.programme)
            care.programme = renamed if renamed in own else own[-1]
        return self._programme(care.programme)

    def _programme(self, name: str) -> Programme:
        """With the default programme in place of one that is not in service, so that safety rules still run."""
        return self.programmes.find(name) or self.programmes.default

    def _each(self, names: Names) -> list[Programme]:
        return list(map(self._programme, names))

    def _summaries(self, name: str) -> Summaries:
        return self._programme(name).summaries

    def _snapshots(
        self,
        states: States,
        user_id: str,
        history: History,
        wanted: dict[int, Wanted],
        at: float,
        changed: int | None = None,
    ) -> list[Snapshot]:
        """One for each wanted day, under a new revision. An entry has just added or altered the night `changed`."""
        if wanted:
            history.revision = next_revision(history.revision, at)
        care, own, programme = history.care, self._enroller.of(user_id).own, self._therapy(user_id, history)
        consents = consents_of(states, user_id) if self.programmes.by_trial else ()
        return [
            Snapshot(
                user_id,
                day,
                history.revision,
                history.is_complete(day),
                day in history.unclear_days,
                history.recent_rows(day),
                [*map(history.answers.get, range(day + 1 - WINDOW_DAYS, day + 1))] if history.answers else _NO_ANSWERS,
                history.overstated,
                kind,
                day == changed,
                at,
                programme,
                own,
                care.simulated,
                care.changes,
                care.answers,
                history.next_day(day),
                care,
                consents,
            )
            for day, kind in sorted(wanted.items())
        ]


def _programme_with_state(states: States, user_id: str) -> list[str]:
    """Earlier releases noted the programme of a user's newest entry, and none for a user without a diary."""
    history = states.get(user_id, History)
    return [history.care.programme] if history and history.nights else []


def _ignored(batch: Sequence[Received]) -> Iterator[Rejected]:
    for event, _ in batch:
        if type(event) is JourneyEvent and (reason := why_ignored(event)) and not event.retracted:
            yield Rejected(event, f"value: {reason}, so advice does not heed this event")


def _tag(version: str) -> bytes:
    return zlib.crc32(version.encode()).to_bytes(TAG_BYTES)


def _always_holds(*_: object) -> Order:
    return _UNKNOWN_ORDER
