import httpx

from sleepstream.client.http import HttpClient
from sleepstream.client.kafka import KafkaClient
from sleepstream.events.diary import DiaryPrediction
from sleepstream.events.platform import DeadLetter
from tests.store.events import entry, like_example, visit
from tests.support import eventually, read_all


def test_events_taken_while_postgresql_is_away_are_stored_once_even_after_a_kill(
    settings, start_service, postgres, postgres_url
):
    recorder = start_service("recorder", wait=False, database_url=postgres_url)
    gateway = start_service("gateway", database_url=postgres_url)
    visits = [visit("ada", minute) for minute in range(3000)]
    with HttpClient(gateway.url, settings.admin_key()) as client:
        client.publish(visits[:1000])
        eventually(lambda: len(list(client.journey("ada"))) == 1000)
        postgres.stop()
        try:
            assert client.publish(visits[1000:]) == 2000
            headers = {"Authorization": f"Bearer {settings.admin_key()}"}
            assert httpx.get(f"{gateway.url}/v1/alerts", headers=headers, trust_env=False).status_code == 503
            eventually(lambda: not recorder.is_ready())
            recorder.kill()
            recorder.start()
            eventually(lambda: recorder.log.read_text().count("cannot write") == 2)
        finally:
            postgres.start()
        eventually(lambda: list(client.journey("ada")) == visits)

        unfit = like_example(DiaryPrediction, revision=2**70)
        with KafkaClient(settings) as kafka:
            kafka.publish([unfit, entry(unfit.user_id)])
        eventually(lambda: list(client.diary()) and list(client.dead_letters(service="recorder")))
    assert [letter.original_value for letter in read_all(settings, DeadLetter)] == [unfit.encode()]
