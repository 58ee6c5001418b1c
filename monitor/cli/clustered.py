"""What the cluster's commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from monitor.cluster import Lost
from monitor.errors import UserError
from monitor.settings import Settings

if TYPE_CHECKING:
    from pika import URLParameters

    from monitor.cluster.database import Database

rabbitmq_option = click.option(
    "--rabbitmq",
    "cluster__rabbitmq",
    metavar="URL",
    help="amqp://user:password@host. Safer in MONITOR_CLUSTER__RABBITMQ.",
)
postgres_option = click.option(
    "--postgres",
    "cluster__postgres",
    metavar="URL",
    help="postgresql://user:password@host/database. Safer in MONITOR_CLUSTER__POSTGRES.",
)
plant_option = click.option(
    "--plant", "cluster__plant", metavar="NAME", help="No two plants may share a name."
)
shards_option = click.option(
    "--shards",
    "cluster__shards",
    type=int,
    help="Into how many parts a new plant is split, for good. Default: 1.",
)


@contextmanager
def starting() -> Iterator[None]:
    """A server that cannot be reached at the start is more likely misnamed than away."""
    try:
        yield
    except ImportError as error:
        if error.name not in ("pika", "psycopg"):
            raise
        raise UserError("this needs an extra: in the source, pip install '.[cluster]'") from None
    except Lost as error:
        raise UserError(str(error)) from None


def reach(settings: Settings) -> tuple[list["URLParameters"], "Database"]:
    """RabbitMQ's nodes and the database, once both have let us in."""
    with starting():
        from monitor.cluster.rabbit import checked_nodes

        nodes = checked_nodes(settings.cluster)
        from monitor.cluster.database import Database  # loads numba

        return nodes, Database(settings.cluster)


def plant_name(settings: Settings) -> str:
    if settings.cluster.plant is None:
        raise UserError("name the plant with --plant, such as --plant north")
    return settings.cluster.plant
