"""The diary service: entries and care plans in; predictions, advice, summaries and safety alerts out."""

from collections.abc import Sequence

import numpy as np
from prometheus_client import Counter, Gauge

from sleepstream.diary.live.handler import DiaryHandler
from sleepstream.diary.live.records import EncodedPrediction, EncodedRecommendation
from sleepstream.diary.live.results import HIGH, LOW, NUMBERS, VALUE
from sleepstream.diary.model.serving import published_model, withdrawn_versions
from sleepstream.diary.model.trained import MODEL_NAME
from sleepstream.errors import InputError
from sleepstream.events.platform import ModelPublished
from sleepstream.events.therapy import SafetyAlert
from sleepstream.events.topics import CARE_PLANS, DIARY_EVENTS, ENROLLING, ENROLMENT_CHANGES, TRIAL_CONSENTS
from sleepstream.programme import Programmes
from sleepstream.streaming.own_programmes import following
from sleepstream.streaming.service import Processor
from sleepstream.streaming.worker import run
from sleepstream.trial.assignment import FINDINGS_NAMES, Findings
from sleepstream_diary.settings import DiarySettings

MODEL = Gauge("sleepstream_diary_model_info", "The model in use.", ["version", "simulated"])
RATED = Counter("sleepstream_diary_rated_nights", "Predictions for nights with a reported quality.")
SQUARED_ERROR = Counter("sleepstream_diary_squared_error", "Summed over the rated nights.", ["output"])
MODEL_RATED = Counter("sleepstream_diary_model_rated_nights", "The rated nights, by model.", ["version"])
MODEL_ERROR = Counter("sleepstream_diary_model_squared_error", "Their squared error, by model.", ["version", "output"])
COVERED = Counter("sleepstream_diary_interval_covered", "Rated nights inside the forecast's interval.", ["level"])
FLAGGED = Counter("sleepstream_diary_flagged_nights", "Predictions with a flag.")
ADVISED = Counter("sleepstream_diary_advised_nights", "Recommendations with at least one piece of advice.")
SAFETY_ALERTS = Counter("sleepstream_diary_safety_alerts", "Safety alerts raised.")
_WATCHED_INTERVALS = {"50": 4, "80": 7, "90": 8}


def observe(outputs: Sequence[object], version: str) -> None:
    predictions = [output for output in outputs if type(output) is EncodedPrediction]
    # Models are swapped only between batches.
    _observe_errors([each for each in predictions if each.quality is not None], version)
    FLAGGED.inc(sum(each.flagged for each in predictions))
    ADVISED.inc(sum(1 for output in outputs if type(output) is EncodedRecommendation and output.advises))
    SAFETY_ALERTS.inc(sum(1 for output in outputs if type(output) is SafetyAlert))


def _observe_errors(rated: Sequence[EncodedPrediction], version: str) -> None:
    quality = np.array([each.quality for each in rated])
    estimate, forecast, _ = np.array([each.qualities for each in rated]).reshape(-1, 3, NUMBERS).transpose(1, 2, 0)
    RATED.inc(len(rated))
    MODEL_RATED.labels(version).inc(len(rated))
    for output, numbers in ("forecast", forecast), ("estimate", estimate):
        error = float(np.square(quality - numbers[VALUE]).sum())
        SQUARED_ERROR.labels(output).inc(error)
        MODEL_ERROR.labels(version, output).inc(error)
    covered = ((forecast[LOW] <= quality) & (quality <= forecast[HIGH])).sum(1).tolist()
    for level, place in _WATCHED_INTERVALS.items():
        COVERED.labels(level).inc(covered[place])


def processor(settings: DiarySettings) -> Processor:
    handler = DiaryHandler(programmes=Programmes.load(settings.programme))

    def show_model() -> None:
        MODEL.clear()
        MODEL.labels(handler.model.version, str(handler.model.simulated).lower()).set(1)

    def use_model(published: ModelPublished) -> None:
        if published.name == FINDINGS_NAMES["advice"]:
            handler.findings = Findings.decode(published)
            return
        model = published_model(published)
        if (published.simulated or model.simulated) and not settings.allow_simulated_models:
            raise InputError("it was trained on simulated data, and SLEEPSTREAM_ALLOW_SIMULATED_MODELS is not true")
        handler.use(model, withdrawn_versions(published))
        show_model()

    show_model()
    observe([], handler.model.version)
    return Processor(
        name="diary",
        default_port=9101,
        sources=[*ENROLLING, CARE_PLANS, TRIAL_CONSENTS],
        dead_letters_for=[DIARY_EVENTS, CARE_PLANS, TRIAL_CONSENTS, ENROLMENT_CHANGES],
        handler=handler,
        subject="user",
        ticks=True,
        joint=True,
        model_name=MODEL_NAME,
        use_model=use_model,
        use_programmes=following(settings.programme, handler.use_programmes),
        observe=lambda outputs: observe(outputs, handler.model.version),
    )


def main() -> None:
    settings = DiarySettings.load()
    run(processor(settings), settings)
