"""A replay's figures for the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from monitor.offline.outcome import Outcome, table, when

MOST_ROWS = 15


def print_summary(outcomes: Sequence[Outcome], console: Console) -> None:
    if not console.is_terminal:
        console.width = 1000  # a file or pipe has no edge to wrap at
    if outcomes[1:]:
        first, second = (outcome["configuration"] for outcome in outcomes)
        console.print(Text(f"Where two figures stand, they are: {first} | {second}\n"))
    titles, rows = table(outcomes)
    console.print(_table(titles, rows, numbers=slice(1, -1)))

    days: dict[tuple[str, str], list[int]] = {}
    for number, outcome in enumerate(outcomes):
        for machine in outcome["machines"]:
            for day, count in machine["by_day"].items():
                days.setdefault((day, machine["machine"]), [0] * len(outcomes))[number] = count
    rows = [[*key, " | ".join(map(str, dict.fromkeys(days[key])))] for key in sorted(days)]
    _print_some(console, ["Day (UTC)", "Machine", "Alarms"], rows, numbers=slice(2, 3))

    if len(outcomes) == 1:
        rows = [
            [f"{when(alarm['raised']):%F %T}", alarm["machine"], alarm["kind"], alarm["message"]]
            for alarm in outcomes[0]["episodes"]
        ]
        _print_some(console, ["Raised (UTC)", "Machine", "Kind", "Message"], rows, slice(0))


def _print_some(console: Console, titles: list[str], rows: list[list[str]], numbers: slice) -> None:
    if rows:
        console.print("", _table(titles, rows[:MOST_ROWS], numbers))
    if rows[MOST_ROWS:]:
        console.print(Text(f"and {len(rows) - MOST_ROWS:,} more, which --json lists"))


def _table(titles: list[str], rows: list[list[str]], numbers: slice) -> Table:
    columns = (
        Column(title, justify="right" if title in titles[numbers] else "left", overflow="fold")
        for title in titles
    )
    drawn = Table(*columns, box=None, pad_edge=False, collapse_padding=True, padding=(0, 1))
    for row in rows:
        drawn.add_row(*map(Text, row))  # as Text, so that a name is never taken for markup
    return drawn
