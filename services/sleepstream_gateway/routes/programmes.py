"""Programmes and their history, their outages and dropout models, and users' journeys."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, HTTPException
from pydantic import ValidationError

from sleepstream.api import Page
from sleepstream.api.programmes import (
    Applied,
    ChosenModel,
    DeclaredOutage,
    DropoutModel,
    NewOutage,
    ProgrammeEdit,
    ProgrammeFiles,
    ProgrammeRules,
    ProgrammeSummary,
    UserJourney,
)
from sleepstream.dropout.features.clock import Clock
from sleepstream.errors import InputError
from sleepstream.events.base import explain
from sleepstream.events.journey import LearnerInput, ModelChoice, Outage, dropout_model_name
from sleepstream.events.platform import ModelPublished
from sleepstream.events.programmes import UNNAMED
from sleepstream.programme import Programme, editing
from sleepstream.store import journeys, models, programmes, standings
from sleepstream.store.bound import Store
from sleepstream.store.errors import ConflictError, NotFoundError
from sleepstream.store.paging import Window
from sleepstream_gateway.access.guard import InScope, TheStore, allow, guarded_router, own_user
from sleepstream_gateway.backend import Backend, TheBackend
from sleepstream_gateway.results.journeys import journeys_in
from sleepstream_gateway.transport.parameters import Paging, PathName

# The learner answers at its next tick.
LEARNER_WAIT_S = 20
POLL_INTERVAL_S = 0.1
MAX_FILES_BYTES = 4 * 2**20

STAFF = allow("clinician")

router = guarded_router("programmes")


async def _named(store: TheStore, programme: PathName) -> Programme:
    if (found := store.programmes.find(programme)) and store.scope.holds(found.name):
        return found
    raise NotFoundError("There is no such programme")


Named = Annotated[Programme, Depends(_named)]


@router.get("/programmes", openapi_extra=allow("publisher", "clinician", "scorer"))
async def list_programmes(store: TheStore) -> list[ProgrammeSummary]:
    """Those that the key may see."""
    return [_summary(store, each) for each in store.programmes if store.scope.holds(each.name)]


@router.post("/programmes", openapi_extra=allow(body_bytes=MAX_FILES_BYTES))
async def apply_programmes(backend: TheBackend, store: TheStore, wanted: ProgrammeFiles) -> Applied:
    """Check programme files, and put them into service. Every event that is published afterwards finds them there."""
    await backend.editor.wait_until_started()
    applied = await backend.editor.apply(wanted.files, store.principal.name, dry_run=wanted.dry_run)
    versions = ", ".join(f"{edit.programme} {edit.version}" for edit in applied.edits)
    store.detail = "only checked" if wanted.dry_run else versions or "no change"
    return applied


@router.get("/programmes/{programme}", openapi_extra=STAFF)
async def read_programme(store: TheStore, programme: Named) -> ProgrammeRules:
    """The rules that are in force."""
    former = [name for name in programme.lineage.former_names if name not in (UNNAMED, programme.name)]
    settings = programme.model_dump(mode="json", exclude={"default", "renamed_from"})
    return ProgrammeRules(**dict(_summary(store, programme)), former_names=former, settings=settings)


@router.get("/programmes/{programme}/history", openapi_extra=STAFF)
def read_programme_history(store: TheStore, programme: Named) -> list[ProgrammeEdit]:
    """What each version changed, newest first."""
    records = programmes.history(store)
    edits = (edit for pair in zip([None, *records], records, strict=False) for edit in editing.edits(*pair))
    return [edit for edit in edits if edit.programme in programme.names][::-1]


@router.get("/users/{user_id}/journeys", openapi_extra=allow("publisher", "clinician"))
def list_journeys(store: InScope, user_id: PathName) -> list[UserJourney]:
    """A user's progress, which their own device may read too. Each `enrolled` event starts a journey. Oldest first.

    Of outages, the status allows for declared ones only.
    """
    own_user(store.principal, user_id)
    found: list[UserJourney] = []
    for name, events in journeys.history(store, user_id).items():
        # Else one programme's back end could read another's journeys, through a device key for a user of both.
        closed = store.principal.kind == "device" and not store.scope.holds(name)
        if not closed and (programme := store.programmes.find(name)):
            outages = _outages(_in_service(store, programme))
            clock = Clock(programme, [(outage.start.timestamp(), outage.end.timestamp()) for outage in outages])
            found += journeys_in(events, standings.latest_score(store, user_id, name), clock, time.time())
    return sorted(found, key=lambda journey: journey.started_at)


@router.get("/programmes/{programme}/outages", openapi_extra=STAFF)
def list_outages(store: TheStore, programme: Named) -> list[DeclaredOutage]:
    """The declared outages and holidays that are in force, by their start."""
    return _outages(_in_service(store, programme))


@router.post("/programmes/{programme}/outages", status_code=201)
async def declare_outage(backend: TheBackend, store: TheStore, programme: Named, wanted: NewOutage) -> DeclaredOutage:
    """Its time counts neither as silence nor towards dropping out. Answers once the learner has taken it."""
    try:
        outage = Outage(**dict(wanted))
    except ValidationError as error:
        raise InputError(explain(error)) from None
    for other in await asyncio.to_thread(list_outages, store, programme):
        if other.name == wanted.name and other.start != wanted.start and other.end != wanted.end:
            raise ConflictError("name: another outage has that name. Choose a new name, or take that outage back first")
    declared, store.detail = DeclaredOutage(**dict(wanted)), f"{wanted.name} in {programme.name}"
    await _tell_learner(backend, store, programme, outage, lambda model: declared in _outages(model))
    return declared


@router.delete("/programmes/{programme}/outages/{name}", status_code=204)
async def cancel_outage(backend: TheBackend, store: TheStore, programme: Named, name: PathName) -> None:
    known = {outage.name: outage for outage in await asyncio.to_thread(list_outages, store, programme)}
    if name not in known:
        raise NotFoundError("There is no outage of that name")
    store.detail = f"{name} in {programme.name}"
    cancellation = Outage(**dict(known[name]), cancelled=True)
    await _tell_learner(backend, store, programme, cancellation, lambda model: known[name] not in _outages(model))


@router.get("/programmes/{programme}/dropout-models", openapi_extra=STAFF)
def list_dropout_models(store: TheStore, programme: Named, window: Paging) -> Page[DropoutModel]:
    """The one in service first, and then those before it."""
    versions, next_cursor = models.versions(store, dropout_model_name(programme.first_name), window)
    items = [
        DropoutModel.model_validate(
            model.figures
            | model.model_dump(include={"version", "simulated"})
            | {"published_at": at, "in_service": not place and not window.cursor}
        )
        for place, (model, at) in enumerate(versions)
    ]
    return Page(items=items, next_cursor=next_cursor)


@router.post("/programmes/{programme}/dropout-rollback")
async def roll_back_dropout_model(
    backend: TheBackend, store: TheStore, programme: Named, chosen: ChosenModel
) -> DropoutModel:
    """Serve an earlier model until the rollback is ended. The learner goes on learning meanwhile."""
    name = dropout_model_name(programme.first_name)
    current = await asyncio.to_thread(_in_service, store, programme)
    if chosen.version:
        earlier = await asyncio.to_thread(models.latest, store, name, chosen.version)
    else:
        earlier = current and await asyncio.to_thread(models.before, store, name, current.version)
    if not earlier or not current:
        raise NotFoundError("version: there is no such model" if chosen.version else "There is no earlier model")
    if earlier.simulated and not current.simulated:
        raise ConflictError("That model learnt from simulated users")
    await _tell_learner(
        backend,
        store,
        programme,
        ModelChoice(payload=earlier.payload),
        lambda model: model.version == earlier.version and bool(model.figures.get("rolled_back")),
    )
    return await _served(store, programme)


@router.delete("/programmes/{programme}/dropout-rollback")
async def end_dropout_rollback(backend: TheBackend, store: TheStore, programme: Named) -> DropoutModel:
    """Serve the learner's latest model again."""
    await _tell_learner(backend, store, programme, ModelChoice(), lambda model: not model.figures.get("rolled_back"))
    return await _served(store, programme)


async def _served(store: Store, programme: Programme) -> DropoutModel:
    return (await asyncio.to_thread(list_dropout_models, store, programme, Window(1))).items[0]


async def _tell_learner(
    backend: Backend, store: Store, programme: Programme, event: LearnerInput, shows: Callable[[ModelPublished], bool]
) -> None:
    """Publish the event, and wait for a record of the learner's that shows it."""
    event.programme, store.detail = programme.name, store.detail or programme.name
    await backend.publisher.publish([event])
    deadline = time.monotonic() + LEARNER_WAIT_S
    while not ((model := await asyncio.to_thread(_in_service, store, programme)) and shows(model)):
        if time.monotonic() > deadline:
            raise HTTPException(
                503,
                "Kafka has the request, but the learner has not confirmed it. If the learner is running, "
                "look for its reason among the dead letters; otherwise the request holds once it is back",
            )
        await asyncio.sleep(POLL_INTERVAL_S)


def _summary(store: Store, programme: Programme) -> ProgrammeSummary:
    return ProgrammeSummary(
        name=programme.name,
        default=programme is store.programmes.default,
        modules=programme.modules,
        dropout_after_days=programme.dropout_after_days,
        version=programme.lineage.version,
    )


def _in_service(store: Store, programme: Programme) -> ModelPublished | None:
    return models.latest(store, dropout_model_name(programme.first_name))


def _outages(model: ModelPublished | None) -> list[DeclaredOutage]:
    listed = model.figures.get("outages") if model else None
    outages = map(DeclaredOutage.model_validate, listed if isinstance(listed, list) else [])
    return sorted(outages, key=lambda outage: outage.start)
