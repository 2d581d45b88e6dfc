"""One partition's state on disk, in RocksDB. It is a copy of the changelog, and is rebuilt from that when in doubt."""

import fcntl
import math
import os
import shutil
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import cast

import msgspec
import structlog
from rocksdict import BlockBasedOptions, Cache, DBCompressionType, Options, Rdict, WriteBatch, WriteBufferManager

from sleepstream.errors import SleepstreamError
from sleepstream.handling import wake_time

# Both sort after every slot, since UTF-8 has neither byte.
_WAKE_UPS = b"\xfe"
_POSITION = b"\xff"
_WAKE_TIME = struct.Struct(">d")  # Times from 0 on sort as these bytes do.
_FILE_BYTES = 16 * 2**20
# Each partition's buffer for writes, as a share of the cache that they all read through.
_WRITE_BUFFER_SHARE = 1 / 8
# What was erased must also leave the files, and the folders that nobody uses.
_PURGE_AFTER_S = 86_400
_log = structlog.get_logger()


class Position(msgspec.Struct, frozen=True):
    """The changelog's last progress record that a folder holds."""

    offset: int
    timestamp_ms: int


class StateFolder:
    def __init__(self, parent: Path, partition: int, *, cache_bytes: int) -> None:
        self._cache_bytes = cache_bytes
        self._flushed_at = time.monotonic()
        # Workers that share a home may hold one partition for a moment, as when one of them is frozen.
        for copy in count():
            self.path = parent / f"{partition}-{copy}"
            try:
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise SleepstreamError(
                    f"Cannot keep state in {parent}: {error.strerror}. Set SLEEPSTREAM_HOME."
                ) from None
            if (lock := _lock(self.path)) is not None:
                self._lock: int | None = lock
                break
        try:
            self._open()
        except Exception as error:  # RocksDB's errors have no type of their own.
            _log.warning("state folder is damaged", partition=partition, cause=str(error))
            self._start_afresh()

    @property
    def position(self) -> Position | None:
        stored = self._get(_POSITION)
        return msgspec.json.decode(stored, type=Position) if stored else None

    @property
    def size(self) -> tuple[int, int]:
        """RocksDB's estimates of the entries and the bytes."""
        names = "estimate-num-keys", "live-sst-files-size", "cur-size-all-mem-tables"
        entries, *sizes = (self._db.property_int_value(f"rocksdb.{name}") or 0 for name in names)
        return entries, sum(sizes)

    def get(self, slot: str) -> bytes | None:
        return self._get(slot.encode())

    def slots_from(self, start: str) -> Iterator[str]:
        return (key.decode() for key in self._keys(start.encode(), _WAKE_UPS))

    def wake_ups(self, until: float) -> Iterator[tuple[float, str]]:
        end = _wake_up(math.nextafter(until, math.inf), b"")
        for entry in self._keys(_WAKE_UPS, end):
            yield _WAKE_TIME.unpack_from(entry, 1)[0], entry[1 + _WAKE_TIME.size :].decode()

    def write(self, records: Mapping[str, bytes | None], position: Position | None) -> None:
        """Apply changelog records, all or none. Applying some again is harmless, so `position` may lie before them."""
        batch = WriteBatch(raw_mode=True)
        # Without any wake-up time stored, no record needs reading to find its old one.
        indexed = any(self._keys(_WAKE_UPS, _POSITION))
        for slot, record in records.items():
            key = slot.encode()
            if (before := wake_time(self._get(key)) if indexed else None) != (after := wake_time(record)):
                if before is not None:
                    batch.delete(_wake_up(before, key))
                if after is not None:
                    batch.put(_wake_up(after, key), b"")
            if record:
                batch.put(key, record)
            else:
                batch.delete(key)
        if position:
            batch.put(_POSITION, msgspec.json.encode(position))
        with self._discarding_on_failure():
            self._db.write(batch)
            # A quiet partition would never fill its buffer, and so keep erased state in its log.
            if time.monotonic() - self._flushed_at > _PURGE_AFTER_S / 24:
                self._flushed_at = time.monotonic()
                self._db.flush(wait=False)
                remove_unused(self.path.parent)

    def clear(self) -> None:
        self._db.close()
        self._start_afresh()

    def close(self) -> None:
        if self._lock is None:
            return
        # Whatever fails here, the next start finds out what the folder is worth.
        with suppress(Exception):
            os.utime(self.path)
            self._db.close()
        os.close(self._lock)
        self._lock = None

    def _open(self) -> None:
        tables = BlockBasedOptions()
        tables.set_block_cache(_shared_cache(self._cache_bytes))
        tables.set_bloom_filter(10, False)
        # Or these would grow with the number of users, outside the cache.
        tables.set_cache_index_and_filter_blocks(True)
        tables.set_pin_l0_filter_and_index_blocks_in_cache(True)
        options = Options(raw_mode=True)
        options.set_block_based_table_factory(tables)
        options.set_write_buffer_size(int(self._cache_bytes * _WRITE_BUFFER_SHARE))
        options.set_write_buffer_manager(_shared_write_limit(self._cache_bytes))
        options.set_target_file_size_base(_FILE_BYTES)
        options.set_compression_type(DBCompressionType.lz4())
        options.set_keep_log_file_num(2)
        # The MANIFEST names the first and last key of every file that it has known, so each change starts a new one.
        options.set_max_manifest_file_size(1)
        self._db = Rdict(str(self.path / "rocksdb"), options)
        self._db.set_options(dict.fromkeys(("ttl", "periodic_compaction_seconds"), str(_PURGE_AFTER_S)))
        # Or the cache would slowly fill with blocks of files that are gone, however few users there are.
        self._db.set_options({"uncache_aggressiveness": "300"})

    def _start_afresh(self) -> None:
        shutil.rmtree(self.path / "rocksdb", ignore_errors=True)
        self._open()

    def _get(self, key: bytes) -> bytes | None:
        try:
            return cast(bytes | None, self._db.get(key))
        except Exception:
            with self._discarding_on_failure():
                raise

    def _keys(self, start: bytes, end: bytes) -> Iterator[bytes]:
        with self._discarding_on_failure():
            cursor = self._db.iter()
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < end:
                yield key
                cursor.next()
            cursor.status()

    @contextmanager
    def _discarding_on_failure(self) -> Iterator[None]:
        """`OSError` ends the worker and blames no event. Its next start rebuilds the folder."""
        try:
            yield
        except Exception as error:
            shutil.rmtree(self.path / "rocksdb", ignore_errors=True)
            raise OSError(f"Cannot use the state folder {self.path}: {error}") from None


def remove_unused(parent: Path) -> None:
    """Folders of partitions that went to other workers are kept for a day, in case they come back."""
    for folder in parent.glob("*-*"):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _PURGE_AFTER_S and (lock := _lock(folder)) is not None:
                shutil.rmtree(folder)
                os.close(lock)


def _lock(folder: Path) -> int | None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def _wake_up(at: float, key: bytes) -> bytes:
    return _WAKE_UPS + _WAKE_TIME.pack(at if at > 0 else 0.0) + key


_shared_cache = cache(Cache)


@cache
def _shared_write_limit(size: int) -> WriteBufferManager:
    """So that the buffers do not grow with the number of partitions. At the limit they go to disk sooner."""
    return WriteBufferManager(size, allow_stall=False)
