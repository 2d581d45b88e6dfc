"""A typed client of the gateway."""

import datetime as dt
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import IO, Any, Literal, Self, TypedDict, TypeVar, Unpack
from urllib.parse import quote

import httpx
from httpx_sse import EventSource
from pydantic import BaseModel, HttpUrl, TypeAdapter, ValidationError

from sleepstream.api import DOT_SEGMENTS
from sleepstream.client import models
from sleepstream.client.corrections import with_fresh_ids
from sleepstream.errors import InputError, UnavailableError
from sleepstream.events.base import Event, explain
from sleepstream.events.diary import DiaryEntry, DiaryPrediction, DiaryRecommendation
from sleepstream.events.journey import DropoutScore, JourneyEvent
from sleepstream.events.plan import SleepPlan
from sleepstream.events.psg import PsgScores, RecordingStart, SignalChunk, Species
from sleepstream.events.reminders import Reminder
from sleepstream.events.therapy import WeeklySummary
from sleepstream.events.topics import TOPICS
from sleepstream.events.trials import TrialConsent
from sleepstream.events.wearables import WearableNight
from sleepstream.settings import Settings
from sleepstream.tls import trusting

M = TypeVar("M", bound=BaseModel)
_BATCH_EVENTS = 5000
_BATCH_BYTES = 2**20
_JSON = {"Content-Type": "application/json"}


class Selection(TypedDict, total=False):
    """What a list of events or results can be narrowed by."""

    programme: str | None
    date: dt.date | str | None
    from_date: dt.date | str | None
    to_date: dt.date | str | None
    since: dt.datetime | None
    """Only what was stored or changed at this time or later."""
    order: Literal["oldest", "newest"]
    named: bool
    """Give each event its programme, also if it was sent without."""


class RefusedError(InputError):
    """The gateway refused the request, and would refuse it again."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class PartlyRefusedError(InputError):
    """Some events were refused. All the others were published."""

    def __init__(self, accepted: int, refused: list[models.Refusal]) -> None:
        first = refused[0]
        super().__init__(
            f"{len(refused):,} of {accepted + len(refused):,} events were refused. Event {first.index}: {first.detail}"
        )
        self.accepted, self.refused = accepted, refused


class HttpClient:
    """Requests that are safe to repeat are retried for `retry_s`; after that they raise `UnavailableError`.

    `ca_file` holds private authorities to trust beside the public ones. By default it is `SLEEPSTREAM_CA_FILE`.
    """

    def __init__(
        self, url: str, key: str, *, retry_s: float = 30, timeout_s: float = 60, ca_file: Path | None = None
    ) -> None:
        if not (key.isascii() and key.strip().isprintable() and key.strip()):
            raise InputError("The API key is empty, or holds characters that no key has")
        try:
            host = HttpUrl(url).host or ""
        except ValueError:
            raise InputError("The gateway's URL must look like https://HOST or http://HOST:PORT") from None
        self._retry_s = retry_s
        authorities = ca_file or os.environ.get("SLEEPSTREAM_CA_FILE")
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {key.strip()}"},
            timeout=timeout_s,
            verify=trusting(Path(authorities)) if authorities else True,
            # A proxy from the environment would see the key and could not reach this machine.
            trust_env=not models.is_loopback(host),
        )

    @classmethod
    def from_settings(cls, settings: Settings | None = None, *, retry_s: float = 30) -> Self:
        """For `SLEEPSTREAM_GATEWAY_URL` and `SLEEPSTREAM_API_KEY`; without them, the local platform as its admin."""
        settings = settings or Settings.load()
        if not (key := settings.admin_key()):
            raise InputError(
                "There is no API key: set SLEEPSTREAM_API_KEY, or start the platform with `sleepstream up`"
            )
        client = cls(settings.gateway_url, key, retry_s=retry_s, ca_file=settings.ca_file)
        # Before each request, since the platform may stop while the client lives on.
        client._http.event_hooks["request"].append(lambda _request: settings.check_gateway())
        return client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def publish(self, events: Iterable[Event]) -> int:
        """Send events in order, and return their number once Kafka has them. See also `PartlyRefusedError`.

        If a recording's start is refused, `RefusedError` is raised and nothing after it is sent: its samples, labels
        and end would go into the recording that holds the id.
        """
        accepted = 0
        refused: list[models.Refusal] = []
        for kind, values in _batches(with_fresh_ids(events)):
            start = accepted + len(refused)
            result = self._publish(kind, values)
            accepted += result.accepted
            refused += (models.Refusal(index=start + item.index, detail=item.detail) for item in result.refused)
        if refused:
            raise PartlyRefusedError(accepted, refused)
        return accepted

    def submit(self, entry: DiaryEntry) -> models.AcceptedEntry:
        """Publish an entry, and wait up to 5 s for its prediction and advice. The key must be allowed to read them."""
        [named] = with_fresh_ids([entry])
        response = self.request("POST", "/diary-events", params={"wait": True}, content=named.encode())
        return _parse(models.AcceptedEntry, response)

    @contextmanager
    def stream(
        self,
        topics: Sequence[str] = (),
        *,
        user_id: str | None = None,
        recording_id: str | None = None,
        programme: str | None = None,
    ) -> Iterator[Iterator[Event]]:
        """Results made from the moment the block is entered. When the stream breaks, `UnavailableError` is raised."""
        wanted = {"topic": list(topics), "user_id": user_id, "recording_id": recording_id, "programme": programme}
        with self._streaming("/stream", params=wanted) as response:
            yield _sent_events(response)

    def diary(self, user_id: str | None = None, **wanted: Unpack[Selection]) -> Iterator[DiaryEntry]:
        return self._all(DiaryEntry, "/diary-events", user_id=user_id, **wanted)

    def delete_entry(self, user_id: str, date: dt.date | str) -> None:
        """Delete a user's diary entry for that morning, and its results."""
        self.request("DELETE", _path("users", user_id, "diary", str(date)))

    def wearable_nights(self, user_id: str | None = None, **wanted: Unpack[Selection]) -> Iterator[WearableNight]:
        return self._all(WearableNight, "/wearable-nights", user_id=user_id, **wanted)

    def prefill(self, user_id: str, date: dt.date | str, source: str | None = None) -> models.Prefill:
        """What a device knows of the diary entry for that morning."""
        path = _path("users", user_id, "diary", str(date), "prefill")
        return _parse(models.Prefill, self.request("GET", path, params={"source": source}))

    def predictions(self, user_id: str | None = None, **wanted: Unpack[Selection]) -> Iterator[DiaryPrediction]:
        return self._all(DiaryPrediction, "/diary-predictions", user_id=user_id, **wanted)

    def recommendations(self, user_id: str | None = None, **wanted: Unpack[Selection]) -> Iterator[DiaryRecommendation]:
        return self._all(DiaryRecommendation, "/diary-recommendations", user_id=user_id, **wanted)

    def reminders(self, user_id: str | None = None, **wanted: Unpack[Selection]) -> Iterator[Reminder]:
        return self._all(Reminder, "/reminders", user_id=user_id, **wanted)

    def summaries(self, user_id: str | None = None, **wanted: Unpack[Selection]) -> Iterator[WeeklySummary]:
        return self._all(WeeklySummary, "/diary-summaries", user_id=user_id, **wanted)

    def window_proposals(self, user_id: str | None = None) -> Iterator[models.WaitingProposal]:
        """Those that wait for a clinician's decision."""
        return self._all(models.WaitingProposal, "/sleep-window-proposals", user_id=user_id)

    def held_sleep_plans(self, user_id: str | None = None) -> Iterator[models.HeldPlan]:
        """Those that are paused, or whose latest review needs a look."""
        return self._all(models.HeldPlan, "/held-sleep-plans", user_id=user_id)

    def sleep_plan(self, user_id: str) -> models.CurrentPlan:
        return _parse(models.CurrentPlan, self.request("GET", _path("users", user_id, "sleep-plan")))

    def sleep_plan_steps(self, user_id: str | None = None, **wanted: Unpack[Selection]) -> Iterator[SleepPlan]:
        return self._all(SleepPlan, "/sleep-plans", user_id=user_id, **wanted)

    def decide(self, user_id: str, decision: models.NewDecision) -> SleepPlan:
        """Set, decline, pause, resume or end a user's sleep window. Returns the plan once that is in force."""
        return self._create(SleepPlan, _path("users", user_id, "sleep-plan"), decision)

    def decline_window_proposal(self, user_id: str) -> None:
        self.request("DELETE", _path("users", user_id, "sleep-window-proposal"), retry=False)

    def sleep_window(self, user_id: str) -> models.WindowInForce | None:
        response = self.request("GET", _path("users", user_id, "sleep-window"))
        return _parse(models.WindowInForce, response) if response.json() else None

    def set_sleep_window(self, user_id: str, window: models.NewSleepWindow) -> models.WindowInForce:
        return self._create(models.WindowInForce, _path("users", user_id, "sleep-window"), window)

    def end_sleep_window(self, user_id: str) -> None:
        self.request("DELETE", _path("users", user_id, "sleep-window"))

    def advice_items(self, user_id: str, switches: Mapping[str, bool | None] | None = None) -> list[models.AdviceItem]:
        """The catalogue as it stands for one user, after any `switches`: on, off, or None for as in the programme."""
        path = _path("users", user_id, "advice-items")
        response = self.request("POST", path, json={"items": dict(switches)}) if switches else self.request("GET", path)
        return [models.AdviceItem.model_validate(item) for item in response.json()]

    def recorded_nights(self, user_id: str) -> Iterator[models.RecordedNight]:
        return self._all(models.RecordedNight, _path("users", user_id, "recorded-nights"))

    def trials(self) -> list[models.TrialInfo]:
        return [models.TrialInfo.model_validate(item) for item in self.request("GET", "/trials").json()]

    def trial(self, name: str) -> models.TrialResults:
        return _parse(models.TrialResults, self.request("GET", _path("trials", name)))

    def trial_decisions(self, name: str, question: str) -> bytes:
        """A CSV file for `trial.analyse`. `question` is an item of advice, `returned` or `next_module`."""
        return self.request("GET", _path("trials", name, "decisions"), params={"question": question}).content

    def set_consent(self, user_id: str, trial: str, *, consent: bool) -> None:
        """Publish that the user has just consented to a trial, or withdrawn."""
        try:
            event = TrialConsent(user_id=user_id, trial=trial, consent=consent, timestamp=dt.datetime.now(dt.UTC))
        except ValidationError as error:
            raise InputError(explain(error)) from None
        self.publish([event])

    def participation(self, user_id: str) -> dict[str, bool]:
        """For each trial on which the user has answered, whether they take part."""
        return dict(self.request("GET", _path("users", user_id, "trials")).json())

    def journey(self, user_id: str | None = None, **wanted: Unpack[Selection]) -> Iterator[JourneyEvent]:
        return self._all(JourneyEvent, "/journey-events", user_id=user_id, **wanted)

    def retract(self, event: JourneyEvent) -> None:
        """Take back an event, given as it was sent or as `journey` lists it."""
        self.request("POST", "/journey-events", content=event.retraction().encode())

    def journeys(self, user_id: str) -> list[models.UserJourney]:
        """One for each `enrolled` event, oldest first."""
        return self._list(models.UserJourney, _path("users", user_id, "journeys"))

    def programmes(self) -> list[models.ProgrammeSummary]:
        return self._list(models.ProgrammeSummary, "/programmes")

    def programme(self, name: str | None = None) -> models.ProgrammeRules:
        """The rules in force. Here and below, no name means the key's only programme, or else the default one."""
        return _parse(models.ProgrammeRules, self.request("GET", self._of(name)))

    def programme_history(self, name: str | None = None) -> list[models.ProgrammeEdit]:
        """Newest first."""
        return self._list(models.ProgrammeEdit, self._of(name, "history"))

    def apply_programmes(self, files: Mapping[str, str], *, dry_run: bool = False) -> models.Applied:
        """Check programmes and put them into service. `files` has their texts by file name. Others stay as they are."""
        try:
            wanted = models.ProgrammeFiles(files=dict(files), dry_run=dry_run)
        except ValidationError as error:
            raise InputError(explain(error)) from None
        return self._create(models.Applied, "/programmes", wanted)

    def enrolments(self, user_id: str | None = None, *, programme: str | None = None) -> Iterator[models.Enrolment]:
        """Also those that have ended."""
        return self._all(models.Enrolment, "/enrolments", user_id=user_id, programme=programme)

    def enrol(self, user_id: str, programme: str) -> None:
        self.request("POST", _path("users", user_id, "enrolments"), json={"programme": programme})

    def move_enrolment(self, user_id: str, old: str, new: str) -> None:
        """The diary, recordings, care plan and safety alerts go with the user. The journey starts anew."""
        self.request("POST", _path("users", user_id, "enrolments"), json={"programme": new, "moved_from": old})

    def end_enrolment(self, user_id: str, programme: str) -> None:
        self.request("DELETE", _path("users", user_id, "enrolments", programme))

    def outages(self, programme: str | None = None) -> list[models.DeclaredOutage]:
        return self._list(models.DeclaredOutage, self._of(programme, "outages"))

    def declare_outage(self, outage: models.NewOutage, programme: str | None = None) -> models.DeclaredOutage:
        return self._create(models.DeclaredOutage, self._of(programme, "outages"), outage)

    def cancel_outage(self, name: str, programme: str | None = None) -> None:
        self.request("DELETE", self._of(programme, "outages", name), retry=False)

    def dropout_models(self, programme: str | None = None) -> Iterator[models.DropoutModel]:
        """The one in service first."""
        return self._all(models.DropoutModel, self._of(programme, "dropout-models"), limit=50)

    def roll_back_dropout(self, version: str | None = None, programme: str | None = None) -> models.DropoutModel:
        """Serve that version, or the model before the one in service, until `resume_dropout`."""
        chosen = models.ChosenModel(version=version)
        return self._create(models.DropoutModel, self._of(programme, "dropout-rollback"), chosen)

    def resume_dropout(self, programme: str | None = None) -> models.DropoutModel:
        """Serve the learner's latest model again."""
        return _parse(models.DropoutModel, self.request("DELETE", self._of(programme, "dropout-rollback"), retry=False))

    def risks(self, user_id: str | None = None, **wanted: Unpack[Selection]) -> Iterator[DropoutScore]:
        return self._all(DropoutScore, "/dropout-scores", user_id=user_id, **wanted)

    def overview(self, programme: str | None = None) -> models.Overview:
        return _parse(models.Overview, self.request("GET", "/overview", params={"programme": programme}))

    def risk_ranks(self) -> list[models.RiskRanks]:
        """Of the programmes whose dropout model is too new for its risks to be shown as percentages."""
        return self._list(models.RiskRanks, "/risk-ranks")

    def standings(
        self, wanted: models.StandingFilter | None = None, *, programme: str | None = None
    ) -> Iterator[models.Standing]:
        """Users with their current risk. Without a filter, the active ones come first, by falling risk."""
        return self._all(models.Standing, "/standings", programme=programme, **dict(wanted or {}))

    def outcomes(
        self,
        programme: str | None = None,
        *,
        started_from: dt.date | str | None = None,
        started_to: dt.date | str | None = None,
    ) -> models.OutcomesReport:
        """Of everyone who started the programme, or of those who started between two dates, both included."""
        wanted = {"programme": programme, "started_from": started_from, "started_to": started_to}
        return _parse(models.OutcomesReport, self.request("GET", "/outcomes", params=wanted))

    def user_summary(self, user_id: str) -> models.UserSummary:
        """The user's current risk, caseload, follow-up date and questionnaire scores."""
        return _parse(models.UserSummary, self.request("GET", _path("users", user_id, "summary")))

    def change_case(self, user_id: str, wanted: models.CaseChange, programme: str | None = None) -> None:
        """Put the user on a colleague's caseload, or set their follow-up date. Name the programme if they have two."""
        change = wanted.model_dump(mode="json", exclude_unset=True)
        self.request("POST", _path("users", user_id, "case"), params={"programme": programme}, json=change)

    def notes(self, user_id: str | None = None) -> Iterator[models.UserNote]:
        """Newest first."""
        return self._all(models.UserNote, "/notes", user_id=user_id)

    def add_note(self, user_id: str, text: str) -> models.UserNote:
        note = {"id": uuid.uuid4().hex, "text": text}
        return _parse(models.UserNote, self.request("POST", _path("users", user_id, "notes"), json=note))

    def alerts(self, wanted: models.AlertFilter | None = None) -> Iterator[models.Alert]:
        """Without a filter, the open ones by falling risk."""
        return self._all(models.Alert, "/alerts", **(wanted.model_dump() if wanted else {}))

    def act(self, alert_id: str, action: models.AlertAction) -> models.Alert:
        once = action.model_copy(update={"id": action.id or uuid.uuid4().hex}).model_dump(mode="json")
        return _parse(models.Alert, self.request("POST", _path("alerts", alert_id, "actions"), json=once))

    def raise_alert(self, user_id: str, wanted: models.NewAlert) -> models.Alert:
        """Raise a safety alert by hand. It is chased like any other."""
        once = wanted.model_copy(update={"id": wanted.id or uuid.uuid4().hex}).model_dump(mode="json")
        return _parse(models.Alert, self.request("POST", _path("users", user_id, "alerts"), json=once))

    def attention(self) -> models.Attention:
        """Safety alerts that are overdue or reached no destination, and services that have stopped."""
        return _parse(models.Attention, self.request("GET", "/attention"))

    def unread_comments(self, user_id: str | None = None, *, programme: str | None = None) -> Iterator[models.Comment]:
        """The longest waiting first."""
        return self._all(models.Comment, "/unread-comments", user_id=user_id, programme=programme)

    def mark_read(self, comment: models.Comment) -> None:
        self.request("DELETE", _path("users", comment.user_id, "unread-comments", comment.id))

    def colleagues(self, alert_id: str) -> list[str]:
        """The names to which the alert can be assigned."""
        return list(self.request("GET", _path("alerts", alert_id, "colleagues")).json())

    def alert_history(self, alert_id: str) -> Iterator[models.AlertChange]:
        return self._all(models.AlertChange, _path("alerts", alert_id, "history"))

    def recordings(
        self, user_id: str | None = None, *, programme: str | None = None, since: dt.datetime | None = None
    ) -> Iterator[models.Recording]:
        return self._all(models.Recording, "/recordings", user_id=user_id, programme=programme, since=since)

    def scores(self, recording_id: str, *, after_revision: int | None = None) -> PsgScores:
        """The whole recording's latest stages. With `after_revision`, waits a few seconds for later ones."""
        path = _path("recordings", recording_id, "scores")
        return _parse(PsgScores, self.request("GET", path, params={"after_revision": after_revision}))

    def statistics(self, recording_id: str, *, provisional: bool = False) -> dict[str, float | None]:
        """With `provisional`, it does not wait for scores that are being made."""
        path = _path("recordings", recording_id, "statistics")
        return dict(self.request("GET", path, params={"provisional": provisional}).json())

    def upload(
        self,
        edf: Path,
        species: Species,
        *,
        recording_id: str | None = None,
        user_id: str | None = None,
        channels: Mapping[str, str] | None = None,
        file_name: str | None = None,
        programme: str | None = None,
    ) -> models.Uploaded:
        """`channels` gives roles by channel name or derivation, such as `{"Fpz-Cz": "eeg"}`."""
        roles = [f"{name}={role}" for name, role in (channels or {}).items()]
        options = {"species": species, "recording_id": recording_id, "user_id": user_id, "channel": roles}
        options |= {"file_name": file_name, "programme": programme}
        with edf.open("rb") as file:
            response = self.request("POST", "/recordings", retry=False, params=options, content=file)
        return _parse(models.Uploaded, response)

    def export_user(self, user_id: str, out: IO[bytes]) -> None:
        with self._streaming(_path("users", user_id, "export")) as response:
            out.writelines(response.iter_bytes())

    def erase_user(self, user_id: str) -> models.Erased:
        return _parse(models.Erased, self.request("DELETE", _path("users", user_id)))

    def access_log(self, wanted: models.AccessFilter | None = None) -> Iterator[models.Access]:
        """Who viewed, exported or changed whose data, newest first."""
        return self._all(models.Access, "/access-log", **dict(wanted or {}))

    def keys(self, wanted: models.KeyFilter | None = None) -> Iterator[models.Key]:
        return self._all(models.Key, "/keys", **dict(wanted or {}))

    def create_key(self, wanted: models.NewKey) -> models.IssuedKey:
        return self._create(models.IssuedKey, "/keys", wanted)

    def issue_device_key(self, user_id: str, *, minutes: float = 60, programme: str | None = None) -> models.IssuedKey:
        """A short-lived key for one user's device. This client's key needs `issues_device_keys`, or is an admin's."""
        path = _path("users", user_id, "device-keys")
        response = self.request("POST", path, params={"programme": programme}, json={"minutes": minutes})
        return _parse(models.IssuedKey, response)

    def revoke_key(self, key_id: str) -> models.Key:
        return _parse(models.Key, self.request("DELETE", _path("keys", key_id)))

    def add_destination(self, settings: models.NewDestination) -> models.Destination:
        return self._create(models.Destination, "/destinations", settings)

    def deliveries(self, destination_id: str | None = None) -> Iterator[models.Delivery]:
        return self._all(models.Delivery, "/deliveries", destination_id=destination_id)

    def resend(self, delivery_id: str) -> models.Delivery:
        return _parse(models.Delivery, self.request("POST", _path("deliveries", delivery_id, "resend")))

    def dead_letters(
        self,
        *,
        service: str | None = None,
        topic: str | None = None,
        replayed: bool | None = None,
        user_id: str | None = None,
    ) -> Iterator[models.DeadLetterSummary]:
        wanted = {"service": service, "topic": topic, "replayed": replayed, "user_id": user_id}
        return self._all(models.DeadLetterSummary, "/dead-letters", **wanted)

    def dead_letter(self, letter_id: str) -> models.StoredLetter:
        return _parse(models.StoredLetter, self.request("GET", _path("dead-letters", letter_id)))

    def replay(self, letter_id: str, corrected: bytes | None = None) -> models.Replayed:
        """Publish a dead letter again, or the JSON of a corrected event in its place. A second replay is refused."""
        path = _path("dead-letters", letter_id, "replay")
        return _parse(models.Replayed, self.request("POST", path, content=corrected, headers=_JSON))

    def discard(self, letter_id: str) -> None:
        """Delete a dead letter."""
        self.request("DELETE", _path("dead-letters", letter_id))

    def request(self, method: str, path: str, *, retry: bool = True, **options: Any) -> httpx.Response:
        """Call any route under /v1. The options are httpx's."""
        deadline, pause_s = time.monotonic() + (self._retry_s if retry else 0), 0.1
        while True:
            try:
                with self._reaching():
                    return _checked(self._http.request(method, path, **_given(options)))
            except UnavailableError:
                if time.monotonic() + pause_s > deadline:
                    raise
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, 2)

    def _publish(self, kind: type[Event], values: list[bytes]) -> models.BatchResult:
        if not (kind.topic in TOPICS and TOPICS[kind.topic].writers):
            raise InputError(f"The gateway takes no {kind.__name__} through `publish`: see the client's other methods")
        if len(values) > 1:
            response = self.request("POST", f"/{kind.topic}/batch", content=b"[%b]" % b",".join(values), headers=_JSON)
            return _parse(models.BatchResult, response)
        try:
            self.request("POST", f"/{kind.topic}", content=values[0])
        except RefusedError as error:
            if kind is RecordingStart or error.status not in (410, 413, 422):
                raise
            return models.BatchResult(accepted=0, refused=[models.Refusal(index=0, detail=str(error))])
        return models.BatchResult(accepted=1, refused=[])

    def _create(self, answer: type[M], path: str, body: BaseModel) -> M:
        return _parse(answer, self.request("POST", path, retry=False, content=body.model_dump_json(), headers=_JSON))

    def _of(self, programme: str | None, *segments: str) -> str:
        if programme is None:
            visible = self.programmes()
            likely = [each.name for each in visible if each.default or len(visible) == 1]
            if not likely:
                raise InputError("Say which of the key's programmes")
            programme = likely[0]
        return _path("programmes", programme, *segments)

    def _list(self, item: type[M], path: str) -> list[M]:
        return [item.model_validate(one) for one in self.request("GET", path).json()]

    def _all(self, item: type[M], path: str, **wanted: object) -> Iterator[M]:
        pages = TypeAdapter(models.Page[item])  # type: ignore[valid-type]
        cursor = None
        while True:
            response = self.request("GET", path, params={"limit": 1000, **wanted, "cursor": cursor})
            page = pages.validate_json(response.content, extra="ignore")
            yield from page.items
            if not (cursor := page.next_cursor):
                return

    @contextmanager
    def _streaming(self, path: str, **options: Any) -> Iterator[httpx.Response]:
        with self._reaching(), self._http.stream("GET", path, **_given(options)) as response:
            yield _checked(response)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            where = self._http.base_url.netloc.decode()
            raise UnavailableError(f"The gateway at {where} does not answer ({error or 'timed out'})") from None


def _batches(events: Iterable[Event]) -> Iterator[tuple[type[Event], list[bytes]]]:
    """Runs of one type, within the gateway's limits. A start goes alone, and a chunk so that its samples stay bytes."""
    for kind, run in groupby(events, type):
        alone = kind in (RecordingStart, SignalChunk)
        values: list[bytes] = []
        size = 0
        for event in run:
            value = event.encode()
            if values and (alone or len(values) == _BATCH_EVENTS or size + len(value) > _BATCH_BYTES):
                yield kind, values
                values, size = [], 0
            values.append(value)
            size += len(value)
        yield kind, values


def _sent_events(response: httpx.Response) -> Iterator[Event]:
    for sent in EventSource(response).iter_sse():
        if sent.event in TOPICS:
            yield TOPICS[sent.event].adapter.validate_json(sent.data, extra="ignore")
    raise UnavailableError("The gateway closed the stream: open it again, and read what was missed from the lists")


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    try:
        detail = models.Problem.model_validate_json(response.read()).detail
    except ValueError:
        detail = f"The gateway answered {response.status_code} {response.reason_phrase}"
    if response.is_server_error or response.status_code in (408, 429):
        raise UnavailableError(detail)
    raise RefusedError(response.status_code, detail)


def _parse(answer: type[M], response: httpx.Response) -> M:
    return answer.model_validate_json(response.content, extra="ignore")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"params": {name: value for name, value in options.get("params", {}).items() if value is not None}}


def _path(*segments: str) -> str:
    """Each segment stays one, whatever it holds. Proxies resolve `.` and `..` even when quoted, so those get a space.

    >>> _path("users", "../a b"), _path("users", "..")
    ('/users/%2E%2E%2Fa%20b', '/users/%2E%2E%20')
    """
    padded = (f"{segment} " if segment in DOT_SEGMENTS else segment for segment in segments)
    return "".join("/" + quote(segment, safe="").replace(".", "%2E") for segment in padded)
