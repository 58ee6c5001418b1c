"""Fixtures that start real processes and always end them. The classes are in tests/rig.py."""

import os
from contextlib import ExitStack
from itertools import count

import pytest

from tests import rig


@pytest.fixture(scope="session")
def need():
    """`need("mosquitto")` is that program's path. Without it a test skips, but fails in CI."""

    def find(name):
        if path := rig.program(name):
            return path
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        return give_up(f"{name} is not installed")

    return find


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_broker(need, tmp_path, cleanup):
    """`start_broker("persistence true")` runs a Mosquitto with those lines of configuration."""
    need("mosquitto")
    numbers = count()

    def start(*options):
        broker = rig.Mosquitto(tmp_path / f"broker{next(numbers)}", *options)
        cleanup.callback(broker.kill)
        return broker.start()

    return start


@pytest.fixture
def broker(start_broker):
    """Mosquitto with stock settings. To change them: `broker.configure(...); broker.restart()`."""
    return start_broker()


@pytest.fixture
def connect(request, cleanup):
    """`connect("monitor/alarm/#")` is a subscribed client of `broker`, or of the one in `to`."""

    def start(*filters, to=None):
        client = rig.Client((to or request.getfixturevalue("broker")).port, *filters)
        cleanup.callback(client.close)
        return client

    return start


@pytest.fixture
def client(connect):
    """A client of `broker` that hears all that the daemon publishes."""
    return connect("monitor/alarm/#", "monitor/receipt/#", "monitor/state/#", "monitor/status")


@pytest.fixture
def start_daemon(request, tmp_path, cleanup):
    """`start_daemon(toml_text)` is a ready daemon on `broker`, or on the broker at `url`."""
    numbers = count()

    def start(config=None, *, url=None, until="/readyz", **options):
        url = url or request.getfixturevalue("broker").url
        daemon = rig.Daemon(tmp_path / f"daemon{next(numbers)}", url, config, **options)
        cleanup.callback(daemon.kill)
        return daemon.start(until)

    return start


@pytest.fixture
def daemon(start_daemon):
    """A ready daemon with default settings."""
    return start_daemon()
