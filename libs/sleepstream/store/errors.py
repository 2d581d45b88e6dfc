"""Requests that the stored rows rule out."""

from sleepstream.errors import InputError


class NotFoundError(InputError):
    """Nothing is stored under that id."""


class ConflictError(InputError):
    """The request does not fit what is stored."""
