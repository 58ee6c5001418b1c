"""`monitor worker`: wires RabbitMQ, PostgreSQL and HTTP to a worker."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from monitor.cli import clustered
from monitor.cli.config import config_option, load_settings
from monitor.cli.service import begin, serve


@click.command()
@config_option
@clustered.rabbitmq_option
@clustered.postgres_option
@click.option(
    "--http", metavar="HOST:PORT", help="Console, API and metrics. Default: 127.0.0.1:8000."
)
def worker(config: Path | None, **flags: Any) -> None:
    """Score a share of the cluster's shards, and serve the console for all of them."""
    read = partial(load_settings, config, **flags)
    settings = read()
    access = begin(settings)
    nodes, database = clustered.reach(settings)

    from monitor import rehearsal
    from monitor.cluster.backends import WorkerBackend
    from monitor.cluster.worker import Worker
    from monitor.web.app import create_app

    rehearsal.prepare()
    loop = Worker(settings, database, nodes)
    serve(loop, create_app(WorkerBackend(loop), access), settings.http, read)
