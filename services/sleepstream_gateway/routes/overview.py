"""A programme at a glance, its users by risk, and a user's events as the dropout service judges them."""

import datetime as dt
import time
from typing import Annotated

from fastapi import Depends
from sqlalchemy import RowMapping

from sleepstream.api import Page
from sleepstream.api.outcomes import OutcomesReport
from sleepstream.api.overview import JudgedEvent, Overview, RiskRanks, StandingFilter, StandingPage
from sleepstream.errors import InputError
from sleepstream.events.journey import JourneyEvent
from sleepstream.programme import Programme, Programmes
from sleepstream.programme.journeys import check_event
from sleepstream.programme.types import type_name
from sleepstream.store import overview, standings, tables, users
from sleepstream.store.bound import Store
from sleepstream_gateway.access.guard import InScope, allow, guarded_router
from sleepstream_gateway.backend import TheBackend
from sleepstream_gateway.results import model_health, ranks
from sleepstream_gateway.transport.parameters import Paging, PathName

router = guarded_router("overview")


@router.get("/overview", openapi_extra=allow("clinician"))
def read_overview(backend: TheBackend, seen: InScope) -> Overview:
    """Of one programme: the one named, or else the default or the first that the key may see."""
    programme, now = _one_programme(seen), dt.datetime.now(dt.UTC)
    store = seen.within(programme.name)
    models = [
        model_health.dropout(store, programme.first_name),
        model_health.diary(store, now),
        model_health.staging(store, now),
    ]
    found = overview.figures(store, programme, model_health.unless_delayed(models, backend.watch.delays()))
    found.follow_ups_due = standings.count(store, StandingFilter(follow_up_by=now.date()), now.timestamp())
    found.not_improving = standings.count(store, StandingFilter(not_improving=True), now.timestamp())
    return found


@router.get("/outcomes", openapi_extra=allow("clinician"))
def read_outcomes(
    backend: TheBackend, store: InScope, started_from: dt.date | None = None, started_to: dt.date | None = None
) -> OutcomesReport:
    """Of one programme, chosen as for the overview. Both dates are included, and are in UTC."""
    if started_from and started_to and started_to < started_from:
        raise InputError("started_to: this lies before the first day")
    return backend.outcomes(_one_programme(store), started_from, started_to)


def _one_programme(store: Store) -> Programme:
    for programme in (store.programmes.default, *store.programmes):
        if store.scope.holds(programme.name):
            return programme
    raise InputError("programme: none of your programmes is in service")


@router.get("/standings", openapi_extra=allow("clinician"))
def list_standings(store: InScope, wanted: Annotated[StandingFilter, Depends()], window: Paging) -> StandingPage:
    """Users with their current risk, once for each of their programmes."""
    return standings.listed(store, wanted, window, time.time())


@router.get("/risk-ranks", openapi_extra=allow("clinician"))
def list_risk_ranks(store: InScope) -> list[RiskRanks]:
    """For each programme whose dropout model has learnt from under 5,000 examples, and that has ten active users."""
    found = (ranks.of_new_model(store, each) for each in store.programmes if store.scope.holds(each.name))
    return list(filter(None, found))


@router.get("/users/{user_id}/timeline", openapi_extra=allow("clinician"))
def read_timeline(store: InScope, user_id: PathName, window: Paging) -> Page[JudgedEvent]:
    """The user's journey events, newest first. Some that came straight through Kafka may be unusable."""
    wanted = users.Selection(user_id, newest_first=True)
    rows = users.events(store, tables.journey_events, wanted, window, dt.datetime.now(dt.UTC))
    return Page(items=[_judged(row, store.programmes) for row in rows.items], next_cursor=rows.next_cursor)


def _judged(row: RowMapping, programmes: Programmes) -> JudgedEvent:
    event, refusal = JourneyEvent.model_validate_json(row["body"], extra="ignore"), None
    event.programme = row["programme"]
    try:
        check_event(event, programmes[row["programme"]], time.time())
    except InputError as error:
        refusal = str(error)
    return JudgedEvent(event=event, type=type_name(event.type), refusal=refusal)
