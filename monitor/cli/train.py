"""`monitor train`: fit a learner to a labelled table."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import orjson

from monitor.cli.files import FILE, check_outputs
from monitor.cli.table_options import table_options
from monitor.errors import UserError
from monitor.offline.dialect import Dialect
from monitor.settings.learning import LEARNERS, MAX_RATE

if TYPE_CHECKING:
    from monitor.offline.tables import Table

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)


def _between(low: float, high: float) -> Any:
    def number(text: str) -> float:
        if not low < float(text) < high:  # Unlike click's range, this also refuses NaN.
            raise ValueError(f"use a number above {low:g} and below {high:g}")
        return float(text)

    return number


@click.command()
@click.argument("file", type=INPUT)
@click.option("--learner", type=click.Choice(LEARNERS), default="averaged", show_default=True)
@click.option(
    "--features",
    type=click.Choice(["standard", "raw"]),
    default="standard",
    show_default=True,
    help="Standardize the columns, or take them as they are.",
)
@click.option(
    "--learning-rate",
    "--rate",
    "rate",
    type=_between(0, MAX_RATE),
    metavar="ETA",
    help="Default: the learner's own, which is 1 for classic and step.",
)
@click.option(
    "--epochs",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="The most passes over the rows. Default: 1000, down to 5 for large tables.",
)
@click.option(
    "--test-split",
    type=_between(0, 1),
    metavar="SHARE",
    help="Hold back this share of each label's rows, such as 0.25, for testing.",
)
@click.option(
    "--shuffle/--no-shuffle",
    default=None,
    help="Default: classic and step keep the file's order, and the others shuffle it once.",
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Default: 0.")
@click.option("--trace", is_flag=True, help="Show each score, margin and update.")
@click.option("--plot", type=FILE, help="Draw the points, boundary and mistakes per epoch.")
@click.option("--predict", type=INPUT, help="Score the rows of another table.")
@click.option("--out", type=FILE, help="Write the model, for `monitor model import`.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@table_options
def train(
    file: Path,
    dialect: Dialect,
    plot: Path | None,
    predict: Path | None,
    out: Path | None,
    as_json: bool,
    **recipe: Any,
) -> None:
    """Fit a learner to a labelled table, in epochs, until no mistakes remain.

    \b
    monitor train examples/and.csv --label label --learner classic --features raw --trace
    """
    from monitor.cli import train_text
    from monitor.offline import train_plot
    from monitor.offline.tables import Table
    from monitor.offline.training import Examples, Recipe, Training

    if not dialect.label:
        raise UserError("pass --label COLUMN, to name the column that says alarm or normal")
    check_outputs([plot, out], [file, predict])
    if plot:
        train_plot.check_plot(plot)

    table = Table(file, dialect, examples=True)
    rows = table.read()
    examples = Examples.labelled(table.channels, rows.values, rows.label)
    notes = table.notes
    if unlabelled := len(rows.label) - len(examples.y):
        notes.append(f"rows left out for having no label: {unlabelled:,}")
    if out and table.units:
        units = ", ".join(f"{name} in {unit}" for name, unit in table.units.items())
        notes.append(f"the model converts no units, so the daemon must receive {units}")
    unseen = _rows_to_predict(predict, dialect, table, notes) if predict else None

    training = Training(examples, Recipe(**recipe))
    report = training.report() | {"units": table.units, "notes": notes}
    if unseen is not None:
        report["predictions"] = training.predict(unseen)
    if out:
        out.write_bytes(orjson.dumps(training.perceptron.save(), option=orjson.OPT_INDENT_2))
    if plot:
        train_plot.plot(plot, training)
    if as_json:
        click.echo(orjson.dumps(report))
    else:
        for note in notes:
            click.echo(f"Note: {note}", err=True)
        click.echo(train_text.describe(report))


def _rows_to_predict(path: Path, dialect: Dialect, trained: "Table", notes: list[str]) -> Any:
    from monitor.offline.tables import Table

    same_columns = replace(dialect, label=None, channels=tuple(trained.channels))
    table = Table(path, same_columns, examples=True)
    for name, unit in table.units.items():
        if trained.units.get(name, unit) != unit:
            raise UserError(
                f"{path}: {name} is in {unit}, but was trained in {trained.units[name]}"
            )
    values = table.read().values
    notes += [f"{path}: {note}" for note in table.notes]
    return values
