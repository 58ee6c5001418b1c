"""A wrong address or password is named at the start, and the password never is."""

import pytest

from monitor.cli import clustered
from monitor.cli.config import load_settings
from monitor.errors import UserError
from tests import rig
from tests.cluster.servers import PASSWORD

WRONG = [
    ("amqp://monitor:secret@{rabbit}", "RabbitMQ at {rabbit}: *password was refused"),
    ("amqp://{login}@{closed}", "RabbitMQ at {closed}: *refused"),
    ("amqp://{login}@{rabbit}/other", "virtual host"),
    ("amqp://{login}@{postgres}", "does not speak AMQP"),
    ("amqps://{login}@{rabbit}", "RabbitMQ at {rabbit}: *SSL"),
    ("amqps://{login}@{rabbit}?ssl_options=3", "cluster.rabbitmq*option"),
    ("amqp://127.0.0.1:secret", "cluster.rabbitmq*login"),
    ("postgresql://monitor:secret@{postgres}", "PostgreSQL at {postgres}: *password auth"),
    ("postgresql://{login}@{closed}", "PostgreSQL at {closed}: *refused"),
    ("postgresql://monitor:secret@{postgres},{closed}", "password auth*at {closed}: *refused"),
    ("postgresql://{login}@{postgres}?sslmode=require", "does not support SSL"),
    ("postgresql://monitor:wrong/secret@{postgres}", "cluster.postgres*%2F"),
    ("postgresql://127.0.0.1:secret/monitor", "cluster.postgres*@host"),
]


@pytest.mark.parametrize(("url", "cause"), WRONG)
def test_the_cause_is_named(rabbit, postgres, url, cause):
    ports = {"rabbit": rabbit.port, "postgres": postgres.port, "closed": rig.free_port()}
    words = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    key = "rabbitmq" if url.startswith("amqp") else "postgres"
    urls = {"rabbitmq": rabbit.url, key: url.format(login=f"monitor:{PASSWORD}", **words)}
    with pytest.raises(UserError) as refusal:
        clustered.reach(load_settings(None, cluster=urls))
    [line] = str(refusal.value).splitlines()
    assert all(part in line for part in cause.format(**words).split("*")), line
    assert "secret" not in line
    assert PASSWORD not in line


def test_the_command_ends_with_that_line_alone(start_cluster):
    url = f"amqp://monitor:secret@127.0.0.1:{rig.free_port()}"
    result = start_cluster().run("worker", "--http", rig.free_port(), "--rabbitmq", url)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert line.startswith("Error: RabbitMQ at")
