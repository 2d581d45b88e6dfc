"""Where each user stands now. It is kept beside their scores, so that a list need not read every score."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    RowMapping,
    Subquery,
    bindparam,
    case,
    cast,
    exists,
    func,
    null,
    or_,
    select,
    true,
    union_all,
    update,
)

from sleepstream.api.overview import Standing, StandingFilter, StandingPage
from sleepstream.events.journey import DropoutScore
from sleepstream.programme.journeys import EARLIEST
from sleepstream.store import caseloads, keys
from sleepstream.store.bound import Store
from sleepstream.store.bulk import among, upsert
from sleepstream.store.paging import Query, Window, page
from sleepstream.store.searching import found_in
from sleepstream.store.tables import api_keys, cases, dropout_scores, enrolments, journey_events, recordings, standings

# Those who are still to be helped come first, and an active user's urgency is their risk.
URGENCY = {"unscored": -1.0, "dropped_out": -2.0, "withdrew": -3.0, "finished": -4.0}
_LATEST = select(standings.c.started_at, dropout_scores.c.body).where(
    *(standings.c[name] == bindparam(name) for name in ("user_id", "programme")),
    *(dropout_scores.c[name] == standings.c[name] for name in ("user_id", "at")),
    dropout_scores.c.id == standings.c.score_id,
)


def note_scores(connection: Connection, scores: Sequence[DropoutScore]) -> None:
    in_order = sorted(scores, key=lambda score: (score.timestamp, score.revision, score.module))
    rows = [
        {
            "user_id": user_id,
            "programme": programme,
            "at": score.timestamp.timestamp(),
            "score_id": score.score_id,
            "status": score.status,
            "module": score.module,
            "risk": score.risk,
            "urgency": URGENCY.get(score.status, score.risk),
        }
        for (user_id, programme), score in {(each.user_id, each.programme): each for each in in_order}.items()
    ]
    upsert(connection, standings, rows, newer="at")
    note_starts(connection, {score.user_id for score in scores})


def note_starts(connection: Connection, user_ids: Collection[str]) -> None:
    """Scores alone would not do: an event that comes late is scored as of the user's newest."""
    own = standings.c
    scored, acted = (
        select(func.min(table.c.at))
        .where(table.c.user_id == own.user_id, table.c.programme == own.programme, table.c.at >= EARLIEST)
        .scalar_subquery()
        for table in (dropout_scores, journey_events)
    )
    first = case((acted < scored, acted), else_=scored)
    changed = among(connection, own.user_id, user_ids), own.started_at != first
    connection.execute(update(standings).where(*changed).values(started_at=first))


def listed(store: Store, wanted: StandingFilter, window: Window, now: float) -> StandingPage:
    query = _selected(store, wanted, now)
    users = query.selected_columns
    key: list[Any] = [*([users.urgency] if wanted.sort == "risk" else []), users.user_id, users.programme]
    rows = page(store, query, key, window, descending=wanted.sort == "risk")
    with store.connect() as connection:
        items = [_standing(connection, row) for row in rows.items]
    return StandingPage(items=items, next_cursor=rows.next_cursor, total=count(store, wanted, now))


def count(store: Store, wanted: StandingFilter, now: float) -> int:
    with store.connect() as connection:
        return connection.execute(
            select(func.count()).select_from(_selected(store, wanted, now).subquery())
        ).scalar_one()


def active_risks(store: Store, programme: str) -> list[float]:
    users = _matching(StandingFilter(status="active"), standings.c.programme == programme)
    with store.connect() as connection:
        return list(connection.scalars(select(users.c.urgency)))


def of_user(store: Store, user_id: str, now: float) -> list[Standing]:
    """One for each of the user's programmes, as the list has them."""
    query = _selected(store, StandingFilter(), now)
    users = query.selected_columns
    with store.connect() as connection:
        rows = connection.execute(query.where(users.user_id == user_id).order_by(users.programme)).mappings().all()
        return [_standing(connection, row) for row in rows]


def latest_score(store: Store, user_id: str, programme: str) -> DropoutScore | None:
    with store.connect() as connection:
        found = connection.execute(_LATEST, {"user_id": user_id, "programme": programme}).first()
    return DropoutScore.model_validate_json(found.body, extra="ignore") if found else None


def _selected(store: Store, wanted: StandingFilter, now: float) -> Query:
    stalled = [caseloads.not_improving(programme, now) for programme in store.programmes if wanted.not_improving]
    users, own = _matching(wanted, or_(*stalled) if stalled else true()), cases.c
    still_here = own.assignee.in_(select(api_keys.c.name).where(keys.COLLEAGUES))
    assignee = case((still_here, own.assignee))
    query = select(users, assignee.label("assignee"), own.follow_up).outerjoin_from(
        users, cases, (own.user_id == users.c.user_id) & (own.programme == users.c.programme)
    )
    if wanted.assignee:
        query = query.where(assignee == wanted.assignee)
    if wanted.unassigned:
        query = query.where(assignee.is_(None))
    if wanted.follow_up_by:
        query = query.where(own.follow_up <= wanted.follow_up_by.isoformat())
    return query


def _matching(wanted: StandingFilter, condition: ColumnElement[bool]) -> Subquery:
    own, left = standings.c, enrolments.alias().c
    equal = wanted.model_dump(include={"status", "module"}, exclude_none=True)
    scored = select(own.user_id, own.programme, own.urgency, own.at).where(
        ~exists().where(*(left[name] == own[name] for name in ("user_id", "programme")), left.ended_at.is_not(None)),
        found_in(wanted.search, own.user_id),
        condition,
        *(own[name] == value for name, value in equal.items()),
        *([own.risk >= wanted.min_risk] if wanted.min_risk else []),
    )
    if wanted.not_improving or wanted.min_risk or wanted.module is not None or wanted.status not in (None, "unscored"):
        return scored.subquery()
    member, owner = enrolments.c, recordings.c.user_id
    has_score = exists().where(own.user_id == member.user_id, own.programme == member.programme)
    enrolled = _unscored(member.user_id, member.programme, wanted).where(~has_score, member.ended_at.is_(None))
    elsewhere = exists().where(member.user_id == owner) | exists().where(own.user_id == owner)
    only_recorded = _unscored(owner, recordings.c.programme, wanted).where(owner.is_not(None), ~elsewhere)
    return union_all(scored, enrolled, only_recorded).subquery()


def _unscored(user_id: ColumnElement[Any], programme: ColumnElement[Any], wanted: StandingFilter) -> Query:
    fixed = cast(URGENCY["unscored"], Double), cast(null(), Double)
    return select(user_id, programme, *fixed).where(found_in(wanted.search, user_id)).distinct()


def _standing(connection: Connection, row: RowMapping) -> Standing:
    whose = {name: row[name] for name in ("user_id", "programme", "assignee", "follow_up")}
    found = row["at"] is not None and connection.execute(_LATEST, dict(row)).first()
    if not found:
        unknown = dict.fromkeys(("risk", "module", "model", "started_at", "scored_at"))
        return Standing.model_validate(whose | unknown | {"status": "unscored", "reasons": [], "simulated": False})
    score = DropoutScore.model_validate_json(found.body, extra="ignore")
    return Standing.model_validate(dict(score) | whose | {"started_at": found.started_at, "scored_at": score.timestamp})
