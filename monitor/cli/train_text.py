"""A training report, in words and columns."""

from collections.abc import Iterable, Iterator

from monitor.cli.terminal import counted
from monitor.offline.training import MAX_TRACED, Document


def describe(report: Document) -> str:
    return "\n\n".join(_paragraphs(report))


def _paragraphs(report: Document) -> Iterator[str]:
    if "trace" in report:
        yield _trace(report)
    yield _outcome(report)
    yield _weights(report)
    for part, title in (("train", "Training"), ("test", "Test")):
        if f"{part}_rows" in report:
            yield _measures(report, part, title)
    if "predictions" in report:
        yield _predictions(report)


def _outcome(report: Document) -> str:
    run = f"{report['learner']} on {report['features']} features, η = {report['learning_rate']:g}"
    effort = f"{counted(report['epochs'], 'epoch')} and {counted(report['mistakes'], 'mistake')}"
    if report["converged"]:
        return f"{run}\nConverged after {effort}: no mistakes remain."
    lines = [run, f"Did not converge: stopped at the epoch limit, after {effort}."]
    if curved := report.get("nonlinear_learners"):
        names = " or ".join(curved)
        lines.append(f"If no straight line splits the labels, as in XOR, use --learner {names}.")
    if report["learner"] in ("classic", "step", "passive-aggressive"):
        lines.append("If some labels are wrong or the classes overlap, use --learner averaged.")
    if report["features"] == "raw":
        lines.append("If the columns differ in scale or lie far from 0, use --features standard.")
    return "\n".join(lines)


def _weights(report: Document) -> str:
    rows: list[list[object]] = [["", "weight", "per"]]
    rows += [[name, w, report["units"].get(name, "unit")] for name, w in report["weights"].items()]
    rows.append(["(bias)", report["bias"], ""])
    if "standardized_weights" in report:
        scaled = [*report["standardized_weights"].values(), report["standardized_bias"]]
        rows = [[*row, value] for row, value in zip(rows, ["standardized", *scaled], strict=True)]
    units = report.get("hidden_units")
    rest = f"\nThis is the straight part of the score; {units} hidden units bend it."
    return _columns(rows) + (rest if units else "")


def _measures(report: Document, part: str, title: str) -> str:
    counts, rows = report[f"{part}_confusion"], counted(report[f"{part}_rows"], "row")
    heading = f"{title} accuracy: {report[f'{part}_accuracy']:.2%} of {rows}"
    if (error := report.get(f"{part}_calibration_error")) is not None:
        heading += f"; calibration error {error:.3f}"
    matrix = [
        ["", "predicted normal", "predicted alarm"],
        ["labelled normal", counts["true_normal"], counts["false_alarm"]],
        ["labelled alarm", counts["miss"], counts["true_alarm"]],
    ]
    return f"{heading}\n{_columns(matrix)}"


def _predictions(report: Document) -> str:
    results = [key for key in report["predictions"][0] if key != "values"]
    rows = ([*p["values"], *(p[key] for key in results)] for p in report["predictions"])
    return "Predictions\n" + _columns([[*report["weights"], *results], *rows])


def _trace(report: Document) -> str:
    def vector(values: list[float]) -> str:
        return f"({', '.join(map(_cell, values))})"

    names = ", ".join([*report["weights"], "bias"])
    rows = [["epoch", "row", "label", "score", "margin", "update", f"({names})"]]
    for step in report["trace"]:
        # `step` marks a score of exactly zero by its sign, far below what is worth showing.
        score, margin = (round(step[key], 200) for key in ("score", "margin"))
        update = vector(step["update"]) if any(step["update"]) else "none"
        after = vector([*step["weights"], step["bias"]])
        rows.append([step["epoch"], step["row"], step["label"], score, margin, update, after])
    cut = f"\nThe trace ends after {MAX_TRACED:,} steps." if len(rows) > MAX_TRACED else ""
    return _columns(rows) + cut


def _columns(rows: Iterable[Iterable[object]]) -> str:
    # Laid out by hand because a trace or a prediction may have far more rows than rich can draw.
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    )


def _cell(value: object) -> str:
    return f"{value + 0:.6g}" if isinstance(value, float) else str(value)
