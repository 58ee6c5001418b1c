"""`monitor replay`: what would the daemon have done with this history?"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import click
from rich.console import Console
from rich.progress import Progress

from monitor.cli.config import load_settings
from monitor.cli.files import FILE, check_outputs
from monitor.cli.table_options import table_options
from monitor.cli.times import duration
from monitor.errors import UserError
from monitor.offline.backtest import Backtest
from monitor.offline.dialect import Dialect
from monitor.offline.history import History
from monitor.offline.outcome import outcome
from monitor.offline.recording import Recordings, is_recording
from monitor.offline.report import report as render
from monitor.offline.scores import Scores
from monitor.offline.summary import print_summary
from monitor.offline.trace import Trace
from monitor.store import CannotStore, Store
from monitor.store.sqlite import FILE as STORE_FILE
from monitor.store.sqlite import open_store


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option(
    "--config",
    "configs",
    type=FILE,
    multiple=True,
    help="Settings file, in TOML. Give two to see them side by side.",
)
@click.option("--compare", type=FILE, help="Settings to show beside --config, or the defaults.")
@click.option("--out", type=FILE, help="Write each reading with its score, as CSV.")
@click.option("--report", type=FILE, help="Write an HTML page of channels and alarms over time.")
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the result as a new daemon's state, so that it needs no warm-up.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures and alarms as JSON.")
@click.option("--machine", help="The machine that the tables are about. Default: each file's name.")
@click.option(
    "--delay",
    type=duration,
    default="1h",
    metavar="SPAN",
    help="With --label: how late feedback arrives. Default: 1h.",
)
@click.option("--feedback/--no-feedback", default=True, help="With --label: learn from it, or not.")
@table_options
def replay(
    files: tuple[Path, ...],
    *,
    configs: tuple[Path, ...],
    compare: Path | None,
    out: Path | None,
    report: Path | None,
    state: Path | None,
    as_json: bool,
    machine: str | None,
    delay: float,
    feedback: bool,
    dialect: Dialect,
) -> None:
    """Run tables or recordings through the daemon's engine.

    A table is CSV, TSV, gzip, Parquet or xlsx, wide or long. A recording is what
    `mosquitto_sub -F %j` writes. With --label, it counts faults found and false alarms.
    """
    paths = [*(configs or [_usual_config()]), *filter(None, [compare])]
    if len(paths) > 2:
        raise UserError("two configurations can be compared, not more")
    if state and len(paths) > 1:
        raise UserError("--state takes one configuration")
    check_outputs([out, report], [*files, *paths])
    configurations = [load_settings(path) for path in paths]

    source: History | Recordings
    if not any(recordings := [is_recording(path) for path in files]):
        source = History(files, dialect, machine, configurations)
        configurations = list(map(source.fitted, configurations))
    elif not all(recordings):
        raise UserError("tables and recordings cannot be replayed together")
    elif machine or dialect != Dialect():
        raise UserError("a recording carries its own machines and labels; drop the table options")
    else:
        source = Recordings(files)

    with ExitStack() as stack:
        store = stack.enter_context(_new_store(state)) if state else None
        late = delay if dialect.label and feedback else None
        runs = [
            Backtest(str(path or "default settings"), settings, store, late)
            for path, settings in zip(paths, configurations, strict=True)
        ]
        first, fleet = runs[0], runs[0].engine.fleet
        scores, trace = Scores(fleet, stack.enter_context(TemporaryFile())), Trace(fleet)
        first.watchers += [scores.add] * bool(out) + [trace.add] * bool(report)
        first.closely = bool(report)
        _play(source, runs, store)

        outcomes = [outcome(run, labelled=bool(dialect.label)) for run in runs]
        notes = [*source.notes, *_remarks(first)]
        if isinstance(source, History) and not fleet.accepted:
            raise UserError(f"no row was accepted: {'; '.join(notes)}")
        if out:
            with out.open("wb") as file:
                scores.write(file)
        if report:
            title = files[0].name + (f" and {len(files) - 1} more" if files[1:] else "")
            report.write_text(render(title, runs, outcomes, trace, notes), "utf-8", "replace")
        if store:
            first.hand_over()
            store.commit(sync=True)
            notes.append(f"`monitor run --state {state}` carries on from here, with open alarms")

    for note in notes:
        click.echo(f"Note: {note}", err=True)
    if as_json:
        compared = {"compared": outcomes[1]} if outcomes[1:] else {}
        click.echo(json.dumps(outcomes[0] | compared | {"notes": notes}))
    else:
        print_summary(outcomes, Console())


def _usual_config() -> Path | None:
    return Path(name) if (name := os.environ.get("MONITOR_CONFIG")) else None


@contextmanager
def _new_store(folder: Path) -> Iterator[Store]:
    """A replay that fails leaves no half-commissioned state behind."""
    if (folder / STORE_FILE).exists():
        raise UserError(
            f"{folder} already holds a daemon's state, which old readings would disturb; "
            "give --state a new folder, and all the files in one replay"
        )
    store = open_store(folder)
    try:
        with closing(store):
            yield store
    except BaseException as error:
        (folder / STORE_FILE).unlink(missing_ok=True)
        if isinstance(error, CannotStore):
            raise UserError(str(error)) from None
        raise


def _play(source: History | Recordings, runs: Sequence[Backtest], store: Store | None) -> None:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=1)
        for batch in source.batches():
            for run in runs:
                if isinstance(batch, list):
                    run.feed(batch)
                else:
                    assert isinstance(source, History)
                    run.take(batch, source)
            if store:
                store.commit()
            bar.update(task, completed=source.progress)


def _remarks(run: Backtest) -> Iterator[str]:
    details = {complaint.reason: complaint.detail for complaint in run.engine.complaints}
    for reason, count in run.engine.rejected.items():
        example = f", such as: {details[reason]}" if reason in details else ""
        yield f"{count:,} rejected or corrected ({reason}){example}"
    machines = run.engine.fleet.machines
    if learning := sum(bool(machine.record["warming"]) for machine in machines):
        yield (
            f"{learning} of {len(machines)} machines never finished warming up, and so could "
            "raise no learned alarm; give more history, or set a lower `warmup` in --config"
        )
