"""A cap on the memory of running services."""

import resource
import sys
from contextlib import contextmanager, suppress

import psutil

HEADROOM_BYTES = 512 * 2**20


@contextmanager
def capped(*services):
    """Each may take `HEADROOM_BYTES` more than it has now. Only Linux can cap another process."""
    pids = [service.process.pid for service in services] if sys.platform == "linux" else []
    before = {pid: resource.prlimit(pid, resource.RLIMIT_DATA) for pid in pids}
    for pid, (_, hard) in before.items():
        resource.prlimit(pid, resource.RLIMIT_DATA, (psutil.Process(pid).memory_info().data + HEADROOM_BYTES, hard))
    try:
        yield
    finally:
        for pid, limits in before.items():
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_DATA, limits)
