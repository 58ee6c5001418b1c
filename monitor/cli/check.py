"""`monitor check`: what a configuration means, and what it makes of real messages."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import click
import orjson
import structlog

from monitor.cli.config import config_option, load_settings
from monitor.cli.terminal import counted, printable
from monitor.errors import UserError
from monitor.ingest.preview import Preview, Report
from monitor.message import Message
from monitor.settings import Settings
from monitor.settings.patterns import topic_filter, topic_pattern
from monitor.transport import credentials

CONNECT_SECONDS = 5
MOST_LINES = 20
"""Of each list, unless --json is given."""


@click.command()
@config_option
@click.option("--topic", help="A sample message's topic. With --listen, a filter; default: #.")
@click.option("--payload", help="The sample's payload.")
@click.option("--payload-file", type=click.File("rb"), help="A file that holds it; - is stdin.")
@click.option("--listen", is_flag=True, help="Watch the broker, and propose sources.")
@click.option(
    "--seconds", type=click.FloatRange(0, 86_400), default=10, help="How long. Default: 10."
)
@click.option("--broker", metavar="URL", help="Default: mqtt://127.0.0.1:1883.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def check(
    config: Path | None,
    topic: str | None,
    payload: str | None,
    payload_file: BinaryIO | None,
    listen: bool,
    seconds: float,
    broker: str | None,
    as_json: bool,
) -> None:
    """Validate a configuration, and show what a message decodes to.

    Nothing is published or stored. The exit status is 1 if the settings are bad, or if the sample
    gives no reading, feedback or command.
    """
    samples = (payload is not None) + (payload_file is not None)
    if samples != (topic is not None and not listen):
        raise click.UsageError("give --topic with one of --payload and --payload-file, or --listen")
    settings = load_settings(config, broker__url=broker)
    credentials.password(settings.broker)
    credentials.tls_context(settings.broker)
    preview = Preview(settings, latest_only=listen)
    if listen:
        for messages in _listen(settings, topic or "#", seconds):
            preview.take(messages)
    elif topic is not None:
        most = settings.caps.payload_bytes + 1
        body = payload_file.read(most) if payload_file else os.fsencode(payload or "")
        preview.take([Message(click.format_filename(topic), body, time.time())])
    report = preview.report()
    if as_json:
        click.echo(orjson.dumps(report, option=orjson.OPT_INDENT_2))
    else:
        for line in _lines(report, listen):
            click.echo(printable(line))
    if samples and not preview.understood:
        why = report["rejected"][0]["detail"] if report["rejected"] else "no channel is watched"
        raise UserError(f"the sample gives no reading: {why}")


def _listen(settings: Settings, topic: str, seconds: float) -> Iterator[list[Message]]:
    from monitor.transport.mqtt import MqttTransport  # loads numba

    try:
        topic_pattern(topic)
    except ValueError as error:
        raise UserError(f"--topic: {error}") from None
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # problems are raised
    # With the daemon's client id, the broker would evict the daemon and drop its session.
    transport = MqttTransport(
        settings.broker.model_copy(update={"client_id": None}),
        f"monitor-check-{secrets.token_hex(4)}",
        [topic_filter(topic)],
        None,
        persistent=False,
        max_payload=settings.caps.payload_bytes,
    )
    with contextlib.closing(transport), contextlib.suppress(KeyboardInterrupt):
        end, heard = time.monotonic() + CONNECT_SECONDS, False
        while (left := end - time.monotonic()) > 0:
            yield transport.receive(left)
            transport.acknowledge()
            if transport.ready and not heard:
                end, heard = time.monotonic() + seconds, True
                click.echo(f"Listening to {topic} for {seconds:g} s.", err=True)
        if not heard:
            raise UserError(transport.problem)


def _lines(report: Report, listened: bool) -> Iterator[str]:
    yield "The settings are valid."
    yield f"Subscribes to: {', '.join(report['subscriptions'])}"
    for profile in report["profiles"]:
        limits = ", ".join(profile["limits"])
        yield (
            f"Profile {profile['name']}: {profile['features']} features, {profile['learner']} "
            f"learner, {f'limits on {limits}' if limits else 'no limit'}"
        )
        if not profile["used"]:
            yield '  No machine has this profile: give it machines = ["ID-*"], or list some.'
    if unprotected := report["no_limit"]:
        yield f"Machines with no limit ({len(unprotected)}): {', '.join(_some(unprotected))}"
    if listened and not report["messages"]:
        yield "No message arrived."
    yield from _some([_reading(reading) for reading in report["readings"]])
    if listened:
        yield from _coverage(report)
    yield from _some([_fields(other) for other in report["others"]])
    yield from _some([*_refusals(report["rejected"])])
    for group in report["unmatched"]:
        yield ""
        yield f"# No source matches {', '.join(_some(group['topics']))}"
        if group["source"] is None:
            yield "# No number to watch was found there."
            continue
        yield from group["source"].splitlines()
        yield from (f"# It would give {_reading(reading)}" for reading in group["readings"][:3])
        yield from (f"# But {problem}." for problem in group["problems"])
    if any(group["source"] for group in report["unmatched"]):
        yield ""
        yield "# These are guesses: check the names, and add units and a timezone where needed."


def _coverage(report: Report) -> Iterator[str]:
    """What listening says about the whole plant, of which only a few readings are shown."""
    yield from _some(
        [
            f"Heard {counted(len(group['machines']), 'machine')} of profile {group['profile']}, "
            f"such as {group['machines'][0]}, with {', '.join(group['channels']) or 'no channel'}"
            for group in report["heard"]
        ]
    )
    if unheard := report["not_heard"]:
        yield f"Listed, but not heard ({len(unheard)}): {', '.join(_some(unheard))}"
    yield from _some(
        [
            f"The limit on {key} matches no channel sent by: {', '.join(_some(machines))}"
            for key, machines in report["idle_limits"].items()
        ]
    )
    if late := [r["machine"] for r in report["readings"] if r["received"] - r["ts"] > 1500]:
        names = ", ".join(_some(late))
        yield f"Times are over 25 minutes old, so check the clock and timezone of: {names}"


def _refusals(rejected: list[Report]) -> Iterator[str]:
    """A line for each cause, so that one on hundreds of topics does not crowd out the rest."""
    causes: dict[tuple[str, str], list[Report]] = {}
    for item in rejected:
        causes.setdefault((item["reason"], item["detail"]), []).append(item)
    for (reason, detail), items in causes.items():
        others = f" and {counted(len(items) - 1, 'other topic')}" if items[1:] else ""
        count = sum(item["count"] for item in items)
        yield f"{reason} on {items[0]['topic']}{others} (×{count}): {detail}"


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - MOST_LINES
    return [*lines[:MOST_LINES], f"and {more} more (see --json)"] if more > 0 else lines


def _reading(reading: Report) -> str:
    when = datetime.fromtimestamp(reading["ts"], UTC).isoformat(" ", "milliseconds")
    values = [
        f"{name} = {value:.10g} {reading['units'][name]}".rstrip()
        for name, value in reading["values"].items()
    ]
    values += (f"{name} has bad quality" for name in reading["bad"])
    values += (f"{name} is not watched" for name in reading["ignored"])
    return f"{reading['machine']} ({reading['profile']}) at {when}: {', '.join(values)}"


def _fields(item: Report) -> str:
    given = (
        f"{key} = {value!r}"
        for key, value in item.items()
        if key != "type" and value not in (None, "")
    )
    return f"{item['type']}: {', '.join(given)}"
