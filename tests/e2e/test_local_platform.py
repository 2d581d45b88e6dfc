"""`sleepstream demo` and `sleepstream up`, as a newcomer runs them."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from sleepstream.client.http import HttpClient
from sleepstream.home import live_addresses
from sleepstream.local.children import free_port
from sleepstream.settings import Settings
from tests.support import SLEEPSTREAM, eventually, sleepstream


def run_demo(home, meanwhile, stderr=None):
    """What it prints until it is ready. Ctrl-C then has to end it and all that it started."""
    command = [*SLEEPSTREAM, "demo", "--port", str(free_port()), "--kafka-port", str(free_port())]
    env = os.environ | {"SLEEPSTREAM_HOME": str(home)}
    pipes = {"stdout": subprocess.PIPE, "stderr": stderr, "text": True}
    with subprocess.Popen(command, env=env, **pipes, start_new_session=True) as demo:
        try:
            printed = ""
            while "sleepstream is ready" not in printed:
                printed += (line := demo.stdout.readline())
                assert line, printed
            children = psutil.Process(demo.pid).children(recursive=True)
            meanwhile(children)
        finally:
            os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(60) == 0
    assert len(children) >= 9
    assert [child for child in children if child.is_running()] == []
    return printed


@pytest.mark.timeout(600)
def test_demo_shows_each_pipeline_stops_cleanly_and_comes_up_again_after_an_erasure_and_with_full_logs(tmp_path):
    def commands_find_it(_):
        status = sleepstream("status", home=tmp_path)
        assert re.search(r"diary +ok +1 ", status.stdout)
        assert "already running" in sleepstream("up", home=tmp_path, exit_code=1).stderr
        with gateway() as client:
            client.erase_user(next(client.recordings()).start.user_id)

    def gateway():
        return HttpClient.from_settings(Settings(home=home, **live_addresses(home)), retry_s=120)

    def a_killed_service_returns(children):
        (killed,) = (child for child in children if "serve gateway" in " ".join(child.cmdline()))
        killed.kill()
        eventually(lambda: not killed.is_running())
        with gateway() as client:
            assert list(client.recordings()) == []

    home = tmp_path / "demo"
    first = run_demo(tmp_path, commands_find_it)
    # Every write to /dev/full fails as on a full disk.
    full = Path("/dev/full" if Path("/dev/full").exists() else os.devnull)
    for log in home.glob("*/*.log"):
        log.unlink()
        log.symlink_to(full)
    with full.open("w") as stderr:
        second = run_demo(tmp_path, a_killed_service_returns, stderr)

    shown = [re.findall(r"^(\w+)  +sim-", printed, re.MULTILINE) for printed in (first, second)]
    assert shown == [["Prediction", "Advice", "Window", *more, "Alert"] for more in (["Hypnogram"], [])]
    assert ("Publishing" in first, "Publishing" in second) == (True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]


def test_busy_port_gives_one_clear_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = sleepstream("up", "--port", free_port(), "--kafka-port", port, home=tmp_path, exit_code=1)
    assert re.fullmatch(rf"error: Port {port}, for Kafka, is in use .* --kafka-port\.\n", result.stderr)


def test_failed_download_gives_one_clear_message(tmp_path):
    nowhere = {"cache": tmp_path / "cache", "maven_url": f"http://127.0.0.1:{free_port()}"}
    result = sleepstream(
        "up", "--port", free_port(), "--kafka-port", free_port(), home=tmp_path, exit_code=1, **nowhere
    )
    assert re.fullmatch(r"Downloading .*\nerror: Cannot download Apache Kafka .*\n", result.stderr)


def test_wrong_setting_is_named():
    assert "SLEEPSTREAM_PARTITIONS" in sleepstream("topics", partitions="many", exit_code=2).stderr
