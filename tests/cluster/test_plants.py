"""Two plants on two workers, as their users see them."""

import signal
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from monitor.cluster.envelope import Envelope
from monitor.cluster.rabbit import checked_nodes, dial
from monitor.settings.cluster import Cluster
from tests import rig
from tests.cluster import servers, traffic

MACHINES = {"north": traffic.PUMPS, "south": ["fan-1", "fan-2"]}
PREFIX = {"north": "monitor", "south": "site/south"}
OVENS = """
[profiles.ovens]
machines = ["oven"]
limits.temperature.high_alarm = 10

[[sources]]
topic = "tele/{machine}"
channels.temperature = { path = "T" }
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, rabbit, postgres):
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as cleanup:
        cluster = servers.Cluster(
            folder, cleanup, rabbit.url, postgres.new_database(), traffic.CONFIG
        )
        workers, gateways, clients = [cluster.worker(), cluster.worker()], {}, {}
        for plant, prefix in PREFIX.items():
            broker = rig.Mosquitto(folder / plant)
            cleanup.callback(broker.kill)
            heard = (f"{prefix}/{kind}/#" for kind in ("alarm", "receipt", "state", "status"))
            clients[plant] = cleanup.enter_context(closing(rig.Client(broker.start().port, *heard)))
            flags = ["--shards", 12] if plant == "north" else []
            gateways[plant] = cluster.gateway(plant, broker, *flags, MONITOR_PREFIX=prefix)
        for member in (*workers, *gateways.values()):
            member.ready()
        for plant, client in clients.items():
            for machine in MACHINES[plant]:
                client.publish(f"{PREFIX[plant]}/reading/{machine}", {"temperature": 60})
            for machine in MACHINES[plant]:
                client.wait(f"{PREFIX[plant]}/state/{machine}", timeout=60)
        yield SimpleNamespace(cluster=cluster, workers=workers, gateways=gateways, **clients)


def test_any_worker_shows_the_whole_fleet(site):
    for worker in site.workers:
        listed = [row["machine"] for row in worker.get("/api/machines")]
        assert sorted(listed) == sorted(MACHINES["north"] + MACHINES["south"])
        assert worker.get("/api/machines/fan-1")["channels"][0]["value"] == 60
        assert worker.request("/api/machines/nobody")[0] == 404
    status = site.cluster.run("status", "--json", "--http", site.workers[0].address)
    assert "fan-2" in status.stdout, status.stderr
    assert "ask any worker" in site.gateways["north"].request("/api/machines")[1]


def test_an_alarm_goes_to_its_own_plant_and_any_worker_can_acknowledge_it(site):
    site.south.publish("site/south/reading/fan-2", {"temperature": 99})
    [alarm] = site.south.wait("site/south/alarm/fan-2", event="raised")
    command = {"command": "ack", "alarm_id": alarm["alarm_id"]}
    statuses = [w.request("/api/machines/fan-2/command", command)[0] for w in site.workers]
    assert statuses == [200, 409]
    site.south.wait("site/south/alarm/fan-2", event="acknowledged")
    assert not site.north.payloads("monitor/alarm/fan-2")
    assert site.south.payloads("site/south/status")[-1] == b"online"


def test_a_verdict_on_any_shard_reaches_every_worker(site):
    for n in range(8):
        site.north.publish(*traffic.example(f"bench-{n}", n, id="taught"))
    site.north.wait("monitor/receipt/#", 8, id="taught", accepted=True)
    first, second = (worker.get("/api/models/bench") for worker in site.workers)
    assert first == second
    assert first["labels"] == 8
    assert site.workers[0].request("/api/models/bench/rollback", {"version": 0})[0] == 200
    assert not any(site.workers[1].get("/api/models/bench")["weights"].values())


def test_metrics_add_up_across_workers(site):
    def total(name):
        return sum(worker.metric(name) for worker in site.workers)

    site.north.publish(*traffic.example("bench-0", 1, id="counted"))
    site.north.publish("monitor/reading/pump-0", "not JSON")
    site.north.wait("monitor/receipt/bench-0", id="counted")
    status, model = map(site.workers[0].get, ["/api/status", "/api/models/bench"])
    rig.wait_for(lambda: total("monitor_shards") == 13)
    busy = [worker for worker in site.workers if worker.metric("monitor_shards")]
    rig.wait_for(lambda: total("monitor_model_labels_total") == model["labels"])
    rig.wait_for(lambda: len({w.metric("monitor_model_version") for w in busy}) == 1)
    rig.wait_for(lambda: total("monitor_rejected_total") > 0)
    assert total("monitor_readings_total") == status["readings"] >= 14
    assert total("monitor_labels_total") == status["labels"]


def test_a_bad_message_is_set_aside_and_the_shard_goes_on(site, rabbit):
    unknown = Envelope("other", 1, 0, True, False).pack().replace(b"[]", b'[["Other", {}]]')
    bad = [b"", b"\xff" * 100, b"[" * 100_000, unknown]
    with closing(dial(checked_nodes(Cluster(rabbitmq=rabbit.url)), lambda: None)) as link:
        for body in bad:
            link.broadcast("questions", body)
            link.send("south.gateway", body).result()
            link.send("south.0", body).result()
        label = {"id": "\0", "label": 1, "reading": {"x": 1}}
        site.south.publish("site/south/feedback/fan-1", label)
        site.south.wait("site/south/receipt/fan-1", id="\0")
        link.consume("set-aside")
        aside = []
        rig.wait_for(lambda: aside.extend(link.take()) or len(aside) == 2 * len(bad))
    assert {delivery.body for delivery in aside} == set(bad)
    assert all("Traceback" not in worker.log for worker in site.workers)


def test_an_id_that_two_plants_use_is_kept_apart(site):
    for plant in PREFIX:
        getattr(site, plant).publish(f"{PREFIX[plant]}/reading/twin", {"temperature": 60})
        getattr(site, plant).wait(f"{PREFIX[plant]}/state/twin")
    assert "north and south" in site.workers[0].request("/api/machines/twin")[1]


def test_sighup_brings_a_new_source_and_profile_to_every_member(site):
    members = [*site.workers, *site.gateways.values()]
    site.cluster.config.write_text(traffic.CONFIG + OVENS)
    for member in members:
        member.signal(signal.SIGHUP)
    for member in members:
        member.wait_until(lambda member=member: "reloaded" in member.log)

    def raised():  # a message that overtakes the new subscription is not delivered
        site.north.publish("tele/oven", {"T": 20})
        return site.north.payloads("monitor/alarm/oven")

    assert b"limit of 10" in rig.wait_for(raised)[0]
    for worker in site.workers:
        rig.wait_for(lambda worker=worker: worker.status("/api/models/ovens") == 200)
