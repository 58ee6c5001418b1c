"""python -m benchmarks.speed [ROW]... [--quick]"""

import json
import os
import platform
import signal
import sys
import traceback

import click
import structlog

from benchmarks.speed import interfaces, service, throughput
from benchmarks.speed.bench import Bench
from benchmarks.speed.result import FULL, QUICK
from tests import rig

ROWS = {
    row.__name__: row
    for row in (
        *(throughput.single, throughput.arrays, throughput.scale),
        *(service.stock, service.busy, service.feedback, service.idle, service.history),
        *(throughput.links, throughput.sources),
        *(interfaces.engine, interfaces.learners, interfaces.operating, interfaces.console),
    )
}


@click.command(epilog="\b\n" + "\n".join(f"{name:10} {row.__doc__}" for name, row in ROWS.items()))
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option("--quick", is_flag=True, help="One short run of each: a check, not a result.")
@click.option("--runs", type=click.IntRange(1), help=f"Alternating runs. Default: {FULL.runs}.")
@click.option("--seconds", type=click.IntRange(4), help=f"Of paced runs. Default: {FULL.seconds}.")
@click.option(
    "--history-megabytes",
    type=click.IntRange(8),
    help=f"The cap that `history` fills. Default: {FULL.history_megabytes}.",
)
@click.option("--json", "as_json", is_flag=True, help="A line of JSON for each figure.")
def main(rows, quick, as_json, **given):
    """Measure the chosen rows, or all, as a Markdown table. Needs Linux, Mosquitto and npm."""
    if not rig.program("mosquitto"):
        raise click.ClickException("install Mosquitto first")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that children are ended
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    effort = (QUICK if quick else FULL)._replace(**{k: v for k, v in given.items() if v})
    click.echo(f"{os.cpu_count()} cores, Python {platform.python_version()}, {effort}", err=True)
    Bench(1).close()  # fills numba's cache, so that no measured daemon holds a compiler's memory
    if not as_json:
        click.echo("| Row | Figure | Measured | Target | Met |\n|---|---|---|---|---|")
    failed = False
    for name in rows or ROWS:
        try:
            for figure in ROWS[name](effort):
                record = {"row": name, **figure._asdict(), "met": figure.met}
                click.echo(json.dumps(record) if as_json else _line(name, figure))
        except Exception:  # the other rows are still worth their minutes
            traceback.print_exc()
            failed = True
    sys.exit(failed)


def _line(row, figure):
    value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
    bounds = (("≥", figure.least), ("≤", figure.most))
    target = "".join(f"{sign} {bound:,g}" for sign, bound in bounds if bound is not None)
    met = {None: "", True: "yes", False: "no"}[figure.met]
    return f"| {row} | {figure.name} | {value} {figure.unit} | {target} | {met} |"


if __name__ == "__main__":
    main()
