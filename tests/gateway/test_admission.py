"""What the gateway accepts while its database is away or full."""

import asyncio
from contextlib import ExitStack
from unittest.mock import AsyncMock, patch

import pytest

from sleepstream.api.keys import Key
from sleepstream.errors import UnavailableError
from sleepstream.programme import Programmes
from sleepstream.settings import Settings
from sleepstream.store.database import open_database
from sleepstream_gateway.access.directory import Directory
from sleepstream_gateway.intake import admission
from tests.store.events import START, chunk, entry, start

APP = Key(id="1", name="app", role="publisher", user_id=None, created_at=START, revoked_at=None, programmes=None)


@pytest.mark.parametrize("trouble", ["away", "full"])
def test_no_start_is_accepted_whose_chunks_would_then_be_refused(tmp_path, trouble):
    engine = open_database(Settings(home=tmp_path))
    directory = Directory(engine, Programmes.load())
    gate = admission.Admission(engine, directory, publisher=AsyncMock(), editor=AsyncMock())

    def admit(event):
        return asyncio.run(gate.admit(APP, event))

    admit(start("earlier"))
    with ExitStack() as during:
        during.enter_context(patch.object(directory, "database_up", trouble != "away"))
        during.enter_context(patch.object(admission, "writing", side_effect=UnavailableError("The disk is full")))
        with pytest.raises(UnavailableError):
            admit(start("night"))
        going_on = [chunk("earlier"), entry("ada")]
        assert list(map(admit, going_on)) == going_on
    assert [admit(event).key for event in (start("night"), chunk("night"))] == ["night"] * 2
