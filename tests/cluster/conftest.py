"""One RabbitMQ and one PostgreSQL for the whole run. Each test starts with no tables."""

from contextlib import ExitStack, closing

import psycopg
import pytest

from monitor import rehearsal
from monitor.cluster.database import Database
from monitor.settings.cluster import Cluster
from tests.cluster import servers


@pytest.fixture(scope="session")
def lasting():
    if servers.installed() is None:
        pytest.fail("run these with `make test-cluster`, which installs the servers", pytrace=False)
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def postgres(lasting):
    return servers.Postgres(lasting).start()


@pytest.fixture(scope="session")
def rabbit(lasting, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rabbit")
    node = servers.Rabbit(folder, lasting, servers.start_epmd(folder, lasting))
    node.spawn()
    rehearsal.prepare()  # or each gateway and worker would compile for itself
    return node.ready()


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
