"""`monitor label`: give feedback, or take it back."""

from math import isfinite
from typing import Any

import click

from monitor.cli.client import Client, by_option, operating
from monitor.cli.terminal import table, utc
from monitor.cli.times import moment
from monitor.errors import UserError


@click.command()
@click.argument("machine")
@click.argument("word", metavar="[alarm|normal]", required=False)
@click.option("--alarm", "--alarm-id", "alarm_id", help="A verdict on this alarm.")
@click.option("--ts", metavar="TIME", help="One stored reading, by its exact time.")
@click.option("--from", "since", type=moment, help="A stretch: 2026-01-05T06:00, -2h or now.")
@click.option("--to", "until", type=moment, help="Its end. Dates are UTC unless they say not.")
@click.option("--reading", multiple=True, metavar="CHANNEL=VALUE", help="An example; repeat it.")
@click.option("--retract", metavar="ID", help="Withdraw that feedback.")
@click.option("--accept", is_flag=True, default=None, help="Take this level as the new normal.")
@click.option("--id", help="Sending the same id again changes nothing.")
@by_option
@click.option("--note", help="For the journal.")
@operating
def label(client: Client, machine: str, word: str | None, **fields: Any) -> None:
    """Say what was really a fault (alarm) and what was not (normal).

    \b
    monitor label pump-1 normal --alarm ALARM_ID        a false alarm
    monitor label pump-1 alarm --from -3h --to -2h      a fault that was missed
    monitor label pump-1 alarm --reading vibration=9    an example
    monitor label pump-1 --retract label-3
    monitor label pump-1                                list its labels
    """
    fields["from"], fields["to"] = fields.pop("since"), fields.pop("until")
    fields["reading"] = dict(map(_pair, fields["reading"])) or None
    if word is None and not any(value for key, value in fields.items() if key != "by"):
        labels = client.get("machines", machine, "labels")
        client.show(labels, lambda: _table(labels))
        return
    receipt = client.post("machines", machine, "feedback", label=word, **fields)
    done = "Retracted." if fields["retract"] else f"Accepted, with the id {receipt['id']}."
    client.show(receipt, lambda: ["That id was taken before." if "repeated" in receipt else done])


def _pair(text: str) -> tuple[str, float]:
    channel, _, value = text.rpartition("=")
    try:
        if channel and isfinite(number := float(value)):
            return channel, number
    except ValueError:
        pass
    raise UserError(f"write --reading as CHANNEL=NUMBER, such as vibration=4.5, not {text!r}")


def _table(labels: list[dict[str, Any]]) -> list[str]:
    cells = [
        (
            given["id"],
            "retracted" if given["retracted"] else given["label"],
            given["alarm_id"] or given["reading"] or " to ".join(map(utc, given["stretch"])),
            utc(given["at"]),
            given["by"] or "-",
            given["note"],
        )
        for given in labels
    ]
    return (
        table(("id", "label", "about", "given", "by", "note"), cells) if cells else ["No labels."]
    )
