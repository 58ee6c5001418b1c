"""One RabbitMQ and one PostgreSQL for the whole run. Each test starts with no tables."""

from contextlib import ExitStack, closing

import psycopg
import pytest

from monitor import rehearsal
from monitor.cluster.database import Database
from monitor.settings.cluster import Cluster
from tests.cluster import servers


def pytest_collection_modifyitems(items):
    items.sort(key=needs_rabbit)  # it boots while the others run


def needs_rabbit(item):
    return "rabbit" in item.fixturenames


@pytest.fixture(scope="session")
def lasting():
    if servers.installed() is None:
        pytest.fail("run these with `make test-cluster`, which installs the servers", pytrace=False)
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def postgres(lasting):
    return servers.Postgres(lasting).start()


@pytest.fixture(scope="session", autouse=True)
def booting_rabbit(request, tmp_path_factory):
    if not any(map(needs_rabbit, request.session.items)):
        return None
    folder, lasting = tmp_path_factory.mktemp("rabbit"), request.getfixturevalue("lasting")
    node = servers.Rabbit(folder, lasting, servers.start_epmd(folder, lasting))
    node.spawn()
    return node


@pytest.fixture(scope="session")
def rabbit(booting_rabbit):
    rehearsal.prepare()  # or each gateway and worker would compile for itself
    return booting_rabbit.ready()


@pytest.fixture
def database_url(postgres):
    with psycopg.connect(url := postgres.url("postgres")) as connection:
        connection.execute("DROP SCHEMA IF EXISTS monitor CASCADE")
    return url


@pytest.fixture
def open_database(database_url, cleanup):
    """Each call is another connection, as another worker would have."""
    return lambda: cleanup.enter_context(closing(Database(Cluster(postgres=database_url))))


@pytest.fixture
def start_cluster(tmp_path, cleanup, rabbit, database_url):
    return lambda config="": servers.Cluster(tmp_path, cleanup, rabbit.url, database_url, config)
