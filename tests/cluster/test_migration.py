import json
import time
import tomllib
from contextlib import closing
from functools import partial

from click.testing import CliRunner

from monitor import Engine, Settings
from monitor.archive import TABLES
from monitor.cli import main
from monitor.cluster.database import Plant
from monitor.cluster.migration import migrate
from monitor.store.sqlite import open_store
from tests import rig
from tests.cluster import traffic
from tests.cluster.traffic import START, arriving, example, second

SETTINGS = Settings.model_validate(tomllib.loads(traffic.CONFIG))
PLANT = Plant("north", 3, "id")


def work(engine, first, last, machines=traffic.PUMPS):
    messages = []
    for n in range(first, last):
        messages += engine.feed(arriving(second(n, machines), START + n))
    return messages


def test_shards_carry_on_exactly_where_the_daemon_stopped(tmp_path, open_database):
    database, now = open_database(), START + 400
    with closing(open_store(tmp_path)) as store:
        single = Engine(SETTINGS, store)
        work(single, 0, 400)
        requests = [example(f"bench-{n}", n, id="first") for n in range(6)]
        for machine in traffic.PUMPS[:4]:
            verdict = {"id": "v", "label": "alarm", "from": START + 100, "to": START + 200}
            requests.append((f"monitor/feedback/{machine}", json.dumps(verdict).encode()))
        service = b'{"command": "service", "id": "c"}'
        requests += [(f"monitor/command/{machine}", service) for machine in traffic.PUMPS[4:8]]
        single.feed(arriving(requests, now))
        store.commit()  # as a kill leaves it, with blocks unfinished
        moved = migrate(Engine(SETTINGS, store), database, PLANT)
        store.discard()
        assert moved == (18, 4800, 10, [])

        shards = traffic.stored_engines(SETTINGS, database, PLANT)
        for table in ("alarms", "labels", "samples", "journal"):
            found = [record for shard in shards for record in shard.archive.find(table)]
            assert sorted(found) == sorted(store.find(table)) != []
        for profile, model in single.models.items():
            assert shards[0].models[profile].describe() == model.describe()
            assert shards[0].models[profile].versions() == model.versions()

        again = [*second(399), *requests, ("monitor/feedback/bench-1", b'{"retract": "first"}')]
        later = arriving(again, now) + [
            m for n in range(400, 600) for m in arriving(second(n), START + n)
        ]
        published = [
            out
            for message in later
            for out in shards[PLANT.number_of(message.topic.rpartition("/")[2])].feed([message])
        ]
        assert traffic.alarms(published) == traffic.alarms(single.feed(later)) != {}
        assert traffic.histories(shards, now) == traffic.histories([single], now)
        assert shards[0].models["bench"].weights() == single.models["bench"].weights()
        assert sum(sum(s.board.raised.values()) for s in shards) == sum(
            single.board.raised.values()
        )


def test_every_table_is_one_that_the_migration_knows():
    sorted_out = {"meta", "history", "labels", "samples", "journal", "outbox", "alarms"}
    assert set(TABLES) == sorted_out | {"machines", "recent", "models", "versions", "lessons"}


def test_an_outage_that_stands_ends_on_every_shard(open_database):
    database, single = open_database(), Engine(SETTINGS)
    work(single, 0, 20)
    assert list(traffic.alarms(single.tick(START + 100))) == ["_plant"]
    migrate(single, database, PLANT)
    for number, shard in enumerate(traffic.stored_engines(SETTINGS, database, PLANT)):
        own = [machine for machine in traffic.PUMPS if PLANT.number_of(machine) == number]
        shard.feed(arriving(second(20, own), START + 101))
        assert shard.board.open() == []


def test_a_second_plants_labels_join_the_first_plants_model(open_database):
    database = open_database()
    for plant in (PLANT, Plant("south", 1, "id")):
        single = Engine(SETTINGS)
        single.feed(arriving([example(f"bench-{plant.name}", n) for n in range(3)], START))
        moved = migrate(single, database, plant)
    assert moved.merged == ["bench"]
    [shard] = traffic.stored_engines(SETTINGS, database, plant)
    assert len(shard.models["bench"].lessons()) == 6


def test_one_command_moves_a_daemon_and_what_waits_for_it(
    start_cluster, start_daemon, broker, client
):
    cluster = start_cluster()
    worker, daemon = cluster.worker(), start_daemon()
    command = ["migrate", "--state", str(daemon.state), "--plant", "moved", "--shards", "2"]
    run = partial(CliRunner(env=cluster.env).invoke, main, [*command, "--json"])
    client.publish("monitor/reading/pump", {"ts": time.time(), "temperature": 60})
    client.wait("monitor/state/pump")
    assert "in use" in run().stderr
    daemon.stop()
    client.publish("monitor/reading/pump", {"ts": time.time(), "temperature": 61})
    assert json.loads(run().stdout)["readings"] == 1
    assert "already" in run().stderr

    gateway = cluster.gateway("moved", broker).ready()
    worker.ready()
    rig.wait_for(lambda: worker.get("/api/machines/pump")["readings"] == 2)
    assert (worker.stop(), gateway.stop()) == (0, 0)
