"""State on disk: the same as in memory, and never trusted over the changelog."""

import math
import os
import random
import shutil
import struct
import tempfile
import time
from contextlib import closing
from pathlib import Path

from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from sleepstream.events.journey import DropoutScore
from sleepstream.handling import States
from sleepstream.local.children import stop_all
from sleepstream.streaming import state_folder
from sleepstream.streaming.admin import administering
from sleepstream.streaming.state_folder import StateFolder, remove_unused
from tests.streaming.support import event, send_raw, wait_until_read
from tests.support import eventually, partition_for, read_all, take
from tests.test_handling import apply, contents, steps


def opened(parent):
    return closing(StateFolder(Path(parent), 0, cache_bytes=2**20))


@hypothesis_settings(max_examples=60)
@given(st.lists(st.tuples(steps, st.booleans()), max_size=5))
def test_state_on_disk_behaves_as_state_in_memory_whenever_it_is_written(rounds):
    with tempfile.TemporaryDirectory() as parent, opened(parent) as folder:
        on_disk, in_memory, under_way, waiting = States(folder), States(), {}, {}
        for round_, checkpoint in rounds:
            apply(on_disk, round_)
            apply(in_memory, round_)
            records = on_disk.flush()
            assert records == in_memory.flush()
            waiting |= records
            if checkpoint:
                folder.write(under_way, None)
                on_disk.release(under_way)
                under_way, waiting = waiting, {}
        assert on_disk.flushed.keys() <= under_way.keys() | waiting.keys()
        assert contents(on_disk) == contents(in_memory)


def test_workers_on_one_home_get_a_folder_each_and_unused_ones_go_after_a_day(tmp_path):
    with opened(tmp_path) as first:
        with opened(tmp_path) as second:
            first.write({"ada": b"12345678x"}, None)
            assert second.get("ada") is None
        remove_unused(tmp_path)
        assert second.path.exists()
        for folder in (first, second):
            os.utime(folder.path, (0, 0))
        remove_unused(tmp_path)
        assert list(tmp_path.iterdir()) == [first.path]


def test_deleted_state_and_its_id_leave_the_files_of_a_quiet_partition(tmp_path, monkeypatch):
    def quiet_checkpoint_and_look():
        folder.write({"other": bytes(8) + os.urandom(8)}, None)
        try:
            content = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
            return secret not in content and b"ada lovelace" not in content
        except FileNotFoundError:
            return False

    monkeypatch.setattr(state_folder, "_PURGE_AFTER_S", 1)
    secret = os.urandom(32)
    with opened(tmp_path) as folder:
        time.sleep(0.1)
        folder.write({"ada lovelace": bytes(8) + secret}, None)
        assert not quiet_checkpoint_and_look()
        folder.write({"ada lovelace": None}, None)
        eventually(quiet_checkpoint_and_look, 30)


def test_restart_reads_only_the_tail_and_a_damaged_or_stale_folder_is_rebuilt(settings, client, counter):
    home = partition_for(b"ada", 2)
    folder, old_copy = settings.home / "state" / f"{settings.topic_prefix}counter" / f"{home}-0", settings.home / "copy"
    neighbour = next(user for user in "bcdefgh" if partition_for(user.encode(), 2) == home)

    def count_once_more(*users):
        seen = len(read_all(settings, DropoutScore))
        worker = counter()
        client.publish(map(event, users))
        wait_until_read(settings)
        stop_all([worker])
        return [score.module for score in take(client, DropoutScore, seen + len(users))[seen:]]

    assert count_once_more("ada") == [1]
    # Only the folder has the first of these, so it shows whether the folder was used. Only the tail has the second.
    made_up = States()
    made_up.put("ada", 10)
    made_up.put(neighbour, 20)
    records = made_up.flush()
    with closing(StateFolder(folder.parent, home, cache_bytes=2**20)) as stored:
        stored.write({"ada": records["ada"]}, None)
    shutil.copytree(folder, old_copy)
    send_raw(settings, (home, neighbour.encode(), records[neighbour]), topic="counter-changelog")
    assert count_once_more("ada", neighbour) == [11, 21]

    (folder / "rocksdb" / "CURRENT").write_text("damaged")
    assert count_once_more("ada") == [12]

    with administering(settings) as admin:
        admin.delete_topics([settings.topic_prefix + "counter-changelog"])
    shutil.rmtree(folder)
    old_copy.rename(folder)
    counter()
    assert [score.module for score in take(client, DropoutScore, 8)[4:]] == [1, 2, 1, 3]


def test_cache_does_not_fill_up_with_old_copies_of_a_small_state(tmp_path):
    cache_bytes, chance = 8 * 2**20 + 1, random.Random(0)  # Folders share a cache of one size, so this has its own.
    with closing(StateFolder(tmp_path, 0, cache_bytes=cache_bytes)) as folder:
        for _ in range(3000):
            folder.get(str(chance.randrange(50)))
            folder.write({str(chance.randrange(50)): struct.pack("<d", math.inf) + chance.randbytes(20_000)}, None)
        assert 0 < state_folder._shared_cache(cache_bytes).get_usage() < cache_bytes / 2
