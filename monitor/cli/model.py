"""`monitor model`: look at a running daemon's models, and change them."""

import json
from pathlib import Path
from typing import Any

import click

from monitor.cli.client import Client, by_option, operating
from monitor.cli.files import FILE
from monitor.cli.terminal import counted, table, utc
from monitor.errors import UserError

Document = dict[str, Any]
LARGEST_FILE = 4_000_000

profile_option = click.option("--profile", "-p", default="default", help="Default: default.")


@click.group(invoke_without_command=True)
@operating
def model(client: Client) -> None:
    """Show, roll back, freeze, export and import models. Alone, it shows them all."""
    _show_all(client)


@model.command()
@click.option("--profile", "-p", help="Default: every profile.")
@operating
def show(client: Client, profile: str | None) -> None:
    """Show weights, mistakes and challengers."""
    if profile is None:
        _show_all(client)
    else:
        found = client.get("models", profile)
        del found["boundary"], found["outcomes"]
        client.show(found, lambda: _described(found))


def _show_all(client: Client) -> None:
    found = client.get("models")
    client.show(found, lambda: [line for each in found for line in ["", *_described(each)]][1:])


@model.command()
@profile_option
@click.option("--limit", default=20, help="The most to show. Default: 20.")
@operating
def versions(client: Client, profile: str, limit: int) -> None:
    """List the latest versions, with what made each."""
    found = client.get("models", profile, "versions", limit=limit)
    cells = [
        (
            each["version"],
            utc(each["at"]) if each["at"] else "-",
            each["cause"] + (f" to {each['to']}" if "to" in each else ""),
            each.get("by") or each.get("lesson", "-"),
        )
        for each in found
    ]
    client.show(found, lambda: table(("version", "time", "cause", "by or from"), cells))


@model.command()
@click.argument("version", type=int)
@profile_option
@by_option
@operating
def rollback(client: Client, profile: str, **body: Any) -> None:
    """Go back to a version's weights. What was taught since then no longer counts."""
    _change(client, profile, "rollback", **body)


@model.command()
@profile_option
@by_option
@operating
def freeze(client: Client, profile: str, by: str | None) -> None:
    """Hold the weights still. Feedback is still stored."""
    _change(client, profile, "freeze", frozen=True, by=by)


@model.command()
@profile_option
@by_option
@operating
def unfreeze(client: Client, profile: str, by: str | None) -> None:
    """Let the weights catch up with the feedback."""
    _change(client, profile, "freeze", frozen=False, by=by)


@model.command()
@click.argument("file", type=FILE, required=False)
@profile_option
@operating
def export(client: Client, file: Path | None, profile: str) -> None:
    """Write a model as JSON, to FILE or to standard output."""
    text = json.dumps(client.get("models", profile, "export"), indent=2)
    if file is None:
        click.echo(text)
    else:
        file.write_text(f"{text}\n", encoding="utf-8")
        client.show({"file": str(file)}, lambda: [f"Wrote {file}."])


@model.command("import")
@click.argument("file", type=FILE)
@profile_option
@by_option
@operating
def load(client: Client, file: Path, profile: str, by: str | None) -> None:
    """Take over a model from `monitor model export` or `monitor train --out`."""
    if file.stat().st_size > LARGEST_FILE:
        raise UserError(f"{file} is over {LARGEST_FILE:,} bytes, so it is not a model")
    try:
        document = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not a model, because it is not JSON: {error}") from None
    _change(client, profile, "import", model=document, by=by)


def _change(client: Client, profile: str, action: str, **body: Any) -> None:
    changed = client.post("models", profile, action, **body)
    client.show(changed, lambda: _described(changed))


def _described(found: Document) -> list[str]:
    head = "Profile {profile}, version {version}: the {learner} learner on {features} features"
    lines = [head.format(**found) + (", frozen." if found["frozen"] else "."), _record(found)]
    if not found["fitting"]:
        lines.append("It has stopped fitting: check recent feedback, or try another learner.")
    lines += [f"Challenger {name}: {_record(t)}" for name, t in found["challengers"].items()]
    weights = [*found["weights"].items(), ("(bias)", found["bias"])]
    return lines + table(("feature", "weight"), [(name, f"{w: .6g}") for name, w in weights])


def _record(tally: Document) -> str:
    false_alarms, misses = tally["mistakes"]["false_alarm"], tally["mistakes"]["miss"]
    return (
        f"{counted(tally['labels'], 'label')}, {counted(false_alarms, 'false alarm')}, "
        f"{misses:,} missed; {tally['recent_mistake_rate']:.0%} of the latest were mistakes."
    )
