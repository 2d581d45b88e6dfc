"""Finding the installed services by their entry points."""

from collections.abc import Callable
from importlib.metadata import entry_points

from sleepstream.errors import InputError

_GROUP = "sleepstream.services"


def service_names() -> list[str]:
    return sorted(entry_points(group=_GROUP).names)


def load_service(name: str) -> Callable[[], None]:
    if name not in service_names():
        raise InputError(f"There is no service {name!r}. The services are: {', '.join(service_names())}.")
    main: Callable[[], None] = entry_points(group=_GROUP)[name].load()
    return main
