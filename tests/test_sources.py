"""[[sources]]: the examples in config/sources, and each key by itself."""

import json

import jmespath
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from pydantic import ValidationError

from monitor import Engine
from monitor.cli.config import load_settings
from monitor.ingest.decoder import Decoder
from monitor.ingest.items import ON_CHANGE
from monitor.ingest.paths import getter
from tests.decoding import (
    EXAMPLES,
    NOW,
    decode,
    example_messages,
    lines,
    message,
    reasons,
    rows,
    settings,
    values,
)

SOURCE = '[[sources]]\ntopic = "s/{machine}"\n'


def mapped(keys, *payloads):
    return decode(*(message("s/m", payload) for payload in payloads), toml=SOURCE + keys)


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_each_example_gives_its_expected_readings(folder):
    config, messages = load_settings(folder / "monitor.toml"), example_messages(folder)
    expected = lines(folder / "expected.jsonl")
    assert rows(Decoder(config).decode(messages)) == expected
    engine = Engine(config)
    engine.feed(messages)
    assert set(engine.fleet.by_name) == {row["machine"] for row in expected}


@pytest.mark.parametrize(
    ("keys", "raw", "expected"),
    [
        ('unit = "degF"', 212, 100),
        ('unit = "°F"', "-40", -40),
        ('unit = "K"', 300, 26.85),
        ('unit = "m/s"', 0.0045, 4.5),
        ('unit = "in/s RMS"', 0.5, 12.7),
        ('unit = "µm/s"', 2800, 2.8),
        ('unit = "bar"', 6, 6),
        ('scale = 0.1, offset = -40, unit = "F"', 900, 10),
        ("scale = 0.1, invalid = [32767]", 32767, "bad"),
        ('hex = { type = "int16" }', "FFA9", -87),
        ('hex = { type = "uint16", byte = 1, order = "little" }', "0x00 34 12", 0x1234),
        ('hex = { type = "int16", shift = 2 }, scale = 0.1', "03F7", 25.3),
        ('hex = { type = "float32" }', "42760000", 61.5),
    ],
)
def test_conversions(keys, raw, expected):
    assert values(mapped(f"channels.x = {{ {keys} }}", {"x": raw})) == [{"x": expected}]


@pytest.mark.parametrize("raw", ["42", "7F800000", "nothex!!", 42760000, None, True])
def test_hex_that_holds_no_finite_number_is_missing(raw):
    keys = 'channels.x.hex = { type = "float32" }\nchannels.y = {}'
    assert values(mapped(keys, {"x": raw, "y": 1})) == [{"y": 1}]


def test_bare_payloads():
    items = mapped('channels.x = "@"', "21.5", " +21.5\r\n", '"21.5"', "021.5\0", "nan", "None", "")
    assert values(items) == [{"x": 21.5}] * 4
    assert reasons(items) == {"no_channel": 2, "empty": 1}
    hexes = mapped('channels.x.hex.type = "uint16"', "00FA", "1234", "12e4")
    assert values(hexes) == [{"x": 0xFA}, {"x": 0x1234}, {"x": 0x12E4}]


def test_a_unit_in_the_payload_outranks_the_configured_one_and_is_never_guessed():
    keys = 'channels.x = { unit_path = "u", unit = "F" }'
    items = mapped(keys, {"x": 50, "u": "C"}, {"x": 50}, {"x": 50, "u": "Ré"})
    assert (values(items), reasons(items)) == ([{"x": 50}, {"x": 10}], {"unit": 1})


def test_quality():
    good, bad = [True, 192, "192", "Good", None], [False, 0, 64, "Bad", "Uncertain", {}]
    items = mapped('quality = "q"', *({"x": 1, "q": q, "site": "a"} for q in good + bad))
    assert values(items) == [{"x": 1}] * len(good) + [{"x": "bad"}] * len(bad)


def test_without_channels_every_field_but_the_sources_own_is_one():
    keys = 'time = "at"\nmachine = "{machine}-{no}"\ntimezone = "America/New_York"'
    payload = [{"at": "2027-01-15 03:00", "no": 7, "Flow": 3, "time": 1}, {"flow": 4}]
    items = mapped(keys, payload)
    assert rows(items) == [{"machine": "m-7", "ts": 1_800_000_000, "flow": 3}]
    assert reasons(items) == {"machine_id": 1}


def test_channels_on_separate_topics_join_and_hold_for_a_while():
    source = '[[sources]]\ntopic = "{machine}/{channel}"\n'
    messages = [message("m/a", 1), message("m/b", 2, NOW + 9), message("m/b", 3, NOW + 11)]
    engine = Engine(settings(source))
    engine.feed(messages)
    assert engine.fleet["m"].names == ["a", "b"]
    held = decode(*messages, message("m/a", "nan", NOW + 12), toml=source + "hold = 10")
    assert values(held) == [{"a": 1}, {"a": 1, "b": 2}, {"b": 3}]


def test_on_change_marks_the_readings():
    assert list(mapped("on_change = true", {"x": 1})[0].flags) == [ON_CHANGE]


def test_every_matching_source_applies_and_one_failure_spares_the_other():
    keys = f"""machine = "id"\n{SOURCE}machine = "'fixed'" """
    items = mapped(keys, {"x": 1, "id": "a"}, {"x": 2, "id": "a/b"})
    assert [(r["machine"], r["x"]) for r in rows(items)] == [("a", 1), ("fixed", 1), ("fixed", 2)]


def test_a_wildcard_leaves_our_own_topics_alone_but_a_source_may_name_them():
    messages = [message(f"monitor/{kind}/m", {"x": 1}) for kind in ("reading", "alarm", "state")]
    source = '[[sources]]\ntopic = "%s/{machine}"\nchannels.x.scale = 2'
    assert values(decode(*messages, toml=source % "+/+")) == [{"x": 1}]
    assert values(decode(*messages, toml=source % "monitor/reading")) == [{"x": 2}]


def test_a_capture_may_be_part_of_a_level():
    decoder = Decoder(settings('[[sources]]\ntopic = "a.b/dev_{machine}/#"'))
    topics = ["a.b/dev_7", "a.b/dev_8/x/y", "a.b/other", "axb/dev_9"]
    items = decoder.decode([message(topic, {"x": 1}) for topic in topics])
    assert [row["machine"] for row in rows(items)] == ["7", "8"]
    assert decoder.filters[-1] == "a.b/+/#"


def test_a_mapped_channel_is_watched_under_any_name_and_alarms_in_its_unit():
    toml = "profiles.default.limits.battery.low_alarm = 3\n" + SOURCE
    engine = Engine(settings(toml + 'channels.battery = { path = "mv", scale = 1e-3, unit = "V" }'))
    published = engine.feed([message("s/m", {"mv": 2500})])
    (alarm,) = (json.loads(m.payload) for m in published if m.topic == "monitor/alarm/m")
    assert (alarm["causes"][0]["value"], alarm["causes"][0]["unit"]) == (2.5, "V")


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ('[[sources]]\ntopic = "a/b"', "put {machine} in the topic"),
        ('[[sources]]\ntopic = "a/#/{machine}"', "whole last level"),
        ('[[sources]]\ntopic = "{machine}/{machine}"', "name of its own"),
        ('[[sources]]\ntopic = "{machine"', "one word in braces"),
        ('[[sources]]\ntopic = "spBv1.0/+/DDATA/#"', "all of a node's messages"),
        ('[[sources]]\ntopic = "spBv1.0/#"\nchannels.x = "a"', "name a metric with tag"),
        ('[[sources]]\ntopic = "spBv1.0/#"\nmachine = "{dev}"', "{device}"),
        (SOURCE + 'machine = "pump-1"', "one fixed machine"),
        (SOURCE + 'time = "X-Axis"', "double quotes"),
        (SOURCE + 'time = "latest(a)"', "no function 'latest'"),
        (SOURCE + 'timezone = "Berlin"', "unknown time zone"),
        (SOURCE + 'channels.x.unit = "farenheit"', "did you mean 'fahrenheit'"),
        (SOURCE + 'channels.temperature.unit = "degrees F"', "degC, degF or K"),
        (SOURCE + "channels.x.scale = 0", "scale of 0"),
        (SOURCE + 'channels.x.tag = "a"', "where tags are"),
        (SOURCE + 'channels.x.pth = "a"', "did you mean 'path'"),
        (SOURCE + 'channels.Time = "a"', "cannot be a channel's name"),
        (SOURCE + "rebirth = true", "for Sparkplug"),
    ],
)
def test_a_bad_source_names_its_fault(toml, cause):
    with pytest.raises(ValidationError) as raised:
        settings(toml)
    assert cause in str(raised.value)


documents = st.recursive(
    st.sampled_from([None, False, True, 0, 0.0, 2.5, "", "ab"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@examples(derandomize=True, deadline=None, max_examples=200)
@given(documents)
def test_the_quick_paths_agree_with_the_jmespath_library(document):
    for path in ("@", "a", 'a."b".a', "a[0]", "[-1].b", "a[1][0]", "a.b || a || @", "a[*].b"):
        assert repr(getter(path)(document)) == repr(jmespath.search(path, document))
