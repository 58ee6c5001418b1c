"""The bulk reader against stock paho, on the same bytes cut in every way."""

import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, MQTTv311

from monitor.transport.bulk import BulkClient
from monitor.transport.frames import HEADER_ROOM, MalformedStream, Splitter

PINGRESP = b"\xd0\x00"


def sized(body):
    length, head = len(body), b""
    while length > 127:
        length, head = length >> 7, head + bytes([length & 127 | 128])
    return head + bytes([length]) + body


def text(string):
    return len(string.encode()).to_bytes(2) + string.encode()


def publish(v5, topic, payload, qos=1, packet_id=1, retain=False, note=""):
    body = text(topic) + (packet_id.to_bytes(2) if qos else b"")
    if v5:
        body += sized(b"\x26" + text("note") + text(note) if note else b"")
    return bytes([0x30 | qos << 1 | retain]) + sized(body + payload)


def conversation(bulk, v5, chunks):
    """The messages and grants that a client takes from a stream, and the bytes that it answers."""
    client = (BulkClient if bulk else Client)(
        CallbackAPIVersion.VERSION2, protocol=MQTTv5 if v5 else MQTTv311
    )
    client.splitter = Splitter(v5=v5, max_payload=2**20)
    messages, grants = [], []
    client.on_message = lambda _c, _u, message: messages.append(message)
    client.on_subscribe = lambda _c, _u, packet_id, codes, _p: grants.append((packet_id, codes))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        client._create_socket_connection = lambda: ours
        client.connect("unused")
        theirs.recv(1000)
        for chunk in chunks:
            theirs.sendall(chunk)
            if bulk:
                messages += client.read()
                client.acknowledge()
            for _ in range(0 if bulk else min(len(chunk), 30)):
                client.loop_read()
        ours.shutdown(socket.SHUT_WR)
        return [(m.topic, m.payload, m.retain) for m in messages], grants, theirs.recv(1000)


publications = st.fixed_dictionaries(
    {
        "topic": st.text("a/é€", min_size=1, max_size=5) | st.just("t" * 260),
        "payload": st.binary(max_size=8) | st.integers(115, 130).map(lambda n: b"\x30" * n),
        "qos": st.integers(0, 1),
        "packet_id": st.integers(1, 65535),
        "retain": st.booleans(),
        "note": st.sampled_from(["", "short", "n" * 130]),
    }
)


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(st.booleans(), st.lists(publications, min_size=1, max_size=4))
def test_agrees_with_paho_wherever_the_stream_is_cut(v5, sent):
    suback = b"\x90" + sized(b"\x00\x07" + b"\x00" * v5 + b"\x01")
    connack = b"\x20" + sized(b"\x00\x00" + b"\x00" * v5)
    packets = [publish(v5, **fields) for fields in sent]
    stream = b"".join([connack, packets[0], suback, PINGRESP, *packets[1:], PINGRESP])
    expected = conversation(False, v5, [stream])
    assert (len(expected[0]), len(expected[1])) == (len(sent), 1)
    assert conversation(True, v5, [bytes([byte]) for byte in stream]) == expected
    for cut in range(1, len(stream)):
        assert conversation(True, v5, [stream[:cut], stream[cut:]]) == expected


@pytest.mark.parametrize("step", [1, 1000, HEADER_ROOM + 4, 10**6])
def test_a_packet_too_large_to_hold_is_acknowledged_in_its_turn(step):
    payloads = [b"a", b"x" * (HEADER_ROOM + 200), b"b"]
    stream = b"".join(publish(True, "t", p, packet_id=n) for n, p in enumerate(payloads, 1))
    splitter = Splitter(v5=True, max_payload=10)
    cuts = range(0, len(stream), step)
    messages = [m for at in cuts for m in splitter.feed(stream[at : at + step], 0)]
    assert [m.payload for m in messages] == [b"a", bytes(11), b"b"]
    assert splitter.acks == b"\x40\x02\x00\x01\x40\x02\x00\x02\x40\x02\x00\x03"


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.booleans(), st.lists(st.sampled_from(b"\x00\x01\x02\x05\x30\x32\x36\x80\xff")).map(bytes))
def test_garbage_is_judged_the_same_however_it_is_cut(v5, stream):
    def outcome(chunks):
        splitter = Splitter(v5=v5, max_payload=10)
        try:
            return [m for chunk in chunks for m in splitter.feed(chunk, 0)], splitter.others
        except MalformedStream:
            return "malformed"

    assert outcome([stream]) == outcome([bytes([byte]) for byte in stream])
