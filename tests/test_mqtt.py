"""The MQTT transport against real brokers."""

import signal
import subprocess
import threading
import time

import pytest
from structlog.testing import capture_logs

from monitor.demo.broker import start_broker as start_embedded_broker
from monitor.errors import UserError
from monitor.message import Message
from monitor.settings.broker import Broker
from monitor.transport import retry
from monitor.transport.mqtt import MqttTransport
from tests.rig import client_files, free_port, listener, make_certificates, wait_for

both_versions = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


@pytest.fixture
def link(cleanup):
    def start(url, filters=("in/#",), **settings):
        transport = MqttTransport(Broker(url=url, **settings), "test", filters, "status")
        cleanup.callback(transport.close)
        return transport

    return start


def run(transport, until, acknowledge=True):
    """Drive the transport until `until(messages so far)`, and return the messages."""
    messages, deadline = [], time.monotonic() + 20
    while not until(messages):
        assert time.monotonic() < deadline, (transport.problem, len(messages))
        messages += transport.receive(0.02)
        if acknowledge:
            transport.acknowledge()
    return messages


def ready(transport):
    run(transport, lambda _: transport.ready)
    return transport


def take(transport, count, acknowledge=True):
    return [m.payload for m in run(transport, lambda got: len(got) >= count, acknowledge)]


def problem(transport):
    run(transport, lambda _: not transport.problem.startswith("connecting"))
    return transport.problem


@both_versions
def test_only_acknowledged_messages_are_gone_for_good(broker, client, link, protocol):
    first = ready(link(broker.url, protocol=protocol))
    client.publish("in/a", b"stored")
    assert take(first, 1) == [b"stored"]
    client.publish("in/a", b"not stored")
    assert take(first, 1, acknowledge=False) == [b"not stored"]
    first.close()
    client.publish("in/a", b"while away")
    assert take(link(broker.url, protocol=protocol), 2) == [b"not stored", b"while away"]


def test_what_a_glance_took_in_comes_in_order_even_if_the_broker_has_gone(broker, client, link):
    transport = ready(link(broker.url))
    client.publish("in/a", b"plain")
    client.flush()
    assert not transport.glance(b"urgent")
    client.publish("in/urgent", b"next")
    wait_for(lambda: transport.glance(b"urgent"))
    seen_by = time.time()
    broker.kill()
    first, second = transport.receive(5)
    assert (first.payload, second.payload) == (b"plain", b"next")
    assert first.received_at <= second.received_at <= seen_by


def test_a_pause_loses_nothing_on_a_stock_broker(broker, client, link):
    transport = ready(link(broker.url))
    sent = [b"%d" % n for n in range(2500)]
    for payload in sent:
        client.publish("in/a", payload)
    client.flush()
    assert take(transport, len(sent)) == sent


@both_versions
def test_only_replays_are_marked_retained(broker, client, link, protocol):
    client.publish("in/old", b"1", retain=True)
    client.flush()
    transport = link(broker.url, protocol=protocol)
    [old] = run(transport, len)
    client.publish("in/live", b"2", retain=True)
    [live] = run(transport, len)
    assert (old.topic, old.retain, live.topic, live.retain) == ("in/old", True, "in/live", False)
    assert live.received_at == pytest.approx(time.time(), abs=60)


@both_versions
def test_status_is_retained_and_ends_offline(broker, connect, link, protocol):
    watcher = connect("status")
    transport = ready(link(broker.url, protocol=protocol))
    wait_for(lambda: watcher.payloads("status") == [b"online"])
    transport.close()
    late = connect("status")
    assert wait_for(lambda: late.payloads("status")) == [b"offline"]


@both_versions
def test_starts_without_a_broker_and_delivers_in_order_later(broker, connect, link, protocol):
    broker.stop()
    transport = link(broker.url, protocol=protocol)
    keys = [str(n) for n in range(1500)]
    for key in keys:
        transport.publish(key, Message("in/own", key.encode()))
    assert "is the broker running" in problem(transport)
    assert transport.delivered() == []
    broker.start()
    done = []
    run(transport, lambda _: done.extend(transport.delivered()) or len(done) == len(keys))
    assert done == keys


def test_resubscribes_and_resends_after_the_broker_is_killed(broker, connect, link):
    transport = ready(link(broker.url))
    broker.process.send_signal(signal.SIGSTOP)
    transport.publish("owed", Message("out", b"alarm", retain=True))
    transport.receive(0)
    broker.kill()
    run(transport, lambda _: not transport.ready)
    broker.start()
    ready(transport)
    client = connect("out")
    client.publish("in/a", b"after")
    assert take(transport, 1) == [b"after"]
    assert transport.delivered() == ["owed"]
    assert wait_for(lambda: client.payloads("out")) == [b"alarm"]


def test_a_frozen_broker_is_noticed_and_not_taken_for_an_old_one(broker, link, monkeypatch):
    monkeypatch.setattr(retry, "LEAST_PATIENCE", 0.3)
    transport = ready(link(broker.url, keepalive=1))
    broker.process.send_signal(signal.SIGSTOP)
    run(transport, lambda _: not transport.ready)
    assert "did not answer" in transport.problem
    run(transport, lambda _: transport.window == 20)
    broker.process.send_signal(signal.SIGCONT)
    assert ready(transport).window == 10_000


def test_huge_messages_are_skipped_but_still_seen(broker, client, link):
    transport = ready(link(broker.url))
    client.publish("in/a", b"x" * 20_000_000)
    client.publish("in/a", b"next")
    assert take(transport, 2) == [bytes(2**20 + 1), b"next"]


def test_changed_and_overlapping_filters_deliver_once(broker, client, link):
    transport = ready(link(broker.url, ["in/old"]))
    transport.subscribe(["new/a", "new/+", "new/#", "+/end"])
    transport.receive(0)
    transport.publish("sync", Message("other", b""))
    run(transport, lambda _: transport.delivered())
    for topic in ("in/old", "new/a", "the/end"):
        client.publish(topic, topic)
    assert take(transport, 2) == [b"new/a", b"the/end"]


def test_a_shared_client_id_is_named_as_the_cause(broker, link):
    one, other = link(broker.url), link(broker.url)
    run(one, lambda _: other.receive(0.02) or "same client id" in one.problem)


def test_wake_ends_a_wait(broker, link):
    transport = ready(link(broker.url))
    transport.receive(0.2)
    threading.Timer(0.05, transport.wake).start()
    assert transport.receive(3600) == []


@both_versions
def test_passwords(start_broker, need, link, tmp_path, protocol):
    users, secret = tmp_path / "users", tmp_path / "secret"
    subprocess.run([need("mosquitto_passwd"), "-c", "-b", users, "ann", "p@ss/wörd"], check=True)
    broker = start_broker("allow_anonymous false", f"password_file {users}")
    secret.write_text("hunter2\n")
    transport = link(broker.url, username="ann", password_file=secret, protocol=protocol)
    assert "refused the login" in problem(transport)
    assert "hunter2" not in transport.problem
    secret.write_bytes("p@ss/wörd\r\n".encode("utf-8-sig"))
    ready(transport).close()
    ready(link(f"ann:p@ss/wörd@127.0.0.1:{broker.port}", protocol=protocol))


def test_refused_messages_are_not_called_delivered(start_broker, link, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite in/#\ntopic write status\n")
    broker = start_broker(f"acl_file {tmp_path / 'acl'}", "max_packet_size 1000")
    transport = ready(link(broker.url))
    with capture_logs() as logs:
        transport.publish("forbidden", Message("out", b""))
        transport.publish("too large", Message("in/a", bytes(1000)))
        transport.publish("wildcard", Message("in/#", b""))
        transport.publish("fine", Message("in/a", b""))
        assert wait_for(lambda: (transport.receive(0.02), transport.delivered())[1]) == ["fine"]
    assert {entry["topic"] for entry in logs} == {"out", "in/a", "in/#"}


@pytest.fixture(scope="module")
def keys(need, tmp_path_factory):
    """An authority, and certificates from it for a broker on 127.0.0.1 and for a client."""
    return make_certificates(need("openssl"), tmp_path_factory.mktemp("keys"))


@both_versions
@pytest.mark.parametrize("scheme", ["mqtts", "ws", "wss"])
def test_tls_and_websockets(start_broker, connect, link, keys, scheme, protocol):
    port = free_port()
    broker = start_broker(*listener(scheme, port, keys))
    files = client_files(keys) if scheme != "ws" else {}
    transport = ready(link(f"{scheme}://127.0.0.1:{port}", protocol=protocol, **files))
    client = connect("out", to=broker)
    sent = [b"%d" % n for n in range(100)] + [b"x" * 20_000]
    for payload in sent:
        client.publish("in/a", payload)
    assert take(transport, len(sent)) == sent
    transport.publish("key", Message("out", b"y" * 100_000))
    run(transport, lambda _: transport.delivered())
    assert wait_for(lambda: client.payloads("out")) == [b"y" * 100_000]


def test_tls_mistakes_are_explained(start_broker, link, keys):
    port = free_port()
    broker = start_broker(*listener("mqtts", port, keys))
    url, ca = f"mqtts://127.0.0.1:{port}", keys / "ca.crt"
    assert "not trusted" in problem(link(url))
    assert "cert" in problem(link(url, ca_file=ca))
    assert "scheme" in problem(link(f"mqtt://127.0.0.1:{port}"))
    assert "scheme" in problem(link(f"mqtts://127.0.0.1:{broker.port}"))
    assert "scheme" in problem(link(f"ws://127.0.0.1:{broker.port}"))
    with pytest.raises(UserError, match="its own unencrypted key"):
        link(url, cert_file=keys / "client.crt", key_file=keys / "broker.key")
    with pytest.raises(UserError, match=r"ca_file .* No such file"):
        link(url, ca_file=keys / "missing")


def test_falls_back_for_a_broker_that_does_not_answer_mqtt_5(link):
    transport = ready(link(start_embedded_broker()))
    transport.publish("key", Message("in/a", b"live", retain=True))
    [message] = run(transport, len)
    assert (transport.window, message.payload, message.retain) == (20, b"live", False)


def test_a_topic_from_earlier_settings_does_not_double_readings(start_daemon, client):
    source = '[[sources]]\ntopic = "tele/%s"\nmachine = "id"\nchannels.flow = "flow"\n'
    daemon = start_daemon(source % "one")
    daemon.config.write_text(source % "+")
    daemon.restart()
    client.publish("tele/one", {"id": "pump", "flow": 1})
    client.publish("monitor/feedback/pump", {"retract": "nothing"})
    client.wait("monitor/receipt/pump")
    assert daemon.get("/api/machines")[0]["readings"] == 1


def test_a_backlog_is_taken_in_bounded_batches_without_timing_out(broker, client, link):
    transport = ready(link(broker.url, keepalive=1))
    for _ in range(150):
        client.publish("in/a", bytes(25_000))
    client.flush()
    sizes = []
    while sum(sizes) < 150:
        sizes.append(len(transport.receive(1)))
        transport.acknowledge()
        assert transport.ready
        time.sleep(0.15)
    assert max(sizes) <= 11
    assert "timeout" not in broker.log
