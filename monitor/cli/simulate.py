"""`monitor simulate`: publish a simulated stream, or write it as a recording."""

import json
import time
from contextlib import suppress
from dataclasses import fields
from math import ceil, isnan
from pathlib import Path
from typing import Any

import click

from monitor.cli.config import config_option, load_settings
from monitor.cli.times import duration, moment
from monitor.errors import UserError
from monitor.settings.broker import Broker
from monitor.transport import credentials
from simulator import Drifting, Noisy, Plant, Scenario, Separable, Xor
from simulator.boundaries import WIDEST_MARGIN
from simulator.publish import Publisher, record
from simulator.scenario import DAY, HOUR, MONDAY

SCENARIOS: dict[str, type[Scenario]] = {
    "separable": Separable,
    "noisy": Noisy,
    "xor": Xor,
    "drifting": Drifting,
    "plant": Plant,
}
LONGEST = 3650 * DAY
SHARE = click.FloatRange(0, 1)


@click.command()
@click.argument("name", metavar="SCENARIO", type=click.Choice(list(SCENARIOS)))
@click.option("--broker", metavar="URL", help="Where to publish. Default: the daemon's broker.")
@click.option("--out", metavar="FILE", help="Write a recording instead; - is standard output.")
@config_option
@click.option("--seed", default=0, help="The same seed gives the same stream.")
@click.option(
    "--rate",
    default=1.0,
    type=click.FloatRange(1e-5, 1e5),
    help="Readings a simulated second from each machine. Default: 1.",
)
@click.option("--machines", type=click.IntRange(1, 100_000), help="Default: 1, or 3 pumps.")
@click.option("--name", "stem", help="Machines are NAME-1, NAME-2... Default: bench, or pump.")
@click.option("--count", type=click.IntRange(1, 10**10), help="Readings from each machine.")
@click.option("--duration", "--seconds", "span", type=duration, help="Simulated time: 90s, 8h, 2d.")
@click.option("--start", type=moment, help="Time of the first reading: a date, -2d or now.")
@click.option(
    "--speed",
    default=1.0,
    type=click.FloatRange(1e-3),
    help="Publish this many times faster than life, from a start in the past; inf is flat out.",
)
@click.option(
    "--margin", type=click.FloatRange(0, WIDEST_MARGIN), help="Gap to the boundary, in σ."
)
@click.option("--noise", type=SHARE, help="Share of labels that are flipped.")
@click.option("--overlap", type=click.FloatRange(0, 10), help="Measurement noise, in σ.")
@click.option("--turn", type=click.IntRange(1), help="drifting: readings for a full turn.")
@click.option("--shifts", is_flag=True, default=None, help="plant: stop at night and at weekends.")
@click.option("--modes", is_flag=True, default=None, help="plant: run at three speeds.")
@click.option("--fault-every", type=duration, help="plant: least time between faults; 0 for none.")
@click.option("--fault-length", type=duration, help="plant: time from onset to repair.")
@click.option("--operator/--no-operator", default=None, help="plant: give feedback, or none.")
@click.option("--delay", type=duration, help="plant: the operator's median time to answer.")
@click.option("--wrong", type=SHARE, help="plant: share of verdicts that are wrong.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary and the faults as JSON.")
def simulate(name: str, broker: str | None, out: str | None, as_json: bool, **options: Any) -> None:
    """Publish a seeded stream to a broker, or write it as a recording.

    SCENARIO is separable, noisy, xor or drifting, which label every reading, or plant: pumps with
    faults and an operator. Without --count or --duration, publishing goes on until Ctrl-C.
    """
    if broker and out:
        raise UserError("give --broker or --out, not both")
    for key, value in options.items():
        if isinstance(value, float) and isnan(value):
            raise UserError(f"--{key} must be a number")
    config: Path | None = options.pop("config")
    settings = load_settings(config, broker__url=broker)
    speed = options.pop("speed")
    steps = _steps(options.pop("count"), options.pop("span"), options["rate"])
    if out and steps is None:
        steps = ceil(8 * HOUR * options["rate"]) if name == "plant" else 2000
    if options["start"] is None:
        options["start"] = MONDAY if out else _start(steps and steps / options["rate"], speed)
    scenario = _scenario(name, prefix=settings.prefix, **options)

    if out:
        with click.open_file(out, "wb") as file:
            sent = record(scenario.run(steps), file)  # type: ignore[arg-type]
    else:
        with _publisher(scenario, settings.broker) as publisher, suppress(KeyboardInterrupt):
            click.echo(f"Publishing {name}. Ctrl-C stops it.", err=True)
            publisher.play(steps, speed)
        sent = publisher.sent

    readings = scenario.steps * len(scenario.machines)
    faults = [fault._asdict() for fault in scenario.faults] if isinstance(scenario, Plant) else []
    summary = {"readings": readings, "messages": sent, "start": scenario.start, "faults": faults}
    text = f"{'Wrote' if out else 'Published'} {readings:,} readings in {sent:,} messages"
    text += f", with {len(faults)} faults." if faults else "."
    click.echo(json.dumps(summary) if as_json else text, err=out == "-")


def _publisher(scenario: Scenario, broker: Broker) -> Publisher:
    login = (broker.username, credentials.password(broker)) if broker.username else None
    url = f"{broker.address}{broker.address.path}"
    return Publisher(scenario, url, login, credentials.tls_context(broker))


def _steps(count: int | None, span: float | None, rate: float) -> int | None:
    if count is not None and span is not None:
        raise UserError("give --count or --duration, not both")
    steps = count if span is None else ceil(round(span * rate, 6))
    if steps and steps / rate > LONGEST:
        raise UserError("that is over ten simulated years; lower --count or --duration")
    return steps


def _start(span: float | None, speed: float) -> float:
    """Far enough in the past that the run ends in the present, or can go fast for an hour."""
    lead = min(HOUR * (speed - 1), 365 * DAY) if span is None else span * (1 - 1 / speed)
    return round(time.time() - max(lead, 0), 3)


def _scenario(name: str, machines: int | None, stem: str | None, **options: Any) -> Scenario:
    kind = SCENARIOS[name]
    given = {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - {field.name for field in fields(kind)}:
        raise UserError(f"--{key.replace('_', '-')} does not apply to the scenario {name}")
    stem = stem or ("pump" if kind is Plant else "bench")
    if set(stem) & set("/+#"):
        raise UserError("--name goes into a topic, so it cannot hold /, + or #")
    names = [f"{stem}-{number + 1}" for number in range(machines or len(kind.machines))]
    return kind(machines=names, **given)
