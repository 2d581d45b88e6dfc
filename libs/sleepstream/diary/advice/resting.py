"""When something that a user was told may be said again."""

from collections.abc import Mapping

from sleepstream.programme.advice import MAX_REST_DAYS

# What is said no more often than the longest rest allows has been said only once within this.
_REMEMBERED_DAYS = 2 * MAX_REST_DAYS
# Warnings and prescriptions come back at least weekly.
MAX_ESSENTIAL_REST_DAYS = 7
# The record is cut to the first number of nights whenever it passes the second.
_KEPT_NIGHTS, _MOST_NIGHTS = 80, 96

Given = dict[int, str]
"""The ids of each night's advice and referrals, with spaces between."""


def days_given(given: Mapping[int, str], day: int) -> dict[str, list[int]]:
    """By id, the recent days before this one on which it was given."""
    found: dict[str, list[int]] = {}
    first = day - _REMEMBERED_DAYS
    for past, ids in given.items():
        if first <= past < day:
            for name in ids.split():
                found.setdefault(name, []).append(past)
    return found


def has_rested(days: list[int], day: int, first_rest: int, longest_rest: int) -> bool:
    """Each rest is twice as long as the one before.

    >>> [has_rested([0, 4], day, 3, 28) for day in (10, 11)], has_rested([0, 4, 11], 19, 3, 7)
    ([False, True], True)
    """
    if not days:
        return True
    rest = day - max(days)
    return rest > first_rest and (rest > longest_rest or rest > first_rest << len(days) - 1)


def note_given(given: Given, day: int, ids: str) -> bool:
    """Returns whether this night had other advice before."""
    before = given.pop(day, "")
    if ids:
        given[day] = ids
        if len(given) > _MOST_NIGHTS:
            for other in sorted(given, key=lambda other: abs(other - day))[_KEPT_NIGHTS:]:
                del given[other]
    return ids != before
