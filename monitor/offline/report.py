"""A replay as one HTML page, which needs no network and runs no script."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from string import Template

from monitor.fleet.machines import Machine
from monitor.offline.backtest import Backtest
from monitor.offline.chart import Chart, Stretch
from monitor.offline.hindsight import Episode
from monitor.offline.outcome import Outcome, figure, span, table, when
from monitor.offline.trace import MOST_MACHINES, Outline, Trace

MOST_LISTED, MOST_LABELS = 200, 5000
HEADLINES = {
    "readings": "readings",
    "alarms": "alarms and warnings",
    "alarms_per_day": "a machine a day",
    "found": "faults found, of {faults:,}",
    "false_alarms": "false alarms",
    "median_delay": "median delay",
}


def report(
    title: str,
    runs: Sequence[Backtest],
    outcomes: Sequence[Outcome],
    trace: Trace,
    notes: list[str],
) -> str:
    """The channels, baselines and scores are those of the first run, which `trace` watched."""
    machines = runs[0].engine.fleet.machines
    if len(machines) > MOST_MACHINES:
        notes = [*notes, f"only the first {MOST_MACHINES} machines are drawn"]
    sections = (
        _section(machine, outline, runs)
        for machine in machines
        if (outline := trace.outline(machine.index))
    )
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        title=escape(title),
        headlines="".join(map(_headlines, outcomes)),
        machines=_table("figures", *table(outcomes)),
        sections="".join(sections),
        notes="".join(f"<li>{escape(note)}</li>" for note in notes),
    )


def _headlines(outcome: Outcome) -> str:
    cards = "".join(
        f"<div><b>{figure(key, outcome)}</b>{text.format_map(outcome)}</div>"
        for key, text in HEADLINES.items()
        if key in outcome
    )
    return f'<h3>{escape(outcome["configuration"])}</h3><div class="cards">{cards}</div>'


def _table(style: str, titles: list[str], rows: list[list[str]]) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = line("th", titles) + "".join(line("td", row) for row in rows)
    return f'<div class="wide"><table class="{style}">{body}</table></div>'


def _section(machine: Machine, outline: Outline, runs: Sequence[Backtest]) -> str:
    first, last = runs[0].first[machine.index], float(outline.time[-1])
    chart, rows, listed = Chart(min(first, outline.time[0]), last), [], []
    faults = [
        (fault.start, fault.end, "fault", f"Labelled as a fault from {_stamp(fault.start)}")
        for fault in runs[0].truth.faults.get(machine.name, [])
    ]
    rows += [chart.lane("Labelled faults", faults)] if faults else []
    behind = []
    for run in runs:
        whose = f", {run.name}" if runs[1:] else ""
        alarms = [alarm for alarm in run.alarms.values() if alarm.machine == machine.name]
        for severity in ("alarm", "warning"):
            marks = [_mark(alarm, last) for alarm in alarms if alarm.severity == severity]
            if marks or severity == "alarm":
                rows.append(chart.lane(f"{severity.title()}s{whose}", marks))
                behind += [chart.marks(marks)] if severity == "alarm" else []
        if labels := list(_labels(run, machine.name)):
            rows.append(chart.lane(f"Feedback{whose}", labels))
        listed += [_listing(f"Alarms and warnings{whose}", alarms)] if alarms else []

    titles = ["score", *machine.names]
    units = ["a fault above 0", *runs[0].engine.fleet.units(machine)]
    for j in (*range(1, len(titles)), 0):
        series = (outline.time, *(part[:, j] for part in outline[1:]))
        rows.append(chart.plot(titles[j], units[j], series, behind[0]))
    return (
        f"<section><h2>{escape(machine.name)}<small>{_stamp(first)} to {_stamp(last)} UTC, "
        f"profile {escape(machine.profile)}</small></h2>"
        f"{chart.axis()}{''.join(rows)}{chart.axis()}{''.join(listed)}</section>"
    )


def _mark(alarm: Episode, last: float) -> Stretch:
    text = f"{_stamp(alarm.raised)}, {alarm.kind}: {alarm.message}"
    return alarm.raised, last if alarm.cleared is None else alarm.cleared, alarm.severity, text


def _labels(run: Backtest, machine: str) -> Iterator[Stretch]:
    """Each label, at the time when it was given."""
    for label in run.engine.teacher.labels(machine, limit=MOST_LABELS):
        if not label.retracted:
            word = "real" if label.label > 0 else "normal"
            alarm = run.alarms.get(label.alarm_id or "")
            about = alarm.raised if alarm else label.stretch[0] if label.stretch else label.at
            subject = "The alarm" if alarm else "The readings"
            yield label.at, label.at, word, f"{subject} of {_stamp(about)}: {word}"


def _listing(title: str, alarms: list[Episode]) -> str:
    rows = [
        [
            _stamp(a.raised),
            "open" if a.cleared is None else span(a.cleared - a.raised),
            a.kind,
            a.message,
        ]
        for a in alarms[:MOST_LISTED]
    ]
    count = f"the first {len(rows)} of {len(alarms):,}" if alarms[MOST_LISTED:] else len(rows)
    return (
        f"<details{' open' if len(rows) <= 8 else ''}><summary>{escape(title)} ({count})</summary>"
        f"{_table('alarms', ['Raised', 'Lasted', 'Kind', 'Message'], rows)}</details>"
    )


def _stamp(seconds: float) -> str:
    return f"{when(seconds):%Y-%m-%d %H:%M:%S}"
