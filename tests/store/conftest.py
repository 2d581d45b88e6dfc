import pytest

from sleepstream.settings import Settings
from sleepstream.store.database import open_database


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    engine = open_database(Settings(home=tmp_path, database_url=url))
    yield engine
    engine.dispose()
