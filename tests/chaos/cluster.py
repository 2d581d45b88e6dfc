"""Kafka, PostgreSQL and two workers a service, and the things that can go wrong with them."""

import shutil
import signal
import time
from contextlib import ExitStack
from itertools import count

import httpx

from sleepstream.local.children import free_port, stop_all
from sleepstream.local.platform import LocalService
from sleepstream.settings import Settings
from tests.support import Broker, Postgres

SERVICES = ["diary", "scoring", "dropout", "learner", "recorder", "notifier", "gateway"]
API_KEY = "a-key-for-the-chaos-run"


class Cluster(ExitStack):
    def __init__(self, folder, brokers, random):
        super().__init__()
        self._folder, self._random, self._numbers = folder, random, count()
        self.brokers = [
            Broker(folder / f"kafka{node}", overrides, port, cluster_id="c2xlZXBzdHJlYW0tY2hhbw")
            for node, port, overrides in _nodes(brokers)
        ]
        for broker in self.brokers:
            self.push(broker)
        self.postgres = self.enter_context(Postgres())
        for broker in self.brokers:
            broker.wait()
        self.settings = Settings(
            home=folder,
            kafka_bootstrap=",".join(broker.address for broker in self.brokers),
            replication_factor=brokers,
            database_url=self.postgres.new_database(),
            api_key=API_KEY,
            session_timeout_s=6,
            tick_interval_s=1,
        )
        self.workers = {name: [] for name in SERVICES}
        self.callback(lambda: stop_all(self.everyone(), timeout_s=0))
        self.own_exits = 0

    def everyone(self):
        return [worker for workers in self.workers.values() for worker in workers]

    def add(self, name):
        home = self._folder / f"{name}{next(self._numbers)}"
        settings = self.settings.model_copy(update={"home": home})
        self.workers[name].append(LocalService(name, settings, allow_simulated_models=True))

    def supervise(self, seconds):
        """Let time pass, and start again any worker that ended by itself, as an orchestrator would."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(0.2)
            for worker in self.everyone():
                if not worker.running:
                    self.own_exits += 1
                    worker.start()

    def kill_worker(self, name):
        worker = self._random.choice(self.workers[name])
        worker.kill()
        worker.start()

    def wipe_worker(self, name):
        worker = self._random.choice(self.workers[name])
        worker.kill()
        shutil.rmtree(worker.log.parents[1])
        worker.start()

    def replace_worker(self, name):
        self.add(name)
        self.supervise(2)
        stop_all([self.workers[name].pop(0)])

    def freeze_worker(self, name):
        worker = self._random.choice(self.workers[name])
        worker.process.send_signal(signal.SIGSTOP)
        self.supervise(self.settings.session_timeout_s + 3)
        worker.process.send_signal(signal.SIGCONT)

    def kill_broker(self):
        broker = self._random.choice(self.brokers)
        broker.child.kill()
        self.supervise(6)
        broker.start()

    def restart_kafka(self, event):
        gateway = self.workers["gateway"][0]
        gateway.wait_until_ready()
        stop_all([broker.child for broker in self.brokers], timeout_s=10)
        headers = {"Authorization": f"Bearer {API_KEY}"}
        answer = httpx.post(f"{gateway.url}/v1/{event.topic}", content=event.encode(), headers=headers, timeout=30)
        assert answer.status_code == 503
        for broker in self.brokers:
            broker.child.start()
        for broker in self.brokers:
            broker.wait()

    def stop_database(self, seconds):
        self.postgres.stop()
        self.supervise(seconds)
        self.postgres.start()


def _nodes(size):
    ports, controllers = [free_port() for _ in range(size)], [f"127.0.0.1:{free_port()}" for _ in range(size)]
    for node, (port, controller) in enumerate(zip(ports, controllers, strict=True)):
        yield (
            node,
            port,
            {
                "node.id": node,
                "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
                "controller.quorum.voters": ",".join(f"{voter}@{address}" for voter, address in enumerate(controllers)),
                "offsets.topic.replication.factor": size,
                "transaction.state.log.replication.factor": size,
                "transaction.state.log.min.isr": min(2, size),
                "min.insync.replicas": min(2, size),
            },
        )
