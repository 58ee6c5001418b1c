"""Native readings, feedback and commands."""

from datetime import UTC, datetime, timedelta, timezone
from math import isnan
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from monitor.ingest.items import BadRequest, Command, Feedback, Readings
from monitor.ingest.names import HOUSEKEEPING, is_housekeeping
from monitor.ingest.timestamps import epoch_seconds
from tests.decoding import NOW, decode, message, reasons, rows, values

T = 1_800_000_000
quick = examples(derandomize=True, deadline=None, max_examples=100)


def reading(payload, machine="m", **options):
    return message(f"monitor/reading/{machine}", payload, **options)


@pytest.mark.parametrize("key", ["ts", "Timestamp", "TIME"])
@pytest.mark.parametrize(
    "spelling",
    [
        T + 0.25,
        T * 10**3 + 250,
        T * 10**6 + 250_000,
        T * 10**9 + 250_000_000,
        "1800000000.25",
        "1800000000250",
        "2027-01-15T08:00:00.25Z",
        "2027-01-15T08:00:00.250000000Z",
        "2027-01-15t08:00:00.25z",
        "2027-01-15T08:00:00,25",
        "2027-01-15 03:00:00.25-05:00",
        "2027-01-15T13:30:00.25+0530",
        "20270115T080000.25Z",
        "2027/01/15 08:00:00.25",
        " 2027-01-15 08:00:00.25 UTC ",
        "2027-01-15T09:00:00.250000Z+0100",
        "2027-01-15 09:00:00.25 +0100 CET",
        "2027-01-15T09:00:00.25+01:00[Europe/Berlin]",
    ],
)
def test_every_spelling_of_a_time_is_the_same_time(key, spelling):
    items = decode(reading({key: spelling, "a": 1}))
    assert rows(items) == [{"machine": "m", "ts": pytest.approx(T + 0.25, abs=1e-6), "a": 1}]
    assert not reasons(items)


@quick
@given(st.integers(946_684_800_000, 4_000_000_000_000), st.integers(-720, 840))
def test_iso_times_and_epoch_units_agree(milliseconds, minutes):
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)
    text = moment.astimezone(timezone(timedelta(minutes=minutes))).isoformat()
    for spelling in (text, milliseconds, milliseconds * 1000, milliseconds * 10**6):
        assert epoch_seconds(spelling) == pytest.approx(milliseconds / 1000, abs=1e-5)


def test_the_hour_that_comes_twice_is_told_apart_by_arrival():
    berlin, first = ZoneInfo("Europe/Berlin"), epoch_seconds("2026-10-25T00:30:00Z")
    assert epoch_seconds("2026-10-25T02:30:00", berlin, first + 2) == first
    assert epoch_seconds("2026-10-25T02:30:00", berlin, first + 3602) == first + 3600


@pytest.mark.parametrize(
    "ts", [0, -5, 86_400, NOW + 301, 1e300, "1970-01-01T00:00:09", "soon", "", True, [T], {}]
)
def test_a_wrong_clock_gives_way_to_arrival_time_and_is_counted(ts):
    items = decode(reading({"ts": ts, "a": 1}))
    assert rows(items) == [{"machine": "m", "ts": NOW, "a": 1}]
    assert reasons(items) == {"clock": 1}


@pytest.mark.parametrize("ts", [946_684_800, NOW + 300])
def test_old_and_slightly_early_times_stand(ts):
    assert rows(decode(reading({"ts": ts, "a": 1})))[0]["ts"] == ts


def test_a_reading_without_a_time_has_no_stamp_and_is_no_fault():
    (item,) = decode(reading([{"a": 1}, {"a": 1, "ts": None}]))
    assert list(item.ts) == [NOW, NOW]
    assert all(map(isnan, item.stamp))


def test_the_senders_clock_stands_while_ours_is_not_set():
    assert rows(decode(reading({"ts": T, "a": 1}, at=30.0)))[0]["ts"] == T


def test_ts_outranks_other_time_keys_unless_it_is_unreadable():
    payload = [{"time": T - 9, "ts": T, "a": 1}, {"ts": "?", "time": T + 1, "a": 1}]
    assert [row["ts"] for row in rows(decode(reading(payload)))] == [T, T + 1]


@pytest.mark.parametrize(
    "text",
    [
        *("NaN", "nan", "-nan", "Infinity", "-Infinity", "inf", "1e999", "9" * 400, "null"),
        *("true", "false", '"nan"', '"inf"', '""', '"warm"', '"1_0"', '"6,5"', "[1]", '{"x":1}'),
    ],
)
def test_what_is_not_a_finite_number_is_missing_for_its_channel_alone(text):
    items = decode(reading(f'{{"a":{text},"nan inf":1e+002}}'))
    assert values(items) == [{"nan inf": 100}]
    assert items[0].channels == ["nan inf"]


def test_huge_values_and_odd_names_are_dropped_and_counted():
    items = decode(reading({"a": 1e308, "b": -2e15, "c": 1e15, "\n": 1, "x" * 129: 1, "": 1}))
    assert values(items) == [{"c": 1e15}]
    assert reasons(items) == {"magnitude": 2, "channel_name": 3}


@pytest.mark.parametrize(
    "payload",
    [b'{"A":" 1.5"}', b'{"a":1.5}\0\0', b'\xef\xbb\xbf{"a":1.5}\r\n', b'{"a":9," A ":1.5}'],
)
def test_firmware_habits_give_the_clean_reading(payload):
    assert values(decode(reading(payload))) == [{"a": 1.5}]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "empty"),
        (b'{"a":1', "malformed"),
        (b'{"\xff":1}', "malformed"),
        (b'"\\' * 100_000, "malformed"),
        (b"[" * 2000 + b"]" * 2000, "too_deep"),
        (b" " * 2**20 + b'{"a":1}', "too_large"),
        (b"[" + b"{}," * 50_000 + b"{}]", "too_many"),
        (b"61.5", "not_object"),
        (b"[]", "not_object"),
        (b'{"ts":1,"site":"hall"}', "no_channel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_counted_and_spares_its_neighbours(payload, reason):
    items = decode(reading({"a": 1}, "x"), reading(payload, "bad"), reading({"a": 2}, "y"))
    assert values(items) == [{"a": 1}, {"a": 2}]
    assert items[0].machines == ["x", "y"]
    assert reasons(items) == {reason: 1}


def test_a_bad_element_spares_the_rest_of_its_array():
    items = decode(reading([{"a": 1}, None, [], {}, {"a": 2}]))
    assert values(items) == [{"a": 1}, {"a": 2}]
    assert reasons(items) == {"not_object": 2, "no_channel": 1}


@quick
@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=40), min_size=1, max_size=3))
def test_each_array_is_taken_in_time_order_and_ties_keep_their_place(arrays):
    arrays = [[{"ts": T + dt, "n": n} for n, dt in enumerate(array)] for array in arrays]
    expected = [r for array in arrays for r in sorted(array, key=lambda r: r["ts"])]
    assert rows(decode(*map(reading, arrays))) == [{"machine": "m"} | r for r in expected]


@pytest.mark.parametrize("machine", ["pump 7", "Kühler.2", "00:1b:44", "泵", "x" * 128])
def test_ordinary_machine_ids_pass(machine):
    assert rows(decode(reading({"a": 1}, machine)))[0]["machine"] == machine


@pytest.mark.parametrize(
    "machine", ["", " ", "..", "a/b", "+", "#", "\x1b[2J", "x" * 129, "\ud800"]
)
def test_odd_machine_ids_are_refused(machine):
    items = decode(reading({"a": 1}, machine), message(f"monitor/command/{machine}", {}))
    assert {type(item).__name__ for item in items} == {"Rejected"}
    assert reasons(items) == {"machine_id": 2}


@pytest.mark.parametrize("kind", ["reading", "feedback", "command"])
def test_retained_messages_are_neither_scored_nor_obeyed(kind):
    payload = {"a": 1, "label": 1, "ts": T, "command": "rebaseline"}
    (item,) = decode(message(f"monitor/{kind}/m", payload, retain=True))
    assert item.reason == "retained"


def test_the_prefix_is_configurable_and_our_own_output_is_passed_over():
    topics = ["a/b/reading/m", "monitor/reading/m", "a/b/alarm/m", "a/b/status"]
    items = decode(*(message(topic, {"a": 1}) for topic in topics), toml='prefix = "a/b"')
    assert (values(items), reasons(items)) == ([{"a": 1}], {"topic": 1})


def test_requests_keep_their_place_between_readings():
    label = message("monitor/feedback/m", {"label": 1, "ts": T})
    items = decode(reading({"a": 1}), reading({"a": 2}, "n"), label, reading({"a": 3}))
    assert [type(item) for item in items] == [Readings, Feedback, Readings]


def test_housekeeping_is_known_in_any_spelling():
    assert all(map(is_housekeeping, ["seq", "RSSI", "linkquality", "Free-Heap", "batteryLevel"]))
    assert not any(map(is_housekeeping, ["temperature", "voltage", "current", "battery_temp"]))


@pytest.mark.parametrize(
    ("sign", "labels"),
    [(1, ["alarm", "ALARM", 1, 1.0, "1", True]), (-1, ["Normal", -1, 0, "false", False])],
)
def test_every_spelling_of_a_label(sign, labels):
    items = decode(*(message("monitor/feedback/m", {"label": x, "alarm_id": "a"}) for x in labels))
    assert [item.label for item in items] == [sign] * len(labels)


@pytest.mark.parametrize(
    ("payload", "fields"),
    [
        ({"Label": 1, "TS": "2027-01-15T08:00:00Z", "id": 7}, {"label": 1, "ts": T, "id": "7"}),
        ({"label": 1, "from": T * 1000, "to": T + 5}, {"label": 1, "stretch": (T, T + 5)}),
        (
            {"label": 0, "reading": {"A": "2", "ts": T, "b": None}},
            {"label": -1, "reading": {"a": 2}},
        ),
        ({"retract": "x", "label": None, "by": "Ana"}, {"retract": "x", "by": "Ana"}),
        (
            {"label": 0, "alarm_id": "a", "accept": True},
            {"label": -1, "alarm_id": "a", "accept": True},
        ),
    ],
)
def test_feedback_targets(payload, fields):
    items = decode(message("monitor/feedback/m", payload))
    assert items == [Feedback(machine="m", received=NOW, **fields)]


@pytest.mark.parametrize("end", [{"duration": 5400}, {"duration": "1.5h"}, {"until": NOW + 5400}])
def test_shelving_ends_after_a_duration_or_at_a_time(end):
    items = decode(message("monitor/command/m", {"command": "Shelve", "reason": "works"} | end))
    assert items == [
        Command(machine="m", received=NOW, command="shelve", reason="works", until=NOW + 5400)
    ]


@pytest.mark.parametrize(
    ("kind", "payload", "cause"),
    [
        ("feedback", {"label": 2, "ts": T}, "label must be"),
        ("feedback", {"ts": T}, "it is missing"),
        ("feedback", {"label": 1}, "exactly one target"),
        ("feedback", {"label": 1, "ts": T, "alarm_id": "a"}, "exactly one target"),
        ("feedback", {"label": 1, "from": T}, "both from and to"),
        ("feedback", {"label": 1, "from": T, "to": T - 1}, "later than"),
        ("feedback", {"label": 1, "ts": "noon"}, "ISO 8601"),
        ("feedback", {"label": 1, "reading": {"a": 1e308}}, "must hold a number"),
        ("feedback", {"label": 1, "retract": "a"}, "no label"),
        ("feedback", {"label": 1, "ts": T, "note": "x" * 4001}, "at most 4000"),
        ("command", {"command": "acknowledge"}, "did you mean 'ack'"),
        ("command", {"command": "shelve", "duration": -1}, "above 0"),
        ("command", {"command": "shelve", "duration": 1, "until": T}, "not both"),
        ("command", {"command": "ack", "alarm_id": ["a"]}, "alarm_id must be text"),
    ],
)
def test_a_bad_request_keeps_its_id_and_names_the_cause(kind, payload, cause):
    (item,) = decode(message(f"monitor/{kind}/m", {"id": "r1"} | payload))
    assert (type(item), item.id, item.code) == (BadRequest, "r1", f"bad_{kind}")
    assert cause in item.reason


@pytest.mark.parametrize("payload", [b"", b"{", b"[]", b" " * 2**21], ids=len)
def test_an_unreadable_request_still_gets_an_answer(payload):
    (item,) = decode(message("monitor/command/m", payload))
    assert (type(item), item.id, item.machine) == (BadRequest, None, "m")


def test_the_manual_lists_every_housekeeping_field():
    manual = (Path(__file__).parent.parent / "docs" / "readings.md").read_text()
    assert [name for name in HOUSEKEEPING if f"`{name}`" not in manual] == []
