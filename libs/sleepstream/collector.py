"""Keeping the cost of memory down where a batch allocates much."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_LARGEST_KEPT_BYTES = 31 * 2**20


@contextmanager
def collector_paused() -> Iterator[None]:
    """For making many small objects without cycles. Walking them as they pile up would take a third of the time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def keep_freed_memory() -> None:
    """glibc hands a batch's arrays back to the system, and faults them in again for the next: a tenth of the work.

    Once it has freed a larger block, it keeps up to twice that size (mallopt(3), "dynamic mmap threshold").
    """
    bytes(_LARGEST_KEPT_BYTES)


def collect_seldom() -> None:
    """For a process whose batches make many objects without cycles. What it has loaded stays to the end.

    Not for one that sends large requests: httpx holds each body in a cycle, so they would pile up.
    """
    gc.freeze()
    gc.set_threshold(200_000)
