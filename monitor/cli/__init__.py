"""The `monitor` command. Each subcommand is imported only when it runs."""

from importlib import import_module
from typing import Any

import click

from monitor.errors import UserError

COMMANDS = {
    "demo": "Run a broker, the daemon and a simulated plant, with a live view.",
    "run": "Run the daemon.",
    "check": "Validate a configuration, and show what a message decodes to.",
    "simulate": "Publish a simulated stream, or write it as a recording.",
    "replay": "Run tables or recordings through the daemon's engine.",
    "train": "Fit a learner to a labelled table.",
    "status": "Show a running daemon's machines and alarm figures.",
    "alarms": "List, acknowledge and shelve alarms, and export the journal.",
    "label": "Give or retract feedback.",
    "model": "Show, roll back, freeze, export and import models.",
    "backup": "Copy a running daemon's state.",
    "gateway": "In a cluster: connect a plant's MQTT broker.",
    "worker": "In a cluster: score a share of the machines.",
    "migrate": "Copy a stopped daemon's state into a cluster.",
}


class Commands(click.Group):
    """Finds the subcommand NAME as the function NAME in the module monitor.cli.NAME."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"monitor.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (UserError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sensor-monitor")
def main() -> None:
    """Alarms for factory sensors, from a perceptron that learns from operators' feedback."""
