"""Marks and orders tests by what they need. `make quick` leaves out those that start servers or read real data."""

import pytest

PLATFORM = "platform"
_BY_FIXTURE = {
    "broker": "kafka",
    "secured": "kafka",
    "postgres": "postgres",
    "browser": "browser",
    "minio": "programs",
    "shared_data": "data",
}
# A fixture with parameters asks for its server only when it runs.
_BY_PARAMETER = {"postgresql": "postgres", "bucket": "programs"}
_BY_FOLDER = {"chaos": "kafka", "e2e": "kafka", "local": "kafka", "deploy": "programs"}


def pytest_itemcollected(item):
    parameters = item.callspec.id.split("-") if hasattr(item, "callspec") else ()
    needs = {_BY_FIXTURE.get(name) for name in getattr(item, "fixturenames", ())}
    needs |= {_BY_PARAMETER.get(name) for name in parameters} | {_BY_FOLDER.get(item.path.parent.name)}
    for need in needs - {None}:
        item.add_marker(need)


def pytest_collection_modifyitems(items):
    """One process runs all tests of a file. One runs all on the shared platform, which costs a third of a core idle."""
    on_platform = {item.path for item in items if _uses_shared_platform(item)}
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(PLATFORM if item.path in on_platform else str(item.path)))
    # That group is the longest, so it must begin first.
    items.sort(key=lambda item: not in_platform_group(item))


def in_platform_group(item):
    return item.get_closest_marker("xdist_group").args == (PLATFORM,)


def _uses_shared_platform(item):
    return "platform" in getattr(item, "fixturenames", ()) and not hasattr(item.module, "platform")
