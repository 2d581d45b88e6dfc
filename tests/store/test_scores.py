from sleepstream.store.scores import latest_revision
from tests.store.events import scores, store


def test_final_revision_counts_only_once_all_its_parts_have_arrived(engine):
    store(engine, [scores("night", ["W"], revision=1, first_epoch=3, final=False)])
    assert latest_revision(engine, "night") == 1
    store(engine, [scores("night", ["W", "W"], revision=2, total_epochs=4)])
    assert latest_revision(engine, "night") == 1
    store(engine, [scores("night", ["W", "W"], revision=2, first_epoch=2)])
    assert latest_revision(engine, "night") == 2
