"""Sparkplug B, with payloads built by Eclipse Tahu, the specification's reference library."""

import json
import sys

import pytest

from monitor import Engine
from monitor.archive import MemoryArchive
from monitor.ingest.decoder import Decoder
from monitor.ingest.items import HISTORICAL, ON_CHANGE, Presence, Readings
from tests.decoding import NOW, message, reasons, rows, settings, values
from tests.rig import wait_for

if sys.version_info >= (3, 14):
    pytest.skip("Tahu needs a protobuf that predates this Python", allow_module_level=True)

from tahutils.tahu import sparkplug_b as tahu
from tahutils.tahu.sparkplug_b_pb2 import Payload

Type = tahu.MetricDataType
SOURCE = '[[sources]]\ntopic = "spBv1.0/#"\n'
BY_DEVICE = SOURCE + 'machine = "{device}"\n'
PUMP = [("Temperature", 1, Type.Int16, 60), ("Vibration", 2, Type.Float, 2.5)]


class Edge:
    """An edge node. A metric is (name, alias, type, value), and perhaps a dict of extras."""

    def __init__(self, name="e1"):
        self.name, self.seq, self.now = name, 0, NOW

    def send(self, kind, *metrics, device="pump", retain=False):
        self.now += 1
        payload = Payload(timestamp=int(self.now * 1000))
        if kind != "NDEATH":
            self.seq = payload.seq = 0 if kind == "NBIRTH" else (self.seq + 1) % 256
        for name, alias, datatype, value, *more in metrics:
            extras = dict(*more)
            when = int(extras.pop("at", self.now) * 1000)
            if value is None:
                metric = tahu.addNullMetric(payload, name, alias, datatype, when)
            else:
                metric = tahu.addMetric(payload, name, alias, datatype, value, when)
            if name is None:
                metric.ClearField("datatype")
            metric.is_historical = extras.pop("historical", False)
            for key, item in extras.items():
                metric.properties.keys.append(key)
                field = "string_value" if isinstance(item, str) else "int_value"
                metric.properties.values.add(**{field: item})
        topic = f"spBv1.0/g/{kind}/{self.name}" + (f"/{device}" if kind[0] == "D" else "")
        return message(topic, payload.SerializeToString(), self.now, retain)

    def born(self, metrics=PUMP, session=0, **options):
        control = ("Node Control/Scan Rate", None, Type.Int64, 1000)
        return [
            self.send("NBIRTH", ("bdSeq", None, Type.Int64, session), control, **options),
            self.send("DBIRTH", *metrics, **options),
        ]

    def temperature(self, value, **extras):
        return self.send("DDATA", (None, 1, Type.Int16, value, extras))

    def died(self, session=0):
        return self.send("NDEATH", ("bdSeq", None, Type.Int64, session))


@pytest.fixture
def edge():
    return Edge()


@pytest.fixture
def decoder(edge):
    """It has heard the births of `edge` and its pump."""
    decoder = Decoder(settings(BY_DEVICE))
    decoder.decode(edge.born())
    return decoder


def presence(items):
    return [(item.machines, item.online) for item in items if isinstance(item, Presence)]


def test_a_birth_is_a_reading_and_data_by_alias_keeps_what_has_not_changed(edge):
    births = edge.born([*PUMP, ("On", 3, Type.Boolean, True), ("Serial", 4, Type.String, "12")])
    data = edge.send("DDATA", (None, 1, Type.Int16, 61), (None, 3, Type.Boolean, False))
    items = Decoder(settings(SOURCE)).decode([*births, data])
    assert rows(items) == [
        {"machine": "g.e1.pump", "ts": NOW + 2, "temperature": 60, "vibration": 2.5},
        {"machine": "g.e1.pump", "ts": NOW + 3, "temperature": 61, "vibration": 2.5},
    ]
    assert (list(items[1].flags), reasons(items)) == ([ON_CHANGE] * 2, {})


@pytest.mark.parametrize(
    ("datatype", "value"),
    [
        *((Type.Int8, -128), (Type.Int16, -87), (Type.Int16, 32767), (Type.Int32, -(2**31))),
        *((Type.Int64, -(2**40)), (Type.UInt8, 255), (Type.UInt16, 65449), (Type.Double, -0.1)),
        *((Type.UInt32, 4294967209), (Type.UInt64, 2**40), (Type.Float, 0.0)),
    ],
)
def test_every_numeric_type(edge, datatype, value):
    messages = [*edge.born([("x", 0, datatype, 1)]), edge.send("DDATA", (None, 0, datatype, value))]
    assert values(Decoder(settings(SOURCE)).decode(messages))[-1] == {"x": value}


def test_a_negative_number_may_fill_the_whole_field(edge, decoder):
    data = edge.send("DDATA", (None, 1, Type.UInt32, 4294967209))
    assert values(decoder.decode([data]))[0]["temperature"] == -87


def test_aliases_belong_to_their_node_and_end_with_its_next_birth(edge, decoder):
    other = Edge("e2")
    items = decoder.decode([*other.born([("Flow", 1, Type.Int16, 5)]), other.temperature(6)])
    assert values(items) == [{"flow": 5}, {"flow": 6}]
    items = decoder.decode([edge.born()[0], edge.temperature(61)])
    assert (values(items), reasons(items)["no_birth"]) == ([], 1)


def test_null_is_no_value_and_bad_quality_lasts_until_a_good_value(edge, decoder):
    def vibration():
        return edge.send("DDATA", (None, 2, Type.Float, 3))

    messages = [
        *(edge.temperature(None), edge.temperature(0, Quality=0), vibration()),
        *(edge.temperature(61, Quality=500), edge.temperature(62, Quality=192)),
    ]
    temperatures = [row.get("temperature") for row in rows(decoder.decode(messages))]
    assert temperatures == [None, "bad", "bad", "bad", 62]


def test_historical_values_are_marked_and_are_not_the_latest(edge, decoder):
    old = edge.temperature(10, historical=True, at=NOW - 600)
    items = decoder.decode([old, edge.send("DDATA", (None, 2, Type.Float, 3))])
    assert rows(items)[0] == {"machine": "pump", "ts": NOW - 600, "temperature": 10}
    assert values(items)[1] == {"temperature": 60, "vibration": 3}
    assert list(items[0].flags) == [ON_CHANGE | HISTORICAL, ON_CHANGE]


def test_several_changes_in_one_message_are_all_kept_in_time_order(edge, decoder):
    changes = [(None, 1, Type.Int16, 70 + dt, {"at": NOW + dt}) for dt in (9, 7, 8)]
    items = decoder.decode([edge.send("DDATA", *changes)])
    assert [row["temperature"] for row in rows(items)] == [77, 78, 79]


def test_tags_units_and_one_device_with_many_machines(edge):
    keys = 'tag_pattern = "Hall/{machine}/{channel}"\n'
    keys += 'channels.temperature.tag = "T"\nchannels.belt.scale = 2'
    metrics = [
        ("Hall/a/T", 1, Type.Int16, 212, {"engUnit": "°F"}),
        ("Hall/b/Belt", 2, Type.Float, 1.5, {"engUnit": "m/s"}),
        ("Hall/b/Other", 3, Type.Float, 1),
        ("Office/c/T", 4, Type.Float, 1),
    ]
    assert rows(Decoder(settings(SOURCE + keys)).decode(edge.born(metrics))) == [
        {"machine": "a", "ts": NOW + 2, "temperature": 100},
        {"machine": "b", "ts": NOW + 2, "belt": 3},
    ]


def test_a_templates_members_are_channels_but_its_definition_is_not():
    payload = Payload()
    for name, reference in (("Motor", None), ("M1", "Motor")):
        template = tahu.initTemplateMetric(payload, name, None, reference)
        tahu.addMetric(template, "Amps", None, Type.Int16, -3, 0)
    birth = message("spBv1.0/g/NBIRTH/e1", payload.SerializeToString())
    assert rows(Decoder(settings(SOURCE)).decode([birth])) == [
        {"machine": "g.e1", "ts": NOW, "m1/amps": -3}
    ]


def test_deaths(edge, decoder):
    decoder.decode([edge.send("DBIRTH", ("x", 9, Type.Float, 1), device="fan")])
    assert presence(decoder.decode([edge.died(session=255)])) == []
    assert presence(decoder.decode([edge.send("DDEATH", device="fan")])) == [(("fan",), False)]
    assert presence(decoder.decode([edge.born()[0], edge.died()])) == [(("pump",), False)]
    items = decoder.decode(edge.born(session=1))
    assert [type(item) for item in items] == [Presence, Readings]
    missed_death = decoder.decode(edge.born(session=2)[:1])
    assert presence(missed_death) == [(("pump",), False)]


def test_seq_wraps_and_a_gap_is_counted(edge, decoder):
    assert not reasons(decoder.decode([edge.temperature(n) for n in range(300)]))
    edge.temperature(0)
    items = decoder.decode([edge.temperature(1)])
    assert (len(rows(items)), reasons(items)) == (1, {"sequence_gap": 1})


def test_a_retained_birth_gives_names_but_no_reading(edge):
    messages = [*reversed(edge.born(retain=True)), edge.died()._replace(retain=True)]
    items = Decoder(settings(SOURCE)).decode([*messages, edge.temperature(61)])
    assert (values(items), presence(items)) == ([{"temperature": 61}], [])


def test_without_a_birth_only_named_and_typed_values_count(edge):
    data = edge.send("DDATA", (None, 1, Type.Int16, 61), ("Flow", None, Type.Int16, -2))
    decoder = Decoder(settings(SOURCE))
    items = decoder.decode([data])
    assert (values(items), reasons(items)) == ([{"flow": -2}], {"no_birth": 1})
    assert decoder.outgoing() == []


def test_rebirth_is_asked_for_at_most_once_a_minute(edge):
    engine = Engine(settings(SOURCE + "rebirth = true"))
    requests = engine.feed([edge.temperature(61) for _ in range(100)])
    assert [(m.topic, m.retain) for m in requests] == [("spBv1.0/g/NCMD/e1", False)] * 2
    (metric,) = Payload.FromString(requests[0].payload).metrics
    assert (metric.name, metric.datatype) == ("Node Control/Rebirth", Type.Boolean)
    assert metric.boolean_value
    assert Decoder(engine.settings).decode(requests) == []


def test_aliases_survive_a_restart_and_a_death_is_an_alarm(edge):
    archive = MemoryArchive()
    Engine(settings(BY_DEVICE), archive).feed(edge.born(session=7))
    engine = Engine(settings(BY_DEVICE), archive)
    engine.feed([edge.died(session=6), edge.temperature(-87)])
    assert engine.fleet["pump"].latest[0] == -87

    def alarms(published):
        events = [json.loads(m.payload) for m in published if m.topic.startswith("monitor/alarm/")]
        return [(event["kind"], event["event"]) for event in events]

    edge.now += 86_400
    assert alarms(engine.tick(edge.now)) == []
    assert alarms(engine.feed([edge.died(7)]) + engine.tick(edge.now + 60)) == [
        ("sensor", "raised")
    ]
    restarted = Engine(settings(BY_DEVICE), archive)
    restarted.feed([edge.temperature(1)])
    assert restarted.rejected == {"no_birth": 1}


def test_nodes_and_devices_are_capped(edge):
    decoder = Decoder(settings("caps.machines = 2\n" + SOURCE))
    items = decoder.decode([edge.send("DBIRTH", *PUMP, device=f"d{n}") for n in range(9)])
    assert (len(rows(items)), reasons(items)) == (4, {"machine_cap": 5})
    assert reasons(decoder.decode([Edge(f"n{n}").died() for n in range(3)])) == {"machine_cap": 2}


def test_through_a_real_broker_with_rebirth(edge, start_daemon, connect):
    start_daemon(
        "profiles.default.limits.temperature.high_alarm = 90\n" + BY_DEVICE + "rebirth = true"
    )
    client = connect("spBv1.0/+/NCMD/#", "monitor/alarm/#")
    client.publish(*edge.temperature(61)[:2])
    wait_for(lambda: client.messages)
    for sent in [*edge.born(), edge.temperature(95)]:
        client.publish(sent.topic, sent.payload)
    assert client.wait("monitor/alarm/pump", event="raised")[0]["kind"] == "limit"
