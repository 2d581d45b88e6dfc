"""A risk's top reasons in plain words. They travel in webhooks, so they give counts and silences but no answers."""

from collections.abc import Callable, Sequence

import numpy as np

from sleepstream.dropout import inputs
from sleepstream.dropout.features import Features, Floats
from sleepstream.dropout.insomnia import DERIVED_SERIES, DIARY
from sleepstream.dropout.programme import EventType, Programme

_MOST = 3
_LEAST_EFFECT = 0.1  # In log odds.
_LEAST_DAYS = 2

# The wording for users above their peers, and for those below.
_JOURNEY_WORDS = {
    "days_enrolled": ("behind the usual pace", "ahead of the usual pace"),
    "last_module_days": ("took longer than most over the last module", "was quicker than most over the last module"),
    "mean_module_days": ("behind the usual pace", "ahead of the usual pace"),
    "modules_skipped": ("has skipped a module", "has skipped fewer modules than most"),
    "contact_days": ("active on more days than most", "active on fewer days than most"),
    "days_since_contact_sum": ("longer breaks than most", "shorter breaks than most"),
    "days_without_diary": ("more days without a diary than most", "fewer days without a diary than most"),
    "modules_with_less_sleep": ("diary answers resemble those of users who left",) * 2,
    "hour_of_last_contact": ("active at a time of day typical of users who left",) * 2,
}


class Explainer:
    """Adds up the effects of columns that share a wording, and names the largest."""

    def __init__(self, programme: Programme, series: Sequence[str]) -> None:
        self._programme = programme
        self._series = series
        self._groups: tuple[list[Callable[[Features, int], str]], Floats, Floats] | None = None

    def reasons(self, features: Features, own: Floats, effects: Floats, timing: Floats) -> list[list[str]]:
        words, above, below = self._groups = self._groups or self._group()
        by_wording = np.where(own > 0, effects, 0) @ above + np.where(own < 0, effects, 0) @ below
        strongest = np.argsort(-by_wording.round(6), axis=1, kind="stable")[:, :_MOST]
        strongest[np.take_along_axis(by_wording, strongest, axis=1) < _LEAST_EFFECT] = -1

        silent, waiting = features["days_silent"], features["days_since_module"]
        waiting_terms = slice(inputs.SILENCE_STEPS, inputs.SILENCE_STEPS + inputs.WAITING_STEPS)
        overdue = (timing[:, waiting_terms].sum(axis=1) >= 5 * _LEAST_EFFECT) & (waiting >= silent + _LEAST_DAYS)
        no_diary = features[f"{DIARY}.days_since"]
        facts = (
            ("no activity for {} days", silent, silent >= _LEAST_DAYS),
            ("no diary for {} days", no_diary, no_diary >= silent + _LEAST_DAYS),
            ("no module completed for {} days", waiting, overdue),
        )
        found: list[list[str]] = [[] for _ in silent]
        for text, days, holds in facts:
            for row in np.flatnonzero(holds).tolist():
                found[row].append(text.format(int(days[row])))
        for row, (reasons, groups) in enumerate(zip(found, strongest.tolist(), strict=True)):
            for group in groups:
                if group >= 0 and len(reasons) < _MOST and (reason := words[group](features, row)) not in reasons:
                    reasons.append(reason)
        return found

    def _group(self) -> tuple[list[Callable[[Features, int], str]], Floats, Floats]:
        pairs = [_JOURNEY_WORDS[name] for name in inputs.JOURNEY_COLUMNS]
        pairs += [("a mix of signs seen in users who left",) * 2] * len(self._programme.interactions)
        pairs += [self._series_words(name, figure) for name in self._series for figure in inputs.SERIES_COLUMNS]
        wordings = list(dict.fromkeys(text for pair in pairs for text in pair))
        above, below = (np.eye(len(wordings))[[wordings.index(pair[side]) for pair in pairs]] for side in (0, 1))
        return [_phrase(text) for text in wordings], above, below

    def _series_words(self, name: str, figure: str) -> tuple[str, str]:
        kind, _, category = name.partition("[")
        label = "diary" if kind.startswith(f"{DIARY}.") else "questionnaire" if kind in DERIVED_SERIES else kind
        plain = label == kind and category in ("", "]")
        label = label.replace("_", " ")
        summed = category == "]" or name == DIARY or self._programme.types.get(kind, EventType()).aggregate == "sum"
        if plain and figure == "days_since":
            return f"no {label}\0{name}", f"{label} more recently than most"
        if plain and (figure == "count" or summed):
            return f"{label} more often than most", f"{label} less often than most"
        return (
            f"{label} {'answers' if label != kind.replace('_', ' ') else 'values'} resemble those of users who left",
        ) * 2


def _phrase(wording: str) -> Callable[[Features, int], str]:
    text, _, series = wording.partition("\0")
    if not series:
        return lambda features, row: text

    def with_days(features: Features, row: int) -> str:
        days = int(features[f"{series}.days_since"][row])
        return f"{text} for {days} days" if days >= _LEAST_DAYS else f"{text} at the last visit"

    return with_days
