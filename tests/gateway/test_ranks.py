import pytest

from sleepstream.events.journey import DropoutScore, dropout_model_name
from sleepstream.events.platform import ModelPublished
from sleepstream.settings import Settings
from sleepstream.store.database import open_database
from sleepstream_gateway.results.ranks import ENOUGH_EXAMPLES, of_new_model
from tests.store.events import like_example, serve, staff, store


@pytest.mark.parametrize(
    ("examples", "active", "ranked"),
    [(100, 11, True), (100, 9, False), (ENOUGH_EXAMPLES, 11, False), (None, 11, False)],
)
def test_new_model_ranks_a_programmes_own_active_users_if_there_are_ten(tmp_path, examples, active, ranked):
    serve(engine := open_database(Settings(home=tmp_path)))
    team = staff(engine)
    programme = team.programmes.default
    users = [(programme.name, "active", number / 20) for number in range(active)]
    users += [(programme.name, "dropped_out", 1), ("teens", "active", 0.99)]
    events = [
        like_example(DropoutScore, user_id=f"u{place}", programme=name, status=status, risk=risk)
        for place, (name, status, risk) in enumerate(users)
    ]
    if examples:
        name = dropout_model_name(programme.first_name)
        events.append(ModelPublished(name=name, version="1", figures={"examples": examples}, payload=b""))
    store(engine, events)

    ranks = of_new_model(team, programme)
    assert (ranks and ranks.deciles) == (pytest.approx([step / 20 for step in range(1, 10)]) if ranked else None)
