"""`monitor gateway`: wires a plant's MQTT broker to the cluster."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click
import structlog

from monitor.cli import clustered
from monitor.cli.config import config_option, load_settings
from monitor.cli.service import begin, mqtt_session, serve


@click.command()
@config_option
@clustered.plant_option
@click.option("--broker", "broker__url", metavar="URL", help="Default: mqtt://127.0.0.1:1883.")
@clustered.rabbitmq_option
@clustered.postgres_option
@clustered.shards_option
@click.option("--http", metavar="HOST:PORT", help="Health and metrics. Default: 127.0.0.1:8000.")
def gateway(config: Path | None, **flags: Any) -> None:
    """Forward a plant's MQTT messages to the cluster, and publish its alarms there."""
    read = partial(load_settings, config, **flags)
    settings = read()
    name = clustered.plant_name(settings)
    access = begin(settings)
    nodes, database = clustered.reach(settings)

    from monitor import rehearsal
    from monitor.cluster.backends import GatewayBackend
    from monitor.cluster.courier import Courier
    from monitor.cluster.gateway import Forwarder, Gateway
    from monitor.web.app import create_app

    with clustered.starting():
        plant = database.join(name, settings.cluster.shards)
        transport = mqtt_session(settings, plant.identity)
        rehearsal.prepare()
        courier = Courier(plant, nodes)
        forwarder = Forwarder(settings, database, courier)
    loop = Gateway(forwarder, transport)
    loop.subscribe()
    structlog.get_logger().info("started", plant=name, shards=plant.size)
    with closing(courier):
        serve(loop, create_app(GatewayBackend(loop), access), settings.http, read)
