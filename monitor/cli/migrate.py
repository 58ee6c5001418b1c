"""`monitor migrate`: moves a single daemon's state into a cluster."""

from contextlib import closing
from pathlib import Path
from typing import Any

import click
import orjson

from monitor.cli import clustered
from monitor.cli.config import config_option, load_settings
from monitor.cli.terminal import counted
from monitor.errors import UserError


@click.command()
@config_option
@click.option("--state", metavar="DIR", help="The stopped daemon's state. Default: monitor-state.")
@clustered.plant_option
@clustered.postgres_option
@clustered.shards_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def migrate(config: Path | None, as_json: bool, **flags: Any) -> None:
    """Copy a stopped daemon's state into a cluster, as a new plant. It needs the same settings."""
    settings = load_settings(config, **flags)
    name = clustered.plant_name(settings)
    with clustered.starting():
        from monitor.cluster import migration
        from monitor.cluster.database import Database, Plant
        from monitor.engine import Engine
        from monitor.store.sqlite import FILE, open_store

        if not (settings.state / FILE).is_file():
            raise UserError(f"there is no {FILE} in {settings.state}; name the folder with --state")
        with (
            closing(open_store(settings.state)) as store,
            closing(Database(settings.cluster)) as database,
        ):
            if (
                unknown := {record.key for record in store.find("models")}
                - settings.profiles.keys()
            ):
                raise UserError(
                    f"the state has the profile {min(unknown)}, which these settings lack; "
                    "give the daemon's settings with --config"
                )
            # With the daemon's identity, the gateway resumes its MQTT session and what waits there.
            plant = Plant(name, settings.cluster.shards or 1, store.identity)
            moved = migration.migrate(Engine(settings, store), database, plant)
    if as_json:
        click.echo(orjson.dumps({"plant": name, "shards": plant.size, **moved._asdict()}))
        return
    click.echo(
        f"Copied {counted(moved.machines, 'machine')}, {counted(moved.readings, 'reading')} and "
        f"{counted(moved.labels, 'label')} into {counted(plant.size, 'shard')}."
    )
    for profile in moved.merged:
        click.echo(f"The cluster had a model for {profile}, which was taught this plant's labels.")
    click.echo(f"Now start `monitor gateway --plant {name}` in place of the daemon.")
