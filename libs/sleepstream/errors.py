"""Errors whose message is written for the person who ran the command."""


class SleepstreamError(Exception):
    """Names the place, the finding and the way out. Commands print it without a traceback."""


class InputError(SleepstreamError, ValueError):
    """A file, event or option is wrong; trying again unchanged cannot help."""


class UnavailableError(SleepstreamError):
    """Kafka, the database or the gateway did not answer; the same call may work later."""
