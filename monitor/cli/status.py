"""`monitor status`: the plant at a glance, or one machine in full."""

import time
from typing import Any

import click

from monitor.cli.alarms import alarm_table
from monitor.cli.client import Client, operating
from monitor.cli.terminal import counted, table, utc

Document = dict[str, Any]


@click.command()
@click.argument("machine", required=False)
@click.option("--search", help="Only machines with these words in their id, name, area or profile.")
@click.option("--no-limit", is_flag=True, help="Only machines that no fixed limit protects.")
@operating
def status(client: Client, machine: str | None, search: str | None, no_limit: bool) -> None:
    """Show a running daemon's machines, the worst first, and then its alarm figures.

    With MACHINE, show that machine's channels and open alarms.
    """
    if machine:
        found = client.get("machines", machine)
        client.show(found, lambda: _machine(found))
        return
    plant = client.get("status")
    rows = client.get("machines", search=search, has_limit=False if no_limit else None)
    client.show(
        plant | {"machines": rows},
        lambda: [*_machines(rows, plant["now"]), *_summary(plant), *_figures(plant["alarms"])],
    )


def _machines(rows: list[Document], now: float) -> list[str]:
    header = ("machine", "state", "profile", "readings", "labels", "heard", "limits", "name")
    cells = [
        (
            row["machine"],
            row["state"],
            row["profile"],
            row["readings"],
            row["labels"],
            f"{max(now - row['heard'], 0):.0f} s ago" if row["heard"] else "never",
            "yes" if row["has_limit"] else "no limit",
            ", ".join(filter(None, (row["name"], row["area"]))),
        )
        for row in rows
    ]
    return [*table(header, cells), ""] if rows else []


def _summary(plant: Document) -> list[str]:
    states = ", ".join(f"{count:,} {state}" for state, count in plant["states"].items() if count)
    lines = [
        "The daemon is ready." if plant["ready"] else f"NOT READY: {plant['problem']}",
        counted(plant["machines"], "machine") + (f": {states}." if states else " so far."),
    ]
    if plant["shadow"]:
        lines.append("Shadow mode: no alarm is published.")
    if unheard := plant["never_heard"]:
        lines.append(
            f"{counted(len(unheard), 'listed machine')} never heard: {', '.join(unheard)}."
        )
    if plant["without_limit"]:
        lines.append(f"No limit protects {counted(plant['without_limit'], 'machine')}.")
    for model in plant["models"]:
        if not model["fitting"]:
            lines.append(f"The model of the profile {model['profile']} has stopped fitting.")
        if model["frozen"]:
            lines.append(f"The model of the profile {model['profile']} is frozen.")
    return lines


def _figures(figures: Document) -> list[str]:
    rate = "{last_10_minutes} in 10 minutes, {last_hour} in an hour, {last_day} in a day"
    held = "{unacknowledged} unacknowledged, {stale} stale, {shelved} shelved"
    lines = [
        f"Alarm rate: {rate.format(**figures)}{'. This is a FLOOD' if figures['flood'] else ''}.",
        f"Alarms: {figures['standing']} standing, {held.format(**figures)}.",
    ]
    if figures["judged"]:
        lines.append(f"Judged real: {figures['real_share']:.0%} of {figures['judged']:,}.")
    if worst := [f"{machine} ({count})" for machine, count in figures["worst"]]:
        lines.append(f"Worst machines of the last day: {', '.join(worst)}.")
    if chattering := [f"{machine} ({key})" for machine, key in figures["chattering"]]:
        lines.append(f"Chattering: {', '.join(chattering[:10])}.")
    return lines


def _machine(found: Document) -> list[str]:
    cells = [
        (
            c["channel"],
            _number(c["value"]) if c["working"] else "not working",
            c["unit"],
            _number(c["baseline"]),
            _number(c["spread"]),
            ", ".join(f"{name} {at:g}" for name, at in c["limits"].items()) or "no limit",
        )
        for c in found["channels"]
    ]
    lines = [
        *_machines([found], time.time()),
        *table(("channel", "value", "unit", "baseline", "spread", "limits"), cells),
    ]
    if service := found["service"]:
        lines += ["", f"Out of service since {utc(service['since'])}: {service['reason']}"]
    return [*lines, "", *alarm_table(found["open_alarms"])]


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.5g}"
