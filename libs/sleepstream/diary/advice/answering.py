"""From journey events, own questions and comments to a user's log of answers, and to the rules that they trigger."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sleepstream.diary.advice import answer_log
from sleepstream.diary.advice.answer_log import Answer, Log
from sleepstream.diary.advice.care import Care
from sleepstream.diary.advice.safety import Trigger, day_of, is_recent
from sleepstream.events.base import derive_id
from sleepstream.events.diary import DiaryEntry
from sleepstream.events.journey import JourneyEvent
from sleepstream.programme import Programme
from sleepstream.programme.answers import NOTHING, Reading
from sleepstream.programme.questionnaires import Value, number_in, spelling_of

# An answer dated further ahead counts from its arrival, or its referral would wait for that date.
_MAX_LEAD_S = 3600
_KEPT_SPELLINGS, _KEPT_TRIGGERED = 20, 32
_COMMENT = "a comment"
_DRINKS_WITH_MEDICATION = "drinks_with_medication"


class Statement(NamedTuple):
    """Something that a user has said, and that one of their programmes may take for an answer."""

    heading: Answer
    """The answer to be logged, so far with only its time and key."""
    name: str
    """The type of a journey event, or the name of a question."""
    value: Value


def statements_in(event: JourneyEvent | DiaryEntry, programmes: Sequence[Programme], at: float) -> list[Statement]:
    """The answers and comments in an event that one of these programmes may read. Most events hold none."""
    said: list[tuple[str, Value]]
    if isinstance(event, JourneyEvent):
        said = [(event.type, event.value)]
    else:
        said = [
            (name, value if isinstance(value, str) else float(value)) for name, value in (event.answers or {}).items()
        ]
        said += [(_COMMENT, text) for text in (event.comments, event.medication) if text]
        # Only a person can tell whether the medication is a sedative.
        medicated = event.medication and any(each.safety.is_positive(event.medication) for each in programmes)
        if medicated and event.alcohol_drinks and not event.sleeping_pills:
            said.append((_DRINKS_WITH_MEDICATION, event.alcohol_drinks))
    return [
        Statement(_heading(event, name, value, at), name, value)
        for name, value in said
        if any(each.answers.may_read(name) or each.answers.read(name, value) != NOTHING for each in programmes)
    ]


def _heading(event: JourneyEvent | DiaryEntry, name: str, value: Value, at: float) -> Answer:
    """Apps reuse ids and times, so only an answer that repeats another in everything is the same answer."""
    if isinstance(event, DiaryEntry):
        day, key = event.date.toordinal(), derive_id(event.date, name, value)
        return Answer(day if day <= day_of(at) + 1 else int(day_of(at)), at, key[:16])
    moment = event.timestamp.timestamp()
    day, when = (event.timestamp.toordinal(), moment) if moment <= at + _MAX_LEAD_S else (int(day_of(at)), at)
    return Answer(day, when, derive_id(event.id, moment, name, value)[:16], retracted=bool(event.retracted))


def take(care: Care, statement: Statement, programmes: Sequence[Programme], at: float) -> list[Trigger]:
    """Add a statement to the user's log, or take it back. A repeat triggers nothing that the first did not."""
    (heading, name, value), spelling = statement, spelling_of(statement.name)
    named = next(filter(None, (programme.answers.mention(name) for programme in programmes)), None)
    triggers: list[Trigger] = []
    if named and named.numbers_items and spelling not in care.item_spellings:
        care.item_spellings = (*care.item_spellings, spelling)[-_KEPT_SPELLINGS:]
        for earlier in care.answers:
            if earlier.if_item and spelling_of(earlier.if_item[0]) == spelling:
                again = Answer(earlier.day, earlier.at, earlier.key, retracted=earlier.retracted)
                triggers += take(care, Statement(again, *earlier.if_item), programmes, at)
    as_item = spelling in care.item_spellings
    readings = [programme.answers.read(name, value, as_item=as_item) for programme in programmes]
    if named and named.or_item and not as_item:
        if isinstance(value, str):
            value = (number_in(value) or math.inf) if programmes[0].safety.is_positive(value) else None
        heading = replace(heading, if_item=(name, value))
    return triggers + _log(care, heading, name, readings, programmes, at)


def _log(
    care: Care, heading: Answer, name: str, readings: Sequence[Reading], programmes: Sequence[Programme], at: float
) -> list[Trigger]:
    if not heading.if_item and all(reading == NOTHING for reading in readings):
        return []
    before = care.answers
    known = next((each for each in before if each.key == heading.key), None)
    scored, scoring = max(zip(readings, programmes, strict=True), key=lambda each: each[0].score is not None)
    rules = tuple(dict.fromkeys(rule for reading in readings for rule in reading.rules))
    answer = replace(heading, rules=rules, questionnaire=scored.questionnaire, item=scored.item, score=scored.score)
    if known:  # One that was dated ahead keeps the time of its first arrival.
        answer = replace(answer, day=known.day, at=known.at, retracted=known.retracted or answer.retracted)
    if heading.retracted:  # An answer without a key is known by its time.
        before = tuple(each for each in before if each.key or each.at != heading.at)
    log = answer_log.with_answer(before, answer)
    if answer.item:
        log = answer_log.with_sum(log, answer, scoring)
    if answer.questionnaire:
        log = answer_log.with_score_rules(log, answer.questionnaire, programmes)
    care.answers = answer_log.pruned(log, answer.day)

    triggers: list[Trigger] = []
    for reading, programme in zip(readings, programmes, strict=True):
        # A retraction leaves an alert to a person, so it makes no difference which of the two comes first.
        found = [] if heading.retracted else list(_own_triggers(before, answer, name, reading, programme))
        found = [trigger for trigger in found if _mark(trigger) not in care.triggered]
        care.triggered = (*care.triggered, *map(_mark, found))[-_KEPT_TRIGGERED:]
        by_scores = _new_score_triggers(before, log, answer.questionnaire, programme)
        found += (trigger for trigger in by_scores if trigger.rule not in reading.rules)
        triggers += (each if is_recent(programme.safety, each.day, at) else _as_old(each) for each in found)
    return [trigger for trigger in triggers if trigger.rule in trigger.programme.safety.rules]


def _mark(trigger: Trigger) -> str:
    return derive_id(trigger.programme.first_name, trigger.rule, trigger.occasion)[:12]


def _own_triggers(before: Log, answer: Answer, name: str, reading: Reading, programme: Programme) -> Iterator[Trigger]:
    for rule_name in reading.rules:
        rule = programme.safety.answers[rule_name]
        goes_on = not rule.every_answer and any(
            rule_name in other.fired and abs(answer.day - other.day) < rule.referral_days for other in before
        )
        yield Trigger(programme, rule_name, answer.day, answer.key, f"in {name}", goes_on)
    if reading.doubt:
        yield Trigger(programme, reading.doubt, answer.day, answer.key, name, goes_on=True)


def _new_score_triggers(before: Log, after: Log, name: str, programme: Programme) -> Iterator[Trigger]:
    """A late first score can show that a later one was worse, so all are judged again."""
    earlier = {answer.key: rules for answer, rules in answer_log.rules_on_scores(before, name, programme)}
    scores = list(answer_log.rules_on_scores(after, name, programme))
    for place, (answer, rules) in enumerate(scores):
        so_far = [each.score or 0 for each, _ in scores[: place + 1]]
        detail = f"{name} {so_far[-1]:g}" + (f", at first {so_far[0]:g}" if place else "")
        if (best := programme.questionnaires[name].best(so_far)) not in (so_far[0], so_far[-1]):
            detail += f", at best {best:g}"
        for rule in rules:
            if rule not in earlier.get(answer.key, ()):
                yield Trigger(
                    programme, rule, answer.day, answer.key, detail, place > 0 and rule in scores[place - 1][1]
                )


def _as_old(trigger: Trigger) -> Trigger:
    rule = trigger.programme.safety.rules.get(trigger.rule)
    return trigger._replace(rule="old_answers", detail=trigger.reason(rule), goes_on=True) if rule else trigger
