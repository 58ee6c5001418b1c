"""What has died must not look alive from outside."""

from contextlib import closing
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from monitor import Settings
from monitor.cli.service import mqtt_session
from monitor.daemon import Daemon
from monitor.keeper import Keeper
from monitor.store.sqlite import open_store
from monitor.web.access import Access
from monitor.web.app import create_app
from monitor.web.local import LocalBackend
from monitor.web.server import serving
from tests.rig import free_port


def test_a_silent_sensors_gauge_gives_way_to_its_age(start_daemon, connect):
    daemon, client = start_daemon("[profiles.default]\nperiod = 0.2"), connect("monitor/alarm/#")
    client.publish("monitor/reading/pump", {"temperature": 61.5})
    client.wait("monitor/alarm/pump", count=1, event="raised")
    page = daemon.request("/metrics")[1]
    assert 'monitor_channel_working{channel="temperature",machine="pump"} 0' in page
    assert "monitor_channel_value{" not in page
    assert daemon.metric("monitor_machine_age_seconds", machine="pump") >= 0.6


def test_a_loop_that_stops_turning_fails_the_health_check(tmp_path, monkeypatch):
    settings = Settings.model_validate({"broker": {"url": f"mqtt://127.0.0.1:{free_port()}"}})
    address = f"127.0.0.1:{free_port()}"
    with closing(open_store(tmp_path)) as store, closing(mqtt_session(settings, "x")) as transport:
        daemon = Daemon(Keeper(settings, store), transport)  # it is never run
        app = create_app(LocalBackend(daemon, store, settings.prefix), Access(address, None))
        with serving(app, address):
            assert urlopen(f"http://{address}/healthz").status == 200
            monkeypatch.setattr("monitor.jobs.DEAD_SECONDS", 0)
            with pytest.raises(HTTPError, match="503"):
                urlopen(f"http://{address}/healthz")
