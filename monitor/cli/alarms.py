"""`monitor alarms`: list alarms, act on them, and read the journal."""

import shutil
import time
from pathlib import Path
from typing import Any

import click

from monitor.cli.client import Client, by_option, operating
from monitor.cli.files import FILE
from monitor.cli.terminal import table, utc
from monitor.cli.times import duration, moment
from monitor.errors import UserError

machine_option = click.option("--machine", help="Only this machine's.")
since_option = click.option("--from", "since", type=moment, help="Such as 2026-01-05T06:00 or -2d.")
until_option = click.option("--to", "until", type=moment, help="Dates are UTC unless they say not.")
limit_option = click.option("--limit", default=1000, help="The most to show. Default: 1000.")
note_option = click.option("--note", help="For the journal.")
alarm_argument = click.argument("alarm_id", required=False)
whose_option = click.option("--machine", help="In place of ALARM_ID: all of this machine's alarms.")


@click.group(invoke_without_command=True)
@operating
def alarms(client: Client) -> None:
    """List alarms, act on them, and read the journal. Alone, it lists the open alarms."""
    _list(client)


@alarms.command("list")
@click.option("--all", "show", flag_value="all", help="Past alarms too, the latest first.")
@click.option("--shelved", "show", flag_value="hidden", help="Those that are kept from operators.")
@machine_option
@since_option
@until_option
@limit_option
@operating
def list_alarms(client: Client, since: float | None, until: float | None, **query: Any) -> None:
    """List the alarms that stand or await acknowledgement, the most urgent first."""
    query |= {"from": since, "to": until}
    _list(client, **query)


def _list(client: Client, limit: int = 1000, **query: Any) -> None:
    found = client.get("alarms", limit=limit, **query)
    if not found and query.get("machine") not in (None, "", "_plant"):
        client.get("machines", query["machine"])  # a mistyped id must not pass for a calm machine
    more = [f"Only the first {limit} are shown; narrow the list with --machine, --from or --to."]
    client.show(found, lambda: alarm_table(found) + (more if len(found) == limit else []))


def alarm_table(found: list[dict[str, Any]]) -> list[str]:
    verdicts = {"alarm": "real", "normal": "false", None: "-"}
    header = ("alarm id", "machine", "kind", "severity", "state", "verdict", "raised", "message")
    cells = [
        (
            *(alarm[key] for key in ("alarm_id", "machine", "kind", "severity", "state")),
            verdicts[alarm["verdict"]],
            utc(alarm["raised"]),
            alarm["message"] + _shelf(alarm["shelf"]),
        )
        for alarm in found
    ]
    return table(header, cells) if found else ["No alarms."]


def _shelf(shelf: dict[str, Any] | None) -> str:
    return f" Shelved until {utc(shelf['until'])}: {shelf['reason']}" if shelf else ""


@alarms.command()
@alarm_argument
@whose_option
@by_option
@note_option
@operating
def ack(client: Client, **fields: Any) -> None:
    """Acknowledge an alarm. That says that it was seen, and teaches the model nothing."""
    _command(client, "ack", "Acknowledged.", **fields)


@alarms.command()
@alarm_argument
@whose_option
@click.option("--reason", required=True, help="Why, for the journal.")
@click.option("--for", "--duration", "duration", type=duration, help="Such as 30m. Default: 8h.")
@click.option("--until", type=moment, help="Or when it ends, such as 2026-01-05T06:00.")
@by_option
@operating
def shelve(client: Client, **fields: Any) -> None:
    """Hide an alarm, and its repeats, for a while."""
    if fields["duration"] is None and fields["until"] is None:
        fields["duration"] = duration("8h")
    end = fields["until"] or time.time() + (fields["duration"] or 0)
    _command(client, "shelve", f"Shelved until {utc(end)}.", **fields)


@alarms.command()
@alarm_argument
@whose_option
@by_option
@note_option
@operating
def unshelve(client: Client, **fields: Any) -> None:
    """Show a shelved alarm again."""
    _command(client, "unshelve", "Unshelved.", **fields)


@alarms.command()
@click.argument("machine")
@click.option("--reason", help="Why, for the journal.")
@click.option("--for", "duration", type=duration, help="Until the first reminder. Default: 1d.")
@by_option
@operating
def service(client: Client, **fields: Any) -> None:
    """Take a machine out of service. A daily reminder replaces its alarms."""
    _command(client, "service", "It is out of service.", **fields)


@alarms.command()
@click.argument("machine")
@by_option
@note_option
@operating
def resume(client: Client, **fields: Any) -> None:
    """Put a machine back in service."""
    _command(client, "resume", "It is back in service.", **fields)


@alarms.command()
@click.argument("machine")
@click.option("--reason", help="Why, for the journal.")
@by_option
@operating
def rebaseline(client: Client, **fields: Any) -> None:
    """Have a repaired machine learn afresh what is normal."""
    _command(client, "rebaseline", "It is learning a new baseline.", **fields)


def _command(client: Client, command: str, done: str, machine: str | None, **fields: Any) -> None:
    machine = machine or _machine_of(client, fields.get("alarm_id"))
    receipt = client.post("machines", machine, "command", command=command, **fields)
    client.show(receipt, lambda: [done])


def _machine_of(client: Client, alarm_id: str | None) -> str:
    if not alarm_id:
        raise UserError("name an alarm by its id, which `monitor alarms` lists, or name a machine")
    return str(client.get("alarms", alarm_id)["machine"])


@alarms.command()
@machine_option
@since_option
@until_option
@click.option("--limit", default=100, help="The most to print. Default: 100.")
@click.option("--csv", "--out", "out", type=FILE, help="Write all that matches to this CSV file.")
@operating
def journal(
    client: Client,
    machine: str | None,
    since: float | None,
    until: float | None,
    limit: int,
    out: Path | None,
) -> None:
    """Show who did what and when, the latest first."""
    query: dict[str, Any] = {"machine": machine, "from": since, "to": until}
    if out:
        with client.open("GET", "journal.csv", **query) as response, out.open("wb") as file:
            shutil.copyfileobj(response, file)
        client.show({"file": str(out)}, lambda: [f"Wrote {out}."])
        return
    entries = client.get("journal", limit=limit, **query)[:limit]
    keys = ("machine", "action", "by", "alarm_id", "note")
    cells = [(utc(entry["time"]), *(entry[key] or "-" for key in keys)) for entry in entries]
    client.show(entries, lambda: table(("time", *keys), cells))
