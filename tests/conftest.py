"""Real parts for the tests: Kafka, PostgreSQL and the services, each in its own process."""

import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from sleepstream.local.children import free_port, stop_all
from sleepstream.local.platform import LocalService, running
from sleepstream.programme import INSOMNIA
from sleepstream.settings import Settings
from sleepstream.streaming.topics import ensure_topics
from tests.needs import in_platform_group, pytest_collection_modifyitems, pytest_itemcollected  # noqa: F401
from tests.support import Broker, Postgres, shared

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
hypothesis_settings.load_profile("seeded")
_PLATFORM_SERVICES = pytest.StashKey()


def pytest_configure():
    # A developer's own platform must be out of the tests' reach.
    for name in [name for name in os.environ if name.startswith("SLEEPSTREAM_")]:
        if name not in ("SLEEPSTREAM_CACHE", "SLEEPSTREAM_MAVEN_URL"):
            del os.environ[name]
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """The shared platform stops after its last test, since its idle services would slow all later ones."""
    result = yield
    if nextitem and in_platform_group(item) and not in_platform_group(nextitem):
        stop_all(item.config.stash.get(_PLATFORM_SERVICES, ()), timeout_s=0)
    return result


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory):
    os.environ["SLEEPSTREAM_HOME"] = str(tmp_path_factory.mktemp("default-home"))


@pytest.fixture(scope="session")
def shared_data() -> Path:
    return shared("data", holding=["diary", "journey", "psg"])


@pytest.fixture(scope="session")
def shared_cases() -> Path:
    return shared("cases")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


def new_settings(broker, home, partitions=2) -> Settings:
    """Topics of its own on the shared broker."""
    settings = Settings(
        home=home,
        kafka_bootstrap=broker.address,
        topic_prefix=f"t{uuid.uuid4().hex[:8]}.",
        partitions=partitions,
        session_timeout_s=4,
        checkpoint_interval_s=0.2,
        tick_interval_s=0.5,
    )
    ensure_topics(settings)
    return settings


@pytest.fixture
def settings(broker, tmp_path) -> Settings:
    return new_settings(broker, tmp_path / "home")


@pytest.fixture
def start_service(settings):
    """`start_service("diary", wait=True, some_setting=1)` gives a `LocalService`, with `url`, `kill` and `start`."""
    started = []

    def start(name, *, wait=True, **more):
        started.append(LocalService(name, settings, **more))
        if wait:
            started[-1].wait_until_ready()
        return started[-1]

    yield start
    for service in started:
        service.kill()


@pytest.fixture(scope="session")
def platform(broker, tmp_path_factory, pytestconfig):
    """Every service, shared by all tests: use ids of your own. It has `settings` and `services`."""
    programme = tmp_path_factory.mktemp("programme") / "with-sleep-window.toml"
    programme.write_text(f"{INSOMNIA.read_text()}\n[sleep_window]\nenabled = true\n")
    settings = new_settings(broker, tmp_path_factory.mktemp("platform")).model_copy(
        update={"programme": programme, "port": free_port(), "session_timeout_s": 10, "tick_interval_s": 1}
    )
    with running(settings, own_kafka=False, more={"allow_simulated_models": True}) as platform:
        pytestconfig.stash[_PLATFORM_SERVICES] = platform.services.values()
        yield platform
        stop_all(platform.services.values(), timeout_s=0)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres) -> str:
    """An empty database."""
    return postgres.new_database()
