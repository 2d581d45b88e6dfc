"""Raw signal in a folder, and in a bucket of a real MinIO."""

import base64
import gzip
import hashlib
import json
import os
import sqlite3
import stat
import subprocess
import uuid
from contextlib import closing

import httpx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sleepstream.errors import InputError, UnavailableError
from sleepstream.events.platform import Erasure
from sleepstream.local.children import Child, accepts, free_port
from sleepstream.settings import Settings
from sleepstream.store import erasure, intake, users
from sleepstream.store.database import SIGNAL_PLACE, open_database
from sleepstream.store.signal import places, upkeep, writing
from sleepstream.store.signal.packing import pack, unpack
from sleepstream.store.signal.pairing import MARKER, configured
from sleepstream.store.signal.reading import chunks, kept_epochs
from sleepstream.store.vacuum import vacuum
from tests.store.events import chunk, dump, entry, start, store
from tests.store.storage import OtherStorage
from tests.support import ROOT, eventually, program

SECRET = uuid.uuid4().hex
in_a_folder = pytest.mark.parametrize("url", ["folder"], indirect=True)


class Crash(BaseException):
    pass


def crash(*_, **__):
    raise Crash


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    (folder / "data" / "nights").mkdir(parents=True)
    env = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": SECRET, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = [program("minio"), "server", f"--address=127.0.0.1:{port}", folder / "data"]
    server = Child("MinIO", command, folder / "log", env | {"HOME": str(folder), "PATH": os.defpath})
    server.wait_until(lambda: accepts(port) and "API:" in server.log.read_text())
    yield f"http://127.0.0.1:{port}"
    server.kill()


@pytest.fixture
def no_aws(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(params=["folder", "bucket"])
def url(request, tmp_path, monkeypatch, no_aws):
    if request.param == "folder":
        monkeypatch.setattr(places, "_SPARE_BYTES", 0)
        return str(tmp_path / "signal")
    monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue("minio"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    return f"s3://nights/{uuid.uuid4().hex}/clinic"


@pytest.fixture
def engine(url, tmp_path, request):
    """SQLite with the folder, and PostgreSQL with the bucket."""
    database = request.getfixturevalue("postgres_url") if url.startswith("s3") else None
    engine = open_database(Settings(home=tmp_path, database_url=database, signal_url=url))
    yield engine
    engine.dispose()


def files(engine):
    return sorted(name for page in configured(engine).listed() for name, _ in page if name != MARKER)


def as_in_0_1_0(engine):
    return engine.execution_options(**{SIGNAL_PLACE: None})


def other(sent):
    return sent.model_copy(update={"samples": bytes(len(sent.samples))})


@settings(derandomize=True, deadline=None)
@given(st.binary() | st.lists(st.floats(width=32)).map(lambda values: np.array(values, "<f4").tobytes()))
def test_packing_keeps_every_bit(samples):
    assert unpack(pack(samples)) == samples


def test_an_amplifiers_samples_pack_to_under_a_third():
    counts = np.random.default_rng(0).normal(0, 20, 50_000).cumsum().round()
    samples = (counts * 0.0305).astype("<f4").tobytes()
    assert len(pack(samples)) < len(samples) / 3


def test_signal_is_kept_outside_sql_until_it_expires_or_is_erased(engine):
    odd = "../a night/é"
    store(engine, [start(odd, "ada"), chunk(odd), other(chunk(odd)), chunk("old"), chunk("kept", 2)], at=10)
    store(engine, [other(chunk(odd)), chunk(odd, 2)], at=30)
    assert (dump(engine)["signal_chunks"], len(files(engine))) == ([], 4)
    assert list(chunks(engine, odd)) == [chunk(odd), chunk(odd, 2)]
    assert list(chunks(engine, odd, epoch=3)) == [chunk(odd, 2)]
    exported = json.loads(b"".join(users.export(engine, "ada")))["signal_chunks"]
    assert [base64.urlsafe_b64decode(each["samples"]) for each in exported] == [chunk(odd).samples] * 2
    store(engine, [chunk("kept")], at=30)
    upkeep.expire(engine, before=20)
    assert len(files(engine)) == 2
    store(engine, [Erasure(kind="user", subject="ada"), chunk(odd, 4)])
    assert files(engine) == [writing.name_of(("kept", 0, 2))]
    assert odd not in str(dump(engine) | {"unannounced_erasures": []})


@pytest.mark.parametrize("crashes", [False, True])
def test_chunk_in_flight_leaves_nothing_of_an_erased_recording(engine, monkeypatch, crashes):
    store(engine, [chunk("night")])
    put = writing.put

    def overtaken(*arguments):
        store(engine, [Erasure(kind="recording", subject="night")])
        put(*arguments)
        if crashes:
            crash()

    if crashes:
        with monkeypatch.context() as patch:
            patch.setattr(writing, "put", overtaken)
            with pytest.raises(Crash):
                store(engine, [chunk("night", 2)])
        assert files(engine)
    else:
        monkeypatch.setattr(writing, "put", overtaken)
    store(engine, [chunk("night", 2)])
    assert (files(engine), dump(engine)["signal_files"]) == ([], [])


def test_signal_in_sql_moves_out_whole_across_a_crash_and_an_erasure(engine, monkeypatch):
    night = [chunk("night", 2 * index) for index in range(40)]
    store(as_in_0_1_0(engine), [chunk("leaver"), *night], at=5)
    store(engine, [other(night[-1])])
    with monkeypatch.context() as patch:
        patch.setattr(upkeep, "write_chunks", crash)
        with pytest.raises(Crash):
            upkeep.move(engine)
        patch.undo()
        patch.setattr(upkeep, "put", lambda *given: store(engine, [leaving]) or writing.put(*given))
        leaving = Erasure(kind="recording", subject="leaver")
        upkeep.move(engine)
    assert list(chunks(engine, "night")) == night
    while upkeep.move(engine):
        upkeep.purge(engine)
    assert list(chunks(engine, "night")) == night
    assert (dump(engine)["signal_chunks"], len(files(engine))) == ([], 40)
    assert {row.received_at for row in dump(engine)["signal_files"]} == {5}


@in_a_folder
def test_sqlite_shrinks_once_its_signal_has_moved_for_which_the_disk_needs_room(engine, tmp_path, monkeypatch):
    store(as_in_0_1_0(engine), [entry("ada"), *(chunk("night", index, 5000) for index in range(40))])
    erasure.clear_journal(engine)
    before = (tmp_path / "sleepstream.db").stat().st_size
    with monkeypatch.context() as patch:
        patch.setattr(places, "_SPARE_BYTES", 2**70)
        with pytest.raises(UnavailableError, match="nearly full"):
            upkeep.move(engine)
    while upkeep.move(engine):
        pass
    with monkeypatch.context() as patch:
        patch.setattr(places, "_SPARE_BYTES", 2**70)
        with pytest.raises(UnavailableError, match="too full"):
            vacuum(engine)
    vacuum(engine)
    assert sum(path.stat().st_size for path in tmp_path.glob("sleepstream.db*")) < before / 5
    assert len(dump(engine)["diary_entries"]) == 1


def test_recorder_moves_the_signal_that_0_1_0_stored(settings, start_service):
    settings.home.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path := settings.home / "sleepstream.db")) as database:
        database.executescript(gzip.decompress((ROOT / "tests/stored/0.1.0/database.sql.gz").read_bytes()).decode())
        # The release's own signal is smaller than the tables that were added since.
        database.executescript("INSERT INTO signal_chunks SELECT 'long', 0, 9, 0, randomblob(2000000)")
        stored = database.execute("SELECT recording_id, first_epoch, samples FROM signal_chunks").fetchall()
    before, engine = path.stat().st_size, open_database(settings)
    start_service("recorder", signal_retention_days=100_000)
    eventually(lambda: path.stat().st_size < before and not dump(engine)["signal_chunks"])
    moved = (each for name in {name for name, *_ in stored} for each in chunks(engine, name))
    assert {(each.key, each.first_epoch, each.samples) for each in moved} == set(stored) != set()


def test_process_with_another_place_loses_nothing_and_claims_no_erasure(engine, tmp_path):
    store(engine, [chunk("night")])
    for place in (places.Folder(tmp_path / "another disk"), None):
        elsewhere = engine.execution_options(**{SIGNAL_PLACE: place})
        store(elsewhere, [chunk("night", 2)])
        with pytest.raises(UnavailableError, match="the same SLEEPSTREAM_SIGNAL_URL"):
            list(chunks(elsewhere, "night"))
    assert list(chunks(engine, "night")) == [chunk("night"), chunk("night", 2)]
    with pytest.raises(UnavailableError):
        store(elsewhere, [Erasure(kind="recording", subject="night")])
    upkeep.purge(engine)
    assert (files(engine), dump(engine)["signal_chunks"]) == ([], [])


def test_second_database_stays_out_of_the_place(engine, url, tmp_path):
    store(engine, [chunk("night")])
    second = open_database(Settings(home=tmp_path / "second", signal_url=url))
    store(second, [other(chunk("night"))])
    with pytest.raises(UnavailableError, match="another database"):
        upkeep.move(second)
    assert [*chunks(engine, "night"), *chunks(second, "night")] == [chunk("night"), other(chunk("night"))]


@pytest.mark.parametrize("url", ["bucket"], indirect=True)
@pytest.mark.parametrize("fault", ["away", "wrong secret", "no such bucket"])
def test_signal_waits_in_sql_while_the_bucket_fails(engine, url, monkeypatch, caplog, fault):
    if fault == "away":
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    elif fault == "wrong secret":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the secret")
    failing = places.open_place("s3://absent" if fault == "no such bucket" else url)
    assert store(engine.execution_options(**{SIGNAL_PLACE: failing}), [chunk("night")]) == []
    assert "Cannot use the signal's bucket" in caplog.text
    assert "not the secret" not in caplog.text
    assert (upkeep.move(engine), list(chunks(engine, "night"))) == (1, [chunk("night")])


def test_sweep_takes_only_strays_that_are_erased_or_expired(engine):
    store(engine, [chunk("night"), Erasure(kind="recording", subject="leaver")])
    place, kept = configured(engine), [*files(engine), f"{SECRET}/theirs.txt"]
    for name in (kept[1], writing.name_of(("leaver", 0, 2)), writing.name_of(("stray", 0, 2)) + f".{SECRET}"):
        place.put(name, b"x")
    assert (sum(upkeep.sweep(engine, before=0)), sum(upkeep.sweep(engine, before=2**40))) == (1, 1)
    assert files(engine) == sorted(kept)


@pytest.mark.parametrize("url", ["bucket"], indirect=True)
@pytest.mark.parametrize("foreign", ["notes//theirs.txt", "/theirs.txt", "../theirs.txt"])
def test_signal_is_erased_and_swept_without_bulk_delete_and_beside_odd_keys(url, minio, tmp_path, monkeypatch, foreign):
    with OtherStorage(minio) as storage:
        monkeypatch.setenv("AWS_ENDPOINT_URL", storage.url)
        engine = open_database(Settings(home=tmp_path, signal_url=url))
        store(engine, [chunk("leaver"), chunk("leaver", 2), chunk("lost"), chunk("kept")], at=10)
        store(engine, [chunk("kept", 2)], at=30)
        storage.foreign = [f"{url.removeprefix('s3://nights/')}/{foreign}"]
        store(engine, [Erasure(kind="recording", subject="leaver")])
        configured(engine).delete([writing.name_of(("lost", 0, 2))])
        upkeep.expire(engine, before=20)
        configured(engine).put(writing.name_of(("stray", 0, 2)), b"x")
        assert sum(upkeep.sweep(engine, before=2**40)) == 1
        storage.foreign = []
        assert files(engine) == [writing.name_of(("kept", 2, 2))]


@pytest.fixture
def ask_minio(minio):
    def ask(path, body=""):
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"tester:{SECRET}"]
        digest = f"x-amz-content-sha256: {hashlib.sha256(body.encode()).hexdigest()}"
        command = [program("curl"), "--fail", "--silent", *signing, "-H", digest, "-X", "PUT", "-d", body]
        subprocess.run([*command, f"{minio}/{path}"], check=True)

    return ask


@pytest.mark.parametrize("url", ["bucket"], indirect=True)
def test_bucket_that_keeps_versions_gets_no_signal_and_reports_no_erasure(url, ask_minio, tmp_path):
    ask_minio("versioned")
    engine = open_database(Settings(home=tmp_path, signal_url="s3://versioned/signal"))
    store(engine, [chunk("night")])
    ask_minio("versioned?versioning=", "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>")
    store(engine, [chunk("later")])
    assert (len(files(engine)), list(chunks(engine, "later"))) == (1, [chunk("later")])
    with pytest.raises(UnavailableError, match="versioning"):
        store(engine, [Erasure(kind="recording", subject="night")])
    ask_minio("versioned?versioning=", "<VersioningConfiguration><Status>Suspended</Status></VersioningConfiguration>")
    upkeep.purge(engine)
    assert files(engine) == []


@pytest.mark.parametrize("url", ["bucket"], indirect=True)
def test_file_from_a_time_of_versioning_is_not_taken_for_erased_once_that_is_suspended(url, ask_minio, tmp_path):
    ask_minio("suspended")
    engine = open_database(Settings(home=tmp_path, signal_url="s3://suspended/signal"))
    store(engine, [chunk("night")])
    place, (name,) = configured(engine), files(engine)
    for status in ("Enabled", "Suspended"):
        ask_minio(
            "suspended?versioning=", f"<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>"
        )
        if status == "Enabled":  # As a release that did not check would have written it.
            place.put(name, place.get(name))
    with pytest.raises(UnavailableError, match="versioning"):
        store(engine, [Erasure(kind="recording", subject="night")])
    assert files(engine) == [name]


def test_recorder_is_not_ready_until_it_can_write_to_the_signals_folder(start_service, tmp_path):
    # A root-owned volume would not stop a test that runs as root.
    (volume := tmp_path / "volume").touch()
    recorder = start_service("recorder", wait=False, signal_url=str(volume / "files"))
    eventually(lambda: '"started"' in recorder.log.read_text() and "signal's folder" in recorder.log.read_text())
    eventually(lambda: "sleepstream_consumer_lag{" in httpx.get(f"{recorder.url}/metrics").text)
    assert httpx.get(f"{recorder.url}/readyz").status_code == 503
    volume.unlink()
    recorder.wait_until_ready()


def test_lost_or_damaged_files_count_as_not_kept_until_they_are_published_again(engine):
    store(engine, night := [chunk("night", 2 * index) for index in range(3)])
    place, (lost, damaged, _) = configured(engine), files(engine)
    place.delete([lost])
    place.put(damaged, place.get(damaged)[:-1])
    assert kept_epochs(engine, "night") == 2
    store(engine, night)
    assert list(chunks(engine, "night")) == night


def test_default_folder_is_private_and_synced_before_its_row_is_written(tmp_path, monkeypatch):
    engine, synced = open_database(Settings(home=tmp_path)), set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(intake, "write_chunks", crash)
    with pytest.raises(Crash):
        store(engine, [chunk("night")])
    written = [path.stat() for path in (tmp_path, tmp_path / "signal", *tmp_path.glob("signal/**/*"))]
    assert {each.st_ino for each in written} == synced
    assert {stat.S_IMODE(each.st_mode) for each in written[1:]} == {0o600, 0o700}


@pytest.mark.parametrize(
    "wrong", ["signal", "http://127.0.0.1/bucket", "s3://me:hunter2@bucket", "s3://no-credentials"]
)
def test_wrong_url_is_named(tmp_path, no_aws, wrong):
    with pytest.raises(InputError, match="SLEEPSTREAM_SIGNAL_URL") as raised:
        open_database(Settings(home=tmp_path, signal_url=wrong))
    assert "hunter2" not in str(raised.value)
