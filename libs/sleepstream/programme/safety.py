"""The `[safety]` section: what is for a person, and not for advice."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from sleepstream.events.base import Name
from sleepstream.events.therapy import ItemId, Urgency
from sleepstream.programme.conditions import Condition, check_condition
from sleepstream.programme.questionnaires import SCORE_WORDS, Value, number_in
from sleepstream.programme.section import Days, Section
from sleepstream.programme.wording import Sentence, Worded, language_tag, over_shipped, words_of

MAX_SPAN_DAYS = 7

Review = Literal["unreadable_answer", "undeclared_questionnaire", "old_answers", "unwatched_window"]
Phrases = Annotated[tuple[Annotated[str, StringConstraints(max_length=128, pattern=r"\w")], ...], Field(max_length=500)]


def _plain(name: str) -> str:
    """
    >>> _plain("ESS_total"), _plain("PHQ-9 item 9")
    ('ess', 'phq9item9')
    """
    return "".join(word for word in words_of(name).split() if word not in SCORE_WORDS) or name


def _any_of(phrases: Iterable[str]) -> re.Pattern[str]:
    """Finds a phrase in the `words_of` a text. A closing `*` stands for any ending."""
    # Scripts that set no spaces between words come after U+0DFF. Their own range would be slow to compile.
    edge = r"(?:\b|(?<=[^\0-\u0dff])|(?=[^\0-\u0dff]))"
    each = [words_of(phrase).replace(" ", " ?") + (r"\w*" if phrase.endswith("*") else "") for phrase in phrases]
    return re.compile(f"{edge}(?:{'|'.join(filter(None, each)) or '(?!)'}){edge}")


class Rule(Worded):
    text: Annotated[str, StringConstraints(max_length=2000)] = ""
    """The referral that the user gets. Without one, only the team is told."""
    reason: Sentence
    """What the alert tells the care team."""
    urgency: Urgency = 2
    """3 is for now, 2 for today and 1 for soon."""
    replaces_advice: bool = False
    """While it holds, the user gets the referral each day and nothing else. Otherwise it comes beside advice."""
    pauses_window: bool = False
    """Sleep restriction stops until a clinician resumes it."""


class DiaryRule(Rule):
    when: Condition = ()
    """A condition on one night."""
    nights: Annotated[int, Field(ge=1)] = 1
    """It fires once `when` has held on this many nights..."""
    within_days: Annotated[int, Field(ge=1, le=MAX_SPAN_DAYS)] = MAX_SPAN_DAYS
    """...of this many days..."""
    over_share: Annotated[float, Field(ge=0, lt=1)] = 0
    """...and on more than this share of the nights reported in them..."""
    week: Condition = ()
    """...and this holds of the user and their last seven days."""
    quiet_days: Annotated[int, Field(ge=0, le=60)] = 0
    """After its alert was resolved, further nights raise no new one for this long."""
    covered_by: tuple[ItemId, ...] = ()
    """Diary rules whose alerts say the same, so that this one then raises none."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.when or self.week):
            raise ValueError("a rule on the diary needs `when` or `week`")
        if self.nights > self.within_days:
            raise ValueError("`nights` is over `within_days`, so the rule would never fire")
        return self


class AnswerRule(Rule):
    types: Annotated[tuple[Name, ...], Field(max_length=100)] = ()
    """The journey events or the diary's own questions that carry the answer."""
    type_pattern: re.Pattern[str] | None = None
    """Matches further types whole, as their words and numbers in lower case with a space between."""
    above: float = 0
    harmless: Phrases = ()
    """Answers that do not fire it, besides those of `Safety`."""
    needs_value: bool = True
    """If false, an event of one of the `types` fires it even without a value."""
    when: Condition = ()
    """A condition on the scores of questionnaires."""
    phrases: Phrases = ()
    """It fires on any of these in a comment..."""
    except_phrases: Phrases = ()
    """...once these have been taken out of it."""
    referral_days: Days = 14
    every_answer: bool = True
    """If false, an answer raises no second alert while that of one in the `referral_days` before is open."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.types or self.type_pattern or self.when or self.phrases):
            raise ValueError("a rule on answers needs `types`, `when` or `phrases`")
        return self

    def reads(self, event_type: str) -> bool:
        if _plain(event_type) in map(_plain, self.types):
            return True
        return bool(self.type_pattern and self.type_pattern.fullmatch(words_of(event_type)))

    def resembles(self, event_type: str) -> bool:
        """Whether one of its types or phrases is a part of this type."""
        words = words_of(event_type)
        return bool(_any_of(self.types).search(words)) or self.finds(words)

    def finds(self, words: str) -> bool:
        """Whether the `words_of` a text hold one of its phrases."""
        wanted, excepted = self._phrases
        return bool(wanted.search(words) and wanted.search(excepted.sub("|", words)))

    @cached_property
    def _phrases(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return _any_of(self.phrases), _any_of(self.except_phrases)


class Safety(Section):
    recent_days: Days = 14
    """A night that is older than this when it arrives raises no alert, and an answer only `old_answers`."""
    languages: Annotated[tuple[Annotated[str, AfterValidator(language_tag)], ...], Field(max_length=100)] = ()
    """The languages that the programme's users read, besides that of `text`."""
    harmless: Phrases = ()
    """Answers in words that fire no rule. All other words do, since a missed answer costs more than a false alarm."""
    not_answers: Phrases = ()
    """A type that holds one of these carries no answer. If it is named after a risk, it must be listed whole."""
    other_questionnaires: Phrases = ()
    """Names of those that ask about risk and are not scored here."""
    diary: Annotated[dict[ItemId, DiaryRule], Field(max_length=100)] = Field(default_factory=dict)
    answers: Annotated[dict[ItemId, AnswerRule], Field(max_length=100)] = Field(default_factory=dict)
    review: dict[Review, Rule] = Field(default_factory=dict)
    """For what software cannot judge."""

    @model_validator(mode="before")
    @classmethod
    def _start_from_shipped(cls, given: Any) -> Any:
        merged = over_shipped("safety", given)
        if isinstance(given, Mapping) and all(isinstance(merged[kind], Mapping) for kind in ("diary", "answers")):
            # A programme's own rule takes the place of a shipped one of the other kind with its name.
            for kind, other in ("diary", "answers"), ("answers", "diary"):
                taken = given.get(other, {}).keys() - given.get(kind, {}).keys()
                merged[kind] = {name: rule for name, rule in merged[kind].items() if name not in taken}
        return merged

    def check(self, of_night: Collection[str], of_user: Collection[str], scores: Collection[str]) -> None:
        """Raise `ValueError` unless all that its rules read is among these measures."""
        for name, rule in self.diary.items():
            check_condition(f"safety.diary.{name}.when", rule.when, of_night)
            check_condition(f"safety.diary.{name}.week", rule.week, of_user)
            if name in self.answers:
                raise ValueError(f"safety.diary.{name}: a rule under `answers` has that name")
            if unknown := set(rule.covered_by) - (self.diary.keys() - {name}):
                raise ValueError(f"safety.diary.{name}.covered_by: '{min(unknown)}' is no other rule on the diary")
        for name, answer_rule in self.answers.items():
            check_condition(f"safety.answers.{name}.when", answer_rule.when, scores)

    @cached_property
    def rules(self) -> dict[str, Rule]:
        """All rules that are in force, by name."""
        every: list[tuple[str, Rule]] = [*self.review.items(), *self.answers.items(), *self.diary.items()]
        return {name: rule for name, rule in every if rule.enabled}

    @cached_property
    def answer_rules(self) -> dict[str, AnswerRule]:
        """The rules on answers that are in force, by name."""
        return {name: rule for name, rule in self.answers.items() if rule.enabled}

    def is_no_answer(self, event_type: str) -> bool:
        return bool(_any_of(self.not_answers).search(words_of(event_type)))

    def is_listed_as_no_answer(self, event_type: str) -> bool:
        return words_of(event_type) in map(words_of, self.not_answers)

    def names_other_questionnaire(self, event_type: str) -> bool:
        return bool(_any_of(self.other_questionnaires).search(words_of(event_type)))

    def is_positive(self, value: Value, rule: AnswerRule | None = None, coded_from: int = 0) -> bool:
        """Whether an answer fires a rule. Without a rule, whether it says anything but "no".

        >>> [Safety().is_positive(value) for value in (1, "2", "Several days", "+", -1)]
        [True, True, True, True, True]
        >>> [Safety().is_positive(value) for value in (0, "0", "Not at all", "Not at all (1)", "0 - Gar nicht", None)]
        [False, False, False, False, False, False]
        """
        if isinstance(value, str):
            harmless = self._harmless.union(map(words_of, rule.harmless)) if rule else self._harmless
            words = words_of(value)
            if not value.strip() or words in harmless or re.sub(r"^\d+ | \d+$", "", words, count=1) in harmless:
                return False
            if not re.match(r"\s*-?\d", value) or (value := number_in(value)) is None:
                return True
        if value is None:
            return False
        # A number under the scale cannot be read, and so counts where any answer but the lowest does.
        above = rule.above if rule else 0
        return value - coded_from > above or (value < coded_from and above == 0)

    @cached_property
    def _harmless(self) -> frozenset[str]:
        return frozenset(map(words_of, self.harmless))
